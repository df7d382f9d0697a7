"""Write a dataset as kvpress loads RULER: a config for each length, with context and question apart."""

import logging
from collections.abc import Iterable, Iterator
from itertools import groupby, islice
from pathlib import Path
from typing import Any

import yaml

from ..formats.dataset import Dataset
from ..formats.repo_files import CARD, canary_of
from ..generators.row import Row
from ..models.model import reply_tokens
from ..scorers.meta import read_meta
from ..util.errors import InputError
from ..util.files import atomic_write

log = logging.getLogger(__name__)

_COLUMNS = ("context", "question", "answer_prefix", "answer", "task", "max_new_tokens", "id")


def write_kvpress(dataset: Dataset, folder: Path) -> None:
    """Write a Parquet file for each length, and a card that makes each one a config of `datasets`."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    from ..formats.arrow import GROUP_CHARACTERS, GROUP_ROWS

    types = {"answer": pa.list_(pa.string()), "max_new_tokens": pa.int64()}
    canary = canary_of(dataset.settings)
    names = (*_COLUMNS, "canary") if canary else _COLUMNS
    schema = pa.schema([(name, types.get(name, pa.string())) for name in names])
    configs = []
    for length, cells in groupby(sorted(dataset.cells, key=lambda c: c.length), lambda c: c.length):
        name = f"{length}/test-00000-of-00001.parquet"
        with atomic_write(folder / name, sync=False) as file, pq.ParquetWriter(file, schema) as writer:
            for cell in cells:
                size = max(1, min(GROUP_ROWS, GROUP_CHARACTERS // (4 * length)))
                records = (record | {"canary": canary} for record in _records(cell.read()))
                while batch := list(islice(records, size)):
                    writer.write_table(pa.Table.from_pylist(batch, schema))
        configs.append({"config_name": str(length), "data_files": [{"split": "test", "path": name}]})
    if chats := dict.fromkeys(cell.task for cell in dataset.cells if cell.holds_conversations()):
        log.warning("warning: kvpress sends %s as flat text, not as turns", ", ".join(chats))
    text = "Rows from ruler-tasks, in the layout that kvpress loads. `context + question` is the prompt."
    (folder / CARD).write_text(
        f"---\n{yaml.safe_dump({'configs': configs})}---\n\n{text}\n\n{canary or ''}\n", "utf-8"
    )


def _records(rows: Iterable[Row]) -> Iterator[dict[str, Any]]:
    """Yield the rows' records. kvpress takes one answer prefix and one reply limit for each context."""
    for _, group in groupby(rows, lambda row: row.context_id or row.id):
        questions = list(group)
        shared: dict[str, Any] = {"max_new_tokens": max(map(reply_tokens, questions))}
        if len({row.answer_prefix for row in questions}) > 1:  # each names its own key
            shared["answer_prefix"] = f"{read_meta(questions[0].meta).marker or 'Answer'}:"
        yield from (_record(row) | shared for row in questions)


def _record(row: Row) -> dict[str, Any]:
    """Split a row where its context ends. kvpress compresses that first, so the directions go after it."""
    end = row.context_span[1]
    if row.question_span[0] < end:
        raise InputError(
            f"row {row.id} asks before its context ends, and kvpress cannot: use another --template"
        )
    return {
        "context": row.input[:end],
        "question": row.input[end:],
        "answer_prefix": row.answer_prefix,
        "answer": row.outputs,
        "task": row.task,
        "id": row.id,
    }
