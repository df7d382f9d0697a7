"""Ask a user's own question without the long context: on its document alone, and with no document."""

import json
import zlib
from dataclasses import dataclass, replace

from ..scorers.meta import parse_meta, read_meta
from ..util.errors import InputError
from ..util.textfiles import parse_record
from .haystacks.questions import Corpus, describe_left_out
from .prompt import lay_out
from .registry import get_task
from .row import Row
from .settings import TEMPLATE_TOKENS, Settings
from .tokenizer import load_tokenizer

OWN_QUESTION = "own_question"
"""The key of a row's `meta` that holds an `OwnQuestion`."""
BARE, NO_DOCUMENT = "bare", "no-document"
_OPENING = 16  # characters
_FROM_MEMORY = "Answer this question from what you know. Reply with the answer alone.\n\n"


@dataclass(frozen=True, slots=True)
class OwnQuestion:
    number: int
    questions: int
    """How many questions are asked. `not_in_document` and `in_padding` count those that are left out."""
    not_in_document: int
    in_padding: int
    opening: str
    """The document's first characters. With its length and checksum, they find it in the row's context."""
    characters: int
    checksum: int

    @property
    def left_out(self) -> str:
        """Return a sentence that counts the questions that are not asked, or nothing if all are."""
        if not (count := self.not_in_document + self.in_padding):
            return ""
        reasons = describe_left_out(self.not_in_document, self.in_padding)
        return f"{count} of your {count + self.questions} questions are left out: {reasons}"


def describe_question(corpus: Corpus, index: int, document: str) -> OwnQuestion:
    counts = len(corpus.questions), corpus.not_in_document, corpus.in_padding
    return OwnQuestion(index % counts[0], *counts, document[:_OPENING], len(document), _checksum(document))


def own_question(meta: str) -> OwnQuestion | None:
    """Return what a row's `meta` says of the user's question, if it asks one."""
    if OWN_QUESTION not in meta:
        return None
    try:
        return parse_record(OwnQuestion, parse_meta(meta).get(OWN_QUESTION), "meta")
    except InputError:
        return None


def bare_rows(row: Row) -> list[Row]:
    """Return the row's question on its document alone and with no document, if it is the user's own."""
    if not (about := own_question(row.meta)) or not (document := _document(row.context, about)):
        return []
    if row.messages:
        task = get_task(row.task)
        head, tail, *_ = lay_out(None, task.instruction, task.directions, row.question)
    else:
        head, tail = row.input[: row.context_span[0]], row.input[row.context_span[1] :]
    return [
        _with_prompt(row, f"{row.task}-{BARE}-{about.number}", head, document, tail),
        _with_prompt(row, f"{row.task}-{NO_DOCUMENT}-{about.number}", _FROM_MEMORY, "", row.question),
    ]


def _with_prompt(row: Row, name: str, head: str, context: str, tail: str) -> Row:
    text, reply = head + context + tail, read_meta(row.meta).reply_tokens or 0
    tokens, at = load_tokenizer(row.tokenizer or Settings.tokenizer).count(text), text.rfind(row.question)
    kept = {key: value for key, value in row.details.items() if key in ("reply_tokens", "ratio", "offset")}
    return replace(
        row,
        id=name,
        context_id=name,
        input=text,
        messages=None,
        input_tokens=tokens,
        reserve=reply + TEMPLATE_TOKENS,
        length=tokens + reply + TEMPLATE_TOKENS,
        context_span=(len(head), len(head + context)),
        question_span=(at, at + len(row.question)),
        depths=[],
        meta=json.dumps(kept),
    )


def _document(context: str, about: OwnQuestion) -> str | None:
    at = -1
    while about.opening and (at := context.find(about.opening, at + 1)) >= 0:
        if _checksum(document := context[at : at + about.characters]) == about.checksum:
            return document
    return None


def _checksum(text: str) -> int:
    return zlib.crc32(text.encode(errors="replace"))
