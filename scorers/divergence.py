"""How far two replies' next-token distributions are apart, from the likeliest tokens that servers report."""

import math
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

_LEAST = 1e-6  # what is left for all other tokens, where rounding leaves nothing


class TokenOdds(NamedTuple):
    """One place in a reply."""

    token: str
    top: dict[str, float]
    """The likeliest tokens there, with their log-probabilities."""


def reply_divergence(old: Sequence[TokenOdds], new: Sequence[TokenOdds]) -> float | None:
    """Return the mean KL divergence of `new` from `old`, in nats a token.

    It covers the places up to the first at which the replies part. Later ones follow different texts.
    """
    found = []
    for before, after in zip(old, new, strict=False):
        found.append(divergence(before.top, after.top))
        if before.token != after.token:
            break
    return fmean(found) if found else None


def divergence(old: Mapping[str, float], new: Mapping[str, float]) -> float:
    """Return a lower bound on KL(old, new), as near as two lists of the likeliest tokens allow.

    Tokens that `new` lacks are pooled with all the unlisted ones, unless that would make one likelier than
    the last that `new` lists, which it cannot be.
    """
    before, after = ({token: math.exp(value) for token, value in top.items()} for top in (old, new))
    pairs = [(chance, after[token]) for token, chance in before.items() if token in after]
    rest_before, rest_after = (max(_LEAST, 1 - sum(pair[side] for pair in pairs)) for side in (0, 1))
    most = min(after.values(), default=1.0)
    for chance in sorted((before[token] for token in before.keys() - after.keys()), reverse=True):
        if chance * rest_after / rest_before <= most:
            break
        pairs.append((chance, most))
        rest_before, rest_after = max(_LEAST, rest_before - chance), max(_LEAST, rest_after - most)
    pairs.append((rest_before, rest_after))
    return max(0.0, sum(p * math.log(p / q) for p, q in pairs if p > 0 and q > 0))
