"""Read anyone's Parquet file a few rows at a time, since one row may be megabytes long."""

from collections.abc import Container, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..util.errors import InputError


@contextmanager
def open_parquet(path: Path, fix: str = "fetch it again (git needs LFS for it)") -> Iterator[Any]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with path.open("rb") as raw, pq.ParquetFile(raw, buffer_size=1 << 20, pre_buffer=False) as file:
            yield file
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise InputError(f"{path} is not a whole Parquet file: {fix}") from error


def parquet_records(path: Path, places: Container[int] | None = None) -> Iterator[tuple[int, dict[str, Any]]]:
    """The rows at these places, or all, each with its place."""
    with open_parquet(path) as file:
        start = 0
        for group in range(file.num_row_groups):
            own = range(start, start := start + file.metadata.row_group(group).num_rows)
            if places is None or any(place in places for place in own):
                for place, batch in zip(own, file.iter_batches(1, [group], use_threads=False), strict=True):
                    if places is None or place in places:
                        yield place, batch.to_pylist()[0]
