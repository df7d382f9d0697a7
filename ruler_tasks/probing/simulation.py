"""Run the planner against a made-up model, for `--dry-run` and the benchmarks."""

import math
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from ..scorers.crossing import Crossing
from ..scorers.rules import Effective
from ..scorers.sequential import Design, Ladder, Round
from ..scorers.verdict import Verdict
from .planner import Goal, Planner, Step
from .questions import RoundCosts

Draw = Callable[[int, int], list[Round]]
"""It takes a length and a number of questions, and gives so many rounds with one context a task."""


class Simulated(NamedTuple):
    verdict: Verdict
    estimate: Crossing | None
    decided: bool
    rounds: dict[int, float]
    """It counts them by length. The early look is a fraction of one."""
    spent: float

    @property
    def effective(self) -> Effective:
        return self.verdict.effective

    def total(self, cost: Callable[[int], float]) -> float:
        return sum(rounds * cost(length) for length, rounds in self.rounds.items())


class MadeUpProbe:
    def __init__(
        self,
        design: Design,
        draw: Draw,
        costs: Callable[[int], RoundCosts],
        scores: int,
        goal: Goal,
        max_rounds: int | None = None,
    ) -> None:
        self.planner = Planner(Ladder(design), costs, scores, goal, max_rounds)
        self.spent = 0.0
        self._draw, self._scores = draw, scores
        self._looks: dict[int, tuple[Step, Round]] = {}

    def take(self, step: Step) -> None:
        self.spent += step.cost
        if step.look:
            self._looks[step.length] = step, self._draw(step.length, 1)[0]
            self.planner.glimpse = sum(filter(None, self._looks[step.length][1][: step.look])), step.look
        tally = self.planner.tally(step.length)
        for start in range(0, step.rounds, step.questions):
            rounds = self._draw(step.length, min(step.questions, step.rounds - start))
            if step.questions == 1 and step.length in self._looks:  # the early look is part of this round
                look, rounds[0] = self._looks.pop(step.length)
                self.spent -= look.cost
            contexts = [(len(tally.rounds), place) for place in range(self._scores)]
            for scores in rounds:
                tally.add(scores, contexts if len(rounds) > 1 else (), len(rounds))

    def run(self) -> Simulated:
        planner, budget = self.planner, self.planner.goal.budget
        while step := planner.next_step(math.inf if budget is None else budget - self.spent):
            self.take(step)
        rounds = Counter(
            {n: len(tally.rounds) for n, tally in (planner.ladder.tallies | planner.between).items()}
        )
        used = {n: rounds[n] or look.look / self._scores for n, (look, _) in self._looks.items()}
        return Simulated(planner.verdict, planner.estimate, planner.decided, {**+rounds, **used}, self.spent)


def simulate(
    design: Design,
    draw: Callable[[int], Round],
    cost: Callable[[int], float],
    scores: int,
    budget: float | None = None,
) -> Simulated:
    """Probe with no shared contexts. `draw(length)` makes one round of scores, and `cost` prices it."""
    goal = Goal(budget=budget)
    return MadeUpProbe(
        design, lambda n, _: [draw(n)], lambda n: RoundCosts.unshared(cost(n)), scores, goal
    ).run()
