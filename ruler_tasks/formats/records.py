"""Find other tools' files, and read their Parquet tables a row at a time, since rows can be huge."""

from collections.abc import Container, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..util.errors import InputError

CSV_SUFFIXES = (".csv", ".tsv")
_DEEPEST = 5  # folders under the one given: MODEL/synthetic/LENGTH/data/TASK
_MAX_ENTRIES = 20_000


@contextmanager
def open_parquet(path: Path) -> Iterator[Any]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with path.open("rb") as raw, pq.ParquetFile(raw, buffer_size=1 << 20, pre_buffer=False) as file:
            yield file
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise InputError(
            f"{path} is not a whole Parquet file: fetch it again (git needs LFS for it), or export it again"
        ) from error


def parquet_records(path: Path, places: Container[int] | None = None) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yield the rows at these places, or all rows, each with its place."""
    with open_parquet(path) as file:
        start = 0
        for group in range(file.num_row_groups):
            in_group = range(start, start := start + file.metadata.row_group(group).num_rows)
            if places is None or any(place in places for place in in_group):
                for place, batch in zip(
                    in_group, file.iter_batches(1, [group], use_threads=False), strict=True
                ):
                    if places is None or place in places:
                        yield place, batch.to_pylist()[0]


def files_under(root: Path, *suffixes: str) -> list[Path]:
    """Return the files with these suffixes at or under a path. Hidden files and folders are left out."""
    if root.is_file():
        return [root] if root.suffix.lower() in suffixes else []
    files, folders, seen = [], [root], 0
    for _ in range(_DEEPEST + 1):
        entries = [entry for folder in folders for entry in folder.glob("[!.]*")]
        if (seen := seen + len(entries)) > _MAX_ENTRIES:
            raise InputError(
                f"{root} holds over {_MAX_ENTRIES:,} files: give the folder of one dataset or run"
            )
        folders = [entry for entry in entries if entry.is_dir()]
        files += [entry for entry in entries if entry.suffix.lower() in suffixes and entry.is_file()]
    return sorted(files)
