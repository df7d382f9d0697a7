"""Turn scores by length into the length by RULER's rule, and the range that the data allow."""

from collections.abc import Mapping, Sequence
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
    """One length against the bar. `None` means undecided."""

    passes: bool | None
    surely: bool | None
    """The same as `passes`, if both ends of the interval agree with it."""
    limit: Limit = "score"
    """Why the length does not pass, if it does not."""


@dataclass(frozen=True, slots=True)
class RuleLength:
    length: int | None
    """The longest length at which it and every shorter one pass."""
    low: int | None
    high: int | None
    """The same by the lower and the upper bounds: a 95% range among the run's lengths."""
    at_least: bool
    """Whether the longest length passes."""
    first_failing: int | None
    limited_by: Limit

    @property
    def ended(self) -> bool:
        """Return whether the next length has failed, so that this is more than a lower bound."""
        return self.limited_by in ("score", "window")


def clears(low: float, high: float, bar: float) -> bool | None:
    """Say whether a score between `low` and `high` reaches the bar, or `None` if that depends on where."""
    if low >= bar - _ROUNDING:
        return True
    return False if high < bar - _ROUNDING else None


def by_threshold(score: Estimate, threshold: float) -> Judgement:
    return Judgement(clears(score.worst, score.best, threshold), clears(score.low, score.high, threshold))


def by_margin(score: Estimate, shortest: Estimate, margin: float) -> Judgement:
    """Judge a length against the shortest one's score less the margin. The shortest is held to the floor."""
    passes = clears(score.worst - shortest.best, score.best - shortest.worst, -margin)
    return Judgement(passes, clears(*difference(score, shortest), -margin))


def falls_short(score: Estimate, reference: Estimate, margin: float) -> bool:
    """Say whether the score is significantly more than the margin under the reference."""
    return difference(score, reference).high < -margin


def depth_band(depth: float, bands: int = DEPTH_BANDS) -> int:
    return int(min(max(depth * bands / 100, 0), bands - 1))


def rule_length(judgements: Mapping[int, Judgement]) -> RuleLength:
    lengths = sorted(judgements)
    passed = list(takewhile(lambda length: judgements[length].passes, lengths))
    rest = lengths[len(passed) :]
    return RuleLength(
        length=max(passed, default=None),
        low=max(takewhile(lambda length: judgements[length].surely, passed), default=None),
        high=max(takewhile(lambda length: judgements[length].surely is not False, lengths), default=None),
        at_least=bool(passed) and not rest,
        first_failing=next((length for length in rest if judgements[length].passes is False), None),
        limited_by=judgements[rest[0]].limit if rest else "untested",
    )


def averages(scores: Sequence[float]) -> tuple[float, float, float]:
    """Return RULER's three averages of scores that come shortest first: plain, rising and falling weights."""
    n = len(scores)
    rising = sum(weight * score for weight, score in enumerate(scores, 1))
    falling = sum(weight * score for weight, score in enumerate(reversed(scores), 1))
    weights = n * (n + 1) / 2
    return sum(scores) / n, rising / weights, falling / weights
