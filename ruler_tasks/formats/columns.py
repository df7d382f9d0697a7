"""Rows as Arrow tables and Parquet files. Every type is stated: `datasets` guesses them wrongly."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from ..generators.row import Row
from ..util.errors import InputError
from ..util.files import atomic_write, parse_record

_TYPES = {
    str: pa.string(),
    int: pa.int64(),
    list[str]: pa.list_(pa.string()),
    list[float]: pa.list_(pa.float64()),
    tuple[int, int]: pa.list_(pa.int64()),
}
SCHEMA = pa.schema([(field.name, _TYPES[field.type]) for field in fields(Row)])  # type: ignore[index]

# The Hub's viewer shows 100 rows a page, and refuses to read more than 300 MB for one.
GROUP_ROWS = 100
GROUP_CHARACTERS = 8_000_000


def features() -> list[dict[str, str]]:
    """The columns as a dataset card declares them."""
    kinds = {pa.string(): "string", pa.int64(): "int64", pa.float64(): "float64"}
    return [
        {"name": column.name, "sequence": kinds[column.type.value_type]}
        if pa.types.is_list(column.type)
        else {"name": column.name, "dtype": kinds[column.type]}
        for column in SCHEMA
    ]


def tables(rows: Iterable[Row]) -> Iterator[Any]:
    """Consecutive rows in tables of a bounded size. A longer row has a table to itself."""
    held: list[Row] = []
    size = 0
    for row in rows:
        if held and (len(held) == GROUP_ROWS or size + len(row.input) > GROUP_CHARACTERS):
            yield _table(held)
            held, size = [], 0
        held.append(row)
        size += len(row.input)
    if held:
        yield _table(held)


def _table(rows: list[Row]) -> Any:
    try:
        return pa.table({name: [getattr(row, name) for row in rows] for name in SCHEMA.names}, SCHEMA)
    except (UnicodeError, OverflowError, pa.ArrowInvalid) as error:
        raise InputError(
            f"a row from {rows[0].id} to {rows[-1].id} has text that is not valid Unicode, or a number "
            "over 64 bits: mend it"
        ) from error


def write_parquet(path: Path, rows: Iterable[Row], metadata: Mapping[str, str] | None = None) -> int:
    """Returns the size of the rows in memory, which a dataset card states."""
    # Statistics and dictionaries would hold further copies of whole prompts.
    short = [name for name in SCHEMA.names if name != "input"]
    size = 0
    with (
        atomic_write(path, sync=False) as file,
        pq.ParquetWriter(
            file,
            SCHEMA.with_metadata(metadata or {}),
            compression="zstd",
            use_dictionary=short,
            write_statistics=short,
            write_page_index=True,
        ) as writer,
    ):
        for table in tables(rows):
            writer.write_table(table)
            size += table.nbytes
    return size


def read_parquet(path: Path) -> Iterator[Row]:
    try:
        with path.open("rb") as file, pq.ParquetFile(file) as parquet:
            for group in range(parquet.num_row_groups):
                for record in parquet.read_row_group(group, use_threads=False).to_pylist():
                    yield parse_record(Row, record, str(path))
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise InputError(f"{path} is not a whole Parquet file: export the dataset again") from error
