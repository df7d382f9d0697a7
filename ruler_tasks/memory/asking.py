"""Requests to the model, a system's own and the reader's. All go through one run: one cap, and resume."""

import hashlib
import json
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from ..formats.runs import NO_REPLY, Prediction, read_attempts
from ..generators.row import Row
from ..models.model import reply_tokens
from ..results.cells import has_answer
from ..runner.bills import cost_of
from ..runner.session import Session
from ..util.errors import InputError
from .reading import Count

REQUESTS = "requests"
_STEP = 1024


class NoReplyError(Exception):
    """A request that a system made for itself came back with nothing."""


@dataclass
class Tools:
    """The `MemoryTools` of one system, and the account of its requests."""

    count: Count
    system: str
    _session: Session | None
    own_requests: dict[str, int] = field(default_factory=dict)
    """The input tokens of each, by id."""

    def ask(self, prompts: Sequence[str], max_tokens: int) -> list[str]:
        if self._session is None:
            raise InputError(f"{self.system} asks a model: give --model")
        if self._session.model.options.batch:
            raise InputError(f"{self.system} needs its replies at once: drop --batch")
        if isinstance(prompts, str) or not isinstance(max_tokens, int) or max_tokens < 1:
            raise TypeError("ask takes a list of prompts, and a whole number of tokens above 0")
        rows = [self.request(_bare_row(prompt, max_tokens)) for prompt in prompts]
        self._session.send(rows)
        predictions = [self._session.predictions.get(row.id) for row in rows]
        self.own_requests |= {p.id: p.input_tokens or 0 for p in predictions if p and p.status != "error"}
        if reason := next(filter(None, map(no_reply, predictions)), None):
            raise NoReplyError(reason)
        return [prediction.pred for prediction in predictions if prediction]

    def request(self, row: Row) -> Row:
        """The row at its real size. Its id follows its text, so that only the same request is ever reused."""
        tokens = self.count(row.input)
        length = math.ceil((tokens + reply_tokens(row)) / _STEP) * _STEP
        digest = hashlib.sha256(json.dumps([self.system, row.meta, row.input]).encode()).hexdigest()
        name = f"{row.id}-{digest[:16]}"
        return replace(
            row, id=name, context_id=name, input_tokens=tokens, length=length, reserve=length - tokens
        )


def no_reply(prediction: Prediction | None) -> str | None:
    """Why there is nothing to judge, if so."""
    if prediction is None:
        return "not sent: --max-cost was reached"
    if has_answer(prediction):
        return None
    if prediction.status == "output_truncated":
        return "the reply limit was used up before any answer"
    if prediction.status == "input_truncated":
        return "the server cut the prompt"
    return f"{prediction.status}: {prediction.error or 'no reply'}"


class Costs:
    """Dollars by request, over all its attempts."""

    def __init__(self, session: Session | None) -> None:
        self._attempts: defaultdict[str, list[float | None]] = defaultdict(list)
        for attempt in read_attempts(session.folder) if session else []:
            if session and session.model.price and attempt.prompt_tokens is not None:
                self._attempts[attempt.id].append(cost_of(attempt, session.model))
            elif attempt.latency is not None or attempt.status not in NO_REPLY:
                self._attempts[attempt.id].append(attempt.cost)

    def of(self, ids: Iterable[str]) -> float | None:
        """`None` if any reply has no known cost."""
        costs = [cost for name in ids for cost in self._attempts[name]]
        return None if None in costs else math.fsum(filter(None, costs))


def _bare_row(prompt: str, max_tokens: int) -> Row:
    return Row(
        id="own",
        index=0,
        task="own",
        task_version=1,
        length=0,
        input_tokens=0,
        reserve=0,
        seed=0,
        tokenizer="",
        outputs=["(not scored)"],
        distractors=[],
        depths=[],
        answer_prefix="",
        scorer="all",
        meta=json.dumps({"reply_tokens": max_tokens}),
        context_id="",
        context_span=(0, len(prompt)),
        question_span=(0, 0),
        input=prompt,
    )
