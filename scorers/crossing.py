"""Estimate the length at which the fitted curve crosses the bar, with its 95% range."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .curve import Array, Curves
from .evidence import Dip, Observation, find_dip, observe
from .intervals import TAIL, Sample

SETTLED = 2.0  # a range within this factor says as much as a pass and a fail at two powers of two
_BANDS = (0.01, 0.04, 0.12, 0.27, 0.5, 0.73, 0.88, 0.96, 0.99)  # of the starting score, for the margin rule
_SNAP = 0.1  # doublings: a cliff often lies at a tested length itself, so a range this near one reaches it
_SUSPECT = 0.5  # the false alarms allowed for a dip that only widens the range


class Bar(NamedTuple):
    score: float
    margin: float | None = None
    """With a margin, the bar is that far under the curve's start, which must reach `score`."""


@dataclass(frozen=True, slots=True)
class Crossing:
    length: int | None
    low: int | None
    """`None` if the range reaches below the shortest length tested."""
    high: int | None
    """`None` only for published scores, which have no range."""
    at_least: bool
    """The curve is still above the bar at the longest length scored, which is then `length`."""

    def end(self, lengths: Sequence[int]) -> int | None:
        """Return the range's upper end. One wholly under the shortest length is stored as ending on it."""
        return lengths[0] - 1 if self.length is None and self.high == lengths[0] < lengths[-1] else self.high

    def below(self, failing: int, before: int | None) -> "Crossing":
        """Cap the crossing at a length that fails for another reason, and the one tested `before` it."""
        length, low = (
            None if end is None or before is None else min(end, before) for end in (self.length, self.low)
        )
        reaches = self.length is not None and self.length >= failing
        return Crossing(length if reaches else self.length, low, min(self.high or failing, failing), False)


def interpolated(scores: Mapping[int, float], bar: Bar) -> Crossing | None:
    """Find the crossing of published scores, which have no rows, on a straight line in log length.

    Return `None` if the scores dip under the bar and rise again.
    """
    lengths = sorted(scores)
    level = bar.score if bar.margin is None else scores[lengths[0]] - bar.margin
    passes = [scores[n] >= level - 1e-9 and scores[lengths[0]] >= bar.score - 1e-9 for n in lengths]
    if passes != sorted(passes, reverse=True) or (not passes[0] and max(scores.values()) >= bar.score):
        return None
    if len(set(passes)) == 1:
        return Crossing(lengths[-1] if passes[0] else None, None, None, passes[0])
    last, first = lengths[sum(passes) - 1 : sum(passes) + 1]
    share = (scores[last] - level) / (scores[last] - scores[first])
    return Crossing(round(last * (first / last) ** share), None, None, False)


class FittedCurve(NamedTuple):
    seen: list[Observation]
    """The lengths that the curve rests on."""
    dip: Dip | None
    estimate: Crossing | None
    """Where the curve crosses the bar. There is none with a dip, or with no scores."""
    at_bars: Mapping[float, Crossing] = {}


def fit_curve(
    strata: Mapping[int, Sequence[Sample]], bar: Bar, window: int | None = None, others: Sequence[float] = ()
) -> FittedCurve:
    """Fit the samples of each length's tasks, and find the crossing of the bar and of the `others`.

    From `window` up prompts were refused or cut. Those scores measure the server, so they are left out.
    """
    seen = observe({n: samples for n, samples in strata.items() if window is None or n < window})
    dip = find_dip(seen)
    if dip or not seen or (bar.margin is not None and seen[0].length != min(strata)):
        return FittedCurve(seen, dip, None)
    estimate, *rest = (
        crossing(seen, each, window or max(strata), window=window is not None)
        for each in (bar, *map(Bar, others))
    )
    return FittedCurve(seen, None, estimate, dict(zip(others, rest, strict=True)))


def crossing(
    observations: Sequence[Observation], bar: Bar, longest: int | None = None, *, window: bool = False
) -> Crossing:
    """Estimate the crossing from observations, which must not contradict a falling curve.

    A range that they leave open ends at `longest`, a length that has no score. With `window`, that length
    cannot pass.
    """
    lengths, level = [o.length for o in observations], _level(observations, bar)
    low, point, high = _quantiles(observations, bar)
    worst = [o._replace(mean=o.worst) for o in observations]
    if any(o.worst < o.best for o in observations):
        low = min(low, _quantiles(worst, bar)[0])
        high = max(high, _quantiles([o._replace(mean=o.best) for o in observations], bar)[2])
    # A dip too slight to prove may still be real, and then the lengths after it must not vouch for it.
    if (dip := find_dip(observations, _SUSPECT)) and dip.score < level:
        low = min(low, _quantiles([o for o in worst if o.length <= dip.length], bar)[0])
    # With few rows the prior alone could put the crossing among lengths that all passed, or all failed.
    passing = {o.mean >= level and observations[0].mean >= bar.score - 1e-9 for o in observations}
    if len(passing) == 1:
        point = math.inf if True in passing else -math.inf
    low, high = min(_snapped(low, lengths, -1), point), max(_snapped(high, lengths, 1), point)
    if longest and high == math.inf:
        top = longest - 1 if window else longest
    else:
        top = _tokens(high, lengths) or lengths[0]
    if point < high < math.inf and top == lengths[-1] > lengths[0]:
        top -= 1  # only a range that is open ends on the longest length
    return Crossing(_tokens(point, lengths), _tokens(low, lengths), top, point == math.inf and not window)


def _level(observations: Sequence[Observation], bar: Bar) -> float:
    return (bar.score if bar.margin is None else observations[0].mean - bar.margin) - 1e-9


def _quantiles(observations: Sequence[Observation], bar: Bar) -> list[float]:
    """Return the low end, median and high end in log2. They are infinite outside the lengths tested."""
    curves = Curves(observations, _level(observations, bar))
    holds = curves.holds() if bar.margin is None else _holds_margin(curves, bar.score, bar.margin)
    rising = -np.minimum.accumulate(holds)
    return [float(np.interp(-p, rising, curves.nodes, -math.inf, math.inf)) for p in (1 - TAIL, 0.5, TAIL)]


def _holds_margin(curves: Curves, floor: float, margin: float) -> Array:
    """Return the chance at each node of still being within the margin of an uncertain starting score."""
    first, holds = curves.first_scores(), np.zeros(len(curves.nodes))
    bands = np.searchsorted(_BANDS, np.cumsum(first) - first / 2)
    for band in set(bands):
        start = (bands == band) * curves.clears(floor)
        if (share := first @ start) > 1e-9:
            chances = curves.holds(start, (first * start) @ curves.scores / share - margin)
            holds += share * np.append(1, chances[1:])
    return holds


def _snapped(end: float, lengths: Sequence[int], side: int) -> float:
    near = [n for n in map(math.log2, lengths) if 0 <= side * (n - end) <= _SNAP]
    return min(near, key=lambda n: abs(n - end), default=end)


def _tokens(log2: float, lengths: Sequence[int]) -> int | None:
    return None if log2 == -math.inf else lengths[-1] if log2 == math.inf else round(2**log2)
