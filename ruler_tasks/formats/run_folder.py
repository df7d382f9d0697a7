"""The run folder: one process at a time, and one experiment for ever."""

from collections.abc import Collection, Mapping
from contextlib import AbstractContextManager
from itertools import count
from pathlib import Path
from typing import Any

from ..options.keywords import describe_changes
from ..util.errors import InputError
from ..util.files import locked, read_jsonl
from .dataset_folder import begun_manifest
from .manifest import NAME as MANIFEST
from .runs import HEADER, PREDICTIONS, RunHeader, read_attempts, read_header

CALIBRATION = "calibration"
BATCHES = "batches.json"
DATA = "data"
HOLDS = "holds.jsonl"
REPORT = "report.html"


def check_folder(folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file: give a folder for --out")
    if folder.is_dir() and not (folder / HEADER).exists() and not (folder / ".lock").exists():
        for entry in folder.iterdir():
            ours = (entry.name == CALIBRATION and (entry / ".lock").exists()) or (
                entry.name == DATA and (entry / MANIFEST).exists()
            )
            if not ours and not entry.name.startswith("."):
                raise InputError(f"{folder} holds other work ({entry.name}): choose a new folder for --out")


def lock_run(folder: Path) -> AbstractContextManager[None]:
    check_folder(folder)
    return locked(folder / ".lock", folder)


def begun_header(folder: Path) -> RunHeader | None:
    """The header of a run that has work to protect. One in which every request failed has none."""
    if not (folder / HEADER).exists():
        return None
    header = read_header(folder)
    path = folder / PREDICTIONS
    lines = read_jsonl(path, skip_torn_end=True) if path.exists() else ()
    worth_keeping = any(
        line.get("status") != "error" or line.get("latency") or line.get("cost") for _, line in lines
    )
    return header if worth_keeping or (folder / BATCHES).exists() else None


def begun_settings(folder: Path) -> Mapping[str, Any] | None:
    """How the rows of a begun `eval` or `probe` are made, however early it stopped."""
    if header := begun_header(folder) or begun_header(folder / CALIBRATION):
        return header.dataset
    manifest = begun_manifest(folder / DATA)
    return manifest.settings if manifest else None


def set_aside(folder: Path, *, keep: Collection[str] = ()) -> Path | None:
    """Move a run to a folder beside it that is named after its date, and return that."""
    if not (begun_header(folder) or begun_header(folder / CALIBRATION)):
        return None
    with lock_run(folder):
        if (folder / BATCHES).exists():
            raise InputError(
                f"{folder} has batches pending, which are paid for: collect them without --fresh"
            )
        home, times = folder.resolve(), [p.time for p in read_attempts(folder) if p.time]
        stem = f"{home.name}-{max(times)[:10] if times else 'earlier'}"
        names = (home.with_name(f"{stem}-{number}" if number > 1 else stem) for number in count(1))
        target = next(path for path in names if not path.exists())
        target.mkdir()
        ours = (PREDICTIONS, HOLDS, CALIBRATION, DATA, REPORT, HEADER)
        for name in (name for name in ours if name not in keep and (home / name).exists()):
            (home / name).rename(target / name)
    return target


def identity(header: RunHeader) -> dict[str, Any]:
    """What must match for replies to belong to one run."""
    return {"model": header.model, **header.settings}


def refuse_changes(folder: Path, old: Mapping[str, Any], new: Mapping[str, Any], what: str = "") -> None:
    if changes := describe_changes(old, new):
        raise InputError(
            f"{folder} holds another run: {what}{changes}; repeat the first command, or use a new --out"
        )


def same_server(header: RunHeader, api_base: str | None) -> bool:
    return (header.api_base or "").rstrip("/") == (api_base or "").rstrip("/")
