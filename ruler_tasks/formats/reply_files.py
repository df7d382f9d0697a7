"""Read replies that another tool wrote: JSONL or CSV with `id` and `pred`."""

import csv
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, cast, get_args

from ..util.errors import InputError
from ..util.files import open_text, read_jsonl
from .runs import Status

TABLES = (".csv", ".tsv", ".txt")

_HEADER_WITHIN = 50  # lines: a title and notes may come first
_LONGEST_CELL = 2**31 - 1  # another column may hold the whole prompt


@dataclass(frozen=True, slots=True)
class OutsideReply:
    id: str
    pred: str | None
    """`None` is a request that failed, which is not a wrong answer."""
    status: Status | None = None


def read_replies(path: Path) -> Iterator[OutsideReply]:
    records = _table_records(path) if path.suffix.lower() in TABLES else read_jsonl(path)
    for number, record in records:
        where = f"{path}, line {number}"
        fields = _flat({_column(name): value for name, value in record.items()})
        name = fields.get("id")
        if not isinstance(name, str | int) or not str(name).strip():
            raise InputError(f"{where} has no `id`: give each reply the id of its row in the dataset")
        if "pred" not in fields:
            raise InputError(f"{where} has no `pred`: put the reply there, or null if the request failed")
        status = cast(Status, fields["status"]) if fields.get("status") in get_args(Status) else None
        yield OutsideReply(str(name).strip(), _text(fields["pred"], where), status)


def has_replies(path: Path) -> bool:
    """Whether a table's header names `id` and `pred`."""
    try:
        return _header(path) is not None
    except InputError:
        return False


def _flat(fields: dict[str, Any]) -> Mapping[str, Any]:
    """RULER's runner passes our id on in `others`, and lm-evaluation-harness logs it in `doc`."""
    for holder in ("others", "doc"):
        if isinstance(inner := fields.get(holder), dict) and "id" in inner:
            fields.setdefault("id", inner["id"])
    if "filtered_resps" in fields:
        fields.setdefault("pred", fields["filtered_resps"])
    return fields


def _text(pred: object, where: str) -> str | None:
    if isinstance(pred, list) and len(pred) == 1:
        pred = pred[0]
    if pred is None or pred != pred:  # pandas writes a missing value as NaN
        return None
    if isinstance(pred, bool) or not isinstance(pred, str | int | float):
        raise InputError(f"{where}: `pred` is not text: put the reply there as one string")
    return str(int(pred) if isinstance(pred, float) and pred.is_integer() else pred)


def _column(name: str) -> str:
    return name.strip().strip("\ufeff\u200b").lower()


def _header(path: Path) -> tuple[int, str] | None:
    """The lines before the header, and its separator."""
    with open_text(path) as file:
        for skipped, line in enumerate(islice(file, _HEADER_WITHIN)):
            for separator in ",;\t|":
                if {"id", "pred"} <= {_column(cell).strip('"') for cell in line.split(separator)}:
                    return skipped, separator
    return None


def _table_records(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    if not (found := _header(path)):
        raise InputError(f"{path} has no header that names `id` and `pred`: begin it with id,pred")
    skipped, separator = found
    with open_text(path) as file, _long_cells():
        reader = csv.reader(
            islice(file, skipped, None), delimiter=separator, strict=True, skipinitialspace=True
        )
        header: list[str] = []
        while True:
            number = skipped + reader.line_num + 1  # where the row starts: a reply may have several lines
            try:
                cells = next(reader, None)
            except csv.Error as error:
                raise InputError(f"{path}, line {number}: {error}; check the quotes of that row") from error
            if cells is None:
                return
            names = [_column(cell) for cell in cells]
            if not header:
                header = names
                if header.count("id") != 1 or header.count("pred") != 1:
                    raise InputError(f"{path}, line {number}: name one column `id` and one `pred`")
            elif any(names[len(header) :]):
                raise InputError(
                    f"{path}, line {number} has more cells than the header: put quotes around the reply"
                )
            elif any(names) and names != header:
                yield number, dict(zip(header, cells, strict=False))


@contextmanager
def _long_cells() -> Iterator[None]:
    usual = csv.field_size_limit(_LONGEST_CELL)
    try:
        yield
    finally:
        csv.field_size_limit(usual)
