"""A dataset as the runner and `verify` see it: cells of rows, read one row at a time."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from ..generators.row import Row
from ..util.errors import InputError, unknown_name
from ..util.files import StrPath, as_path, parse_record, read_jsonl
from ..util.lengths import Lengths, format_length, parse_lengths
from . import ruler
from .hub_download import Snapshot, on_hub, open_snapshot
from .manifest import NAME, DataFile, Manifest, read_manifest


@dataclass(frozen=True, slots=True)
class Cell:
    """The rows of one task at one length."""

    task: str
    length: int
    rows: int
    sha256: str
    read: Callable[[], Iterator[Row]] = field(repr=False, compare=False)


@dataclass(frozen=True, slots=True)
class Dataset:
    path: Path
    cells: list[Cell]
    settings: dict[str, Any]
    hub: str | None = None
    """`hf:USER/NAME@COMMIT`, if `path` holds only the files that have been fetched so far."""

    def __iter__(self) -> Iterator[Row]:
        for cell in self.cells:
            yield from cell.read()

    def __len__(self) -> int:
        return sum(cell.rows for cell in self.cells)

    def __fspath__(self) -> str:
        return self.hub or str(self.path)

    def select(self, tasks: str | Iterable[str] | None = None, lengths: Lengths | None = None) -> "Dataset":
        """Only these tasks and lengths, each of which must be there."""
        cells = self.cells
        if tasks is not None:
            known = dict.fromkeys(cell.task for cell in cells)
            names = [name.strip() for name in (tasks.split(",") if isinstance(tasks, str) else tasks)]
            for name in names or [""]:
                if name not in known:
                    raise unknown_name("task of this dataset,", name, known)
            cells = [cell for cell in cells if cell.task in names]
        if lengths is not None:
            sizes, present = parse_lengths(lengths), sorted({cell.length for cell in cells})
            if absent := [size for size in sizes if size not in present]:
                choices = " or ".join(map(format_length, present))
                raise InputError(f"this dataset has no rows at {format_length(absent[0])}: choose {choices}")
            cells = [cell for cell in cells if cell.length in sizes]
        return replace(self, cells=cells)


def read_rows(path: Path) -> Iterator[Row]:
    for number, record in read_jsonl(path):
        yield parse_record(Row, record, f"{path}, line {number}")


def open_dataset(data: StrPath) -> Dataset:
    """Open a dataset folder, an export, `hf:USER/NAME[@REVISION]`, or files that RULER's scripts wrote.

    Rows stay on disk, or on the Hub, until they are read.
    """
    if isinstance(data, Dataset):
        return data
    if on_hub(data):
        snapshot = open_snapshot(os.fspath(data))
        manifest = read_manifest(snapshot.folder)
        cells = [_cell(file, partial(_fetch_rows, snapshot, file)) for file in manifest.files]
        return Dataset(snapshot.folder, cells, manifest.settings, str(snapshot))
    folder = as_path(data)
    if not (folder / NAME).is_file() and (files := ruler.find_data(folder)):
        cells = [_cell(file, partial(ruler.read_rows, file)) for file in files]
        return Dataset(folder, cells, ruler.settings_of(files))
    return dataset_of(folder, read_manifest(folder))


def whole_folder(data: StrPath) -> Path:
    """The folder of a dataset that has a manifest, with every file fetched if it is on the Hub."""
    if on_hub(data):
        return open_snapshot(os.fspath(data)).fetch_all()
    folder = as_path(data)
    if not (folder / NAME).is_file() and ruler.data_paths(folder):
        raise InputError(
            f"{folder} holds RULER's own files, which name no tokenizer or exact length to check: "
            "`run` takes them as they are"
        )
    return folder


def dataset_of(folder: Path, manifest: Manifest) -> Dataset:
    cells = [_cell(file, partial(read_rows, folder / file.path)) for file in manifest.files]
    return Dataset(folder, cells, manifest.settings)


def _cell(file: DataFile, read: Callable[[], Iterator[Row]]) -> Cell:
    return Cell(file.task, file.length, file.rows, file.sha256, read)


def _fetch_rows(snapshot: Snapshot, file: DataFile) -> Iterator[Row]:
    yield from read_rows(snapshot.fetch_checked(file))
