"""Turn what a request came back with into a line of `predictions.jsonl`."""

import logging
import math
from collections.abc import Iterable, Iterator
from dataclasses import fields, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from ..formats.journal import Journal
from ..formats.runs import NO_REPLY, PREDICTIONS, Prediction, Status, prediction_of, read_attempts
from ..generators.row import Row
from ..generators.solving import check_scorer
from ..models.failures import Failure
from ..models.model import Model, Reply, Request
from ..models.prices import Usage
from ..models.quirks import ending_kind
from ..scorers.echo import echo_share
from ..scorers.thinking import visible_text
from ..util.errors import InputError
from ..util.lengths import format_length
from .bills import Bills, Size, cost_of
from .budget import Allowance, Budget
from .caching import marked_where_read
from .counts import Counts
from .endings import Endings, ended_by

log = logging.getLogger(__name__)

EMPTY_ONCE = "empty reply, to be asked once more"
_FIELDS = [entry.name for entry in fields(Prediction)]


class Recorder:
    """The replies of one run, and what they have taught us about the provider."""

    def __init__(
        self, folder: Path, model: Model, shares_cap: Path, allowance: Allowance, *, retry_refused: bool
    ) -> None:
        self.model = model
        self.counts, self.bills, self._endings = Counts(), Bills(model), Endings(model)
        self.predictions: dict[str, Prediction] = {}
        self.accepted = 0
        """The longest length that the provider answered."""
        self.sent = 0
        """Requests, by this process."""
        self.cached: set[str] = set()
        """The shared contexts that have had a reply."""
        self._folder = folder
        self._room: dict[int, int] = {}
        """By length: the room to think that the server took, where it refused more."""
        self._empty_once: set[str] = set()
        self._warned: set[str] = set()
        others, own = read_attempts(shares_cap), read_attempts(folder)
        for attempt in (*others, *own):
            self.bills.learn(attempt)
        for attempt in own:
            self._remember(attempt)
        refusals = {name: p.length for name, p in self.predictions.items() if p.status == "too_long"}
        # The server may have a larger window by now.
        self._to_try_again = set(refusals) if retry_refused else set()
        self.refused_before = min(refusals.values(), default=math.inf)
        self.refused = math.inf if retry_refused else self.refused_before
        """The shortest length that the provider has refused this process."""
        billed = sum(cost_of(attempt, model) for attempt in (*others, *own))
        self.budget = Budget(folder, model, billed, shares_cap, allowance)
        self._journal = Journal(folder / PREDICTIONS)

    def close(self) -> None:
        self._journal.close()
        self.budget.close()

    def mute(self, topic: str) -> None:
        self._warned.add(topic)

    def stands(self, prediction: Prediction) -> bool:
        """Whether its row is not to be sent again."""
        return prediction.status != "error" and prediction.id not in self._to_try_again

    def is_finished(self, row: Row) -> bool:
        known = self.predictions.get(row.id)
        if known and (known.task, known.length, known.outputs) != (row.task, row.length, row.outputs):
            raise InputError(f"{self._folder} holds a reply to another row named {row.id}: use a new --out")
        return known is not None and self.stands(known)

    def to_send(self, rows: Iterable[Row]) -> Iterator[Row]:
        for row in rows:
            check_scorer(row)
            if not self.is_finished(row):
                yield row

    def requests(self, rows: Iterable[Row]) -> Iterator[Request]:
        return marked_where_read(map(self.model.request, self.to_send(rows)), self.cached)

    def is_past_window(self, row: Row) -> bool:
        return row.length > self.refused or self.accepted < row.length == self.refused

    def skip_if_too_long(self, row: Row) -> bool:
        if not self.is_past_window(row):
            return False
        if row.id not in self._to_try_again:
            reason = f"not sent: {format_length(int(self.refused))} was refused as too long"
            self._write(prediction_of(row, "too_long", "", error=reason))
        self._to_try_again.discard(row.id)
        return True

    def within_learned_limit(self, request: Request) -> Request:
        rooms = [room for length, room in self._room.items() if length <= request.row.length]
        limit = self.model.least_reply_limit(request) + min(rooms) if rooms else request.max_tokens
        return replace(request, max_tokens=limit) if limit < request.max_tokens else request

    def most(self, request: Request) -> tuple[float, Size | None]:
        return self.bills.most(request, self.counts.most(request))

    def most_cost(self, request: Request) -> float:
        return self.most(request)[0]

    def failed(self, request: Request, status: Status, failure: Failure) -> None:
        self._write(prediction_of(request.row, status, "", error=str(failure), **self._when_and_where()))
        if status == "too_long":
            self.refused = min(self.refused, request.row.length)

    def replied(self, request: Request, reply: Reply, latency: float | None, hold: str) -> Failure | None:
        """Record a reply and settle its `hold`. An unfinished one is paid for, and fails."""
        usage = reply.usage and self.counts.with_cache(request, reply.usage)
        text = self.model.secrets.hide_in_reply(visible := visible_text(reply.text))
        thought = reply.thought or visible.strip() != reply.text.strip() or bool(usage and usage.reasoning)
        failure = self._endings.failure(reply, thought)
        if failure and not usage and not text:
            return failure
        status = "error" if failure else self._status(request, reply, text, usage)
        prediction = prediction_of(
            request.row,
            status,
            text,
            echo=echo_share(text, request.row.input),
            thought=thought,
            error=str(failure) if failure else EMPTY_ONCE if status == "error" else None,
            **self._measured(request, reply, usage, latency),
        )
        held = self.budget.held_for(hold)
        cost = self._write(prediction)
        if usage:
            self.budget.release(hold)
        self.bills.learn(prediction, within_hold=not held or cost <= held)
        if not failure:
            self._learn_from(request, prediction)
        return failure

    def control_replied(
        self, request: Request, reply: Reply, latency: float | None, hold: str
    ) -> Failure | None:
        if reply.usage:
            measured = self._measured(request, reply, reply.usage, latency)
            self.budget.add_bill(hold, cost_of(prediction_of(request.row, "ok", "", **measured), self.model))
            self.budget.release(hold)
        failure = self._endings.failure(reply, reply.thought)
        return failure if ending_kind(reply.ending) or not reply.text else None

    def revoke_unfinished(self) -> set[str]:
        """The ids of replies that turn out not to have ended as this server's do. They become errors."""
        revoked = self._endings.let_through_in_error(self.predictions.values())
        for old in revoked:
            unpaid: dict[str, Any] = dict.fromkeys(("prompt_tokens", "completion_tokens", "cost"))
            self._write(replace(old, status="error", error=ended_by(old.ending), **unpaid))
        return {old.id for old in revoked}

    def _status(self, request: Request, reply: Reply, text: str, usage: Usage | None) -> Status:
        kind, blank = ending_kind(reply.ending), not text.strip()
        if kind == "filter":
            return "filtered"
        # Servers that ignore the limit on thinking may still call the stop a normal one.
        spent = bool(usage and (usage.completion or 0) >= request.max_tokens)
        if blank and (kind == "length" or spent):
            return "output_truncated"
        if blank and request.row.id not in self._empty_once:
            return "error"
        if self.model.remote and usage and usage.prompt and self.counts.was_cut(request, usage.prompt):
            return "input_truncated"
        return "empty" if blank else "output_truncated" if kind == "length" else "ok"

    def _measured(self, request: Request, reply: Reply, usage: Usage | None, latency: float | None) -> Any:
        when = self._when_and_where()
        price, hide = self.model.price and self.model.price.at(when["time"]), self.model.secrets.hide_in_error
        served = ("served_model", "served_by", "fingerprint")
        measured = {
            "latency": latency and round(latency, 4),
            "first_token_latency": reply.first_token_latency and round(reply.first_token_latency, 4),
            "max_tokens": request.max_tokens,
            "ending": hide(reply.ending or ""),
            **{name: hide(value) for name in served if (value := getattr(reply, name))},
            **when,
        }
        if usage is None:
            return measured
        return measured | {
            "prompt_tokens": usage.prompt,
            "completion_tokens": usage.completion,
            "cached_tokens": usage.cached,
            "cache_write_tokens": usage.cache_written,
            "reasoning_tokens": usage.reasoning,
            "cost": usage.cost or (price.cost(usage) if price and usage.completion is not None else None),
            "cost_reported": bool(usage.cost),
        }

    def _when_and_where(self) -> Any:
        return {"time": datetime.now(UTC).isoformat(timespec="seconds"), "endpoint": self.model.endpoint}

    def _learn_from(self, request: Request, prediction: Prediction) -> None:
        model, length = self.model, format_length(request.row.length)
        if request.prompt.shared:
            self.cached.add(request.row.context_id)
        if request.row.length >= self.refused_before:  # the window has grown, so no earlier refusal stands
            self.refused_before = math.inf
            for name in sorted(self._to_try_again):
                self._write(replace(self.predictions[name], status="error", error="not yet sent again"))
        if request.max_tokens < self.within_learned_limit(model.request(request.row)).max_tokens:
            self._room[request.row.length] = request.max_tokens - model.least_reply_limit(request)
            shrunk = f"at {length} the server takes a reply limit of only {request.max_tokens:,} tokens"
            self._warn_once(f"limit {length}", f"{shrunk}, so that is used")
        if prediction.status == "output_truncated" and not prediction.pred.strip():
            self._warn_once(
                "thinking",
                f"a reply used all its {request.max_tokens:,} tokens before any answer, so it is not scored. "
                "If more do, stop and start a new --out with a higher "
                + ("--max-tokens" if model.options.max_tokens else "--thinking-tokens"),
            )
        if prediction.status == "input_truncated":
            counted = f"the server counted {prediction.prompt_tokens:,} of the {request.tokens:,} tokens sent"
            self._warn_once("cut", f"{counted}: it cuts prompts without saying so")
        if prediction.prompt_tokens is None and model.remote:
            self._warn_once(
                "usage", "the server reports no token counts, so costs and cut prompts are unknown"
            )

    def _write(self, prediction: Prediction) -> float:
        """Returns its cost, as the cap counts it."""
        self._journal.append({name: getattr(prediction, name) for name in _FIELDS})
        self.budget.billed += (cost := cost_of(prediction, self.model))
        self._to_try_again.discard(prediction.id)
        self._remember(prediction)
        return cost

    def _remember(self, prediction: Prediction) -> None:
        self.predictions[prediction.id] = prediction
        if prediction.status != "error" or prediction.error == EMPTY_ONCE:
            self.counts.learn(prediction)
        self._endings.learn(prediction)
        if prediction.error == EMPTY_ONCE:
            self._empty_once.add(prediction.id)
        if prediction.status not in NO_REPLY:
            self.accepted = max(self.accepted, prediction.length)

    def _warn_once(self, topic: str, message: str) -> None:
        if topic not in self._warned:
            self.mute(topic)
            log.warning("warning: %s", message)
