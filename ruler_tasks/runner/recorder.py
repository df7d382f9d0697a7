"""Turn what a request came back with into a line of `predictions.jsonl`."""

import logging
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ..formats.journal import Journal
from ..formats.runs import PREDICTIONS, Prediction, Status, prediction_of, read_attempts
from ..generators.row import Row
from ..models.failures import Failure, Kind
from ..models.model import Model, Reply, Request
from ..scorers.echo import echo_share
from ..scorers.thinking import visible_text
from ..util.errors import InputError
from ..util.lengths import format_length
from .budget import Budget
from .counts import Counts

log = logging.getLogger(__name__)

EMPTY_ONCE = "empty reply, to be asked once more"
_FAILED: dict[Kind, Status] = {Kind.TOO_LONG: "too_long", Kind.FILTERED: "filtered"}


class Recorder:
    """The replies of one run, and what they have taught us about the provider."""

    def __init__(self, folder: Path, model: Model, budget: Budget) -> None:
        self.model = model
        self.budget = budget
        self.counts = Counts()
        self.predictions: dict[str, Prediction] = {}
        self.refused: int | None = None
        """The shortest length that the provider called too long."""
        self.accepted = 0
        """The longest length that the provider answered."""
        self._folder = folder
        self._empty_once: set[str] = set()
        self._warned: set[str] = set()
        for attempt in read_attempts(folder):
            self._remember(attempt)
        self._journal = Journal(folder / PREDICTIONS)

    def close(self) -> None:
        self._journal.close()

    def mute(self, topic: str) -> None:
        self._warned.add(topic)

    def is_finished(self, row: Row) -> bool:
        known = self.predictions.get(row.id)
        if known and (known.task, known.length, known.outputs) != (row.task, row.length, row.outputs):
            raise InputError(f"{self._folder} holds a reply to another row named {row.id}: use a new --out")
        return known is not None and known.status != "error"

    def to_send(self, rows: Iterable[Row]) -> Iterable[Row]:
        return (row for row in rows if not self.is_finished(row))

    def skip_if_too_long(self, row: Row) -> bool:
        if self.refused is None or row.length <= self.refused:
            return False
        self._write(row, "too_long", error=f"not sent: {format_length(self.refused)} was refused as too long")
        return True

    def most_cost(self, request: Request) -> float:
        price, writes = self.model.price, self.model.writes_cache(request)
        return (
            price.most(self.counts.most(request), request.max_tokens, writes_cache=writes) if price else 0.0
        )

    def failed(self, row: Row, failure: Failure) -> None:
        self._write(row, _FAILED.get(failure.kind, "error"), error=str(failure))

    def replied(self, request: Request, reply: Reply, latency: float | None) -> Prediction:
        """The status is `error` if the row should be asked again."""
        row, price = request.row, self.model.price
        usage = reply.usage and self.counts.with_cache(request, reply.usage)
        text = self.model.secrets.hide_in_reply(visible_text(reply.text))
        status = self._status(request, reply, text, usage.prompt if usage else None)
        thought = reply.thought or text.strip() != reply.text.strip() or bool(usage and usage.reasoning)
        if status == "output_truncated" and not text.strip():
            self._warn_once(
                "thinking",
                f"a reply used all its {request.max_tokens:,} tokens before any answer, so it is not scored. "
                "If more do, stop and start a new --out with a higher "
                + ("--max-tokens" if self.model.options.max_tokens else "--thinking-tokens"),
            )
        if status == "input_truncated" and usage:
            counted = f"the server counted {usage.prompt:,} of the {request.tokens:,} tokens sent"
            self._warn_once("cut", f"{counted}: it cuts prompts without saying so")
        if usage is None and self.model.remote:
            self._warn_once(
                "usage", "the server reports no token counts, so costs and cut prompts are unknown"
            )
        return self._write(
            row,
            status,
            pred=text,
            echo=echo_share(text, row.input),
            thought=thought,
            prompt_tokens=usage and usage.prompt,
            completion_tokens=usage and usage.completion,
            cached_tokens=usage and usage.cached,
            reasoning_tokens=usage and usage.reasoning,
            cost=price.cost(usage) if price and usage else None,
            latency=latency and round(latency, 4),
            first_token_latency=reply.first_token_latency and round(reply.first_token_latency, 4),
            error=EMPTY_ONCE if status == "error" else None,
        )

    def _status(self, request: Request, reply: Reply, text: str, counted: int | None) -> Status:
        if reply.filtered:
            return "filtered"
        blank = not text.strip()
        # Servers that ignore the limit on thinking may still call the stop a normal one.
        spent = reply.cut_off or (reply.usage is not None and reply.usage.completion >= request.max_tokens)
        if blank and spent:
            return "output_truncated"
        if blank and request.row.id not in self._empty_once:
            return "error"
        if self.model.remote and counted and self.counts.was_cut(request, counted):
            return "input_truncated"
        return "empty" if blank else "output_truncated" if reply.cut_off else "ok"

    def _write(self, row: Row, status: Status, pred: str = "", **measured: Any) -> Prediction:
        prediction = prediction_of(row, status, pred, **measured)
        self._journal.append(asdict(prediction))
        self.budget.billed += prediction.cost or 0.0
        self._remember(prediction)
        return prediction

    def _remember(self, prediction: Prediction) -> None:
        self.predictions[prediction.id] = prediction
        self.counts.learn(prediction)
        if prediction.error == EMPTY_ONCE:
            self._empty_once.add(prediction.id)
        if prediction.status == "too_long":
            self.refused = min(self.refused or prediction.length, prediction.length)
        elif prediction.status != "error":
            self.accepted = max(self.accepted, prediction.length)

    def _warn_once(self, topic: str, message: str) -> None:
        if topic not in self._warned:
            self.mute(topic)
            log.warning("warning: %s", message)
