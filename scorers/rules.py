"""From scores by length to an effective length and the range that the data allow."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Literal, NamedTuple

from .intervals import Estimate, difference

RULER_THRESHOLD = 0.856  # Llama-2-7B at 4K
MARGIN = 0.05
FLOOR = 0.5
DEPTH_BANDS = 5
_ROUNDING = 1e-9  # a score exactly on the bar passes

Limit = Literal["score", "window", "budget", "incomplete", "untested"]


class Judgement(NamedTuple):
    """One length against the bar. `None` is undecided."""

    passes: bool | None
    surely: bool | None
    """The same, if the bounds agree."""
    limit: Limit = "score"
    """Why it does not pass, if it does not."""


@dataclass(frozen=True, slots=True)
class Effective:
    length: int | None
    """The longest length at which it and every shorter one pass."""
    low: int | None
    high: int | None
    """The same by the lower and the upper bounds: a 95% range, among the lengths of the run."""
    at_least: bool
    """The longest length passes."""
    first_failing: int | None
    limited_by: Limit

    def outcome_at(self, length: int) -> Literal["pass", "fail", "undecided"]:
        if (self.length or 0) >= length:
            return "pass"
        return "fail" if self.first_failing and self.first_failing <= length else "undecided"


def clears(low: float, high: float, bar: float) -> bool | None:
    """Whether a score between `low` and `high` reaches the bar; `None` if that depends on where it is."""
    if low >= bar - _ROUNDING:
        return True
    return False if high < bar - _ROUNDING else None


def by_threshold(score: Estimate, threshold: float) -> Judgement:
    return Judgement(clears(score.worst, score.best, threshold), clears(score.low, score.high, threshold))


def by_margin(score: Estimate, shortest: Estimate, margin: float) -> Judgement:
    """For every length but the shortest, which is held against the floor."""
    passes = clears(score.worst - shortest.best, score.best - shortest.worst, -margin)
    return Judgement(passes, clears(*difference(score, shortest), -margin))


def falls_short(score: Estimate, reference: Estimate, margin: float) -> bool:
    """Whether the deficit significantly exceeds the margin."""
    return difference(score, reference).high < -margin


def depth_band(depth: float, bands: int = DEPTH_BANDS) -> int:
    return int(min(max(depth * bands / 100, 0), bands - 1))


def effective_length(judgements: Mapping[int, Judgement]) -> Effective:
    lengths = sorted(judgements)

    def longest(passing: Iterable[int]) -> int | None:
        return max(passing, default=None)

    passed = list(takewhile(lambda length: judgements[length].passes, lengths))
    rest = lengths[len(passed) :]
    return Effective(
        length=longest(passed),
        low=longest(takewhile(lambda length: judgements[length].surely, passed)),
        high=longest(takewhile(lambda length: judgements[length].surely is not False, lengths)),
        at_least=bool(passed) and not rest,
        first_failing=next((length for length in rest if judgements[length].passes is False), None),
        limited_by=judgements[rest[0]].limit if rest else "untested",
    )


def averages(scores: Sequence[float]) -> tuple[float, float, float]:
    """RULER's three, from scores shortest length first: plain, and weighted 1..n rising and falling."""
    n = len(scores)
    rising = sum(weight * score for weight, score in enumerate(scores, 1))
    falling = sum(weight * score for weight, score in enumerate(reversed(scores), 1))
    weights = n * (n + 1) / 2
    return sum(scores) / n, rising / weights, falling / weights
