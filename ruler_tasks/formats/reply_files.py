"""Read replies that another tool wrote: JSONL or CSV with `id` and `pred`."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast, get_args

from ..util.errors import InputError
from ..util.files import read_jsonl
from .csv_files import read_csv
from .runs import Status

TABLES = (".csv", ".tsv", ".txt")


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
        return bool(read_csv(path, _is_header))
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


def _is_header(cells: list[str]) -> bool:
    return {"id", "pred"} <= set(map(_column, cells))


def _table_records(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    if not (rows := read_csv(path, _is_header, strict=True)):
        raise InputError(f"{path} has no header that names `id` and `pred`: begin it with id,pred")
    header = [_column(cell) for cell in rows[0][1]]
    if header.count("id") != 1 or header.count("pred") != 1:
        raise InputError(f"{path}, line {rows[0][0]}: name one column `id` and one `pred`")
    for number, cells in rows:
        names = [_column(cell) for cell in cells]
        if any(names[len(header) :]):
            raise InputError(
                f"{path}, line {number} has more cells than the header: put quotes around the reply"
            )
        if any(names) and names != header:
            yield number, dict(zip(header, cells, strict=False))
