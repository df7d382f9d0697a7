"""Open a dataset, ours or another tool's, as cells of rows that are read one at a time."""

import logging
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from ..generators.row import Row
from ..options.table import PART_OPTIONS, options_from
from ..util.errors import InputError, unknown_name
from ..util.files import StrPath, as_path, file_sha256, read_records
from ..util.lengths import Lengths, format_length, parse_lengths
from ..util.text import items_of
from . import published_sets, ruler
from .hub import Snapshot, fetch_matching, fetch_some, on_hub, open_snapshot, parse_repo
from .layout import Cell, Layout, Part
from .manifest import NAME, DataFile, Manifest, read_manifest
from .repo_files import choose_member, read_members

log = logging.getLogger(__name__)

LAYOUTS = [ruler.LAYOUT, *published_sets.LAYOUTS]


@dataclass(frozen=True, slots=True)
class Dataset:
    """A cell for each task and length. Iterating over a dataset yields its rows."""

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

    def select(
        self,
        tasks: str | Iterable[str] | None = None,
        lengths: Lengths | None = None,
        samples: int | None = None,
    ) -> "Dataset":
        """Keep these tasks and lengths, which must all be there, and the first `samples` rows of each."""
        cells = self.cells
        if tasks is not None:
            known = dict.fromkeys(cell.task for cell in cells)
            # As `generate` takes them, since one config file may serve both commands.
            names = [name if name in known else name.lower().replace("-", "_") for name in items_of(tasks)]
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
        if samples is not None:  # on a grid, that many at each depth
            cells = [cell.first(samples * len(self.settings.get("depths") or [0])) for cell in cells]
        return replace(self, cells=cells)


def read_rows(path: Path) -> Iterator[Row]:
    return read_records(Row, path)


def open_dataset(
    data: StrPath,
    *,
    tasks: str | Iterable[str] | None = None,
    lengths: Lengths | None = None,
    samples: int | None = None,
    needles: str | int | Iterable[int] | None = None,
    tokenizer: str | None = None,
) -> Dataset:
    """Open a dataset folder, an export, `hf:USER/NAME[@REVISION]`, RULER's files, MRCR or GraphWalks.

    The keywords choose a part: `samples` is the first rows of each task and length, and `needles` is for
    the published MRCR. `tokenizer` chooses among the datasets of one repository. Rows stay on disk, or on
    the Hub, until they are read.
    """
    given = options_from({"lengths": lengths, "samples": samples, "needles": needles}, *PART_OPTIONS)
    part = Part(None if tasks is None else items_of(tasks), given.lengths, given.samples, given.needles)
    layout = None if isinstance(data, Dataset) else _layout_of(data)
    if part.needles and not (layout and layout.by_needles):
        raise InputError("--needles is for the published MRCR; for ours, generate with --knob mrcr.needles=N")
    if not isinstance(data, Dataset):
        data = (
            _open_layout(layout, data, part)
            if layout
            else _open_ours(data, part, tokenizer and str(tokenizer))
        )
    return data.select(part.tasks, part.lengths, part.samples)


def _open_ours(data: StrPath, part: Part, tokenizer: str | None) -> Dataset:
    if on_hub(data):
        if not (snapshot := open_snapshot(os.fspath(data))):
            return _rulers_on_hub(os.fspath(data), part)
        snapshot = replace(snapshot, under=_folder_for(snapshot.folder, tokenizer))
        folder = snapshot.fetch(NAME).parent
        return dataset_of(folder, read_manifest(folder), snapshot)
    if (folder := as_path(data)).is_file():
        known = ", ".join(layout.source for layout in LAYOUTS)
        raise InputError(
            f"{folder} lacks the columns of a dataset that we read ({known}): give ours as a folder"
        )
    folder /= _folder_for(folder, tokenizer)
    return dataset_of(folder, read_manifest(folder))


def _folder_for(root: Path, tokenizer: str | None) -> str:
    """Return the folder with that tokenizer's dataset, or nothing if the root is the only dataset."""
    if members := read_members(root):
        return choose_member(members, tokenizer).folder
    if tokenizer and (counted_in := read_manifest(root).settings.get("tokenizer")) != tokenizer:
        log.warning("warning: this dataset's lengths are counted in %s, not in %s", counted_in, tokenizer)
    return ""


def _rulers_on_hub(location: str, part: Part) -> Dataset:
    layout = ruler.LAYOUT
    snapshot, fetched = fetch_matching(
        location, lambda name: name.endswith((".jsonl", ".parquet")) and ruler.may_hold(name, part)
    )
    # The cache may hold more of this commit, from another day.
    if not (paths := [path for path in layout.find(snapshot.folder) if path in fetched]):
        raise InputError(f"{snapshot.repo} has no {NAME}, and no file with RULER's columns: check the name")
    cells = layout.read(paths, part)
    return Dataset(snapshot.folder, cells, layout.settings(cells, None), str(snapshot))


def _layout_of(data: StrPath) -> Layout | None:
    """Return the layout of another tool's dataset, or `None` for one of ours."""
    if on_hub(data):
        repo = parse_repo(os.fspath(data))[0].lower()
        return next((layout for layout in LAYOUTS if layout.hub and layout.hub.repo == repo), None)
    root = as_path(data)
    ours = (root / NAME).is_file() or read_members(root)
    layouts = [] if ours else [layout for layout in LAYOUTS if layout.find(root)]
    if len(layouts) > 1:
        raise InputError(
            f"{root} holds both {layouts[0].source} and {layouts[1].source}: give the files of one"
        )
    return layouts[0] if layouts else None


def _open_layout(layout: Layout, data: StrPath, part: Part) -> Dataset:
    hub = layout.hub if on_hub(data) else None
    if hub:
        names = [name for name in hub.files if layout.needs(name, part)]
        root, paths = fetch_some(hub.repo, names, parse_repo(os.fspath(data))[1] or hub.revision)
    else:
        root = as_path(data)
        paths = [path for path in layout.find(root) if layout.needs(path.name, part)]
    if not paths:
        raise InputError(f"{os.fspath(data)} has no file with such rows: choose other --needles or --lengths")
    cells = layout.read(paths, part)
    address = revision = str(Snapshot(hub.repo, root)) if hub else None
    if layout.published and not hub:
        # Local files do not say which revision they are, so their own hashes stand for it.
        hashes = dict.fromkeys(file_sha256(path)[:12] for path in paths)
        revision = f"local files with SHA-256 {', '.join(hashes)}"
    return Dataset(root, cells, layout.settings(cells, revision), address)


def whole_folders(data: StrPath, tokenizer: str | None = None) -> list[Path]:
    """Return the folder of each dataset there, or of this tokenizer's, fetched whole if it is on the Hub."""
    layout = _layout_of(data)
    snapshot = open_snapshot(os.fspath(data)) if on_hub(data) and not layout else None
    if layout or (on_hub(data) and not snapshot):
        what = (layout.called or layout.source) if layout else f"no {NAME}"
        raise InputError(
            f"{os.fspath(data)} holds {what}, with no exact length to check: `run` takes the rows as they are"
        )
    root = snapshot.folder if snapshot else as_path(data)
    names = [_folder_for(root, tokenizer)] if tokenizer else [member.folder for member in read_members(root)]
    return [replace(snapshot, under=name).fetch_all() if snapshot else root / name for name in names or [""]]


def dataset_of(folder: Path, manifest: Manifest, snapshot: Snapshot | None = None) -> Dataset:
    """Return the dataset that a manifest lists in a folder. A snapshot's files are fetched when read."""
    rows = partial(_rows_in, folder, snapshot)
    cells = [Cell(f.task, f.length, f.rows, f.sha256, partial(rows, f)) for f in manifest.files]
    return Dataset(folder, cells, manifest.settings, str(snapshot) if snapshot else None)


def _rows_in(folder: Path, snapshot: Snapshot | None, file: DataFile) -> Iterator[Row]:
    yield from read_rows(snapshot.fetch_checked(file) if snapshot else folder / file.path)
