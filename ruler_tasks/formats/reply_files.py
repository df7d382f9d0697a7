"""Read replies that another tool wrote: JSONL, a JSON array, CSV or Parquet with `id` and `pred`."""

import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast, get_args

from ..generators.row import Row
from ..util.errors import InputError
from ..util.files import read_jsonl
from ..util.textfiles import column_name, csv_records, has_columns, open_text, read_json_records
from .records import CSV_SUFFIXES, parquet_records
from .runs import Status

_COLUMNS = [["id"], ["pred", "predicted_answer"]]
_TABLES = (*CSV_SUFFIXES, ".txt")


@dataclass(frozen=True, slots=True)
class OutsideReply:
    """One reply as another tool's file gives it, before it is matched to a row."""

    id: str
    pred: str | None
    """The reply, or `None` if the request failed, which is not a wrong answer."""
    status: Status | None = None
    traces: Mapping[str, Any] = field(default_factory=dict)
    """The fields that the file repeats from the row that was answered."""

    def is_of_another(self, row: Row, file_sha256: str) -> bool:
        """Return whether the reply answers some other row. Ids alone are the same for every tokenizer."""
        if not self.traces:
            return False
        prompts = (row.input, f"{row.input} {row.answer_prefix}")
        known = [_traces(row.to_json() | {"file_sha256": file_sha256, "input": text}) for text in prompts]
        return not any(
            all(traces.get(name, value) == value for name, value in self.traces.items()) for traces in known
        )


def _traces(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Return those of the fields that tell one row from another with the same id."""
    kinds = {"tokenizer": str, "file_sha256": str, "outputs": list, "input": str}
    traces = {
        name: fields[name]
        for name, kind in kinds.items()
        if isinstance(fields.get(name), kind) and fields[name]
    }
    # Prompts are too long to keep, and a spreadsheet changes their line ends.
    if words := traces.pop("input", "").split():
        traces["input"] = zlib.crc32(" ".join(words).encode(errors="replace"))
    return traces


def read_replies(path: Path) -> Iterator[OutsideReply]:
    """Yield a file's replies. The first one that lacks an id or a reply stops the reading."""
    for place, record in _records(path):
        where = f"{path}, {place}"
        if not isinstance(record, dict):
            raise InputError(f"{where}: not a JSON object with `id` and `pred`; mend or remove it")
        fields = _flat({column_name(name): value for name, value in record.items()})
        name = fields.get("id")
        if not isinstance(name, str | int) or not str(name).strip():
            raise InputError(f"{where} has no `id`: give each reply the id of its row in the dataset")
        if "pred" not in fields:
            raise InputError(f"{where} has no `pred`: put the reply there, or null if the request failed")
        status = cast(Status, fields["status"]) if fields.get("status") in get_args(Status) else None
        yield OutsideReply(str(name).strip(), _text(fields["pred"], where), status, _traces(fields))


def _records(path: Path) -> Iterator[tuple[str, Any]]:
    """Return a file's records, each after the words that name its place, such as `line 3`."""
    if path.suffix.lower() == ".parquet":
        return ((f"row {number}", record) for number, record in parquet_records(path))
    if path.suffix.lower() in _TABLES:
        return ((f"line {number}", record) for number, record in csv_records(path, _COLUMNS))
    with open_text(path) as file:
        if not file.read(4096).lstrip().startswith(("[", "{\n")):
            return ((f"line {number}", record) for number, record in read_jsonl(path))
    items = enumerate(read_json_records(path), 1)  # which may all be on one line
    return ((f"line {line}, item {number}", record) for number, (line, record) in items)


def has_replies(path: Path) -> bool:
    """Return whether a file's header, or else its first record, has `id` and `pred`."""
    if path.suffix.lower() in _TABLES:
        return has_columns(path, _COLUMNS)
    try:
        return any(read_replies(path))
    except InputError:
        return False


def _flat(fields: dict[str, Any]) -> Mapping[str, Any]:
    """Lift the id out of `others`, where RULER's runner puts it, or out of `doc`, where lm-eval does."""
    for holder in ("others", "doc"):
        if isinstance(inner := fields.get(holder), dict) and "id" in inner:
            fields = inner | fields
    for name in filter(fields.__contains__, ("predicted_answer", "filtered_resps")):  # kvpress's, lm-eval's
        fields.setdefault("pred", fields[name])
    return fields


def _text(pred: object, where: str) -> str | None:
    if isinstance(pred, list) and len(pred) == 1:
        pred = pred[0]
    if pred is None or pred != pred:  # pandas writes a missing value as NaN
        return None
    if isinstance(pred, bool) or not isinstance(pred, str | int | float):
        raise InputError(f"{where}: `pred` is not text: put the reply there as one string")
    return str(int(pred) if isinstance(pred, float) and pred.is_integer() else pred)
