"""Learn from the bills so far the most that a request can cost, and how many may be in flight."""

from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

from ..formats.runs import NO_REPLY, Prediction
from ..models.model import Model, Request
from ..models.prices import Usage

# Thinking that runs past its limit varies from row to row.
_OVERRUN_MARGIN = 1.5
_LIMIT_NAMES = {
    *("max_tokens", "max_completion_tokens", "max_output_tokens", "max_new_tokens"),
    *("maxOutputTokens", "n_predict", "num_predict"),
}


class Size(NamedTuple):
    """A request can be billed for at most these tokens."""

    prompt_tokens: int
    reply_tokens: int
    writes_cache: bool


def cost_of(attempt: Prediction, model: Model) -> float:
    """Return a cost as the cap counts it: the provider's own figure, or else at today's price."""
    price = model.price_of(batch=attempt.latency is None)
    if attempt.cost_reported or price is None or attempt.prompt_tokens is None:
        return attempt.cost or 0.0
    cost = price.at(attempt.time).cost(_usage(attempt))
    return cost if attempt.time else max(cost, attempt.cost or 0.0)  # older lines lack the cache writes


def _usage(attempt: Prediction) -> Usage:
    written = attempt.max_tokens if attempt.completion_tokens is None else attempt.completion_tokens
    return Usage(attempt.prompt_tokens or 0, written, attempt.cached_tokens, attempt.cache_write_tokens or 0)


class Bills:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._own_limit = _limit_in(model.options.params)
        self._longest: dict[str, int] = {}
        """It has each task's longest reply that was billed past its limit, or 0."""
        self._markup = 1.0
        """It is the provider's own figure over ours."""
        self._confirmed: Counter[str] = Counter()
        """It counts each task's bills within their estimate, since the last that was not."""

    def learn(self, attempt: Prediction, *, within_hold: bool = True) -> None:
        if attempt.prompt_tokens is None and attempt.status in NO_REPLY:
            return
        written, limit = attempt.completion_tokens or 0, attempt.max_tokens or 0
        expected = written <= self._reply_tokens(attempt.task, limit) or not limit
        overrun = written if written > limit else 0
        self._longest[attempt.task] = max(self._longest.get(attempt.task, 0), overrun)
        price = self._model.price_of(batch=attempt.latency is None)
        if attempt.cost_reported and attempt.cost and price and (ours := price.cost(_usage(attempt))):
            self._markup = max(self._markup, attempt.cost / ours)
        if not (expected and within_hold):
            self._confirmed.clear()
        else:
            self._confirmed[attempt.task] += 1

    def max_cost(self, request: Request, prompt_tokens: int) -> tuple[float, Size | None]:
        """Return the dollars, and the size that they follow from unless the provider's figures are higher."""
        if (price := self._model.price) is None:
            return 0.0, None
        written = self._reply_tokens(request.row.task, request.max_tokens)
        size = Size(prompt_tokens, written, self._model.writes_cache(request))
        return self._markup * price.max_cost(*size), size if self._markup == 1 else None

    def may_join(self, task: str, in_flight: Counter[str], growth: int) -> bool:
        """Return whether one more request may go. Each confirmed bill allows `growth` more in flight."""
        room, task_room = (1 + growth * count for count in (self._confirmed.total(), self._confirmed[task]))
        return in_flight.total() < room and in_flight[task] < task_room

    def is_known(self, task: str) -> bool:
        return task in self._longest

    def _reply_tokens(self, task: str, limit: int) -> int:
        longest = self._longest.get(task, max(self._longest.values(), default=0))
        return max(limit, self._own_limit, round(longest * _OVERRUN_MARGIN))


def _limit_in(params: Mapping[str, Any]) -> int:
    """Return the user's own reply limit, as inside `extra_body`, which takes the place of ours."""
    inner = [_limit_in(value) for value in params.values() if isinstance(value, Mapping)]
    limits = [value for name, value in params.items() if name in _LIMIT_NAMES and isinstance(value, int)]
    return max([0, *inner, *limits])
