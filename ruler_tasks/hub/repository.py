"""Write a dataset repository to a folder, keeping what an earlier attempt finished."""

import hashlib
import json
import logging
import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

import pyarrow.parquet as pq
from tqdm import tqdm

from ..formats.arrow import write_parquet
from ..formats.dataset import read_rows
from ..formats.manifest import NAME, TOKENIZER, DataFile
from ..formats.repo_files import (
    CARD,
    INDEX,
    RECORD,
    SCORER,
    ExportedFile,
    ExportRecord,
    Index,
    Member,
    canary_of,
    dataset_names,
    parquet_name,
    read_record,
    write_record,
)
from ..formats.scorer_file import scorer_text
from ..results.criteria import RULER_TASKS
from ..util.errors import InputError
from ..util.files import atomic_write, file_sha256
from ..util.textfiles import read_text
from .card import Terms, render_card
from .contents import RepoDataset, fingerprint, refuse_changed, say_what_is_replaced

log = logging.getLogger(__name__)

ATTRIBUTES = ".gitattributes"
# The Hub's default rules leave out JSONL, which plain git refuses over 10 MB.
_LARGE = ("*.parquet", "*.jsonl", TOKENIZER)


def names_of(datasets: Sequence[RepoDataset]) -> list[str]:
    """Return the names of the repository's files that are ours alone."""
    names = [dataset.path(name) for dataset in datasets for name in dataset_names(dataset.manifest)]
    return [*names, INDEX, SCORER, CARD] if len(datasets) > 1 else [*names, SCORER, CARD]


def earlier_export(folder: Path, datasets: Sequence[RepoDataset]) -> ExportRecord:
    """Return the record of the last export to a folder, and refuse a folder with other work.

    Hidden files, such as those of a git clone, are not in the way.
    """
    if folder.is_file():
        raise InputError(f"{folder} is a file: give a new or empty folder")
    record = read_record(folder / RECORD)
    if record:
        others = [
            name for name in names_of(datasets) if name not in record.files and (folder / name).exists()
        ]
    else:
        others = sorted(path.name for path in folder.glob("[!.]*"))
    if others:
        raise InputError(f"{folder} holds other work ({others[0]}): give a new or empty folder")
    return record or ExportRecord()


def with_attributes(text: str) -> str:
    """Return the text of a .gitattributes, with rules added that store our data as large files."""
    ruled = {line.split()[0] for line in text.splitlines() if "filter=lfs" in line}
    added = "".join(f"{name} filter=lfs diff=lfs merge=lfs -text\n" for name in _LARGE if name not in ruled)
    return text + ("\n" if added and text and not text.endswith("\n") else "") + added


def write_repository(
    datasets: Sequence[RepoDataset], folder: Path, earlier: ExportRecord, terms: Terms, *, copy: bool
) -> dict[str, Path]:
    """Write the files, and return where each is. Without `copy`, the datasets' own files stay in place."""
    names = names_of(datasets)
    texts = {dataset.path(NAME): dataset.manifest_bytes() for dataset in datasets}
    if INDEX in names:
        index = Index(
            datasets=[Member(dataset.folder, str(dataset.settings["tokenizer"])) for dataset in datasets]
        )
        texts[INDEX] = json.dumps(asdict(index), indent=2).encode() + b"\n"
    digests: dict[str, str | None] = {name: hashlib.sha256(text).hexdigest() for name, text in texts.items()}
    say_what_is_replaced(earlier, digests, folder.joinpath)
    # Written first, and after every file: it says whose files these are if the writer is killed.
    record = ExportRecord(
        verified=fingerprint(datasets), files=dict.fromkeys(names, ExportedFile()) | earlier.files
    )
    write_record(folder, record)
    for path in (folder / name for name in (*record.files, RECORD, ATTRIBUTES)):
        for partial in path.parent.glob(f".{path.name}.{'[0-9a-f]' * 8}.partial"):  # left by a killed writer
            partial.unlink()
    paths = {name: folder / name for name in (*names, RECORD)}

    def take(dataset: RepoDataset, own_name: str, digest: str) -> None:
        source, name = dataset.source / own_name, dataset.path(own_name)
        refuse_changed(source, digest)
        if not copy:
            paths[name] = source
        elif not _holds(folder / name, digest):
            with source.open("rb") as original, atomic_write(folder / name, sync=False) as file:
                shutil.copyfileobj(original, file, 1 << 20)
        record.files[name] = ExportedFile(sha256=digest)

    tokens = sum(dataset.manifest.tokens for dataset in datasets)
    with tqdm(total=tokens, desc="exporting", unit="tok", unit_scale=True, delay=1, disable=None) as bar:
        for dataset in datasets:
            for file in dataset.manifest.files:
                take(dataset, file.path, file.sha256)
                name = dataset.path(parquet_name(file))
                record.files[name] = _parquet(
                    paths[dataset.path(file.path)],
                    file,
                    folder / name,
                    record.files[name],
                    canary_of(dataset.settings),
                )
                write_record(folder, record)
                bar.update(file.rows * file.length)
            if "tokenizer" in dataset.manifest.sources:
                take(dataset, TOKENIZER, dataset.manifest.sources["tokenizer"])
    for name, text in texts.items():
        with atomic_write(folder / name) as written:
            written.write(text)
        record.files[name] = ExportedFile(sha256=digests[name])

    card = render_card(folder, datasets, record.files, terms)
    for name, content in ((SCORER, scorer_text(RULER_TASKS)), (CARD, card)):
        record.files[name] = _write_keeping_edits(folder / name, content, record.files[name])
    attributes = with_attributes(read_text(folder / ATTRIBUTES) if (folder / ATTRIBUTES).exists() else "")
    with atomic_write(folder / ATTRIBUTES) as rules:
        rules.write(attributes.encode())
    for name in record.files.keys() - names:
        (folder / name).unlink(missing_ok=True)
        with suppress(OSError):  # unless it is empty
            for parent in Path(name).parents[:-1]:
                (folder / parent).rmdir()
        del record.files[name]
    write_record(folder, record)
    return paths


def _parquet(
    jsonl: Path, file: DataFile, path: Path, earlier: ExportedFile, canary: str | None
) -> ExportedFile:
    """Convert a JSONL file to Parquet, unless an earlier attempt already has."""
    marks = {"file_sha256": file.sha256} | ({"canary": canary} if canary else {})
    whole = earlier.made_from == file.sha256 and _holds(path, earlier.sha256)
    if whole and marks.keys() <= set(pq.read_schema(path).names):
        return earlier
    size = write_parquet(path, read_rows(jsonl), marks)
    return ExportedFile(sha256=file_sha256(path), made_from=file.sha256, table_bytes=size)


def kept_name(path: Path) -> str:
    """Return the name under which a file that the user edited is kept."""
    return f"{path.stem}.{file_sha256(path)[:8]}{path.suffix}"


def _write_keeping_edits(path: Path, text: str, earlier: ExportedFile) -> ExportedFile:
    """Write a file. If the user has edited the earlier one, that is kept under another name."""
    content = text.encode(errors="replace")
    if path.is_file() and not _holds(path, earlier.sha256) and path.read_bytes() != content:
        kept = path.replace(path.with_name(kept_name(path)))
        log.warning(
            "warning: %s was edited, and is written anew. Your version is kept as %s", path, kept.name
        )
    with atomic_write(path) as file:
        file.write(content)
    return ExportedFile(sha256=file_sha256(path))


def _holds(path: Path, digest: str | None) -> bool:
    return path.is_file() and file_sha256(path) == digest
