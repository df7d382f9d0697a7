"""In a log, a fact is a line with the time, level and source of the line before it, and its own message."""

import re
from collections.abc import Sequence
from pathlib import PurePath

from .form import Document, Fact, Form, Piece, clipped

# A time of day, or a count of seconds, near the start of a line.
_STAMPED = re.compile(
    r"(?!\s).{0,70}?(?<!\d)\d\d:\d\d:\d\d|\[ *\d+\.\d{3,}\]|(?:\w+=|\[)?1\d{9}|\d{6} \d{6} "
)
_LEVELLED = re.compile(r"\W?(?:TRACE|DEBUG|INFO|NOTICE|WARN|WARNING|ERROR|FATAL|CRITICAL)\b")
_COLUMN = re.compile(r'\s*(?:\[[^\]]*\]|"[^"]*"|\S)+')
_WORD = re.compile(r"[^\W\d_][^\W\d_A-Z]*")
_MESSAGE = re.compile(r'(?<!\S)(msg|message)=(?:"(?:\\.|[^"\\])*"|\S*)')
_REQUEST = re.compile(r'"([A-Z]+) \S+ (HTTP/[\d.]+)"')
_PACKED = re.compile(r"[A-Z]+:[\w.]+:")  # as Python's logging writes by default
_USUAL = 0.9  # of the lines
_FEWEST_LINES = 8
_SAMPLE = 400  # lines


def is_log(document: Document) -> bool:
    lines = [line for line in document.text[:50_000].split("\n") if line[:1].strip()]
    share = sum(map(_is_entry, lines)) / max(_FEWEST_LINES, len(lines))
    return share > 0.5 or (".log" in PurePath(document.name).suffixes and share > 0)


def _is_entry(line: str) -> bool:
    return bool(_STAMPED.match(line) or _LEVELLED.match(line))


class Log(Form):
    kind = "log"
    question = "log_question"

    def __init__(self, documents: Sequence[Document], longest: int) -> None:
        """Read the lines, and cut each at `longest` characters."""
        self.pieces: list[Piece] = []
        self._models: list[tuple[str, int]] = []
        """For each piece, the entry before it, and the number of columns before that entry's message."""
        for document in documents:
            lines = [clipped(line, longest) for line in document.text.split("\n") if line]
            entries = list(filter(_is_entry, lines)) or lines
            width, model, known = _header_width(entries[:_SAMPLE]), entries[0], set(entries)
            for line in lines:
                # A stack trace is cut between its lines too, but no fact goes inside it.
                self.pieces.append(Piece(f"\n{line}", line in known, line in known))
                self._models.append((model, width))
                model = line if line in known else model

    def fact(self, fact: Fact, at: int) -> str:
        return self._line(fact.message, f"/jobs/{fact.key}?code={fact.value}", at)

    def sentence(self, text: str, at: int) -> str:
        return self._line(f"note: {text}", None, at)

    def _line(self, message: str, path: str | None, at: int) -> str:
        model, width = self._models[at]
        if path and _REQUEST.search(model):
            return "\n" + _REQUEST.sub(lambda request: f'"{request[1]} {path} {request[2]}"', model, count=1)
        if _MESSAGE.search(model):
            return "\n" + _MESSAGE.sub(lambda field: f'{field[1]}="{message}"', model, count=1)
        if packed := _PACKED.match(model):
            return f"\n{packed[0]}{message}"
        header = "".join(_COLUMN.findall(model)[:width])
        rest = model[len(header) :]
        gap = rest[: len(rest) - len(rest.lstrip())] or " "
        if all("=" in column for column in header.split()):
            message = f'msg="{message}"'
        return f"\n{header}{gap}{message}" if header else f"\n{message}"


def _header_width(entries: Sequence[str]) -> int:
    """Count the columns before the message. In nearly every line, they are more than a plain word.

    A plain word, such as a host's name or a level in lower case, counts if a source like `sshd[12]:` follows.
    """
    rows = [[column.strip() for column in _COLUMN.findall(line)] for line in entries]

    def usually(place: int, pattern: str) -> bool:
        matching = [row for row in rows if len(row) > place and re.search(pattern, row[place])]
        return len(matching) >= _USUAL * len(rows)

    width = 0
    while usually(width, rf"^(?!{_WORD.pattern}$)") or usually(
        width + 1, r":$|^[-|]$|^\[|\d:\d\d|^\d\d?$" if width < 5 else "$^"
    ):
        width += 1
        if usually(width - 1, r"^[^\[].*:$"):
            break
    return width
