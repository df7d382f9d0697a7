"""Measure how far apart two replies' next-token distributions are, from the top tokens reported."""

import math
from collections.abc import Mapping, Sequence
from statistics import NormalDist, fmean, stdev
from typing import Any, NamedTuple

import numpy as np

_LEAST = 1e-6  # what is left for all other tokens, where rounding leaves nothing
_FAINT = 1e-4  # under this, it is only the order of an engine's arithmetic
_Z = 1.96
_RESAMPLES = 2000
_AS_GOOD_AS_NORMAL = 2000  # values


class TokenOdds(NamedTuple):
    """The odds at one place in a reply."""

    token: str
    top: dict[str, float]
    """The log-probabilities of the likeliest tokens there."""


def reply_divergence(old: Sequence[TokenOdds], new: Sequence[TokenOdds]) -> float | None:
    """Return the mean KL divergence of `new` from `old`, in nats a token.

    It covers the places up to the first at which the replies part. Later ones follow different texts.
    """
    divergences = []
    for before, after in zip(old, new, strict=False):
        if before.top and after.top:  # a token that a draft model guessed comes with no rivals
            divergences.append(divergence(before.top, after.top))
        if before.token != after.token:
            break
    return fmean(divergences) if divergences else None


def divergence(old: Mapping[str, float], new: Mapping[str, float]) -> float:
    """Return a lower bound on KL(old, new), as near as two lists of the likeliest tokens allow.

    Tokens that `new` lacks are pooled with all the unlisted ones, unless that would make one likelier than
    the last that `new` lists, which it cannot be.
    """
    before, after = ({token: math.exp(value) for token, value in top.items()} for top in (old, new))
    pairs = [(chance, after[token]) for token, chance in before.items() if token in after]
    rest_before, rest_after = (max(_LEAST, 1 - sum(pair[side] for pair in pairs)) for side in (0, 1))
    least_listed = min(after.values(), default=1.0)
    for chance in sorted((before[token] for token in before.keys() - after.keys()), reverse=True):
        if chance * rest_after / rest_before <= least_listed:
            break
        pairs.append((chance, least_listed))
        rest_before, rest_after = max(_LEAST, rest_before - chance), max(_LEAST, rest_after - least_listed)
    pairs.append((rest_before, rest_after))
    return max(0.0, sum(p * math.log(p / q) for p, q in pairs if p > 0 and q > 0))


def mean_interval(values: Sequence[float]) -> tuple[float, float | None]:
    """Return a 95% interval for the mean of independent divergences. One value gives no upper end.

    A few rows carry most of a mean, so it is a bootstrap, with its tails widened as Student's t widens them.
    A bootstrap of few rows cannot leave their range, so it is joined with a t interval for the mean's log.
    """
    if (n := len(values)) < 2:
        return 0.0, None
    mean, t = fmean(values), _Z + 2.4 / (n - 1) + 8.4 / (n - 1) ** 3
    factor = math.exp(t * stdev(values) / (mean or 1) / math.sqrt(n))
    if n > _AS_GOOD_AS_NORMAL:
        return mean / factor, mean * factor
    means = np.random.default_rng(0).choice(values, (_RESAMPLES, n)).mean(axis=1)
    tail = NormalDist().cdf(-math.sqrt(n / (n - 1)) * t)
    low, high = np.quantile(means, [tail, 1 - tail])
    return min(float(low), mean / factor), max(float(high), mean * factor)


def grows(by_length: Mapping[int, Sequence[float]]) -> bool:
    """Return whether divergence rises with length: clearly by rank, and at least twofold from end to end."""
    pairs = [(length, value) for length, values in by_length.items() for value in values]
    if len(by_length) < 2 or fmean(by_length[max(by_length)]) < max(
        2 * fmean(by_length[min(by_length)]), _FAINT
    ):
        return False
    ranks = [_ranks(np.array(side)) for side in zip(*pairs, strict=True)]
    return bool(np.corrcoef(ranks)[0, 1] * math.sqrt(len(pairs) - 1) > _Z)


def _ranks(values: Any) -> Any:
    """Return twice each value's rank. Equal values share their mean rank."""
    ordered = np.sort(values)
    return np.searchsorted(ordered, values, "left") + np.searchsorted(ordered, values, "right")
