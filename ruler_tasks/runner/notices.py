"""Warnings that a reply calls for while the run goes on. Each is given once."""

import logging

from ..formats.runs import Prediction
from ..models.model import Model, Request
from ..util.lengths import format_length

log = logging.getLogger(__name__)


class Notices:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._given: set[str] = set()

    def mute(self, topic: str) -> None:
        self._given.add(topic)

    def of_reply(self, request: Request, prediction: Prediction, *, shrunk: bool) -> None:
        length, limit = format_length(request.row.length), f"{request.max_tokens:,} tokens"
        if shrunk:
            self._warn(length, f"at {length} the server takes a reply limit of only {limit}, so that is used")
        if prediction.status == "output_truncated" and not prediction.pred.strip():
            flag = "--max-tokens" if self._model.options.max_tokens else "--thinking-tokens"
            self._warn(
                "thinking",
                f"a reply used all its {limit} before any answer, so it is not scored. "
                f"If more do, stop and start a new --out with a higher {flag}",
            )
        if prediction.status == "input_truncated":
            counted = f"the server counted {prediction.prompt_tokens:,} of the {request.tokens:,} tokens sent"
            self._warn("cut", f"{counted}: it cuts prompts without saying so")
        if prediction.prompt_tokens is None and self._model.remote:
            self._warn("usage", "the server reports no token counts, so costs and cut prompts are unknown")

    def _warn(self, topic: str, message: str) -> None:
        if topic not in self._given:
            self.mute(topic)
            log.warning("warning: %s", message)
