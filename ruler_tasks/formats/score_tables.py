"""Read a table of published scores by length, as spreadsheets really save it."""

import html
import re
import unicodedata
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

from ..util.errors import InputError
from ..util.files import StrPath, local_path
from ..util.lengths import parse_length
from ..util.textfiles import read_csv

_MAX_BYTES = 20_000_000
_NAMES = {
    "model": r"models?( name)?|name|llm|system",
    "claimed": r"claim.*|(context )?window|context( length)?",
}
_BLANKS = {"", "-", "--", "–", "—", "n/a", "na", "#n/a", "nan", "null", "none", "?", "\\n", "oom"}
_BLANKS |= {"tbd", "tba", "todo", "pending", "wip", "running", "…", "..."}
_SCORE = re.compile(r"\+?(\d{1,9}(?:[.,]\d*)?|[.,]\d+)(e[-+]?\d{1,2})? ?(%?)")
_GROUPED = re.compile(r"[1-9]\d{0,2}(?:[,.\s'’]\d{3})+")
_ENTITY = re.compile(r"&#?\w{1,8};")  # without the semicolon, the name R&notes would lose its "&not"
_MARKUP = re.compile(
    r"\[([^\[\]]*)\]\((?:[^()]|\([^()]*\))*\)|<sup>[^<]*</sup>|</?(?:ins|u|b|i|em|strong|br|span|a|mark|font)\b[^<>]*>"
    r"|\*\*|(?<=\d)[*†‡]+|^\s*\*(?=\d)",
    re.IGNORECASE,
)

Rows = list[tuple[int, list[str]]]


@dataclass(frozen=True, slots=True)
class Published:
    """One model's row in a table of published scores."""

    model: str
    claimed: int | None
    stated: str | None
    """The effective length as the table gives it, such as `>128K`."""
    scores: dict[int, float]
    """Scores run from 0 to 1, shortest length first. Lengths without a score are left out."""
    lengths: tuple[int, ...]
    """All the lengths of the table, whether or not this row has a score at them."""


def read_published(table: StrPath) -> list[Published]:
    """Return each model's scores from a CSV or Markdown table, in percent or as fractions."""
    path = local_path(table)
    header, rows = _find_table(path)
    lengths = [
        (column, length) for column, name in enumerate(header) if (length := length_in(name, least=256))
    ]
    if len({length for _, length in lengths}) < len(lengths):
        raise InputError(f"{path} has two columns for the same length: remove one")
    lengths.sort(key=lambda item: item[1])
    others = [column for column in range(len(header)) if column not in dict(lengths)]
    if (name_at := _column(header, _NAMES["model"])) is None:
        name_at = next((column for column in others if any(_at(row, column) for _, row in rows)), 0)
    claimed_at = _column(header, _NAMES["claimed"])
    # A stated length is held to RULER's rule, which in our own CSV has a column beside the fitted length.
    stated_at = _column(header, "rule length") or _column(header, "effective.*")

    read = []
    for line, row in rows:
        where, name = f"{path}, line {line}", _at(row, name_at)
        if row == header or re.fullmatch(r"(grand )?totals?:?|sum", name.lower()):
            continue
        if any(row[len(header) :]):
            raise InputError(
                f"{where} has more cells than the header: put quotes around text with a separator"
            )
        scores = {n: score for column, n in lengths if (score := read_score(_at(row, column), where))}
        if not scores:  # a note or heading
            continue
        if not name:
            raise InputError(f"{where} has scores but no model name: fill it in")
        claimed = _at(row, claimed_at)
        if claimed.lower() not in {*_BLANKS, "unknown"} and not length_in(claimed):
            raise InputError(f"{where}: the claimed window {claimed[:40]!r} is not a length such as 128K")
        stated = _at(row, stated_at)
        read.append((where, name, length_in(claimed), None if stated.lower() in _BLANKS else stated, scores))
    if not read:
        raise InputError(f"{path} has no row with scores: add one for each model")

    percent = any(value > 1 for *_, scores in read for value, marked in scores.values() if not marked)
    entries = []
    for where, name, claimed_tokens, stated_length, scores in read:
        plain = [value for value, marked in scores.values() if not marked]
        if percent and plain and max(plain) <= 1 and len(plain) == len(scores) and min(plain) > 0:
            raise InputError(
                f"{where} looks like fractions, but other rows are in percent: use one, or add %"
            )
        shares = {n: value / 100 if marked or percent else value for n, (value, marked) in scores.items()}
        entries.append(Published(name, claimed_tokens, stated_length, shares, tuple(n for _, n in lengths)))
    return entries


def length_in(text: str, least: int = 1) -> int | None:
    """Return the length that a cell names, if any: `128K`, `131072`, `131,072` or `128k tokens`."""
    text = re.sub(r"\s*(tokens?|\(%\)|%)$|\.0{1,2}$", "", text.strip().lower())
    try:
        length = parse_length(re.sub(r"\D", "", text) if _GROUPED.fullmatch(text) else text.replace(",", "."))
    except InputError:
        return None
    return length if length >= least else None


def _find_table(path: Path) -> tuple[list[str], Rows]:
    if path.is_file() and path.stat().st_size > _MAX_BYTES:
        raise InputError(f"{path} is over {_MAX_BYTES:,} bytes, too large for a table of scores")
    rows = [(line, list(map(_clean, cells))) for line, cells in read_csv(path, _header_rank)]
    if not rows:
        raise InputError(f"{path} has no header that names lengths: begin it like model,claimed,4K,8K,16K")
    if path.suffix.lower() == ".md":  # a row's first bar is optional, and other text or tables may follow
        table = takewhile(lambda row: row[1][1:], rows)
        rows = [(line, cells if cells[0] else cells[1:]) for line, cells in table]
    return rows[0][1], rows[1:]


def _header_rank(cells: list[str]) -> int:
    """Rank a row as the header. The best names the model's column, and then the most lengths."""
    row = list(map(_clean, cells))
    named = sum(length_in(cell, least=256) is not None for cell in row)
    # A row of data may hold a number that could be a length, but then its scores stand beside that.
    if any(_SCORE.fullmatch(cell) and not length_in(cell, least=256) for cell in row[1:]):
        return 0
    return named + 10_000 * (_column(row, _NAMES["model"]) is not None) if 0 < named < len(row) else 0


def _clean(cell: str) -> str:
    """Strip a cell of odd spaces, a README's markup, and the marks that keep text from being a formula."""
    cell = _MARKUP.sub(lambda match: match[1] or "", cell)
    cell = _ENTITY.sub(lambda match: html.unescape(match[0]), cell)
    text = " ".join(unicodedata.normalize("NFC", cell).replace("\u200b", "").replace("\ufeff", "").split())
    return re.sub(r"""^="(.*)"$|^'(?=[-=+@\d])""", r"\1", text)


def _column(header: list[str], pattern: str) -> int | None:
    names = (re.sub(r"[\W_]+", " ", name.lower()).strip() for name in header)
    return next((column for column, name in enumerate(names) if re.fullmatch(pattern, name)), None)


def _at(row: list[str], column: int | None) -> str:
    return row[column] if column is not None and column < len(row) else ""


def read_score(cell: str, where: str) -> tuple[float, bool] | None:
    """Return a cell's number and whether it has a percent sign, or `None` for a blank."""
    text = cell.lower()
    if text in _BLANKS or not re.search(r"\w", text):  # a rule, or a mark for a pending score
        return None
    match = _SCORE.fullmatch(text)
    if not match or (value := float(match[1].replace(",", ".") + (match[2] or ""))) > 100:
        raise InputError(
            f"{where}: {cell[:40]!r} is not a score: write it like 85.6 or 0.856, or leave it empty"
        )
    return value, bool(match[3])
