"""`evaluate` and `probe` for several models: how one cap is shared among them."""

import math
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from ..probing.planner import Step
from ..probing.sampler import Sampler
from ..probing.sharing import Bid, winners
from ..runner.running import begin_dataset, rows_in_order
from ..util.logs import speaking_of
from .entries import Plans
from .side_by_side import Comparison, SideBySide, side_by_side

_HEADROOM = 3  # times a step's expected cost, for the holds of its requests


def evaluate_several(plans: Plans, folder: Path) -> Comparison:
    with side_by_side(plans) as runs:
        cells = {}
        for label in runs.working:
            with speaking_of(label):
                cells[label] = begin_dataset(runs.sessions[label], runs.plans[label].generate())
        runs.bar.reset(sum(cell.length * rows for own in cells.values() for cell, rows in own))

        def send(label: str) -> None:
            rows = partial(rows_in_order, [cell for cell, _ in cells[label]], runs.plans[label].model)
            runs.sessions[label].stream(rows, lambda row: runs.bar.update(row.length))

        unfinished = runs.working
        for _ in range(2):  # the second shares out what the first left
            for label, dollars in _shares(runs, unfinished).items():
                runs.start(label, partial(send, label), dollars)
            runs.wait_for_all()
            unfinished = [label for label in runs.working if runs.sessions[label].stopped == "budget"]
        for label in unfinished:  # the remainders together may pay for a few more rows
            runs.start(label, partial(send, label), max(runs.left, 0))
            runs.wait_for_all()
        return runs.finish(folder, plans.require)


def _shares(runs: SideBySide, labels: list[str]) -> dict[str, float]:
    """Money is shared in proportion to what each has still to send, so all get about equally far."""
    if runs.cap == math.inf:
        return dict.fromkeys(labels, math.inf)
    needs = {label: runs.plans[label].bill().total.cost or 0.0 for label in labels}
    left, total = max(runs.left, 0), sum(needs.values())
    return {label: need and left * need / total for label, need in needs.items()}


def probe_several(plans: Plans, folder: Path) -> Comparison:
    with side_by_side(plans) as runs:
        samplers = {
            label: Sampler(runs.sessions[label], plan.probe_setup, runs.bar, surely=True)
            for label, plan in runs.plans.items()
        }
        share = max(runs.left, 0) / len(samplers)
        for label in runs.working:
            runs.start(label, samplers[label].resume, share)
        runs.wait_for_all()
        bids: dict[str, Bid] = {}
        while _start_steps(runs, samplers, bids):
            runs.wait_for_one()
        for label in runs.working:
            with speaking_of(label):
                samplers[label].finish()
        return runs.finish(folder, plans.require)


def _start_steps(runs: SideBySide, samplers: Mapping[str, Sampler], bids: dict[str, Bid]) -> bool:
    """Whether any is under way. A busy probe keeps its bid, so that a slow endpoint keeps its turn."""
    steps: dict[str, Step] = {}
    left = runs.cap - sum(
        bids[label].spent if label in runs.busy else runs.spent(label) for label in samplers
    )
    for label in (label for label in samplers if label not in runs.busy):
        bids.pop(label, None)
        if label in runs.working and (step := samplers[label].next_step(left)):
            decided, steps[label] = samplers[label].decided, step
            capped = runs.cap < math.inf
            worth = samplers[label].gain(step) / max(step.cost, 1e-12) if decided and capped else 0.0
            bids[label] = Bid(decided, runs.spent(label) + step.cost * capped, worth)
    for label in (label for label in winners(bids, runs.cap / len(samplers)) if label in steps):
        wanted = _HEADROOM * steps[label].cost
        if runs.left >= wanted or not runs.busy:
            take = partial(samplers[label].take, steps[label])
            runs.start(label, take, min(max(runs.left, 0), max(wanted, runs.left / len(samplers))))
    return bool(runs.busy)
