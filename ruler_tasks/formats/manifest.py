"""Read `manifest.json`, which says how a dataset was made and what each of its files must hold."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path, PureWindowsPath
from typing import Any

from ..generators.settings import OWN_DIGEST
from ..util.errors import InputError
from ..util.files import read_versioned
from ..util.version import VERSION
from .runs import PlannedCell, checked_settings

FORMAT = 1
WITH_CONVERSATIONS = 2  # a reader of format 1 would send their flat text, and count it wrongly
NAME = "manifest.json"
TOKENIZER = "tokenizer.json"  # a copy of the user's own, so that the dataset can be verified anywhere


@dataclass(frozen=True, slots=True, kw_only=True)
class DataFile:
    path: str
    task: str
    length: int
    rows: int
    sha256: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Manifest:
    """A manifest holds the settings that made a dataset, and lists its files."""

    format_version: int = FORMAT
    package_version: str = VERSION
    settings: dict[str, Any]
    """These are `tasks`, `lengths`, `samples` and the fields of `Settings`."""
    sources: dict[str, str] = field(default_factory=dict)
    """This has the SHA-256 of the user's own tokenizer, haystack and questions, as far as they were read."""
    shard: tuple[int, int] | None = None
    files: list[DataFile]

    @property
    def tokens(self) -> int:
        return sum(file.rows * file.length for file in self.files)


def read_manifest(folder: Path, name: str = NAME) -> Manifest:
    """Read and check a manifest, and refuse one that lists a file outside its dataset."""
    if not (path := folder / name).is_file():
        raise InputError(f"{folder} has no {name}: give a folder that `ruler-tasks generate` finished")
    manifest = read_versioned(Manifest, path, WITH_CONVERSATIONS)
    for file in manifest.files:
        # Datasets come from strangers. Windows paths know both separators and drive letters.
        listed = PureWindowsPath(file.path)
        if listed.anchor or ".." in listed.parts or "\0" in file.path:
            raise InputError(f"{path} lists {file.path!r}, which is outside the dataset: remove it")
    return replace(manifest, settings=checked_settings(manifest.settings, str(path)))


def without_local_paths(settings: dict[str, Any]) -> dict[str, Any]:
    """Return the settings with each file by its name alone, and no list or digest, to be shared."""
    names = {}
    for name in ("haystack", "qa_source", "tokenizer", "language"):
        value = settings.get(name)
        is_file = isinstance(value, str) and not value.startswith("hf:")
        # A tokenizer's ORG/NAME is no path.
        if is_file and (name != "tokenizer" or re.search(r"^[/~.]|\\|\.json$", str(value))):
            names[name] = ",".join(PureWindowsPath(part).name or part for part in str(value).split(","))
    return {n: value for n, value in (settings | names).items() if n not in ("haystack_files", OWN_DIGEST)}


def rows_of(settings: dict[str, Any], shard: tuple[int, int] | None = None) -> range:
    """Return the indices of the rows in each file. Shards are consecutive, so merging is concatenation."""
    rows = settings["samples"] * len(settings.get("depths") or [None])
    number, count = shard or (0, 1)
    return range(rows * number // count, rows * (number + 1) // count)


def rows_in_shard(rows: int, shard: tuple[int, int] | None) -> int:
    """Count the rows of a cell that one shard of a run sends. It takes every nth."""
    return len(range(shard[0], rows, shard[1])) if shard else rows


def plans_every_row(
    cells: Iterable[PlannedCell], settings: dict[str, Any], shard: tuple[int, int] | None
) -> bool:
    """Return whether a run's cells are all of a dataset of ours, or of its shard of it."""
    if not settings.keys() >= {"tasks", "lengths", "samples"}:
        return False
    rows = rows_in_shard(len(rows_of(settings)), shard)
    every = {(task, length, rows) for task in settings["tasks"] for length in settings["lengths"]}
    return {(cell.task, cell.length, cell.rows) for cell in cells} == every
