"""Read the files that describe a published repository.

`benchmark.json` lists its datasets, if it has a folder for each tokenizer. `export.json` says which of its
files are ours, so that the next publish removes those alone.
"""

import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from ..generators.settings import TRAIN
from ..util.errors import InputError
from ..util.files import read_json, read_versioned, write_json
from .manifest import NAME, TOKENIZER, DataFile, Manifest

_INDEX_FORMAT = 1
INDEX = "benchmark.json"
_FOLDER = r"\w[\w-]*"

_RECORD_FORMAT = 1
RECORD = "export.json"
CARD = "README.md"
SCORER = "score.py"
CANARY = (
    "Benchmark data: keep it out of training sets. ruler-tasks canary 5f0c7a1e-93b4-4d6a-b8e2-c47d19a6f350"
)

_OURS = re.compile(
    rf"({_FOLDER}/)?(\w+/\d+\.(jsonl|parquet)|manifest\.json|tokenizer\.json)"
    r"|README\.md|score\.py|benchmark\.json"
)


class WhichDatasetError(InputError):
    """The repository has several datasets, and no tokenizer chooses one of them."""


@dataclass(frozen=True, slots=True)
class Member:
    """One dataset of a repository that has several."""

    folder: str
    tokenizer: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Index:
    format_version: int = _INDEX_FORMAT
    datasets: list[Member]


def read_members(root: Path) -> list[Member]:
    """Return the datasets that a repository's index lists, and none if it has no index."""
    if not (path := root / INDEX).is_file():
        return []
    members = read_versioned(Index, path, _INDEX_FORMAT).datasets
    if not members or not all(re.fullmatch(_FOLDER, member.folder) for member in members):
        raise InputError(f"{path} does not list the folders beside it: publish the datasets again")
    return members


def choose_member(members: list[Member], tokenizer: str | None) -> Member:
    """Choose a dataset by its tokenizer or folder. A served name like `openai/ORG/NAME` may end in either."""
    wanted = f"/{tokenizer}".lower()
    for name in ("tokenizer", "folder"):
        matches = [m for m in members if tokenizer and wanted.endswith(f"/{getattr(m, name)}".lower())]
        if len(matches) == 1:
            return matches[0]
    names = " or ".join(m.folder if m.tokenizer.endswith(".json") else m.tokenizer for m in members)
    lacking = f", but none for {tokenizer[:80]}" if tokenizer else ""
    raise WhichDatasetError(
        f"this repository has a dataset for each tokenizer{lacking}: give --tokenizer {names}"
    )


@dataclass(frozen=True, slots=True, kw_only=True)
class ExportedFile:
    sha256: str | None = None
    """`None` until the file is whole."""
    made_from: str | None = None
    """For a Parquet file, the SHA-256 of its JSONL."""
    table_bytes: int = 0
    """For a Parquet file, the size of its rows in memory."""


@dataclass(frozen=True, slots=True, kw_only=True)
class ExportRecord:
    format_version: int = _RECORD_FORMAT
    verified: str | None = None
    """The SHA-256 of the manifest, or of the manifests' hashes, whose rows passed `verify`."""
    files: dict[str, ExportedFile] = field(default_factory=dict)


def canary_of(settings: Mapping[str, Any]) -> str | None:
    """Return the line that asks for these rows to be kept out of training, unless they are made for it."""
    return None if settings.get("split") == TRAIN else CANARY


def parquet_name(file: DataFile) -> str:
    return file.path.removesuffix(".jsonl") + ".parquet"


def dataset_names(manifest: Manifest) -> list[str]:
    """Return the names of the files that one dataset has in a repository."""
    names = [name for file in manifest.files for name in (file.path, parquet_name(file))]
    return [*names, TOKENIZER, NAME] if "tokenizer" in manifest.sources else [*names, NAME]


def read_record(path: Path) -> ExportRecord | None:
    """Return the record in an `export.json`, or `None` if there is no such file."""
    if not path.is_file():
        return None
    if not (isinstance(data := read_json(path), dict) and isinstance(data.get("format_version"), int)):
        raise InputError(f"{path} was not written by `ruler-tasks publish`: move it away")
    record = read_versioned(ExportRecord, path, _RECORD_FORMAT)
    # What it lists may be deleted, and repositories come from strangers.
    if strange := [name for name in record.files if not _OURS.fullmatch(name)]:
        raise InputError(f"{path} lists {strange[0][:80]!r}, which no export holds: remove that entry")
    return record


def write_record(folder: Path, record: ExportRecord) -> None:
    write_json(folder / RECORD, asdict(record) | {"files": dict(sorted(asdict(record)["files"].items()))})
