"""Turn a line of NVIDIA's RULER into a row of ours. ruler_files.py finds and reads the lines.

In its files `length` is each row's own count, with the reply's budget, and `index` may repeat. So a row is
known by its place in its file, and a file's nominal length by its folder.
"""

import json
import logging
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..generators.row import Row
from ..util.errors import InputError
from ..util.lengths import format_length
from .chat_templates import user_turn
from .layout import imported_row

log = logging.getLogger(__name__)

SOURCE = "RULER"
HARNESS = "lm-evaluation-harness"

_REPLY_TOKENS = {"vt": 30, "cwe": 120, "fwe": 50, "qa": 32}  # and 128 for needles
TASK_NAME = re.compile(r"(niah_[a-z]+(_\d)?|vt|cwe|fwe|qa_\d)(-\d+)?")
_LONGEST_QUESTION = 1000
BARE_LENGTH = re.compile(r"\d+[kKmM]?")
_NAMED_LENGTH = re.compile(r"(?:^|[-_=]|len|length)(\d{3,9}|\d{1,4}[km])$", re.IGNORECASE | re.ASCII)


@dataclass(frozen=True, slots=True, kw_only=True)
class Line:
    """This is one line of RULER's data files or of its prediction files."""

    outputs: list[str]
    input: str = ""
    index: Any = None
    length: int | None = None
    answer_prefix: str | None = None
    token_position_answer: int | None = None
    others: dict[str, Any] = field(default_factory=dict)
    pred: str | None = None
    task: str = ""
    max_length: int = 0
    max_new_tokens: int = 0
    question_at: int = 0
    """Some copies state these four, which otherwise follow from the path and the text."""
    copy: str = ""


def are_rulers_own(settings: Mapping[str, Any]) -> bool:
    """Return whether a dataset with these settings holds the rows that RULER's own scripts wrote."""
    return settings.get("source") == SOURCE


def as_row(line: Line, task: str, length: int, place: int) -> Row:
    """Return a line as a row, with the scorer and the reply limit that RULER gives its task."""
    kind, text = task.partition("_")[0], line.input
    reply = max(0, line.max_new_tokens) or _REPLY_TOKENS.get(kind, 128)
    # Without a count of its own (RULER writes -1), a prompt is taken to fill its length.
    tokens = max(1, (line.length if line.length and line.length > 0 else length) - reply)
    start, end, _ = user_turn(text) or (0, len(text), 0)
    asked = line.question_at or text[:end].rstrip().rfind("\n") + 1  # the question is the last line
    asked = asked if start < asked <= end <= asked + _LONGEST_QUESTION else end
    meta = {"reply_tokens": reply, "index": line.index, "length": line.length}
    meta |= {"has_prefix": bool(line.answer_prefix)} | ({"copy": line.copy} if line.copy else {})
    return imported_row(
        *(task, length, place, text, tokens),
        outputs=line.outputs,
        depths=_depths(line, tokens) if kind == "niah" else [],
        answer_prefix=line.answer_prefix or "",
        scorer={"qa": "any", "cwe": "words", "fwe": "words"}.get(kind, "all"),
        meta=json.dumps(meta, default=str),
        context_span=(start, asked),
        question_span=(asked, end),
    )


def _depths(line: Line, tokens: int) -> list[float]:
    """Return where the needle lies, by tokens if the row has counted them and otherwise by characters."""
    if line.token_position_answer is not None:
        share = line.token_position_answer / tokens
    elif line.input and (at := line.input.find(line.outputs[0])) >= 0:
        share = at / len(line.input)
    else:
        return []
    return [round(100 * min(max(share, 0.0), 1.0), 3)]


def nominal_length(path: Path, lengths: Sequence[int | None]) -> int:
    """Return the length that a folder above the file names, or else the power of two that holds its rows."""
    longest = max(length or 0 for length in lengths)
    for folder in list(path.absolute().parents)[:3]:
        named = length_named(folder.name) or 0
        # A number far from the rows' own may be a date, or the window in a model's name.
        plain = BARE_LENGTH.fullmatch(folder.name) and not (named % 512 and named % 1000)
        if named and longest <= named * 1.1 and (named <= 2 * longest or plain):
            return named
    length = 1 << (longest - 1).bit_length()
    if longest < 0.9 * length or min(filter(None, lengths)) <= length // 2:
        raise InputError(f"{path} does not say how long its rows are: put it under a folder named like 4096")
    return length


def refuse_twins(cells: Iterable[tuple[str, int, object]]) -> None:
    """Refuse two files that hold the same task at the same length. Each cell comes with its file."""
    seen: dict[tuple[str, int], object] = {}
    for task, length, place in cells:
        if (first := seen.setdefault((task, length), place)) != place:
            raise InputError(
                f"{first} and {place} are both {task} at {format_length(length)}: give the folder of one "
                "model, with each length in a folder named like 4096"
            )


def length_named(name: str) -> int | None:
    """Return the length at the end of a folder's name, such as `4096` or `seq_12k`."""
    match = _NAMED_LENGTH.search(name)
    if not match:
        return None
    text = match[1].lower()
    return int(text.rstrip("km")) * {"k": 1024, "m": 1024**2}.get(text[-1], 1)


def model_of(file: Path) -> str:
    """Return the model's name from RULER's path MODEL/synthetic/LENGTH/pred, if it has that form."""
    return next((folder.parent.name for folder in file.absolute().parents if folder.name == "synthetic"), "")
