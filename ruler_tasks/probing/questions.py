"""Choose how many questions to ask about one context, from the cache's price and whether it is hit."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

from ..formats.runs import NO_REPLY, Prediction
from ..models.local import LocalModel
from ..models.model import Model
from ..models.prices import Price, Tier, Usage
from ..scorers.intervals import PRIOR, Clusters

TRIAL_QUESTIONS = 4  # DeepSeek reads its cache only from the third request on
SURELY_CACHEABLE = 8192  # some providers cache nothing under 4,096 tokens, so a miss there says little

_CHOICES = (2, 4, 8, 16, 32)
_QUESTION_TOKENS = 128
_WORTH_IT = 1.2  # a smaller gain is not worth an assumption about how alike the questions are
# Where nothing is billed, the cost is time: reading a token takes 1, and writing one far longer.
_TIME = Price((Tier(0, input=1e6, output=5e6, cached=5e4, cache_write=1e6),))
_SLOW = 0.5  # seconds, under which a difference in latency may be the network's


class CacheHits(NamedTuple):
    """The share of a context that its second question reads from the cache, and that later ones read."""

    second: float = 1.0
    later: float = 1.0


class RoundCosts(NamedTuple):
    """What one row of each task costs at one length."""

    alone: float
    """The cost if each row has a context of its own."""
    by_questions: Mapping[int, float]
    """The mean cost for each number of questions to a context that may be chosen."""

    @classmethod
    def unshared(cls, cost: float) -> "RoundCosts":
        return cls(cost, {1: cost})

    def best(self, correlation: float) -> int:
        """Return the number of questions that tells most for the money."""

        def cost(questions: int) -> float:
            # Too many questions lose less than too few, and they also measure the correlation better.
            effect = Clusters(questions).design_effect(correlation / 2)
            return self.by_questions[questions] * (effect * _WORTH_IT if questions > 1 else 1)

        return min(self.by_questions, key=cost)


def is_priced(model: Model) -> bool:
    return bool(model.price and model.price.cost(Usage(1000, 1000)))


def price_or_time(model: Model) -> Price:
    """Return the model's price, or a stand-in in units of tokens if it is free or unknown."""
    return model.price if model.price and is_priced(model) else _TIME


def best_questions(model: Model, length: int, reply_tokens: int, fits: Sequence[int], hits: CacheHits) -> int:
    """Return the questions to ask about each context before anything is known of their correlation."""
    direct = model.remote and not (model.options.batch or model.options.cold)
    if not (direct or isinstance(model, LocalModel)):
        return 1
    return round_costs(price_or_time(model), length, reply_tokens, fits, hits).best(PRIOR)


def round_costs(
    price: Price,
    length: int,
    reply_tokens: int,
    fits: Sequence[int],
    hits: CacheHits,
    fixed: int | None = None,
) -> RoundCosts:
    """Price a round. `fits` has the most questions that each task's context takes; `fixed` sets them."""
    context = max(length - _QUESTION_TOKENS, 0)
    alone = price.cost(Usage(length, reply_tokens))
    write = price.cost(Usage(length, reply_tokens, cache_written=context))
    read = price.cost(Usage(length, reply_tokens, cached=context))
    second, later = (share * read + (1 - share) * write for share in hits)

    def each(questions: int) -> float:
        return alone if questions == 1 else (write + second + (questions - 2) * later) / questions

    choices = [fixed] if fixed else [1, *(n for n in _CHOICES if n <= max(fits))]
    return RoundCosts(alone * len(fits), {n: sum(each(min(n, fit)) for fit in fits) for n in choices})


def hits_by_length(predictions: Iterable[Prediction]) -> dict[int, CacheHits]:
    """Return what the contexts that were asked three questions or more show of the cache."""
    contexts = defaultdict(list)
    for prediction in predictions:
        if prediction.context_id and prediction.status not in NO_REPLY:
            contexts[prediction.length, prediction.context_id].append(prediction)
    seconds, laters = defaultdict[int, list[float]](list), defaultdict[int, list[float]](list)
    for (length, _), rows in contexts.items():
        if len(rows) > 2:
            first, *others = sorted(rows, key=lambda row: row.index)
            # Questions go out together, so the one that came second is known only by what it read.
            second, *later = sorted(_share_read(row, first) for row in others)
            seconds[length].append(second)
            laters[length] += later
    return {length: CacheHits(fmean(seconds[length]), fmean(laters[length])) for length in laters}


def _share_read(row: Prediction, first: Prediction) -> float:
    if row.cached_tokens is not None and row.prompt_tokens:
        return min(row.cached_tokens / max(row.prompt_tokens - _QUESTION_TOKENS, 1), 1.0)
    # A bill that shows no cached tokens has no discount. With no bill, the time saved shows the cache.
    if row.cost or not row.latency or (first.latency or 0) < _SLOW:
        return 0.0
    return max(1 - row.latency / (first.latency or 0), 0.0)


def hits_at(seen: Mapping[int, CacheHits], length: int) -> CacheHits:
    """Go by the nearest length that has shown anything. Until one has, the cache gets a try."""
    telling = [n for n in seen if n >= min(length, SURELY_CACHEABLE) or length < SURELY_CACHEABLE]
    nearest = max((n for n in telling if n <= length), default=min(telling, default=None))
    return CacheHits() if nearest is None else seen[nearest]


def next_indices(planned: Sequence[int], count: int, questions: int, fit: int, top_up: bool) -> list[int]:
    """Extend a task's row indices to `count`, with the first `questions` of each context of `fit` rows."""
    indices, asked = list(planned), min(questions, fit)
    while len(indices) < count:
        context, member = divmod(indices[-1], fit) if indices else (-1, fit)
        goes_on = member + 1 < asked and (top_up or len(indices) > len(planned))
        indices.append(indices[-1] + 1 if goes_on else (context + 1) * fit)
    return indices
