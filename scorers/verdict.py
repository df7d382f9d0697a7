"""A verdict is the one answer: an effective length with one range, from which any length's grade follows."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from .crossing import Crossing
from .rules import Effective

Grade = Literal["passes", "probably", "undecided", "fails"]


@dataclass(frozen=True, slots=True)
class Verdict:
    found: Crossing
    """This is the effective length with its range, whose low end is the safe length."""
    effective: Effective
    by_rule: bool
    """It is true if there is no estimate, so that the rule for single lengths gives the effective length."""
    lengths: tuple[int, ...]
    claimed: int | None
    to_think: int = 0
    """The room to think, if the longest length is all that the claimed window leaves beside it."""
    published: bool = False
    """Whether the scores come from a published table, which has no rows and so no range."""

    @property
    def safe(self) -> int | None:
        return self.found.low

    @property
    def fails_past(self) -> int | None:
        """Return where the range ends. One that is open ends only with the claimed window."""
        high, longest = self.found.high or 0, self.lengths[-1]
        return high if high < longest else self.claimed and max(self.claimed - self.to_think, longest)

    def grade(self, length: int) -> Grade:
        if length <= (self.safe or 0):
            return "passes"
        if self.fails_past is not None and length > self.fails_past:
            return "fails"
        return "probably" if length <= (self.effective.length or 0) else "undecided"

    def leans_to_pass(self, length: int) -> bool:
        return self.found.at_least or length <= (self.found.length or 0)


def verdict_of(
    effective: Effective,
    estimate: Crossing | None,
    lengths: Sequence[int],
    claimed: int | None = None,
    doubted: Iterable[int | None] = (),
    ceiling: int | None = None,
    to_think: int = 0,
) -> Verdict:
    """Join the rule and the estimate.

    Nothing is safe from a `doubted` length up, whatever it scored. A server cuts what is over its `ceiling`.
    """
    failing = min((length for length in lengths if length > (effective.high or 0)), default=None)
    safe = max(effective.low or 0, (estimate and estimate.low) or 0)
    for end in (failing, *doubted):
        if end and end <= safe:
            safe = max((length for length in lengths if length < end), default=0)
    ends = (
        _last_possible(estimate, lengths) if estimate else None,
        failing and failing - 1,
        ceiling,
        lengths[-1],
    )
    high = max(min(filter(None, ends)), safe)
    best = estimate or effective
    point = min(max(best.length or 0, safe), high)
    crossing = Crossing(
        point if point >= lengths[0] else None, safe or None, high, best.at_least and point == best.length
    )
    return Verdict(crossing, effective, estimate is None, tuple(lengths), claimed, to_think)


def _last_possible(estimate: Crossing, lengths: Sequence[int]) -> int | None:
    """Return the range's upper end.

    One that lies wholly under the shortest length is stored as ending on it.
    """
    under = estimate.length is None and estimate.high == lengths[0] < lengths[-1]
    return lengths[0] - 1 if under else estimate.high


def is_met(grade: Grade, *, sure: bool) -> bool:
    """Return whether a required length counts as met."""
    return grade == "passes" or (grade == "probably" and not sure)
