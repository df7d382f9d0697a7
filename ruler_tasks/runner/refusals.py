"""What repeated failures of one row show: a window, a reply limit that is too large, a filter, or nothing.

A length is refused when its row fails again after a short control request has succeeded. An error's words
only decide how soon that is asked.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ..formats.runs import Status
from ..models.failures import REFUSALS, Failure, Kind
from ..models.model import Model, Request
from .recorder import Recorder

_CONTROL_TEXT = "Reply with the one word OK."
_CONTROL_TURN = {"role": "user", "content": _CONTROL_TEXT}
_REPLY_TURN = {"role": "assistant", "content": "OK"}
_CONTROL_TOKENS = 16  # the least that OpenAI's Responses take
_LEAST_ROOM = 256  # to think in: with less, none is tried


@dataclass(frozen=True, slots=True)
class RefusalTest:
    tries: int
    """Of a row, before its refusal counts. The sender puts a control request before the last."""
    shrink: float
    """The share of the room to think that the next try keeps."""


def control_request(model: Model, like: Request) -> Request:
    """A few tokens, sent in the same way: with the same system prompt, prefix and parameters."""
    turns = like.row.messages
    if turns and (results := [place for place, turn in enumerate(turns) if turn["role"] == "tool"]):
        call = turns[results[0] - 1]  # a server that takes no tool calls has no smaller window for that
        turns = [_CONTROL_TURN, call, {**turns[results[0]], "content": "OK"}, _REPLY_TURN, _CONTROL_TURN]
    elif turns:
        turns = [_CONTROL_TURN, _REPLY_TURN, _CONTROL_TURN]
    row = replace(like.row, input=_CONTROL_TEXT, messages=turns, context_span=(0, 0), question_span=(0, 0))
    meta = f'{{"reply_tokens": {_CONTROL_TOKENS}}}'
    request = model.request(
        replace(row, context_id="", length=64, input_tokens=128 if turns else 8, meta=meta)
    )
    return replace(request, max_tokens=min(like.max_tokens, model.least_reply_limit(request)))


def judge(
    experiment: RefusalTest, recorder: Recorder, request: Request, failures: Sequence[Failure]
) -> Request | Status:
    """The request to try next, or the row's status."""
    model, accepted = recorder.model, recorder.accepted
    failure, new, kinds = failures[-1], request.row.length > accepted, [each.kind for each in failures]
    if not model.remote:
        return "too_long" if failure.kind is Kind.TOO_LONG else "error"
    if kinds[-2:] == [Kind.FILTERED] * 2:
        return "filtered"
    refused = failure.kind in REFUSALS
    # Some servers answer a prompt that is too long with a 500, or hang up.
    may_be_window = refused or (new and model.answered and failure.kind in (Kind.TRANSIENT, Kind.NO_ACCESS))
    plainly = new and all(kind in REFUSALS for kind in kinds[-experiment.tries :])
    if len(failures) < max(
        0 if plainly else model.options.retries + 1, experiment.tries if may_be_window else 0
    ):
        return request
    if not (may_be_window and model.answered):
        return "error"
    least = model.least_reply_limit(request)
    if request.max_tokens > least and not failure.billed:
        prompt = recorder.counts.expected(request)
        return replace(request, max_tokens=_smaller_limit(experiment, request, failure, least, prompt))
    # Rows of one length differ a little in the provider's tokens, so at the top only some may fit.
    at_the_top = request.row.length == accepted and failure.kind is Kind.TOO_LONG
    return "too_long" if new or at_the_top else "error"


def _smaller_limit(
    experiment: RefusalTest, request: Request, failure: Failure, least: int, prompt: int
) -> int:
    """What a window named in the error would leave, or else a share of the last limit."""
    numbers = re.findall(r"\b\d{1,3}(?:,\d{3}){1,2}\b|\b\d{4,9}\b", str(failure))
    left = (int(number.replace(",", "")) - round(1.01 * prompt) - 32 for number in numbers)
    named = max(
        (limit for limit in left if least + _LEAST_ROOM < limit < 0.9 * request.max_tokens), default=0
    )
    room = int((request.max_tokens - least) * experiment.shrink)
    return named or least + (room if room >= _LEAST_ROOM else 0)
