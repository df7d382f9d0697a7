"""Open a CSV file as spreadsheets really save it: any separator, and perhaps a title above the header."""

import csv
from collections.abc import Callable, Iterator
from itertools import chain, islice
from pathlib import Path

from .errors import InputError
from .textfiles import open_text

_HEADER_WITHIN = 100  # lines
_LONGEST_CELL = 2**31 - 1  # a column may hold a whole prompt


def read_csv(
    path: Path, rank_header: Callable[[list[str]], int], *, strict: bool = False
) -> Iterator[tuple[int, list[str]]]:
    """The header and the rows below it, each with the line on which it starts. None if there is no header.

    The header is the first row that ranks highest, and above 0, under any separator.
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
