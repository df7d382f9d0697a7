"""Where more rows would narrow the estimate most for the money."""

import math
from collections.abc import Iterable, Sequence
from itertools import pairwise

from ..scorers.curve import Curves
from ..scorers.evidence import Observation

_BEYOND = 4.0  # doublings: what it is worth to know that the crossing lies outside the lengths tested


def lengths_between(lengths: Sequence[int], precision: float) -> list[int]:
    """Round lengths, four to a doubling, or as many as it takes to pin a cliff down so precisely."""
    found = set()
    for shorter, longer in pairwise(lengths):
        parts = round(max(4, 1.3 / math.log2(precision)) * math.log2(longer / shorter))
        for part in range(1, parts):
            length = shorter * (longer / shorter) ** (part / parts)
            unit = 2 ** max(int(math.log2((longer - shorter) / parts / 2)), 4)
            found.add(round(length / unit) * unit)
    return sorted(n for n in found.difference(lengths) if lengths[0] < n < lengths[-1])


class Gains:
    """How far more scores are expected to cut the variance of the estimate's log2, by linear Bayes."""

    def __init__(self, observations: Sequence[Observation], lengths: Iterable[int], bar: float) -> None:
        curves = Curves(observations, bar, lengths)
        levels, self._sway = curves.sway(_BEYOND)
        self._index, self._means = curves.index, levels @ curves.scores
        self._spreads = levels @ curves.scores**2 - self._means**2
        self._seen = observations

    def mean(self, length: int) -> float:
        return float(self._means[self._index[length]])

    def gain(self, length: int, scores: float) -> float:
        node, mean = self._index[length], self.mean(length)
        nearest = min(self._seen, key=lambda o: abs(math.log(o.length / length)), default=None)
        noise = (nearest.noise if nearest else 1.0) * (mean * (1 - mean) - self._spreads[node])
        return float(self._sway[node] ** 2 / (self._spreads[node] + noise / scores))
