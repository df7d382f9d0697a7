"""From judged lengths to the estimate: where a falling curve through all their scores crosses the bar."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ..scorers.crossing import Bar, Crossing, crossing
from ..scorers.evidence import Dip, Observation, area, find_dip, observe
from .criteria import Criteria
from .judging import JudgedLength

OTHER_BARS = (0.95, 0.7, 0.5)


class FittedCurve(NamedTuple):
    seen: list[Observation]
    """The lengths that it rests on."""
    dip: Dip | None
    estimate: Crossing | None
    at_bars: dict[float, Crossing]

    @property
    def auc(self) -> float | None:
        return area({o.length: o.mean for o in self.seen})


def fit_curve(
    levels: Mapping[int, JudgedLength], criteria: Criteria, others: Sequence[float] = ()
) -> FittedCurve:
    # Scores of cut prompts measure the server, so the curve ends before them.
    window = min((length for length, level in levels.items() if level.past_window), default=None)
    seen = observe({n: level.strata for n, level in levels.items() if window is None or n < window})
    dip = find_dip(seen)
    if dip or not seen or (criteria.is_relative and seen[0].length != min(levels)):
        return FittedCurve(seen, dip, None, {})
    bars = [criteria.bar, *map(Bar, others)]
    found, *rest = (crossing(seen, bar, window or max(levels), window=window is not None) for bar in bars)
    # Under the margin rule a length also fails on one weak band of depths, whatever its mean.
    if weak := min((n for n, level in levels.items() if level.weak_band is not None), default=None):
        found = found.below(weak, max((o.length for o in seen if o.length < weak), default=None))
    return FittedCurve(seen, None, found, dict(zip(others, rest, strict=True)))
