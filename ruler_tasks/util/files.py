"""Read files as people really save them, and write them atomically."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, TypeVar, cast

from .errors import InputError
from .textfiles import open_text, parse_record, read_text

StrPath = str | os.PathLike[str]
T = TypeVar("T")


def is_remote(location: object) -> bool:
    return "://" in str(location)


def local_path(location: StrPath) -> Path:
    """Return a path on this machine, for files that are locked, appended to or opened by other programs."""
    if is_remote(name := os.fspath(location)):
        raise InputError(f"{name.partition(':')[0]}:// works only for datasets: give a path on this machine")
    return Path(name).expanduser()


def as_path(location: StrPath) -> Path:
    """Return a local path, or the same interface to any fsspec location, such as `s3://bucket/folder`."""
    name = os.fspath(location)
    if not is_remote(name):
        return Path(name).expanduser()
    from upath import UPath

    try:
        path = UPath(name)
        path.fs  # noqa: B018 (fails here if the location needs a package that is missing)
    except (ImportError, ValueError) as error:
        raise InputError(f"cannot use {name}: {error}") from error
    return cast(Path, path)


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def atomic_write(path: Path, *, sync: bool = True) -> Iterator[IO[bytes]]:
    """Open a file that appears under its name only once it is whole. `sync` also waits for the disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.urandom(4).hex()}.partial")
    local = not is_remote(path)
    try:
        with partial.open("wb") as file:
            yield file
            if sync and local:
                file.flush()
                os.fsync(file.fileno())
        if local:
            partial.replace(path)
        else:
            partial.rename(path)
    except OSError as error:
        error.filename = error.filename or str(path)  # a full disk names no file
        raise
    finally:
        with suppress(OSError):  # it is gone if all went well, and must not hide the error if not
            partial.unlink()


@contextmanager
def locked(lock_file: Path, what: object) -> Iterator[None]:
    """Hold a lock. The operating system drops it when the process dies, so a killed one leaves none."""
    from filelock import FileLock, Timeout

    try:
        lock_file.parent.mkdir(parents=True, exist_ok=True)
        lock = FileLock(lock_file, timeout=0, thread_local=False).acquire()
    except Timeout:
        raise InputError(f"another process is writing to {what}: wait for it, or write elsewhere") from None
    except OSError as error:
        raise InputError(f"cannot write to {lock_file.parent} ({error.strerror}): choose another") from error
    with lock:
        yield


def write_json(path: Path, data: object) -> None:
    with atomic_write(path) as file:
        file.write(json.dumps(data, indent=2).encode() + b"\n")


def read_json(path: Path) -> Any:
    text = read_text(path)
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON ({error}): restore or rewrite it") from error


def read_jsonl(path: Path, *, skip_torn_end: bool = False) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yield each object with its line number. A torn end is a last line that a killed writer left."""
    from jsonlines import InvalidLineError, Reader

    # The reader is handed each line in turn, as it does not tell a line's number or ending. It uses Python's
    # own parser, since faster ones refuse half a surrogate pair, which a reply may hold.
    line = ""
    reader = Reader(iter(lambda: line, None), loads=json.loads)
    with open_text(path) as file:
        for number, line in enumerate(file, 1):
            try:
                yield number, reader.read(type=dict)
            except (InvalidLineError, RecursionError) as error:
                if not (line.isspace() or (skip_torn_end and not line.endswith("\n"))):
                    problem = "not a whole JSON object; mend or remove that line"
                    raise InputError(f"{path}, line {number}: {problem}") from error


def read_records(kind: type[T], path: Path, *, skip_torn_end: bool = False) -> Iterator[T]:
    name = str(path)
    for number, record in read_jsonl(path, skip_torn_end=skip_torn_end):
        yield parse_record(kind, record, f"{name}, line {number}")


def read_versioned(kind: type[T], path: Path, known: int) -> T:
    """Read a JSON file that holds one record, in a format no newer than `known`."""
    refuse_newer(data := read_json(path), known, path)
    return parse_record(kind, data, str(path))


def refuse_newer(data: object, known: int, where: object) -> None:
    version = data.get("format_version") if isinstance(data, dict) else None
    if isinstance(version, int) and version > known:
        raise InputError(f"{where} is in format {version}, newer than {known}: upgrade ruler-tasks")
