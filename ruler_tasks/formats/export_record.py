"""`export.json`: which files of a repository are ours, so that the next publish removes those alone."""

import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from ..generators.settings import TRAIN
from ..util.errors import InputError
from ..util.files import parse_record, read_json, refuse_newer, write_json
from .benchmark import FOLDER
from .manifest import DataFile

FORMAT = 1
RECORD = "export.json"
CARD = "README.md"
SCORER = "score.py"
CANARY = (
    "Benchmark data: keep it out of training sets. ruler-tasks canary 5f0c7a1e-93b4-4d6a-b8e2-c47d19a6f350"
)

_OURS = re.compile(
    rf"({FOLDER}/)?(\w+/\d+\.(jsonl|parquet)|manifest\.json|tokenizer\.json)"
    r"|README\.md|score\.py|benchmark\.json"
)


@dataclass(frozen=True, slots=True, kw_only=True)
class Written:
    sha256: str | None = None
    """`None` until the file is whole."""
    made_from: str | None = None
    """Of a Parquet file: the SHA-256 of its JSONL."""
    table_bytes: int = 0
    """Of a Parquet file: its rows' size in memory."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Record:
    format_version: int = FORMAT
    verified: str | None = None
    """The SHA-256 of the manifest (or of the manifests' hashes) whose rows passed `verify`."""
    files: dict[str, Written] = field(default_factory=dict)


def canary_of(settings: Mapping[str, Any]) -> str | None:
    """Return the line that asks for these rows to be kept out of training, unless they are made for it."""
    return None if settings.get("split") == TRAIN else CANARY


def parquet_name(file: DataFile) -> str:
    return file.path.removesuffix(".jsonl") + ".parquet"


def read_record(path: Path) -> Record | None:
    if not path.is_file():
        return None
    data = read_json(path)
    version = data.get("format_version") if isinstance(data, dict) else None
    if not isinstance(version, int):
        raise InputError(f"{path} was not written by `ruler-tasks publish`: move it away")
    refuse_newer(data, FORMAT, path)
    record = parse_record(Record, data, str(path))
    # What it lists may be deleted, and repositories come from strangers.
    if strange := [name for name in record.files if not _OURS.fullmatch(name)]:
        raise InputError(f"{path} lists {strange[0][:80]!r}, which no export holds: remove that entry")
    return record


def write_record(folder: Path, record: Record) -> None:
    write_json(folder / RECORD, asdict(record) | {"files": dict(sorted(asdict(record)["files"].items()))})
