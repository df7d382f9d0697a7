"""Test exactly whether paired scores fell, and find the smallest drop that the test would have seen."""

import math
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from functools import partial
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from .intervals import last_rejected

FALSE_ALARMS = 0.05
POWER = 0.8
_EXACT_UP_TO = 500  # rows that changed; the sum of more is as good as normal


class DropTest(NamedTuple):
    chance: float
    """The chance of so large a drop if nothing had changed."""
    allowed: float
    """The test's share of the allowed false alarms."""
    visible: float | None
    """The true drop that the test catches four times in five, or `None` with too few rows for any."""

    @property
    def significant(self) -> bool:
        return self.chance <= self.allowed


def drop_tests(gaps: Mapping[int, Sequence[float]]) -> tuple[DropTest, dict[int, DropTest]]:
    """Test new scores less old ones, overall and by length. Half the false alarms go to the lengths."""
    whole = [gap for at_length in gaps.values() for gap in at_length]
    half = FALSE_ALARMS / 2 if len(gaps) > 1 else FALSE_ALARMS  # one length is the same test twice
    return _test(whole, half), {
        length: _test(at_length, half / len(gaps)) for length, at_length in gaps.items()
    }


def _test(gaps: Sequence[float], allowed: float) -> DropTest:
    return DropTest(chance_of_drop(gaps), allowed, _visible_drop(gaps, allowed))


def chance_of_drop(gaps: Sequence[float]) -> float:
    """Return the chance of so large a drop, if each gap was as likely to have the other sign.

    For scores that are pass or fail, this is McNemar's test.
    """
    steps = [step for gap in gaps if (step := round(100 * gap))]
    if len(steps) > _EXACT_UP_TO:
        return NormalDist().cdf((sum(steps) + max(map(abs, steps))) / math.hypot(*steps))
    unit = math.gcd(*steps) or 1
    gained = sum(step // unit for step in steps if step > 0)
    chances = np.zeros(gained + 1)  # of each total gain, up to the one seen
    chances[0] = 1
    for size in (abs(step) // unit for step in steps):
        chances[size:] += chances[:-size].copy()
        chances /= 2
    return min(float(chances.sum()), 1.0)


def _visible_drop(gaps: Sequence[float], allowed: float) -> float | None:
    missed = partial(_is_missed, len(gaps), _noise(gaps), allowed)
    return None if missed(1.0) else last_rejected(missed, 0.0, 1.0)


def rows_needed(gaps: Sequence[float], allowed: float, drop: float) -> int:
    """Return how many independent rows would show this drop, if they are as noisy as these."""
    per_row = _noise(gaps) / len(gaps)
    return bisect_left(range(10**12), True, 1, key=lambda n: not _is_missed(n, n * per_row, allowed, drop))


def _noise(gaps: Sequence[float]) -> float:
    """Measure the noise by the rarer sign, since noise moves rows both ways and a true change one way."""
    noise = 2 * min(sum(gap * gap for gap in gaps if gap * sign > 0) for sign in (1, -1))
    return noise + math.sqrt(noise)  # the smaller of two counts is too small by about this


def _is_missed(n: int, noise: float, allowed: float, drop: float) -> bool:
    alarm, power = (NormalDist().inv_cdf(share) for share in (1 - allowed, POWER))
    spread = noise + n * drop
    return n * drop < 1 + alarm * math.sqrt(spread) + power * math.sqrt(spread - n * drop * drop)
