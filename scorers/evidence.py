"""Sum up what the replies say about the score at each length, and find a dip in the curve."""

import math
from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise
from statistics import NormalDist, fmean
from typing import NamedTuple

from .intervals import Sample, correlation, evidence_per_reply

_DOUBT = 1.5  # pass-or-fail variance that is assumed before any is seen: about 12 rows near RULER's bar
_REACH = 1.5  # doublings of length over which tasks are taken to be about as unequal
_LEAST_NOISE = 0.1
_SLACK = 0.02  # a rise this small does no harm
_FALSE_DIPS = 0.005


class Observation(NamedTuple):
    """The mean over tasks at one length, with how much it tells."""

    length: int
    mean: float
    n: float
    """The number of independent scores, spread evenly over the tasks, that would tell as much."""
    noise: float = 1.0
    """The scores' variance as a share of pass or fail's. Unequal tasks and partial credit lower it."""
    worst: float = 0.0
    best: float = 1.0
    """`worst` is the mean if every missing score were wrong, and `best` if every one were right."""


class Dip(NamedTuple):
    length: int
    score: float
    later_length: int
    later_score: float


def observe(strata: Mapping[int, Sequence[Sample]]) -> list[Observation]:
    """Return an observation for each length, shortest first, from the samples of its tasks.

    A length at which a task has no score is left out, since the rest would be a mean of other tasks.
    """
    whole = {length: tasks for length, tasks in sorted(strata.items()) if tasks and all(t.n for t in tasks)}
    means = {length: fmean(t.total / t.n for t in tasks) for length, tasks in whole.items()}
    seen = {length: sum(t.squares - t.total**2 / t.n for t in tasks) for length, tasks in whole.items()}
    usual = {n: sum(t.n - 1 for t in tasks) * means[n] * (1 - means[n]) for n, tasks in whole.items()}
    observations = []
    for length, tasks in whole.items():
        near = {other: math.exp(-((math.log2(other / length) / _REACH) ** 2)) for other in whole}
        noise = (_DOUBT + sum(near[n] * seen[n] for n in near)) / (
            _DOUBT + sum(near[n] * usual[n] for n in near)
        )
        alike = correlation(
            (t.clusters for n in whole for t in whole[n]), [near[n] for n in whole for _ in whole[n]]
        )
        observations.append(
            Observation(
                length,
                means[length],
                n=len(tasks) ** 2 / sum(t.clusters.design_effect(alike) / t.n for t in tasks),
                noise=min(max(noise, _LEAST_NOISE), 1.0),
                worst=fmean(t.total / (t.n + t.missing) for t in tasks),
                best=fmean((t.total + t.missing) / (t.n + t.missing) for t in tasks),
            )
        )
    return observations


def find_dip(observations: Sequence[Observation], false_alarms: float = _FALSE_DIPS) -> Dip | None:
    """Find the clearest rise from one stretch of lengths to the next that chance does not explain."""
    count = len(observations)
    sizes = [0.0, *accumulate(o.n / max(o.noise, 0.5) for o in observations)]
    lows = [0.0, *accumulate(o.best * o.n / max(o.noise, 0.5) for o in observations)]
    highs = [0.0, *accumulate(o.worst * o.n / max(o.noise, 0.5) for o in observations)]
    clearest = (0.0, 0, 0, 0)
    for middle in range(1, count):
        for start in _ends(middle, 0):
            for end in _ends(middle, count):
                before, after = sizes[middle] - sizes[start], sizes[end] - sizes[middle]
                low, high = (lows[middle] - lows[start]) / before, (highs[end] - highs[middle]) / after
                if high - _SLACK > low:
                    clearest = max(clearest, (_rise(low, before, high - _SLACK, after), start, middle, end))
    z, start, middle, end = clearest
    # Stretches overlap, so they are worth about two independent tests for each place where they can meet.
    if not z or z < NormalDist().inv_cdf(1 - false_alarms / (2 * count - 3)):
        return None
    lowest = min(observations[start:middle], key=lambda o: o.mean + 1 / math.sqrt(o.n))
    highest = max(observations[middle:end], key=lambda o: o.mean - 1 / math.sqrt(o.n))
    return Dip(lowest.length, lowest.mean, highest.length, highest.mean)


def _ends(middle: int, limit: int) -> set[int]:
    steps = (1, 2, 3, 5, 8, 16, 10**9)
    return {min(middle + n, limit) if limit else max(middle - n, 0) for n in steps}


def _rise(low: float, before: float, high: float, after: float) -> float:
    """Return the rise in standard errors, by the likelihood ratio against one score for both stretches."""
    pooled = (low * before + high * after) / (before + after)
    return math.sqrt(
        2 * (before * evidence_per_reply(low, pooled) + after * evidence_per_reply(high, pooled))
    )


def area(scores: Mapping[int, float]) -> float | None:
    """Return the area under the scores in log length, as a share of a perfect model's."""
    lengths = sorted(scores)
    if len(lengths) < 2:
        return scores[lengths[0]] if lengths else None
    strips = ((scores[a] + scores[b]) / 2 * math.log(b / a) for a, b in pairwise(lengths))
    return min(sum(strips) / math.log(lengths[-1] / lengths[0]), 1.0)
