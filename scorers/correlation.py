"""How alike the scores of questions on one context are, and what that costs in information."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

# What is assumed before any reply shows more. Its weight is that of about three contexts of 16 questions
# near RULER's bar. Replies that are all right show nothing, so a perfect model is always judged by it.
PRIOR = 0.1
CAUTIOUS = 0.3  # in its place for the interval of one score, which has no other lengths to learn from
_PRIOR_WEIGHT = 6.0


class Clusters(NamedTuple):
    """What the shared contexts of one task at one length show. The default is rows that share none."""

    size: float = 1.0
    """The questions on a row's context, on average over the rows."""
    excess: float = 0.0
    """How much more the contexts differ than independent rows would make them."""
    scale: float = 0.0
    """What that excess would be if a context's questions were all right or all wrong together."""

    def design_effect(self, correlation: float) -> float:
        """Return how many rows are worth one independent row."""
        return 1 + (self.size - 1) * correlation


def clusters_of(scores: Sequence[float], contexts: Sequence[Hashable]) -> Clusters:
    """`contexts` gives each score's context, where an empty name is a context of its own."""
    if not any(contexts) or len(set(contexts)) == len(scores):
        return Clusters()
    groups: defaultdict[Hashable, list[float]] = defaultdict(list)
    for number, (score, context) in enumerate(zip(scores, contexts, strict=True)):
        groups[context or (number,)].append(score)
    rows, mean = len(scores), sum(scores) / len(scores)
    size = sum([len(group) ** 2 for group in groups.values()]) / rows
    # One-way analysis of variance, as Fleiss and Cuzick use it for right-or-wrong scores.
    between = sum([(sum(group) - len(group) * mean) ** 2 / len(group) for group in groups.values()])
    within = (sum([(score - mean) ** 2 for score in scores]) - between) / max(rows - len(groups), 1)
    excess = between - (len(groups) - 1) * within
    return Clusters(size, excess, excess + (rows - size) * within)


def correlation(
    cells: Iterable[Clusters], weights: Iterable[float] | None = None, prior: float = PRIOR
) -> float:
    """Estimate the correlation within a context from these cells together, each counting by its weight."""
    cells = list(cells)
    pairs = list(zip(cells, weights or [1.0] * len(cells), strict=True))
    excess = sum([weight * cell.excess for cell, weight in pairs])
    scale = sum([weight * cell.scale for cell, weight in pairs])
    return min(max((excess + prior * _PRIOR_WEIGHT) / (scale + _PRIOR_WEIGHT), 0.0), 1.0)
