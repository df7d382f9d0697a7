"""`evaluate` and `probe` for several models: how one cap is shared among them, and their one dry run."""

import math
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

from ..probing.forecast import Forecast, forecast
from ..probing.planner import Step
from ..probing.sampler import Sampler
from ..probing.sharing import Bid, winners
from ..runner.estimates import CostEstimate
from ..runner.running import begin_dataset, rows_in_order
from ..util.lengths import format_length
from ..util.logs import speaking_of
from ..util.text import aligned, format_dollars, printable
from .plan import Plan, size_plan
from .side_by_side import Comparison, SideBySide, side_by_side

_HEADROOM = 3  # times a step's expected cost, for the holds of its requests


@dataclass(frozen=True, slots=True)
class DryRuns:
    """The dry run of several models. It prints as one table of bills, or as each probe's forecast."""

    models: dict[str, CostEstimate] | dict[str, Forecast]
    notes: list[str]

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        bills = {label: each for label, each in self.models.items() if isinstance(each, CostEstimate)}
        if not bills:
            blocks = [f"== {printable(label)} ==\n{each}" for label, each in self.models.items()]
            return "\n\n".join([*blocks, "\n".join(self.notes)])
        totals = {label: each.total for label, each in bills.items()}
        rows = [["model", "window", "requests", "input tokens", "input cost", "cost at most"]]
        for label, own in [
            *((label, [bill]) for label, bill in totals.items()),
            ("total", [*totals.values()]),
        ]:
            claimed = bills[label].claimed if len(own) == 1 and label in bills else 0
            counts = (sum(bill.requests for bill in own), sum(bill.input_tokens for bill in own))
            costs = ([bill.input_cost for bill in own], [bill.cost for bill in own])
            dollars = (format_dollars(None if None in each else sum(filter(None, each))) for each in costs)
            window = format_length(claimed) if claimed else "unknown" if claimed is None else ""
            rows.append([printable(label), window, *(f"{count:,}" for count in counts), *dollars])
        return "\n".join(
            [f"Dry run of {len(bills)} models: nothing was sent.", "", aligned(rows), "", *self.notes]
        )


def dry_runs(plans: Mapping[str, Plan], cap: float | None, *, probing: bool) -> DryRuns:
    notes, found = [basis_of(plans)], {}
    for label, plan in plans.items():
        with speaking_of(label):
            if probing and cap is not None:
                plan.model.change(max_cost=min(plan.model.options.max_cost or 0, cap / len(plans)))
            sized = size_plan(plan, dry_run=True)
            found[label] = forecast(sized.model, sized.probe_setup()) if probing else sized.bill()
    if probing and cap is not None:
        notes.append(
            "Each forecast has an equal share of --max-cost. What one model leaves goes to the undecided."
        )
    if not probing:
        own = {label: each.notes for label, each in found.items()}
        notes += [note for note in next(iter(own.values())) if all(note in each for each in own.values())]
        notes += [f"{printable(label)}: {note}" for label in own for note in own[label] if note not in notes]
    return DryRuns(found, notes)  # type: ignore[arg-type]


def basis_of(plans: Mapping[str, Plan]) -> str:
    tokenizers = {plan.rows.settings.tokenizer for plan in plans.values()}
    if all(plan.given.get("extra_reserve") == {} for plan in plans.values()) and len(tokenizers) == 1:
        return f"Every model gets the same text, with lengths in tokens of {tokenizers.pop()}."
    return "Every model gets the same puzzles, at the same number of its own tokens (or see --same-text)."


def evaluate_several(plans: Mapping[str, Plan], cap: float | None, folder: Path) -> Comparison:
    """Money is shared in proportion to what each has still to send, so all get about equally far."""
    with side_by_side(plans, cap, basis_of(plans)) as field:
        cells = {}
        for label in plans:
            field.open(label)
        for label in field.working:
            with speaking_of(label):
                cells[label] = begin_dataset(field.sessions[label], field.plans[label].generate())
        field.bar.reset(sum(cell.length * rows for own in cells.values() for cell, rows in own))

        def send(label: str) -> None:
            rows = partial(rows_in_order, [cell for cell, _ in cells[label]], field.plans[label].model)
            field.sessions[label].stream(rows, lambda row: field.bar.update(row.length))

        unfinished = field.working
        for _ in range(2):  # the second shares out what the first left
            needs = {label: field.plans[label].bill().total.cost or 0.0 for label in unfinished}
            left, total = max(field.left, 0), sum(needs.values())
            for label, need in needs.items():
                field.start(label, send, left * (need / total if need else 0) if left < math.inf else left)
            field.wait_for_all()
            unfinished = [label for label in field.working if field.sessions[label].stopped == "budget"]
        for label in unfinished:  # the remainders together may pay for a few more rows
            field.start(label, send, max(field.left, 0))
            field.wait_for_all()
        return field.finish(folder)


def probe_several(plans: Mapping[str, Plan], cap: float | None, folder: Path) -> Comparison:
    with side_by_side(plans, cap, basis_of(plans)) as field:
        samplers = {}
        for label, plan in field.plans.items():
            setup = plan.probe_setup()
            field.open(label, dataset=setup.dataset, probe=setup.fixed)
            samplers[label] = Sampler(field.sessions[label], setup, field.bar, surely=True)
        share = max(field.left, 0) / len(plans)
        for label in field.working:
            field.start(label, lambda label: samplers[label].resume(), share)
        field.wait_for_all()
        bids: dict[str, Bid] = {}
        while _start_steps(field, samplers, bids):
            field.wait_for_one()
        for label in field.working:
            with speaking_of(label):
                samplers[label].finish()
        return field.finish(folder)


def _start_steps(field: SideBySide, samplers: Mapping[str, Sampler], bids: dict[str, Bid]) -> bool:
    """Whether any is under way. A busy probe keeps its bid, so that a slow endpoint keeps its turn."""
    steps: dict[str, Step] = {}
    left = field.cap - sum(
        bids[label].spent if label in field.busy else field.spent(label) for label in samplers
    )
    for label in (label for label in samplers if label not in field.busy):
        bids.pop(label, None)
        if label in field.working and (step := samplers[label].next_step(left)):
            decided, steps[label] = samplers[label].decided, step
            capped = field.cap < math.inf
            worth = samplers[label].gain(step) / max(step.cost, 1e-12) if decided and capped else 0.0
            bids[label] = Bid(decided, field.spent(label) + step.cost * capped, worth)
    for label in (label for label in winners(bids, field.cap / len(samplers)) if label in steps):
        wanted = _HEADROOM * steps[label].cost
        if field.left >= wanted or not field.busy:
            take: Callable[[str], None] = partial(_take, samplers[label], steps[label])
            field.start(label, take, min(max(field.left, 0), max(wanted, field.left / len(samplers))))
    return bool(field.busy)


def _take(sampler: Sampler, step: Step, label: str) -> None:
    sampler.take(step)
