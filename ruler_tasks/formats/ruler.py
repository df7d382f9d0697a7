"""Read what NVIDIA's RULER writes: `LENGTH/data/TASK/validation.jsonl` and `LENGTH/pred/TASK.jsonl`.

In them `length` is each row's own count, with the reply's budget, and `index` may repeat. So a row is known
by its place in its file, and a file's nominal length by its folder.
"""

import json
import logging
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from ..generators.row import Row
from ..util.errors import InputError
from ..util.files import file_sha256, parse_record, read_jsonl
from ..util.lengths import format_length
from .layout import Cell, Layout, Part
from .manifest import DataFile

log = logging.getLogger(__name__)

SOURCE = "RULER"

_DEEPEST = 5  # folders under the one given: MODEL/synthetic/LENGTH/data/TASK
_MOST_ENTRIES = 20_000
_SUBSETS = ("validation", "test")
_REPLY_TOKENS = {"vt": 30, "cwe": 120, "fwe": 50, "qa": 32}  # and 128 for needles
_LONGEST_QUESTION = 1000
_LONGEST = 2**31
_BARE_LENGTH = r"\d+[kKmM]?"
_NAMED_LENGTH = re.compile(r"(?:^|[-_=]|len|length)(\d{3,9}|\d{1,4}[km])$", re.IGNORECASE | re.ASCII)


@dataclass(frozen=True, slots=True, kw_only=True)
class Line:
    """A line of either kind of file."""

    outputs: list[str]
    input: str = ""
    index: Any = None
    length: int | None = None
    answer_prefix: str | None = None
    token_position_answer: int | None = None
    others: dict[str, Any] = field(default_factory=dict)
    pred: str | None = None


def read_lines(path: Path, needed: str) -> Iterator[Line]:
    """`needed` is `input` or `pred`."""
    for number, record in read_jsonl(path):
        where = f"{path}, line {number}"
        for name in (needed, "outputs"):
            if name not in record:
                raise InputError(
                    f"{where} has no `{name}`, which RULER's files have: mend or remove that line"
                )
        line = parse_record(Line, {k: v for k, v in record.items() if v is not None}, where)
        if not line.outputs or (needed == "input" and not line.input.strip()):
            raise InputError(f"{where} has no prompt or no right answer: mend or remove that line")
        if max(line.length or 0, abs(line.token_position_answer or 0)) > _LONGEST:
            raise InputError(f"{where} has a length that is not a number of tokens: mend it")
        yield line


def jsonl_under(root: Path) -> list[Path]:
    if root.is_file():
        return [root] if root.suffix.lower() == ".jsonl" else []
    found, folders, seen = [], [root], 0
    for _ in range(_DEEPEST + 1):
        entries = [entry for folder in folders for entry in folder.glob("[!.]*")]
        if (seen := seen + len(entries)) > _MOST_ENTRIES:
            raise InputError(
                f"{root} holds over {_MOST_ENTRIES:,} files: give the folder of one dataset or run"
            )
        folders = [entry for entry in entries if entry.is_dir()]
        found += [entry for entry in entries if entry.suffix == ".jsonl" and entry.is_file()]
    return sorted(found)


def data_paths(root: Path) -> list[Path]:
    """One file may have any name. Of a tree, the first subset that it has."""
    if root.is_file():
        return jsonl_under(root)
    paths = jsonl_under(root)
    return next(filter(None, ([path for path in paths if path.stem == name] for name in _SUBSETS)), [])


def _cells(paths: Sequence[Path], _part: Part) -> list[Cell]:
    """Reads every row, so that a broken one stops a run before it has cost anything."""
    files = []
    for path in paths:
        lengths = [line.length for line in read_lines(path, "input")]
        task, length = _task_of(path), nominal_length(path, lengths)
        files.append(
            DataFile(path=str(path), task=task, length=length, rows=len(lengths), sha256=file_sha256(path))
        )
    refuse_twins((file.task, file.length, file.path) for file in files)
    if files and any(line.answer_prefix for line in islice(read_lines(Path(files[0].path), "input"), 1)):
        log.info(
            "RULER's files: its own runner adds answer_prefix to each prompt, and its short reply limits "
            "count on that. --prefix user, --prefix prefill or --completion do the same"
        )
    files.sort(key=lambda file: (file.task, file.length))
    return [Cell(file.task, file.length, file.rows, file.sha256, partial(read_rows, file)) for file in files]


LAYOUT = Layout(source=SOURCE, called="RULER's own files", find=data_paths, read=_cells)


def are_rulers_own(settings: Mapping[str, Any]) -> bool:
    """Whether a dataset with these settings holds the rows that RULER's own scripts wrote."""
    return settings.get("source") == SOURCE


def read_rows(file: DataFile) -> Iterator[Row]:
    for place, line in enumerate(read_lines(Path(file.path), "input")):
        yield as_row(line, file.task, file.length, place)


def as_row(line: Line, task: str, length: int, place: int) -> Row:
    kind, text = task.partition("_")[0], line.input
    reply = _REPLY_TOKENS.get(kind, 128)
    # Without a count of its own (RULER writes -1), a prompt is taken to fill its length.
    tokens = max(1, (line.length if line.length and line.length > 0 else length) - reply)
    asked = text.rstrip().rfind("\n") + 1  # the question is the last line
    asked = asked if asked and len(text) - asked <= _LONGEST_QUESTION else len(text)
    name = f"{task}-{length}-{place}"
    return Row(
        id=name,
        index=place,
        task=task,
        task_version=0,
        length=length,
        input_tokens=tokens,
        reserve=max(0, length - tokens),
        seed=0,
        tokenizer="",
        outputs=line.outputs,
        distractors=[],
        depths=_depths(line, tokens) if kind == "niah" else [],
        answer_prefix=line.answer_prefix or "",
        scorer={"qa": "any", "cwe": "words", "fwe": "words"}.get(kind, "all"),
        meta=json.dumps({"reply_tokens": reply, "index": line.index, "length": line.length}),
        context_id=name,
        context_span=(0, asked),
        question_span=(asked, len(text)),
        input=text,
    )


def _depths(line: Line, tokens: int) -> list[float]:
    """By tokens where the row has counted them, else by characters."""
    if line.token_position_answer is not None:
        share = line.token_position_answer / tokens
    elif line.input and (at := line.input.find(line.outputs[0])) >= 0:
        share = at / len(line.input)
    else:
        return []
    return [round(100 * min(max(share, 0.0), 1.0), 3)]


def nominal_length(path: Path, lengths: Sequence[int | None]) -> int:
    """The length that a folder above the file names. Else the power of two that holds its longest row."""
    if not lengths:
        raise InputError(f"{path} has no rows: write it again, or remove it")
    longest = max(length or 0 for length in lengths)
    for folder in list(path.absolute().parents)[:3]:
        named = _length_named(folder.name) or 0
        # A number far from the rows' own may be a date, or the window in a model's name.
        plain = re.fullmatch(_BARE_LENGTH, folder.name) and not (named % 512 and named % 1000)
        if named and longest <= named * 1.1 and (named <= 2 * longest or plain):
            return named
    if longest < 1:
        raise InputError(f"{path} does not say how long its rows are: put it under a folder named like 4096")
    length = 1 << (longest - 1).bit_length()
    if longest < 0.9 * length or min(n for n in lengths if n and n > 0) <= length // 2:
        log.warning(
            "warning: %s counts as %s, as its longest row has %s tokens. A folder named like 4096 above it "
            "sets the length",
            *(path, format_length(length), f"{longest:,}"),
        )
    return length


def refuse_twins(cells: Iterable[tuple[str, int, object]]) -> None:
    seen: dict[tuple[str, int], object] = {}
    for task, length, place in cells:
        if (first := seen.setdefault((task, length), place)) != place:
            raise InputError(
                f"{first} and {place} are both {task} at {format_length(length)}: give the folder of one "
                "model, with each length in a folder named like 4096"
            )


def _length_named(name: str) -> int | None:
    match = _NAMED_LENGTH.search(name)
    if not match:
        return None
    text = match[1].lower()
    return int(text.rstrip("km")) * {"k": 1024, "m": 1024**2}.get(text[-1], 1)


def _task_of(path: Path) -> str:
    if path.stem not in _SUBSETS:
        return path.stem
    names = [folder.name for folder in path.absolute().parents]
    return next((name for name in names if name and not re.fullmatch(_BARE_LENGTH, name)), path.stem)
