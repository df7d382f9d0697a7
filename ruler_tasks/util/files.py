"""Read files as people really save them, and write them atomically."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import IO, Any, TypeVar, cast

from ..generators.textfiles import open_text, read_text
from .errors import InputError

__all__ = [
    "StrPath",
    "as_path",
    "atomic_write",
    "file_sha256",
    "open_text",
    "parse_record",
    "read_json",
    "read_jsonl",
    "read_records",
    "read_text",
    "refuse_newer",
    "write_json",
]

StrPath = str | os.PathLike[str]
T = TypeVar("T")


def as_path(location: StrPath) -> Path:
    """A local path, or the same interface to any fsspec location, such as `s3://bucket/folder`."""
    name = os.fspath(location)
    if "://" not in name:
        return Path(name).expanduser()
    from upath import UPath

    try:
        path = UPath(name)
        path.fs  # noqa: B018 (fails here if the location needs a package that is missing)
    except (ImportError, ValueError) as error:
        raise InputError(f"cannot use {name}: {error}") from error
    return cast(Path, path)


def file_sha256(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


@contextmanager
def atomic_write(path: Path, *, sync: bool = True) -> Iterator[IO[bytes]]:
    """The file appears under its name only once it is whole. `sync` also waits for the disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.urandom(4).hex()}.partial")
    local = "://" not in str(path)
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
    finally:
        partial.unlink(missing_ok=True)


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
    """Each object with its line number. A torn end is a last line that a killed writer left unfinished."""
    with open_text(path) as file:
        for number, line in enumerate(file, 1):
            if (record := _object(line, f"{path}, line {number}", skip_torn_end)) is not None:
                yield number, record


def read_records(kind: type[T], path: Path, *, skip_torn_end: bool = False) -> Iterator[T]:
    """As `parse_record` on each object of `read_jsonl`, but quicker for many short lines."""
    parse = _adapter(kind).validator.validate_json  # type: ignore[arg-type]
    with open_text(path) as file:
        for number, line in enumerate(file, 1):
            try:
                yield parse(line)
            except ValueError:  # the slow way takes more, and says better what is wrong
                where = f"{path}, line {number}"
                if (record := _object(line, where, skip_torn_end)) is not None:
                    yield parse_record(kind, record, where)


def _object(line: str, where: str, skip_torn_end: bool) -> dict[str, Any] | None:
    import jsonlines

    if line.isspace():
        return None
    try:
        return jsonlines.Reader([line], loads=json.loads).read(type=dict)
    except (jsonlines.InvalidLineError, RecursionError) as error:
        if skip_torn_end and not line.endswith("\n"):
            return None
        raise InputError(f"{where}: not a whole JSON object; mend or remove that line") from error


def refuse_newer(data: object, known: int, where: object) -> None:
    """`known` is the latest format of this kind of file that we can read."""
    version = data.get("format_version") if isinstance(data, dict) else None
    if isinstance(version, int) and version > known:
        raise InputError(f"{where} is in format {version}, newer than {known}: upgrade ruler-tasks")


def parse_record(kind: type[T], data: object, where: str) -> T:
    """Check parsed JSON against a dataclass. Unknown fields are ignored."""
    from pydantic import ValidationError

    try:
        record: T = _adapter(kind).validate_python(data)  # type: ignore[arg-type]
    except ValidationError as error:
        first = error.errors()[0]
        name = ".".join(map(str, first["loc"])) or "the record"
        own = first.get("ctx", {}).get("error")  # from the record's own check
        problem = own if isinstance(own, ValueError) else f"{name}: {first['msg'].lower()}"
        raise InputError(f"{where}: {problem}; see docs/formats.md") from error
    return record


@cache
def _adapter(kind: type) -> Any:
    from pydantic import TypeAdapter

    return TypeAdapter(kind)
