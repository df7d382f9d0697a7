"""`load_dataset`: any dataset that we can open, as a `datasets.Dataset`."""

import os
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa

from ..util.files import StrPath, file_sha256
from ..util.lengths import Lengths
from .columns import schema_of, tables
from .dataset import open_dataset

if TYPE_CHECKING:
    import datasets


def load_dataset(
    data: StrPath,
    tasks: str | Iterable[str] | None = None,
    lengths: Lengths | None = None,
    *,
    tokenizer: str | None = None,
) -> "datasets.Dataset":
    """The rows of a folder, `hf:USER/NAME` or RULER's files, or those of some tasks and lengths.

    `tokenizer` chooses among the datasets of one repository. The rows are memory-mapped from a file in the
    cache of `datasets`, so they need not fit in memory.
    """
    import datasets

    chosen = open_dataset(data, tasks=tasks, lengths=lengths, tokenizer=tokenizer)
    schema = schema_of(row for cell in chosen.cells for row in islice(cell.read(), 1))
    cache = Path(datasets.config.HF_DATASETS_CACHE, "ruler_tasks")
    cache.mkdir(parents=True, exist_ok=True)
    partial = cache / f".{os.urandom(8).hex()}.partial"
    try:
        with pa.ipc.new_stream(str(partial), schema) as writer:
            for table in tables(chosen, schema):
                writer.write_table(table)
        # Named by its content, so it is never stale, and `map` finds its own cached results again.
        path = cache / f"{file_sha256(partial)[:32]}.arrow"
        if not path.exists():
            partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    return datasets.Dataset.from_file(str(path))
