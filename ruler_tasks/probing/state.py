"""Keep what a probe's rounds have shown and cost so far, and what more of them could still show."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise

from ..scorers.crossing import SETTLED, Bar, Crossing, FittedCurve, fit_curve
from ..scorers.intervals import Clusters, Sample, correlation
from ..scorers.rules import Judgement
from ..scorers.sequential import Ladder, Tally, next_guess
from ..scorers.verdict import Verdict
from .questions import RoundCosts

_MAX_SCORES = 2500  # independent ones at one length, after which it stays undecided
_MAX_ROWS = 10_000  # however little each adds
GUESS_WEIGHT = 11  # rows that the guess from the length before is worth
FINEST = 1.25  # with a budget alone, the precision past which money goes to RULER's rule


class ProbeState:
    """Keep a probe's tallies. A round has `scores` scores, and `costs(length)` in the budget's unit."""

    def __init__(
        self,
        ladder: Ladder,
        costs: Callable[[int], RoundCosts],
        scores: int,
        max_rounds: int | None,
        bar: Bar | None,
        precision: float | None,
    ) -> None:
        self.ladder, self._costs, self._scores, self._precision = ladder, costs, scores, precision
        self._max_rounds = max_rounds or math.ceil(_MAX_ROWS / scores)
        self._bar = bar or Bar(ladder.design.bar)
        # `refine` chooses its own lengths between, and those count for RULER's rule.
        between = [] if ladder.design.refine else lengths_between(ladder.design.lengths, precision or FINEST)
        self.between = {length: Tally() for length in between if length not in ladder.tallies}
        """These lengths serve only the estimate."""
        self.refused: float = math.inf
        """It is the shortest length that the provider refused, or cut."""
        self.closed: set[int] = set()
        """These lengths are sampled no further."""
        self.glimpse: tuple[float, int] | None = None
        """It has the total score and rows of the early look, once it is taken."""
        self._alike = -1, 0.0
        self._fitted: tuple[dict[int, list[Sample]], float, FittedCurve] | None = None

    def tally(self, length: int) -> Tally:
        if length in self.ladder.tallies or self.ladder.design.refine:
            return self.ladder.include(length)
        return self.between.get(length) or self.between.setdefault(length, Tally())

    def questions(self, length: int) -> int:
        """Return the questions to ask about each context, which is also the fewest rounds in a step."""
        room = self._max_rounds - len(self.tally(length).rounds)
        costs = self._costs(length)
        fitting = {n: cost for n, cost in costs.by_questions.items() if n <= room} or costs.by_questions
        return costs._replace(by_questions=fitting).best(self._correlation)

    def _cost(self, length: int) -> float:
        return self._costs(length).by_questions[self.questions(length)]

    def _information(self, length: int) -> float:
        """Return how many independent scores one more round is worth."""
        return self._scores / Clusters(self.questions(length)).design_effect(self._correlation)

    @property
    def _correlation(self) -> float:
        tallies = [*self.ladder.tallies.values(), *self.between.values()]
        if (rows := sum([tally.rows for tally in tallies])) != self._alike[0]:
            self._alike = rows, correlation(s.clusters for tally in tallies for s in tally.strata())
        return self._alike[1]

    @property
    def curve(self) -> FittedCurve:
        strata = {n: tally.strata() for n, tally in (self.ladder.tallies | self.between).items()}
        if not self._fitted or self._fitted[:2] != (
            strata,
            self.refused,
        ):  # a fit is the slowest part of a step
            window = None if self.refused == math.inf else int(self.refused)
            self._fitted = strata, self.refused, fit_curve(strata, self._bar, window)
        return self._fitted[2]

    @property
    def estimate(self) -> Crossing | None:
        return self.curve.estimate

    @property
    def verdict(self) -> Verdict:
        return Verdict({length: self._judgement(length) for length in self.ladder.tallies}, self.curve)

    def _judgement(self, length: int) -> Judgement:
        if length >= self.refused:
            return Judgement(False, False, "window")
        passes = self.ladder.passes(length)
        return Judgement(passes, self.ladder.surely(length), "untested" if passes is None else "score")

    @property
    def waiting_for(self) -> int | None:
        return self.verdict.waiting_for

    def _lengths(self) -> list[int]:
        return sorted(length for length in self.ladder.tallies if length < self.refused)

    def _open_lengths(self) -> list[int]:
        """Return the lengths worth sampling: up to the last of the ladder's that was not refused."""
        top = max((n for n in self.ladder.tallies if n < self.refused), default=0)
        return sorted(n for n in (*self.ladder.tallies, *self.between) if n <= top)

    def is_narrow(self, otherwise: float = SETTLED) -> bool:
        """Return whether the range is within the goal's precision, or else within this one."""
        return self.verdict.is_narrow(self._precision or otherwise)

    def exhausted(self, length: int) -> bool:
        """Return whether more rows are not allowed here, or too many are missing for more to help."""
        tally = self.tally(length)
        stuck = tally.missing and tally.clears(self.ladder.design.bar_at(length)) is None
        lost = (stuck and tally.rows >= 200) or 2 * tally.missing > tally.rows
        return bool(lost) or len(tally.rounds) >= self._max_rounds or tally.effective_rows >= _MAX_SCORES

    def can_sample(self, length: int, left: float) -> bool:
        affordable = self.questions(length) * self._cost(length) <= left
        return affordable and length not in self.closed and not self.exhausted(length)

    def _spent(self) -> float:
        tallies = self.ladder.tallies | self.between
        return sum(len(tally.rounds) * self._cost(length) for length, tally in tallies.items())

    def _can_decide(self, length: int, left: float, *, with_luck: bool) -> bool:
        test = self.ladder.test(length)
        if not test or not self.can_sample(length, left):
            return False
        if left == math.inf:
            return True
        guess = self._guesses()[length]
        passes = guess >= self.ladder.design.bar_at(length)
        # An untried length that looks weak may well have collapsed, which one round would show.
        with_luck = with_luck or not (passes or test.rounds)
        rows = test.rows_needed(passes, float(passes) if with_luck else guess)
        return math.ceil(rows / self._information(length)) * self._cost(length) <= left

    def _guesses(self) -> dict[int, float]:
        guesses: dict[int, float] = {}
        expected = 1.0
        for length in self._lengths():
            tally = self.ladder.tallies[length]
            weight = tally.effective_rows / max(tally.rows, 1)
            total, rows = weight * tally.total, weight * (tally.rows - tally.missing)
            if not rows and length == self.ladder.design.lengths[-1]:
                total, rows = self.glimpse or (0.0, 0)
            guesses[length] = (total + GUESS_WEIGHT * expected) / (rows + GUESS_WEIGHT)
            expected = next_guess(guesses[length])
        return guesses


def lengths_between(lengths: Sequence[int], precision: float) -> list[int]:
    """Return round lengths, four to a doubling, or as many as it takes to pin a cliff down so precisely."""
    between = set()
    for shorter, longer in pairwise(lengths):
        parts = round(max(4, 1.3 / math.log2(precision)) * math.log2(longer / shorter))
        for part in range(1, parts):
            length = shorter * (longer / shorter) ** (part / parts)
            unit = 2 ** max(int(math.log2((longer - shorter) / parts / 2)), 4)
            between.add(round(length / unit) * unit)
    return sorted(n for n in between.difference(lengths) if lengths[0] < n < lengths[-1])
