"""The run folder: one process at a time, and one experiment for ever."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from ..util.errors import InputError
from ..util.files import read_jsonl
from .manifest import NAME as MANIFEST
from .runs import HEADER, PREDICTIONS, RunHeader, read_header

CALIBRATION = "calibration"
BATCHES = "batches.json"
DATA = "data"


def check_folder(folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file: give a folder for --out")
    if folder.is_dir() and not (folder / HEADER).exists():
        for entry in folder.iterdir():
            ours = (entry.name == CALIBRATION and (entry / ".lock").exists()) or (
                entry.name == DATA and (entry / MANIFEST).exists()
            )
            if not ours and not entry.name.startswith("."):
                raise InputError(f"{folder} holds other work ({entry.name}): choose a new folder for --out")


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """The operating system drops the lock when its process dies, so a killed run leaves none behind."""
    check_folder(folder)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder / ".lock", timeout=0).acquire()
    except Timeout:
        raise InputError(
            f"another process is writing to {folder}: wait for it, or use another --out"
        ) from None
    except OSError as error:
        raise InputError(f"cannot write to {folder} ({error.strerror}): choose another --out") from error
    with lock:
        yield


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


def identity(header: RunHeader) -> dict[str, Any]:
    """What must match for replies to belong to one run."""
    return {"model": header.model, **header.settings}


def refuse_changes(folder: Path, old: Mapping[str, Any], new: Mapping[str, Any], what: str = "") -> None:
    if changes := differences(old, new):
        raise InputError(
            f"{folder} holds another run: {what}{changes}; repeat the first command, or use a new --out"
        )


def differences(old: Mapping[str, Any], new: Mapping[str, Any]) -> str:
    old, new = json.loads(json.dumps([old, new]))  # tuples and whole-number keys, as a file has them
    names = [name for name in {**old, **new} if old.get(name) != new.get(name)]
    return ", ".join(
        f"{name} was {_show(old.get(name))} and is now {_show(new.get(name))}" for name in names[:3]
    )


def _show(value: object) -> str:
    text = "unset" if value is None else json.dumps(value)
    return text if len(text) <= 70 else f"{text[:67]}..."
