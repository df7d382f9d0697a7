"""Run the planner against a made-up model, for `--dry-run` and the benchmarks."""

import math
from collections.abc import Callable
from typing import Self

from ..scorers.sequential import Design, Ladder, Round
from .planner import Goal, Planner, Step
from .questions import RoundCosts

Draw = Callable[[int, int], list[Round]]
"""It takes a length and a number of questions, and gives so many rounds with one context a task."""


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

    def run(self) -> Self:
        budget = self.planner.goal.budget
        while step := self.planner.next_step(math.inf if budget is None else budget - self.spent):
            self.take(step)
        return self

    def total(self, each: Callable[[int], float]) -> float:
        """Sum an amount for each round, by its length. The early look is a fraction of a round."""
        looks = {length: look.look / self._scores for length, (look, _) in self._looks.items()}
        tallies = self.planner.tallies
        return sum((len(tally.rounds) or looks.get(n, 0)) * each(n) for n, tally in tallies.items())
