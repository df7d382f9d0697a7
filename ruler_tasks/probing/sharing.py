"""Which of several probes may take its next step, under one cap. Pure, so that it can be simulated."""

from collections.abc import Mapping
from typing import NamedTuple


class Bid(NamedTuple):
    """One probe's next step."""

    decided: bool
    spent: float
    """By this probe, once the step is paid for."""
    worth: float
    """How far the step narrows its range, for each dollar."""


def winners(bids: Mapping[str, Bid], fair_share: float) -> list[str]:
    """The undecided go first, freely up to an equal share of the cap and then whichever has spent least.

    So a model that is too near the bar to decide gets what the others leave, and starves none of them.
    """
    undecided = {name: bid for name, bid in bids.items() if not bid.decided}
    if within := [name for name, bid in (undecided or bids).items() if bid.spent <= fair_share]:
        return within
    if undecided:
        return [min(undecided, key=lambda name: undecided[name].spent)]
    return [max(bids, key=lambda name: bids[name].worth)] if bids else []
