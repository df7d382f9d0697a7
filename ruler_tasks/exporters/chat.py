"""Write a training set as prompt and completion messages, with the key that `reward` needs."""

import json
from itertools import chain, islice
from pathlib import Path
from typing import Any

from ..formats.dataset import Dataset
from ..formats.journal import write_lines
from ..generators.conversation import Message
from ..generators.row import Row
from ..generators.settings import TRAIN
from ..scorers.meta import read_meta
from ..scorers.registry import get_scorer
from ..util.errors import InputError

NAME = "train.jsonl"
_KEY = ("id", "task", "length", "question", "outputs", "distractors", "scorer", "meta")


def check_training_set(dataset: Dataset) -> None:
    if dataset.settings.get("split") != TRAIN:
        raise InputError(
            f"{dataset.path} is a test set, and training on it would spoil its scores: make rows with "
            "`generate --split train`"
        )


def write_chat(dataset: Dataset, folder: Path) -> None:
    """Write the rows. `datasets` takes a file's types from its start, so the first line shows them all."""
    starts = (islice(cell.read(), None if cell.holds_conversations() else 1) for cell in dataset.cells)
    first = max(chain(*starts), key=lambda row: (_has_calls(row), bool(row.distractors)))
    rest = (chat_record(row) for row in dataset if row.id != first.id)
    opening = chat_record(first) | {"distractors": first.distractors or [""]}  # an empty list has no type
    write_lines(folder / NAME, chain([opening], rest), sync=False)


def _has_calls(row: Row) -> bool:
    return any("tool_calls" in turn for turn in row.messages or ())


def _turn(message: Message) -> dict[str, Any]:
    """Return a turn as TRL and chat templates take it: a call's arguments are an object, not JSON text."""
    calls = [
        {**call, "function": {**call["function"], "arguments": json.loads(call["function"]["arguments"])}}
        for call in message.get("tool_calls") or ()
    ]
    return {**message, "tool_calls": calls} if calls else dict(message)


def chat_record(row: Row) -> dict[str, Any]:
    if row.details.get("split") != TRAIN:
        raise InputError(
            f"{row.id} is a test row, though its manifest says otherwise: generate the set again"
        )
    return {
        "prompt": list(map(_turn, row.messages or [{"role": "user", "content": row.input}])),
        "completion": [{"role": "assistant", "content": _right_reply(row)}],
        **{name: getattr(row, name) for name in _KEY},
    }


def _right_reply(row: Row) -> str:
    """Write the answer in the form that the prompt asks for, with no reasoning."""
    scorer, marker = get_scorer(row.scorer), read_meta(row.meta).marker or "Answer"
    if scorer.any_one and row.input.count("Answer:") == 0:
        return row.outputs[0]
    reply = scorer.write(row.outputs[:1] if scorer.any_one else row.outputs)
    return marker + reply.removeprefix("Answer") if reply.startswith("Answer:") else reply
