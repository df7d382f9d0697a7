"""Claim an output folder for one dataset, so that other work is never overwritten."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace
from pathlib import Path

from ..options.keywords import changes
from ..util.errors import InputError
from ..util.files import write_json
from .manifest import NAME, Manifest, read_manifest

# Written first and removed last: it shows whose files these are if the writer is killed.
_UNFINISHED = ".unfinished.json"
_LITTER = {".DS_Store", "Thumbs.db", "desktop.ini", "lost+found"}


def begun_manifest(folder: Path) -> Manifest | None:
    """Return the manifest of the dataset in a folder, even if it was never finished."""
    return next((read_manifest(folder, n) for n in (NAME, _UNFINISHED) if (folder / n).is_file()), None)


def earlier_work(folder: Path, plan: Manifest) -> Manifest | None:
    """Return what an earlier call with the same settings left. Anything else in the folder is refused."""
    if folder.is_file():
        raise InputError(f"{folder} is a file: give a new or empty folder")
    if begun := begun_manifest(folder):
        if difference := differs(begun, plan) or (begun.shard != plan.shard and "shard"):
            raise InputError(f"{folder} holds a dataset with another {difference}: give a new folder")
        return begun
    names = {path.name for path in folder.iterdir()} - _LITTER if folder.exists() else set()
    if any(not name.startswith(f".{_UNFINISHED}") for name in names):  # killed while writing that very file
        raise InputError(f"{folder} holds other files: give a new or empty folder")
    return None


def differs(stored: Manifest, wanted: Manifest) -> str | None:
    """Describe the first setting in which two datasets differ, if there is one."""
    for name, (was, now) in changes(stored.settings, wanted.settings).items():
        return f"setting, {name} ({was!r}, not {now!r})"
    changed = [name for name in wanted.sources if stored.sources.get(name) != wanted.sources[name]]
    return f"{changed[0]} text" if changed else None


@contextmanager
def writing(folder: Path, plan: Manifest) -> Iterator[None]:
    """Mark a folder as holding this unfinished dataset while it is written, and tidy up afterwards."""
    try:
        write_json(folder / _UNFINISHED, asdict(replace(plan, files=[])))
    except (PermissionError, NotADirectoryError, FileExistsError, FileNotFoundError) as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}; give another folder") from error
    try:
        yield
    finally:
        # Workers that were killed leave these.
        for partial in (*folder.glob(".*.partial"), *folder.glob("*/.*.partial")):
            partial.unlink(missing_ok=True)
        # With nothing written, the folder stays free for a corrected command.
        if (folder / NAME).exists() or not any(folder.glob("*/*.jsonl")):
            (folder / _UNFINISHED).unlink(missing_ok=True)
            for task in plan.settings["tasks"]:
                with suppress(OSError):
                    if not any((folder / task).iterdir()):
                        (folder / task).rmdir()
