"""Judge what repeated failures of one row show: a window, another limit, too much room to think, or nothing.

A length is refused when its row fails again after a short control request has succeeded. An error's words
only decide how soon that is asked, and whether the limit is of another kind than a window.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from ..formats.runs import Status
from ..generators.row import Row
from ..models.failures import REFUSALS, Failure, Kind, Limit
from ..models.model import Model, Request
from .intake import Intake
from .trials import mark

_REPLY_TURN = {"role": "assistant", "content": "OK"}
_CONTROL_TOKENS = 16  # the least that OpenAI's Responses take
_LEAST_ROOM = 256  # to think in: with less, none is tried
_LONG_WAIT = 1.0  # seconds: a server refuses a prompt before it starts to read it


@dataclass(frozen=True, slots=True)
class RefusalTest:
    tries: int
    """The tries after which a row's refusal counts. The sender puts a control request before the last."""
    shrink: float
    """The share of the room to think that the next try keeps."""


def control_row(like: Row) -> Row:
    """Return a row of a few tokens, with the same kinds of turn as `like`, that no cache can answer."""
    word, turns = mark(), like.messages
    ask = {"role": "user", "content": f"({word}) Reply with the one word OK."}
    calls = next((turn["tool_calls"] for turn in turns or () if turn.get("tool_calls")), None)
    if calls:  # a server that takes no tool calls has no smaller window for that
        call = {"role": "assistant", "content": "", "tool_calls": calls[:1]}
        turns = [
            ask,
            call,
            {"role": "tool", "content": "OK", "tool_call_id": calls[0]["id"]},
            _REPLY_TURN,
            ask,
        ]
    elif turns:
        turns = [ask, _REPLY_TURN, ask]
    row = replace(like, input=ask["content"], messages=turns, context_span=(0, 0), question_span=(0, 0))
    meta = f'{{"reply_tokens": {_CONTROL_TOKENS}}}'
    return replace(
        row, id=f"control#{word}", context_id="", length=64, input_tokens=128 if turns else 16, meta=meta
    )


def control_request(model: Model, like: Request) -> Request:
    """Return a request of a few tokens, with the same system prompt, prefix and parameters as `like`."""
    request = model.request(control_row(like.row))
    return replace(request, max_tokens=min(like.max_tokens, model.least_reply_limit(request)))


@dataclass(frozen=True, slots=True)
class _Evidence:
    experiment: RefusalTest
    intake: Intake
    request: Request
    failures: Sequence[Failure]

    @property
    def last(self) -> Failure:
        return self.failures[-1]

    @property
    def recent(self) -> Sequence[Failure]:
        return self.failures[-self.experiment.tries :]

    @property
    def is_new_length(self) -> bool:
        return self.request.row.length > self.intake.limits.accepted

    @property
    def is_top_length(self) -> bool:
        return self.request.row.length == self.intake.limits.accepted

    @property
    def may_be_window(self) -> bool:
        """Return whether the failure may be a window.

        Some servers answer a long prompt with a 500, or hang up.
        """
        unexplained = self.last.kind in (Kind.TRANSIENT, Kind.NO_ACCESS) and self.intake.state.answered
        return self.last.kind in REFUSALS or (self.is_new_length and unexplained)

    @property
    def limit(self) -> Limit | None:
        wait = max(_LONG_WAIT, self.intake.limits.slowest / 2)
        late = all(f.seconds >= wait and f.kind not in (Kind.TOO_LONG, Kind.STRAY) for f in self.recent)
        return (
            "time" if late and self.is_new_length and self.last.limit in (None, "proxy") else self.last.limit
        )

    @property
    def tries_needed(self) -> int:
        usual = self.intake.model.options.retries + 1
        if not self.may_be_window:
            return usual
        plain = self.is_new_length and all(f.kind in REFUSALS or f.limit for f in self.recent)
        return self.experiment.tries if plain else max(usual, self.experiment.tries)

    @property
    def has_room_to_give(self) -> bool:
        return self.request.max_tokens > self.intake.model.least_reply_limit(self.request)


_Step = Status | Literal["again", "less room", "limit"]
# The first case that holds decides.
_CASES: tuple[tuple[Callable[[_Evidence], object], _Step], ...] = (
    # A model in this process fails in the same way every time.
    (lambda e: not e.intake.model.remote and e.last.kind is Kind.TOO_LONG, "too_long"),
    (lambda e: not e.intake.model.remote, "error"),
    (lambda e: [failure.kind for failure in e.failures[-2:]] == [Kind.FILTERED] * 2, "filtered"),
    # Each such reply is paid for, so one more try must do.
    (lambda e: e.last.kind is Kind.STRAY and e.last.limit and len(e.failures) > 1, "limit"),
    (lambda e: len(e.failures) < e.tries_needed, "again"),
    # With nothing that has succeeded, nothing is shown.
    (lambda e: not e.intake.state.answered, "error"),
    (lambda e: e.limit, "limit"),
    (lambda e: not e.may_be_window, "error"),
    (lambda e: e.has_room_to_give and not e.last.billed, "less room"),
    (lambda e: e.is_new_length, "too_long"),
    # Rows of one length differ a little in the provider's tokens, so at the top only some may fit.
    (lambda e: e.is_top_length and e.last.kind is Kind.TOO_LONG, "too_long"),
)


def judge(
    experiment: RefusalTest, intake: Intake, request: Request, failures: Sequence[Failure]
) -> Request | tuple[Status, Limit | None]:
    """Return the request to try next, or the row's status and the limit that it met."""
    evidence = _Evidence(experiment, intake, request, failures)
    step: _Step = next((step for holds, step in _CASES if holds(evidence)), "error")
    if step == "again":
        return request
    if step == "less room":
        least, prompt = intake.model.least_reply_limit(request), intake.ratios.expected(request)
        return replace(request, max_tokens=_smaller_limit(experiment, request, failures[-1], least, prompt))
    return ("error", evidence.limit) if step == "limit" else (step, None)


def _smaller_limit(
    experiment: RefusalTest, request: Request, failure: Failure, least: int, prompt: int
) -> int:
    """Return what a window named in the error would leave, or else a share of the last limit."""
    numbers = re.findall(r"\b\d{1,3}(?:,\d{3}){1,2}\b|\b\d{4,9}\b", str(failure))
    left = (int(number.replace(",", "")) - round(1.01 * prompt) - 32 for number in numbers)
    named = max(
        (limit for limit in left if least + _LEAST_ROOM < limit < 0.9 * request.max_tokens), default=0
    )
    room = int((request.max_tokens - least) * experiment.shrink)
    return named or least + (room if room >= _LEAST_ROOM else 0)
