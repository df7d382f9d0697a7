"""Count the money spent on a run, over all its attempts, and hold it to the cap.

Before a request leaves, the most that it can cost is held in `holds.jsonl`. Its reply swaps the hold for the
real cost. A hold that nothing released, as after kill -9 or a time-out, stays: the provider may have charged.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from ..formats.journal import Journal
from ..formats.run_folder import HOLDS
from ..formats.runs import NO_REPLY, Prediction
from ..models.model import Model, Request
from ..models.prices import Price, Usage
from ..util.files import read_records
from .state import RunState

# A control request has no line among the predictions, so its bill is kept here, under such a key.
BILL = "bill-"
# Thinking that runs past its limit varies from row to row.
_OVERRUN_MARGIN = 1.5
_LIMIT_NAMES = {
    *("max_tokens", "max_completion_tokens", "max_output_tokens", "max_new_tokens"),
    *("maxOutputTokens", "n_predict", "num_predict"),
}


class Size(NamedTuple):
    """The most tokens that a request can be billed for."""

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
        """Each task's longest reply that was billed past its limit, or 0."""
        self._markup = 1.0
        """The provider's stated cost divided by ours."""
        self._confirmed: Counter[str] = Counter()
        """By task, the bills that stayed within their hold since the last that did not."""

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


@dataclass(frozen=True, slots=True)
class Hold:
    """A line of `holds.jsonl`. The last line for a key counts."""

    key: str
    dollars: float
    """A hold of 0 is released."""
    size: Size | None = None
    """The size of the request, so that the hold can be priced again."""

    def to_json(self) -> dict[str, Any]:
        return {"key": self.key, "dollars": self.dollars} | ({"size": self.size} if self.size else {})

    def at(self, price: Price | None) -> float:
        """Return the dollars at today's price, which may be a corrected one."""
        return price.max_cost(*self.size) if price and self.size else self.dollars


class Budget:
    def __init__(self, folder: Path, model: Model, billed: float, shares_cap: Path, state: RunState) -> None:
        """Read the run's holds, and those of `shares_cap`, another run under the same cap."""
        self.state = state
        self._holds = held_in(folder, model)
        holds = held_in(shares_cap, model) | self._holds
        self.billed = billed + sum(dollars for key, dollars in holds.items() if key.startswith(BILL))
        """The dollars that the provider's counts add up to."""
        self.held = sum(dollars for key, dollars in holds.items() if not key.startswith(BILL))
        """The most dollars that requests with no known cost can add."""
        self._path = folder / HOLDS
        self._journal: Journal | None = None

    @property
    def cap(self) -> float | None:
        return self.state.allowance

    @property
    def left(self) -> float:
        return float("inf") if self.cap is None else self.cap - self.billed - self.held

    def hold(self, key: str, dollars: float, size: Size | None = None) -> None:
        before = self._holds.get(key, 0.0)
        if dollars != before:
            self._write(Hold(key, dollars, size))
            self._holds[key] = dollars
            self.held = max(0.0, self.held + dollars - before)

    def held_for(self, key: str) -> float:
        return self._holds.get(key, 0.0)

    def release(self, key: str) -> None:
        self.hold(key, 0.0)
        self._holds.pop(key, None)

    def add_bill(self, key: str, dollars: float) -> None:
        if dollars:
            self._write(Hold(BILL + key, dollars))
            self.billed += dollars

    def close(self) -> None:
        if self._journal:
            self._journal.close()

    def _write(self, hold: Hold) -> None:
        self._journal = self._journal or Journal(self._path)
        self._journal.append(hold.to_json())


def read_holds(folder: Path) -> list[Hold]:
    """Return the holds that were not released."""
    path = folder / HOLDS
    lines = read_records(Hold, path, skip_torn_end=True) if path.exists() else ()
    return [hold for hold in {hold.key: hold for hold in lines}.values() if hold.dollars]


def held_in(folder: Path, model: Model) -> dict[str, float]:
    # Only direct requests have a size, whether or not the run now goes by batch.
    return {hold.key: hold.at(model.price_of(batch=False)) for hold in read_holds(folder)}
