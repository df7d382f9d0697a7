"""Find other tools' files, and read their Parquet and CSV tables a row at a time, since rows can be huge."""

from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..generators.textfiles import read_csv
from ..util.errors import InputError

CSV_SUFFIXES = (".csv", ".tsv")
_DEEPEST = 5  # folders under the one given: MODEL/synthetic/LENGTH/data/TASK
_MAX_ENTRIES = 20_000


@contextmanager
def open_parquet(path: Path, fix: str = "fetch it again (git needs LFS for it)") -> Iterator[Any]:
    """Open a Parquet file. If it is damaged, the error advises the `fix`."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with path.open("rb") as raw, pq.ParquetFile(raw, buffer_size=1 << 20, pre_buffer=False) as file:
            yield file
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise InputError(f"{path} is not a whole Parquet file: {fix}") from error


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


def column_name(cell: str) -> str:
    """Return a header's cell without the capitals, spaces and invisible marks that spreadsheets add."""
    return cell[:200].strip().strip("\ufeff\u200b").lower()


def has_columns(path: Path, needed: Sequence[str], name_of: Callable[[str], str] = column_name) -> bool:
    """Return whether a file is a CSV table whose header names all the needed columns."""
    try:
        return any(read_csv(path, lambda cells: set(needed) <= set(map(name_of, cells))))
    except InputError:
        return False


def csv_records(
    path: Path, needed: Sequence[str], name_of: Callable[[str], str] = column_name
) -> Iterator[tuple[int, dict[str, str]]]:
    """Yield each row of a CSV table with its line number. Blank rows and repeated headers are left out."""
    rows = read_csv(path, lambda cells: set(needed) <= set(map(name_of, cells)), strict=True)
    if not (first := next(rows, None)):
        raise InputError(
            f"{path} has no header that names the columns {', '.join(needed)}: add one, or rename its columns"
        )
    header = list(map(name_of, first[1]))
    for name in needed:
        if header.count(name) > 1:
            raise InputError(f"{path}, line {first[0]}: name only one `{name}` column")
    for line, cells in rows:
        names = list(map(name_of, cells))
        if any(names[len(header) :]):
            raise InputError(
                f"{path}, line {line} has more cells than the header: put quotes around its text"
            )
        if any(names) and names != header:
            yield line, dict(zip(header, cells, strict=False))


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
