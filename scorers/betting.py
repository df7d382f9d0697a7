"""The sequential test of one length. sequential.py says why betting keeps its error rates."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

Round = Sequence[float | None]

TOLERANCE = 0.03
_INHERITED_ROWS = 44  # the weight of the length before in guessing the mean
_INHERITED_ROUNDS = 6  # and in guessing which tasks are easy
_CAUTION = 1.5  # standard errors: near the bar, a bet that is too bold loses on both sides
_LEAST_GAIN = 0.012  # a row: on the bar, chance alone ends the test about this fast


def next_guess(mean: float) -> float:
    """A guess at the next length's score: half as many wrong replies again."""
    return max(1 - 1.5 * (1 - mean), 0.0)


def divergence(mean: float, other: float) -> float:
    """The evidence that one pass-or-fail reply gives, on average, against `other` (Kullback-Leibler)."""
    pairs = ((mean, other), (1 - mean, 1 - other))
    return max(sum(p * math.log(p / max(q, 1e-9)) for p, q in pairs if p > 0), 1e-9)


@dataclass(frozen=True, slots=True)
class Profile:
    """What earlier rounds show of the tasks."""

    means: list[float]
    square: float
    """The mean squared score."""
    rounds: int

    def spread(self, tasks: int) -> tuple[list[float], float]:
        """Each task's distance from the mean, and the share of pass-or-fail variance left without it."""
        if self.rounds < 2:
            return [0.0] * tasks, 1.0
        mean = sum(self.means) / tasks
        between = sum([(task - mean) ** 2 for task in self.means]) / tasks
        total = self.square - mean * mean
        by_chance = (total - between) / (self.rounds - 1)
        trust = min(max(1 - 2 * by_chance / between, 0.0), 1.0) if between > 1e-12 else 0.0
        doubt = 2 / (self.rounds * tasks)  # as if a few more replies had been as noisy as can be
        noise = (total - trust * trust * between + doubt) / (mean * (1 - mean) + doubt)
        return [trust * (task - mean) for task in self.means], noise


class SequentialTest:
    """Decides whether one length clears the bar.

    With pass-or-fail replies near the bar this is Wald's test of `bar - TOLERANCE` against `bar + TOLERANCE`.
    It bets more where earlier rounds, and the length before, put the score far from the bar. It also
    subtracts each task's usual level, so that tasks that are always right or always wrong add no noise.
    Those guesses only set the bets: wrong ones cost rows, and never validity.
    """

    def __init__(self, bar: float, false_passes: float, false_fails: float, before: Profile | None) -> None:
        self.rounds = 0
        tolerance = min(TOLERANCE, (1 - bar) / 2, bar / 2)
        self._least_gap = 1.9 * tolerance  # just under Wald's bet, so that a score on the bar gains too
        self._against = {True: bar - tolerance, False: bar + tolerance}
        self._needed = {True: -math.log(false_passes), False: -math.log(false_fails)}
        self._winnings = {True: 0.0, False: 0.0}
        self._most = {True: 0.0, False: 0.0}
        self._before = before
        self._guess = bar
        if before:
            rows = before.rounds * len(before.means)
            self._guess = max(next_guess((sum(before.means) * before.rounds + 0.5) / (rows + 1)), bar)
        self._sums: list[float] = []
        self._squares = 0.0

    def proves(self, passes: bool, times: float = 1) -> bool:
        """Whether the evidence ever reached what is needed, or so many times that."""
        return self._most[passes] >= self._needed[passes] + math.log(times)

    def rows_needed(self, passes: bool, mean: float) -> float:
        """About how many more rows give this verdict, if they score this mean."""
        gain = max(divergence(mean, self._against[passes]), _LEAST_GAIN)
        return (self._needed[passes] - self._winnings[passes]) / gain

    def profile(self) -> Profile:
        """Of this length alone."""
        square = self._squares / (self.rounds * len(self._sums))
        return Profile([total / self.rounds for total in self._sums], square, self.rounds)

    def add(self, scores: Round, weight: float = 1.0) -> None:
        """A round whose rows share contexts with other rounds has a `weight` under 1."""
        tasks = len(scores)
        self._sums = self._sums or [0.0] * tasks
        offsets, noise = self._pooled().spread(tasks)
        rows = self.rounds * tasks + _INHERITED_ROWS
        mean = (sum(self._sums) + _INHERITED_ROWS * self._guess) / rows
        doubt = _CAUTION * math.sqrt(max(mean * (1 - mean), 0) * noise / rows)
        for passes, sign, worst in ((True, 1, 0.0), (False, -1, 1.0)):
            against = self._against[passes]
            gap = max(sign * (mean - against) - doubt, self._least_gap)
            greatest_loss = sign * (against - worst) + (max(offsets) if passes else -min(offsets))
            bet = sign * min(gap / (against * (1 - against) * noise), 0.9 / greatest_loss)
            pairs = zip(scores, offsets, strict=True)
            gains = [math.log1p(bet * ((worst if x is None else x) - usual - against)) for x, usual in pairs]
            self._winnings[passes] += weight * sum(gains)
            self._most[passes] = max(self._most[passes], self._winnings[passes])
        known = [mean if score is None else score for score in scores]
        self._sums = [total + score for total, score in zip(self._sums, known, strict=True)]
        self._squares += sum([score * score for score in known])
        self.rounds += 1

    def _pooled(self) -> Profile:
        before = self._before or Profile(self._sums, 0.0, 0)
        old = min(before.rounds, _INHERITED_ROUNDS)
        rounds = max(self.rounds + old, 1)
        means = [(new + old * was) / rounds for new, was in zip(self._sums, before.means, strict=True)]
        return Profile(means, (self._squares / len(means) + old * before.square) / rounds, rounds)
