"""Read replies that another tool wrote: JSONL, a JSON array or CSV with `id` and `pred`."""

import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast, get_args

from ..generators.row import Row
from ..generators.textfiles import read_csv
from ..util.errors import InputError
from ..util.files import open_text, read_json, read_jsonl
from .runs import Status

TABLES = (".csv", ".tsv", ".txt")


@dataclass(frozen=True, slots=True)
class OutsideReply:
    id: str
    pred: str | None
    """`None` is a request that failed, which is not a wrong answer."""
    status: Status | None = None
    of: Mapping[str, Any] = field(default_factory=dict)
    """What the file repeats of the row that was answered."""

    def is_of_another(self, row: Row, file_sha256: str) -> bool:
        """Ids are the same for every tokenizer, so only these fields can tell."""
        if not self.of:
            return False
        prompts = (row.input, f"{row.input} {row.answer_prefix}")
        known = [_traces(row.to_json() | {"file_sha256": file_sha256, "input": text}) for text in prompts]
        return not any(all(own.get(name, value) == value for name, value in self.of.items()) for own in known)


def _traces(fields: Mapping[str, Any]) -> dict[str, Any]:
    kinds = {"tokenizer": str, "file_sha256": str, "outputs": list, "input": str}
    found = {
        name: fields[name]
        for name, kind in kinds.items()
        if isinstance(fields.get(name), kind) and fields[name]
    }
    # Prompts are too long to keep, and a spreadsheet changes their line ends.
    if words := found.pop("input", "").split():
        found["input"] = zlib.crc32(" ".join(words).encode(errors="replace"))
    return found


def read_replies(path: Path) -> Iterator[OutsideReply]:
    records = _table_records(path) if path.suffix.lower() in TABLES else _json_records(path)
    for number, record in records:
        where = f"{path}, line {number}"
        fields = _flat({_column(name): value for name, value in record.items()})
        name = fields.get("id")
        if not isinstance(name, str | int) or not str(name).strip():
            raise InputError(f"{where} has no `id`: give each reply the id of its row in the dataset")
        if "pred" not in fields:
            raise InputError(f"{where} has no `pred`: put the reply there, or null if the request failed")
        status = cast(Status, fields["status"]) if fields.get("status") in get_args(Status) else None
        yield OutsideReply(str(name).strip(), _text(fields["pred"], where), status, _traces(fields))


def _json_records(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    with open_text(path) as file:
        is_array = file.read(4096).lstrip().startswith("[")
    if not is_array:
        yield from read_jsonl(path)
        return
    for number, record in enumerate(read_json(path), 1):
        if not isinstance(record, dict):
            raise InputError(
                f"{path}, item {number}: not a JSON object with `id` and `pred`; mend or remove it"
            )
        yield number, record


def has_replies(path: Path) -> bool:
    """Whether a table's header names `id` and `pred`."""
    try:
        return any(read_csv(path, _is_header))
    except InputError:
        return False


def _flat(fields: dict[str, Any]) -> Mapping[str, Any]:
    """RULER's runner passes our id on in `others`, and lm-evaluation-harness logs it in `doc`."""
    for holder in ("others", "doc"):
        if isinstance(inner := fields.get(holder), dict) and "id" in inner:
            fields = inner | fields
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
    plain = name.strip().strip("\ufeff\u200b").lower()
    return "pred" if plain == "predicted_answer" else plain  # as kvpress calls it


def _is_header(cells: list[str]) -> bool:
    return {"id", "pred"} <= set(map(_column, cells))


def _table_records(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    if not (rows := list(read_csv(path, _is_header, strict=True))):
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
