"""Run the planner against a made-up model, for `--dry-run` and the benchmarks."""

import math
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

from ..scorers.betting import Round
from ..scorers.crossing import Crossing
from ..scorers.rules import Effective
from ..scorers.sequential import Design, Ladder
from .planner import Goal, Planner


class Simulated(NamedTuple):
    effective: Effective
    estimate: Crossing | None
    decided: bool
    rounds: dict[int, float]
    """By length. The early look is a fraction of one."""

    def total(self, cost: Callable[[int], float]) -> float:
        return sum(rounds * cost(length) for length, rounds in self.rounds.items())


def simulate(
    design: Design,
    draw: Callable[[int], Round],
    cost: Callable[[int], float],
    scores: int,
    budget: float | None = None,
    most_rounds: int | None = None,
    *,
    precision: float | None = None,
    require: int | None = None,
) -> Simulated:
    """`draw(length)` makes one round of scores."""
    goal = Goal(budget=budget, precision=precision, require=require)
    planner = Planner(Ladder(design), cost, scores, goal, most_rounds)
    left, used = math.inf if budget is None else budget, defaultdict[int, float](float)
    begun: dict[int, Round] = {}  # the round that the early look is part of
    while step := planner.next_step(left):
        tally, before = planner.tally(step.length), used[step.length]
        if step.look:
            begun[step.length] = draw(step.length)
            planner.glimpse = sum(filter(None, begun[step.length][: step.look])), step.look
        for _ in range(step.rounds):
            tally.add(begun.pop(step.length, ()) or draw(step.length))
        used[step.length] = len(tally.rounds) or step.look / scores
        left -= (used[step.length] - before) * cost(step.length)
    return Simulated(planner.effective, planner.estimate, planner.decided, dict(used))
