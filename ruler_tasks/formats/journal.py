"""Append lines to a JSONL file so that it survives kill -9 and a full disk."""

import json
import os
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..util.errors import WorkError
from ..util.files import atomic_write, read_jsonl

_SYNC_EVERY = 1.0


class Journal:
    """A JSONL file that is open for appending. Opening it mends a line that a killed writer left."""

    def __init__(self, path: Path) -> None:
        self._path = path
        _mend(path)
        self._file = path.open("ab", buffering=0)
        self._synced = time.monotonic()

    def append(self, record: Mapping[str, Any]) -> None:
        """Append one record. Either its whole line reaches the operating system, or none of it does."""
        line = memoryview(encode_line(record))
        size = self._file.seek(0, os.SEEK_END)
        try:
            while line:
                line = line[self._file.write(line) :]
            if time.monotonic() - self._synced > _SYNC_EVERY:  # only a power cut needs this
                os.fsync(self._file.fileno())
                self._synced = time.monotonic()
        except OSError as error:
            with suppress(OSError):
                self._file.truncate(size)
            advice = "free some space, and the same command continues"
            raise WorkError(f"cannot write {self._path} ({error.strerror}): {advice}") from error

    def close(self) -> None:
        with self._file, suppress(OSError):
            os.fsync(self._file.fileno())


def encode_line(record: Mapping[str, Any]) -> bytes:
    return json.dumps(record).encode() + b"\n"


def write_lines(path: Path, records: Iterable[Mapping[str, Any]], *, sync: bool = True) -> None:
    """Write a whole JSONL file atomically. `sync` also waits for the disk."""
    with atomic_write(path, sync=sync) as file:
        file.writelines(map(encode_line, records))


def _mend(path: Path) -> None:
    """Make a file safe to append to, if a crash tore its last line or an editor re-encoded it."""
    if not path.exists() or not path.stat().st_size:
        return
    with path.open("rb") as file:
        start = file.read(2)
        file.seek(-1, os.SEEK_END)
        if file.read() == b"\n" and start != b"\xfe\xff":
            return
    write_lines(path, (record for _, record in read_jsonl(path, skip_torn_end=True)))
