"""Turn a user's bytes into text, whatever their byte-order mark and line ends."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from io import StringIO
from pathlib import Path
from typing import IO

from .errors import InputError


@contextmanager
def open_text(path: Path, *, spreadsheet: bool = False) -> Iterator[IO[str]]:
    """Any Unicode encoding, streamed. A `spreadsheet` may also be Windows-1252, as Excel saves plain CSV.

    Other files may not: every byte is valid there, so a haystack in a third encoding would be garbled unseen.
    """
    try:
        with path.open("rb") as raw:
            if spreadsheet:
                from bs4 import UnicodeDammit

                file: IO[str] = StringIO(
                    UnicodeDammit(raw.read(), user_encodings=["utf-8", "cp1252"]).unicode_markup, newline=None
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
