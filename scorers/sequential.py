"""Tests and intervals that stay valid however early sampling stops.

Both bet against a hypothesis about the mean score. If the hypothesis is true, the chance that the
winnings ever reach 1/alpha is at most alpha (Ville's inequality). Scores come in rounds of one for each
task, so this holds for the mean over tasks, for partial credit, and for any bets chosen from earlier rounds.
A missing score is `None`, and counts as whatever is worst for the bet. Rows that share a context count for
less, by the correlation that the rounds before them show, so there the guarantee is an approximate one.
"""

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import lru_cache

from .betting import Profile, Round, SequentialTest
from .correlation import PRIOR, Clusters, correlation
from .evidence import Stratum
from .intervals import TAIL, Estimate, last_rejected
from .rules import RULER_THRESHOLD, clears

ERROR_RATE = 0.15
# Shares of the winnings to stake, and their weights. The bold ones settle clear cases in few rows.
_STAKES = ((0.999, 0.3), (0.75, 0.2), (0.5, 0.15), (0.25, 0.15), (0.1, 0.12), (0.03, 0.08))


@dataclass(frozen=True, slots=True, kw_only=True)
class Design:
    """What is fixed before the first row."""

    lengths: tuple[int, ...]
    refine: int = 0
    """Further lengths that may be tried between the last that passes and the first that fails."""
    error_rate: float = ERROR_RATE
    bar: float = RULER_THRESHOLD
    first_bar: float | None = None
    """The shortest length's bar, if it has its own."""

    def bar_at(self, length: int) -> float:
        return self.first_bar if self.first_bar is not None and length == self.lengths[0] else self.bar

    def false_fails_at(self, length: int) -> float:
        """One false fail ends the climb, so the short, cheap lengths are held to a far lower rate."""
        return self.error_rate * min(max(math.pow(1.5 * length / self.lengths[-1], 1.5), 0.02), 1.0)

    @property
    def upper_tail(self) -> float:
        """Any passing length could lower the range by mistake, so they share this tail. Only the first
        failing one could raise it, so lower bounds need no sharing (Hsu and Berger's stepwise bounds)."""
        return TAIL / (len(self.lengths) + self.refine)


class Tally:
    """All rounds at one length, as a confidence sequence."""

    def __init__(self) -> None:
        self.rounds: list[Round] = []
        self.weights: list[float] = []
        self._contexts: list[Sequence[Hashable]] = []
        self._counts: defaultdict[float | None, float] = defaultdict(float)
        self.rows = self.missing = 0
        self.total = self.effective_rows = 0.0
        self._correlation = PRIOR
        self._strata: tuple[int, list[Stratum]] = (0, [])

    def add(self, scores: Round, contexts: Sequence[Hashable] = (), questions: int = 1) -> None:
        """`contexts` names each score's context, the fullest of which is asked so many `questions`."""
        if questions > 1 and self.rounds and len(self.rounds) % questions == 0:
            self._correlation = correlation(stratum.clusters for stratum in self.strata())
        weight = 1 / Clusters(questions).design_effect(self._correlation)
        self.rounds.append(scores)
        self.weights.append(weight)
        self._contexts.append(contexts or [""] * len(scores))
        for score in scores:
            self._counts[score] += weight
        self.rows += len(scores)
        self.effective_rows += weight * len(scores)
        self.missing += sum(score is None for score in scores)
        self.total += sum(filter(None, scores))

    def strata(self) -> list[Stratum]:
        """Return one for each place in a round."""
        if self._strata[0] != self.rows:
            places = (zip(*rounds, strict=True) for rounds in (self.rounds, self._contexts))
            self._strata = self.rows, [Stratum.of(*place) for place in zip(*places, strict=True)]
        return self._strata[1]

    def clears(self, bar: float) -> bool | None:
        """Whether the mean so far reaches the bar, whatever the missing scores are."""
        return (
            clears(self.total / self.rows, (self.total + self.missing) / self.rows, bar)
            if self.rows
            else None
        )

    def evidence(self, mean: float, *, above: bool) -> float:
        """The log of the winnings from betting that the true mean is above (or below) this one."""
        room = mean if above else 1 - mean
        if room <= 0:
            return math.inf
        gains = [
            (count, -1.0 if score is None else (score if above else 1 - score) / room - 1)
            for score, count in self._counts.items()
        ]
        return _winnings(tuple(gains))

    def surely(self, bar: float, upper_tail: float) -> bool | None:
        side = self.clears(bar)
        if side is None or self.evidence(bar, above=side) < -math.log(TAIL if side else upper_tail):
            return None
        return side

    def estimate(self, lower_tail: float = TAIL, upper_tail: float = TAIL) -> Estimate:
        if not self.rows:
            return Estimate(None, 0.0, 1.0, 0.0, 1.0)
        worst, best = self.total / self.rows, (self.total + self.missing) / self.rows
        mean = self.total / (self.rows - self.missing) if self.rows > self.missing else None
        low = last_rejected(lambda m: self.evidence(m, above=True) >= -math.log(lower_tail), 0.0, worst)
        high = last_rejected(lambda m: self.evidence(m, above=False) >= -math.log(upper_tail), 1.0, best)
        return Estimate(mean, worst, best, low, high)


@lru_cache(maxsize=256)  # a planner asks again about every length after each round
def _winnings(gains: tuple[tuple[float, float], ...]) -> float:
    logs = [sum(count * math.log1p(stake * gain) for count, gain in gains) for stake, _ in _STAKES]
    most = max(logs)
    return most + math.log(
        sum(weight * math.exp(log - most) for log, (_, weight) in zip(logs, _STAKES, strict=True))
    )


class Ladder:
    """The tests of all lengths. The same rounds give the same verdicts, in any order of lengths."""

    def __init__(self, design: Design) -> None:
        self.design = design
        self.tallies = {length: Tally() for length in design.lengths}
        self._tests: dict[int, SequentialTest] = {}
        self._lessons: dict[int, Profile] = {}  # what each length had shown when it was first decided

    def include(self, length: int) -> Tally:
        if length not in self.tallies:
            self.tallies[length] = Tally()
        return self.tallies[length]

    def surely(self, length: int) -> bool | None:
        return self.tallies[length].surely(self.design.bar_at(length), self.design.upper_tail)

    def passes(self, length: int) -> bool | None:
        side = self.tallies[length].clears(self.design.bar_at(length))
        test = self.test(length)
        if side is not None and test and test.proves(side):
            return side
        return False if self.surely(length) is False else None

    def test(self, length: int) -> SequentialTest | None:
        """The test of this length, up to date; `None` until the length before it is decided."""
        design = self.design
        if length not in self._tests:
            before = max((shorter for shorter in design.lengths if shorter < length), default=None)
            if before is not None and not (self.test(before) and before in self._lessons):
                return None
            lesson = None if before is None else self._lessons[before]
            self._tests[length] = SequentialTest(
                design.bar_at(length), design.error_rate, design.false_fails_at(length), lesson
            )
        test = self._tests[length]
        tally = self.tallies[length]
        for number in range(test.rounds, len(tally.rounds)):
            test.add(tally.rounds[number], tally.weights[number])
            if length not in self._lessons and (test.proves(True) or test.proves(False)):
                self._lessons[length] = test.profile()
        return test
