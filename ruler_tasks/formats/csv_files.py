"""Open a CSV file as spreadsheets really save it: any separator, and perhaps a title above the header."""

import csv
from collections.abc import Callable
from pathlib import Path

from ..util.errors import InputError
from ..util.files import open_text

_HEADER_WITHIN = 100  # lines
_LONGEST_CELL = 2**31 - 1  # a column may hold a whole prompt


def read_csv(
    path: Path, rank_header: Callable[[list[str]], int], *, strict: bool = False
) -> list[tuple[int, list[str]]]:
    """The header and the rows below it, each with the line on which it starts. Empty if there is no header.

    The header is the first row that ranks highest, and above 0, under any separator.
    """
    with open_text(path, spreadsheet=True) as file:
        lines = file.readlines()
    usual, rows, start = csv.field_size_limit(_LONGEST_CELL), [], 0
    try:
        ranks = {
            (at, mark): rank_header(
                next(csv.reader(lines[at : at + 5], delimiter=mark, skipinitialspace=True))
            )
            for at in range(min(len(lines), _HEADER_WITHIN))
            for mark in ",;\t|"
        }
        if not any(ranks.values()):
            return []
        first, separator = max(ranks, key=ranks.__getitem__)
        reader = csv.reader(lines[first:], delimiter=separator, skipinitialspace=True, strict=strict)
        start = first
        for cells in reader:
            rows.append((start + 1, cells))
            start = first + reader.line_num
    except csv.Error as error:
        raise InputError(f"{path}, line {start + 1}: {error}; check the quotes of that row") from error
    finally:
        csv.field_size_limit(usual)
    return rows
