"""Tell what kind of text a user gave, and make a haystack of any kind but prose."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from ..forms.chats import Chat, is_chat
from ..forms.code import Code, syntax_of
from ..forms.form import Document, Form
from ..forms.logs import Log, is_log
from ..forms.records import Records, has_records, is_json
from ..forms.settling import FormedText
from ..settings import PROSE
from .haystack import Haystack, HaystackSpec
from .own_text import CHARS_A_TOKEN, documents, holds_no_text, pool_in_order

_SAMPLE = 1_000_000  # characters, from which the kind is told
_LONGEST_JSON = 256_000_000  # characters. A JSON list can only be read whole


class Kind(NamedTuple):
    name: str
    detail: str = ""
    """Such as the languages of code."""


def kind_of(document: Document) -> str:
    if is_chat(document):
        return "chat"
    if has_records(document):
        return "records"
    if is_log(document):
        return "log"
    return "code" if syntax_of(document) else PROSE


def detect_kind(source: str) -> Kind:
    """Return the kind of most of the text, by its first million characters."""
    sample = list(_up_to(_SAMPLE, _documents(source, _SAMPLE)))
    sizes: Counter[str] = Counter()
    for document in sample:
        sizes[kind_of(document)] += min(len(document.text), _SAMPLE // 20)  # one large file must not decide
    if not sizes:
        raise holds_no_text(source)
    name = sizes.most_common(1)[0][0]
    syntaxes = Counter(syntax.name for one in sample if name == "code" and (syntax := syntax_of(one)))
    return Kind(name, ", ".join(name for name, _ in syntaxes.most_common(3)))


def formed_text(spec: HaystackSpec, source: str, kind: str, repeat: bool, longest: int) -> Haystack:
    """Make a haystack of the files of this kind, or of all of them if none seems to be."""
    wanted = spec.pool_tokens * CHARS_A_TOKEN
    chosen = list(_up_to(wanted, (one for one in _documents(source, wanted) if kind_of(one) == kind)))
    if not (chosen := chosen or list(_up_to(wanted, _documents(source, wanted)))):
        raise holds_no_text(source)
    form = _form(spec, kind, chosen, longest)
    pool = pool_in_order(spec, [piece.text for piece in form.pieces])
    if repeat and (copies := -(-spec.pool_tokens // max(1, int(pool.tokens.sum())))) > 1:
        form = _form(spec, kind, chosen * copies, longest)  # so that each tool call has an id of its own
        pool = pool_in_order(spec, [piece.text for piece in form.pieces])
    formed = FormedText(form, pool, source, spec.language.closers)
    return Haystack(None, formed.style_at(0), _search(pool.text(0, len(pool))), formed=formed)


def _search(text: str) -> Callable[[str], bool]:
    """Return a test of whether the text holds a key or value. Most need look at only a few of its words."""
    whole = text.lower().replace("_", "-")
    numbers, joined = (
        " ".join(set(re.findall(pattern, whole))) for pattern in (r"\d{5,}", r"\b\w+(?:-\w+)+")
    )

    def holds(value: str) -> bool:
        value = value.lower().replace("_", "-")
        if re.fullmatch(r"\d{5,}", value):
            return value in numbers
        return value in (joined if re.fullmatch(r"\w+(?:-\w+)+", value) else whole)

    return holds


def _form(spec: HaystackSpec, kind: str, chosen: list[Document], longest: int) -> Form:
    if kind == "chat":
        return Chat(chosen, longest, spec.language)
    if kind == "records":
        return Records(chosen, longest)
    return Code(chosen) if kind == "code" else Log(chosen, longest)


def _documents(source: str, most_chars: int) -> Iterator[Document]:
    """Yield each file up to its last whole line within `most_chars`, or all of it if it is one JSON value."""
    for name, text in documents(source, _LONGEST_JSON):
        one_value = is_json(Document(name, text)) and "\n{" not in text[:most_chars]
        yield Document(
            name,
            text if one_value or len(text) < most_chars else text[:most_chars].rpartition("\n")[0] or text,
        )


def _up_to(characters: int, found: Iterable[Document]) -> Iterator[Document]:
    for document in found:
        yield document
        if (characters := characters - len(document.text)) <= 0:
            return
