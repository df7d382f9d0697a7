"""Find out from token counts whether a chat template shows the model tool calls and their results."""

import json
import logging
from contextlib import suppress
from dataclasses import replace

from ..generators.conversation import parse_turns
from ..generators.row import Row
from ..models.failures import Failure
from ..models.model import Model
from .trials import Ask, mark

log = logging.getLogger(__name__)

_WORDS = 150  # each is at least one token, to any tokenizer


def has_tool_turns(row: Row) -> bool:
    return any(turn["role"] == "tool" for turn in row.messages or ())


def choose_tool_turns(model: Model, like: Row, ask: Ask) -> None:
    """Have tool calls and results sent as plain turns, if the server's template would drop either.

    `ask` sends rows, for a server that counts nothing for free.
    """
    model.knows_tool_turns = True
    if model.format.plain_turns or model.options.completion:
        return
    rows, counts = [_conversation(like, words) for words in (1, _WORDS)], list[int | None]([None])
    with suppress(Failure):
        counts = [model.count(model.request(row)) for row in rows]
    if model.remote and not all(counts):
        counts = [reply.prompt_tokens for reply in ask(rows)]
    if len(known := list(filter(None, counts))) == 2 and known[1] - known[0] < 1.5 * _WORDS:
        model.use_plain_turns()
        log.info("the chat template drops tool calls or their results, so they are sent as plain turns")


def _conversation(like: Row, words: int) -> Row:
    """Return one exchange whose call and result each hold so many words."""
    word, text = mark(), " ".join(["one", "red", "old", "box", "sat"][n % 5] for n in range(words))
    flat = (
        f"User: Save my note. ({word})\nCall call12345: save_note {json.dumps({'text': text})}\n"
        f"Result call12345: {json.dumps({'saved': text})}\nAssistant: It is saved.\n\n"
        "User: Reply with the one word OK."
    )
    return replace(
        like,
        id=f"tools#{word}",
        context_id="",
        input=flat,
        messages=parse_turns(flat),
        context_span=(0, 0),
        question_span=(0, 0),
        length=512,
        input_tokens=16,  # too few, so that a template that drops turns is not also taken to cut prompts
        meta='{"reply_tokens": 16}',
    )
