"""Write a dataset repository to a folder, keeping what an earlier attempt finished."""

import logging
import shutil
from contextlib import suppress
from pathlib import Path

from tqdm import tqdm

from ..formats.columns import write_parquet
from ..formats.dataset import read_rows
from ..formats.export_record import (
    CANARY,
    CARD,
    RECORD,
    Record,
    Written,
    parquet_name,
    read_record,
    write_record,
)
from ..formats.manifest import NAME, TOKENIZER, DataFile, Manifest
from ..util.errors import InputError
from ..util.files import atomic_write, file_sha256, read_text
from .card import Terms, render_card

log = logging.getLogger(__name__)

ATTRIBUTES = ".gitattributes"
# The Hub's default rules leave out JSONL, which plain git refuses over 10 MB.
_LARGE = ("*.parquet", "*.jsonl", TOKENIZER)


def names_of(manifest: Manifest) -> list[str]:
    """The files that are ours alone."""
    data = [name for file in manifest.files for name in (file.path, parquet_name(file))]
    return [*data, *[TOKENIZER] * ("tokenizer" in manifest.sources), NAME, CARD]


def earlier_export(folder: Path, manifest: Manifest) -> Record:
    """A folder with other work is refused. Hidden files, as of a git clone, are not in the way."""
    if folder.is_file():
        raise InputError(f"{folder} is a file: give a new or empty folder")
    record = read_record(folder / RECORD)
    if record:
        others = [
            name for name in names_of(manifest) if name not in record.files and (folder / name).exists()
        ]
    else:
        others = sorted(path.name for path in folder.glob("[!.]*"))
    if others:
        raise InputError(f"{folder} holds other work ({others[0]}): give a new or empty folder")
    return record or Record()


def with_attributes(text: str) -> str:
    ruled = {line.split()[0] for line in text.splitlines() if "filter=lfs" in line}
    added = "".join(f"{name} filter=lfs diff=lfs merge=lfs -text\n" for name in _LARGE if name not in ruled)
    return text + ("\n" if added and text and not text.endswith("\n") else "") + added


def write_repository(
    source: Path, manifest: Manifest, folder: Path, earlier: Record, terms: Terms, *, copy: bool
) -> dict[str, Path]:
    """Where each file of the repository is. Without `copy`, the dataset's own files stay in `source`."""
    names = names_of(manifest)
    # Written first, and after every file: it says whose files these are if the writer is killed.
    record = Record(
        verified=file_sha256(source / NAME), files=dict.fromkeys(names, Written()) | earlier.files
    )
    write_record(folder, record)
    for partial in (*folder.glob(".*.partial"), *folder.glob("*/.*.partial")):
        partial.unlink()
    paths = {name: folder / name for name in (*names, RECORD)}

    def take(name: str, digest: str) -> None:
        if file_sha256(source / name) != digest:
            raise InputError(f"{source / name} was changed after it was made: generate the dataset again")
        if not copy:
            paths[name] = source / name
        elif not _holds(folder / name, digest):
            with (source / name).open("rb") as original, atomic_write(folder / name, sync=False) as file:
                shutil.copyfileobj(original, file, 1 << 20)
        record.files[name] = Written(sha256=digest)

    tokens = sum(file.rows * file.length for file in manifest.files)
    with tqdm(total=tokens, desc="exporting", unit="tok", unit_scale=True, delay=1, disable=None) as bar:
        for file in manifest.files:
            take(file.path, file.sha256)
            name = parquet_name(file)
            record.files[name] = _parquet(paths[file.path], file, folder / name, record.files[name])
            write_record(folder, record)
            bar.update(file.rows * file.length)
    if TOKENIZER in paths:
        take(TOKENIZER, manifest.sources["tokenizer"])
    take(NAME, file_sha256(source / NAME))

    card = render_card(folder, manifest, record.files, terms)
    record.files[CARD] = _write_card(folder / CARD, card, record.files[CARD])
    attributes = with_attributes(read_text(folder / ATTRIBUTES) if (folder / ATTRIBUTES).exists() else "")
    with atomic_write(folder / ATTRIBUTES) as rules:
        rules.write(attributes.encode())
    for name in record.files.keys() - names:
        (folder / name).unlink(missing_ok=True)
        with suppress(OSError):  # unless it is empty
            (folder / name).parent.rmdir()
        del record.files[name]
    write_record(folder, record)
    return paths


def _parquet(jsonl: Path, file: DataFile, path: Path, earlier: Written) -> Written:
    if earlier.made_from == file.sha256 and _holds(path, earlier.sha256):
        return earlier
    size = write_parquet(path, read_rows(jsonl), {"canary": CANARY})
    return Written(sha256=file_sha256(path), made_from=file.sha256, table_bytes=size)


def _write_card(path: Path, card: str, earlier: Written) -> Written:
    content = card.encode(errors="replace")
    if path.is_file() and not _holds(path, earlier.sha256) and path.read_bytes() != content:
        kept = path.replace(path.with_name(f"README.{file_sha256(path)[:8]}.md"))
        log.warning(
            "warning: %s was edited, and is written anew. Your version is kept as %s", path, kept.name
        )
    with atomic_write(path) as file:
        file.write(content)
    return Written(sha256=file_sha256(path))


def _holds(path: Path, digest: str | None) -> bool:
    return path.is_file() and file_sha256(path) == digest
