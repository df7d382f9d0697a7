"""Read a user's text, JSON and CSV files, whatever their encoding, line ends and separator."""

import csv
import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from io import StringIO
from itertools import chain, islice
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, TypeVar, cast

from .errors import InputError

if TYPE_CHECKING:
    from pydantic import ValidationError

T = TypeVar("T")
Columns = Sequence[Sequence[str]]
"""The columns that a table must have, each as the names that it may go by."""

_HEADER_WITHIN = 100  # lines
_LONGEST_CELL = 2**31 - 1  # a column may hold a whole prompt


@contextmanager
def open_text(path: Path, *, spreadsheet: bool = False) -> Iterator[IO[str]]:
    """Open a file in any Unicode encoding. A `spreadsheet` may also be Windows-1252, as Excel saves CSV.

    Other files may not: every byte is valid there, so a haystack in a third encoding would be garbled unseen.
    """
    try:
        with path.open("rb") as raw:
            if spreadsheet:
                from bs4 import UnicodeDammit

                content = raw.read() or b"\n"  # bs4 warns that an empty file cannot be decoded
                file: IO[str] = StringIO(
                    UnicodeDammit(content, user_encodings=["utf-8", "cp1252"]).unicode_markup, newline=None
                )
            else:
                file = path.open(encoding=json.detect_encoding(raw.read(4)))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}; check the path") from error
    with file:
        try:
            yield file
        except UnicodeError as error:
            raise InputError(f"{path} is not UTF-8 text: save it as UTF-8") from error


def read_text(path: Path) -> str:
    with open_text(path) as file:
        return file.read()


def parse_record(kind: type[T], data: object, where: str, advice: str = "see docs/formats.md") -> T:
    """Check parsed JSON or TOML against a dataclass. Unknown fields are ignored."""
    try:
        record: T = _validator(kind)(data)  # type: ignore[arg-type]
    except ValueError as error:  # pydantic's own, which is not imported here since this runs for every line
        first = cast("ValidationError", error).errors()[0]
        name = ".".join(map(str, first["loc"])) or "the record"
        raised = first.get("ctx", {}).get("error")  # from the record's own check
        problem = raised if isinstance(raised, ValueError) else f"{name}: {first['msg'].lower()}"
        raise InputError(f"{where}: {problem}; {advice}") from error
    return record


@cache
def _validator(kind: type) -> Callable[[object], Any]:
    from pydantic import TypeAdapter

    return TypeAdapter(kind).validator.validate_python


def read_json_records(path: Path) -> Iterator[tuple[int, Any]]:
    """Yield each record of a JSON list or of JSONL, with the line on which it starts."""
    text, decoder, end, line, counted = read_text(path), json.JSONDecoder(strict=False), 0, 1, 0
    # Whatever stands between two records is passed over alike.
    while start := re.compile(r"[^\s,\[\]]").search(text, end):
        line, counted = line + text.count("\n", counted, start.start()), start.start()
        try:
            record, end = decoder.raw_decode(text, start.start())
        except (ValueError, RecursionError) as error:
            where = f"{path}, line {getattr(error, 'lineno', line)}"
            raise InputError(f"{where}: not valid JSON ({getattr(error, 'msg', error)}); mend it") from error
        yield line, record


def column_name(cell: str) -> str:
    """Return a header's cell without the capitals, spaces and invisible marks that spreadsheets add."""
    return cell[:200].strip().strip("\ufeff\u200b").lower()


def has_columns(path: Path, needed: Columns) -> bool:
    try:
        return any(read_csv(path, lambda cells: _named(needed, cells) == len(needed)))
    except InputError:
        return False


def csv_records(path: Path, needed: Columns) -> Iterator[tuple[int, dict[str, str]]]:
    """Yield each row of a CSV table with its line number. Blank rows and repeated headers are left out."""
    rows = read_csv(path, partial(_named, needed), strict=True)
    line, cells = next(rows, (0, []))
    header = list(map(column_name, cells))
    if _named(needed, header) < len(needed):
        wanted = ", ".join(names[0] for names in needed)
        found = f" (its columns are {', '.join(header)[:200]})" if header else ""
        raise InputError(
            f"{path} has no header that names the columns {wanted}{found}: add one, or rename its columns"
        )
    for name in chain(*needed):
        if header.count(name) > 1:
            raise InputError(f"{path}, line {line}: name only one `{name}` column")
    for line, cells in rows:
        names = list(map(column_name, cells))
        if any(names[len(header) :]):
            raise InputError(
                f"{path}, line {line} has more cells than the header: put quotes around its text"
            )
        if any(names) and names != header:
            yield line, dict(zip(header, cells, strict=False))


def _named(needed: Columns, cells: list[str]) -> int:
    """Count the needed columns that a row names."""
    found = set(map(column_name, cells))
    return sum(not found.isdisjoint(names) for names in needed)


def read_csv(
    path: Path, rank_header: Callable[[list[str]], int], *, strict: bool = False
) -> Iterator[tuple[int, list[str]]]:
    """Yield the header and the rows below it, each with the line on which it starts.

    The header is the first row that ranks highest, and above 0, under any separator, so a title may stand
    above it. Nothing is yielded if there is no header.
    """
    start = 0
    with open_text(path, spreadsheet=True) as file:
        lines = list(islice(file, _HEADER_WITHIN + 5))
        try:
            ranks = {
                (at, mark): rank_header(
                    _next_row(csv.reader(lines[at : at + 5], delimiter=mark, skipinitialspace=True)) or []
                )
                for at in range(min(len(lines), _HEADER_WITHIN))
                for mark in ",;\t|"
            }
            if not any(ranks.values()):
                return
            first, separator = max(ranks, key=ranks.__getitem__)
            rest, start = chain(lines[first:], file), first
            reader = csv.reader(rest, delimiter=separator, skipinitialspace=True, strict=strict)
            while (cells := _next_row(reader)) is not None:
                yield start + 1, cells
                start = first + reader.line_num
        except csv.Error as error:
            raise InputError(f"{path}, line {start + 1}: {error}; check the quotes of that row") from error


def _next_row(reader: Iterator[list[str]]) -> list[str] | None:
    usual = csv.field_size_limit(_LONGEST_CELL)  # the limit is the whole process's, so it is put back
    try:
        return next(reader, None)
    finally:
        csv.field_size_limit(usual)
