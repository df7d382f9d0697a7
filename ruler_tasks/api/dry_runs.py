"""The dry run of `evaluate` or `probe`."""

import math
from dataclasses import asdict, dataclass
from typing import Any

from ..probing.forecast import Forecast
from ..runner.estimates import Bill, CostEstimate
from ..util.lengths import format_length
from ..util.text import aligned, format_dollars, printable
from .entries import Plans


@dataclass(frozen=True, slots=True)
class DryRuns:
    """The dry run of several models. It prints as one table of bills, or as each probe's forecast."""

    models: dict[str, CostEstimate | Forecast]
    notes: list[str]

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        bills = {label: each for label, each in self.models.items() if isinstance(each, CostEstimate)}
        if not bills:
            blocks = [f"== {printable(label)} ==\n{each}" for label, each in self.models.items()]
            return "\n\n".join([*blocks, "\n".join(self.notes)])
        rows = [["model", "window", "requests", "input tokens", "input cost", "cost at most"]]
        for label, each in bills.items():
            window = format_length(each.claimed) if each.claimed else "unknown"
            rows.append([printable(label), window, *_sums([each.total])])
        rows.append(["total", "", *_sums([each.total for each in bills.values()])])
        title = f"Dry run of {len(bills)} models: nothing was sent."
        return "\n".join([title, "", aligned(rows), "", *self.notes])


def _sums(bills: list[Bill]) -> list[str]:
    counts = (sum(bill.requests for bill in bills), sum(bill.input_tokens for bill in bills))
    costs = ([bill.input_cost for bill in bills], [bill.cost for bill in bills])
    dollars = (format_dollars(None if None in each else sum(filter(None, each))) for each in costs)
    return [*(f"{count:,}" for count in counts), *dollars]


def dry_runs(plans: Plans) -> DryRuns:
    found: dict[str, CostEstimate | Forecast] = {}
    share = plans.cap / len(plans.by_label) if plans.cap < math.inf else None
    for label, plan in plans.by_label.items():
        with plans.speaking_of(label):
            found[label] = plan.bill(share)
    notes = [plans.basis]
    if all(isinstance(each, CostEstimate) for each in found.values()):
        own = {label: each.notes for label, each in found.items()}
        notes += [note for note in next(iter(own.values())) if all(note in each for each in own.values())]
        notes += [f"{printable(label)}: {note}" for label in own for note in own[label] if note not in notes]
    elif share is not None:
        notes.append(
            "Each forecast has an equal share of --max-cost. What one model leaves goes to the undecided."
        )
    return DryRuns(found, notes)
