"""Find and read the rows and replies of NVIDIA's RULER, in each layout that people keep (docs/ruler.md).

In its files `length` is each row's own count, with the reply's budget, and `index` may repeat. So a row is
known by its place in its file, and a file's nominal length by its folder.
"""

import json
import logging
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, islice
from pathlib import Path, PurePosixPath
from typing import Any

from ..generators.row import Row
from ..util.errors import InputError
from ..util.files import file_sha256, read_jsonl
from ..util.lengths import format_length, parse_length
from ..util.textfiles import parse_record
from .chat_templates import starts_with_special_token, user_turn
from .layout import Cell, Layout, Part, guess_tokens, imported_row
from .records import files_under, parquet_records
from .runs import HEADER

log = logging.getLogger(__name__)

SOURCE = "RULER"
HARNESS = "lm-evaluation-harness"

_REPLY_TOKENS = {"vt": 30, "cwe": 120, "fwe": 50, "qa": 32}  # and 128 for needles
_TASK_NAME = re.compile(r"(niah_[a-z]+(_\d)?|vt|cwe|fwe|qa_\d)(-\d+)?")
_LONGEST_QUESTION = 1000
_BARE_LENGTH = re.compile(r"\d+[kKmM]?")
_NAMED_LENGTH = re.compile(r"(?:^|[-_=]|len|length)(\d{3,9}|\d{1,4}[km])$", re.IGNORECASE | re.ASCII)
_SUBSETS = ("validation", "test")
_LONGEST = 2**31
_HARNESS_LOG = re.compile(r"samples_(?:ruler_)?(.+?)(?:_\d{4}-\d\d-\d\d.*)?")
_HARNESS_TASKS = {"qa_squad": "qa_1", "qa_hotpot": "qa_2"}
_NEMO_REPLIES = "output"


@dataclass(frozen=True, slots=True, kw_only=True)
class Line:
    """One line of RULER's data files or of its prediction files."""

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
    """Some copies state `task` to `question_at`, which otherwise follow from the path and the text."""
    copy: str = ""


_Lines = Callable[[], Iterator[Line]]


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


def _nominal_length(path: Path, lengths: Sequence[int | None]) -> int:
    """Return the length that a folder above the file names, or else the power of two that holds its rows."""
    longest = max(length or 0 for length in lengths)
    for folder in list(path.absolute().parents)[:3]:
        named = length_named(folder.name) or 0
        # A number far from the rows' own may be a date, or the window in a model's name.
        plain = _BARE_LENGTH.fullmatch(folder.name) and not (named % 512 and named % 1000)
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
    return parse_length(match[1]) if match and match[1].strip("0kKmM") else None


def model_of(file: Path) -> str:
    """Return the model's name from RULER's path MODEL/synthetic/LENGTH/pred, if it has that form."""
    return next((folder.parent.name for folder in file.absolute().parents if folder.name == "synthetic"), "")


def _in_rulers_columns(record: dict[str, Any], path: Path) -> dict[str, Any]:
    """Rename a record's fields to RULER's. Each tool's copy is known by its columns."""
    if isinstance(doc := record.get("doc"), dict) and "max_length" in doc:
        replies = record.get("filtered_resps")
        pred = {"pred": replies[0]} if isinstance(replies, list) and replies else {}
        renamed = {"answer_prefix": _spaced(doc.get("input"), doc.get("gen_prefix")), "copy": HARNESS}
        return doc | renamed | pred
    if "expected_answer" in record and "question" in record:  # NeMo-Skills
        prompt, generation = record["question"], record.get("generation")
        renamed = {"answer_prefix": _spaced(prompt, generation)}
        if path.stem == _NEMO_REPLIES:  # its runner writes the reply over the prefix
            renamed = {"pred": generation}
        return record | renamed | {"input": prompt, "outputs": record["expected_answer"]}
    context, question = record.get("context"), record.get("question")  # as in kvpress
    if isinstance(context, str) and isinstance(question, str) and {"answer", "task"} <= record.keys():
        renamed = {"input": context + question, "question_at": len(context), "outputs": record["answer"]}
        return (
            record | renamed | ({"pred": record["predicted_answer"]} if "predicted_answer" in record else {})
        )
    return {name: value for name, value in record.items() if name not in ("task", "max_length")}


def _spaced(prompt: Any, prefix: Any) -> Any:
    """Put back the space with which RULER's answer prefix begins, and which other tools strip."""
    touching = isinstance(prefix, str) and prefix[:1].strip() and str(prompt)[-1:].strip()
    return f" {prefix}" if touching else prefix


def _records(path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    unit, read = ("row", parquet_records) if path.suffix.lower() == ".parquet" else ("line", read_jsonl)
    for number, record in read(path):
        yield f"{path}, {unit} {number}", _in_rulers_columns(record, path)


def _read_lines(path: Path, needed: str) -> Iterator[Line]:
    """Yield a file's lines, checked. Each must have the `needed` field, which is `input` or `pred`."""
    for where, record in _records(path):
        for name in (needed, "outputs"):
            if name not in record:
                raise InputError(
                    f"{where} has no `{name}`, which RULER's files have: mend or remove that line"
                )
        line = parse_record(Line, {k: v for k, v in record.items() if v is not None}, where)
        if not line.outputs or (needed == "input" and not line.input.strip()):
            raise InputError(f"{where} has no prompt or no right answer: mend or remove that line")
        if max(line.length or 0, line.max_length, abs(line.token_position_answer or 0)) > _LONGEST:
            raise InputError(f"{where} has a length that is not a number of tokens: mend it")
        yield line


def _first_columns(path: Path) -> set[str]:
    """Return the columns of a file's first row by RULER's names, and none if it cannot be read."""
    with suppress(InputError):
        return next((set(record) for _, record in _records(path)), set())
    return set()


def _data_paths(root: Path) -> list[Path]:
    """Find RULER's data files: a single JSONL file, a tree's first subset, or whatever has the columns."""
    paths = files_under(root, ".jsonl", ".parquet")
    lines = [path for path in paths if path.suffix.lower() == ".jsonl"]
    if root.is_file() and lines:
        return lines
    for name in _SUBSETS:
        if subset := [path for path in lines if path.stem == name]:
            return subset
    # Files of ours, which have these columns too, are named by their length.
    columns = {path: _first_columns(path) for path in paths if not path.stem.isdigit() or path not in lines}
    rows = [
        path
        for path, names in columns.items()
        if {"input", "outputs"} <= names and "context_span" not in names
    ]
    return [path for path in rows if "pred" not in columns[path]] or rows


def prediction_paths(root: Path) -> list[Path]:
    """Find RULER's prediction files. One beside them that is named like a task counts, even if broken."""
    paths = [p for p in files_under(root, ".jsonl") if not p.with_name(HEADER).is_file()]
    predictions = {path for path in paths if {"pred", "outputs"} <= _first_columns(path)}
    folders = {path.parent for path in predictions} | {
        p.parent for p in paths if p.parent.name == "pred" and root.is_dir()
    }
    for path in paths:
        if path not in predictions and path.parent in folders:
            if _TASK_NAME.fullmatch(path.stem):
                predictions.add(path)
            else:
                log.warning("warning: %s is left out, as it does not begin with `pred` and `outputs`", path)
    return sorted(predictions)


def may_hold(name: str, part: Part) -> bool:
    """Return false if a file's path in a repository names another length than those wanted."""
    named = [length_named(folder) for folder in PurePosixPath(name).parts[:-1] if folder.isdigit()]
    return not (part.lengths and any(named)) or any(length in part.lengths for length in named)


def _cells_in(whole: Path, chunks: Sequence[Path], needed: str) -> Iterator[tuple[str, int, int, _Lines]]:
    """Yield the task, length, number of rows and lines of each cell in a file, which may hold many."""

    def lines() -> Iterator[tuple[int, Line]]:
        return enumerate(chain.from_iterable(_read_lines(path, needed) for path in chunks))

    def lines_at(places: Collection[int]) -> Iterator[Line]:
        return islice((line for place, line in lines() if place in places), len(places))

    cells: dict[tuple[str, int], dict[int, int | None]] = defaultdict(dict)
    named = _task_of(whole)
    for place, line in lines():
        cells[line.task or named, line.max_length][place] = line.length
    if not cells:
        raise InputError(f"{chunks[0]} has no rows: write it again, or remove it")
    for (task, stated), lengths in cells.items():
        length = stated or _nominal_length(chunks[0], list(lengths.values()))
        yield task, length, len(lengths), partial(lines_at, lengths)


def harness_task(name: str) -> str:
    """Return RULER's name for a task of lm-evaluation-harness."""
    return _HARNESS_TASKS.get(name, name)


def _task_of(path: Path) -> str:
    if logged := _HARNESS_LOG.fullmatch(path.stem):
        return harness_task(logged[1])
    if path.stem not in (*_SUBSETS, _NEMO_REPLIES):
        return path.stem
    names = [folder.name for folder in path.absolute().parents]
    name = next((name for name in names if name and not _BARE_LENGTH.fullmatch(name)), path.stem)
    return name.rpartition(".")[2] if path.stem == _NEMO_REPLIES else name  # ruler.SETUP.TASK


def _chunks_by_file(files: Sequence[Path]) -> dict[Path, list[Path]]:
    """Group chunks: `vt-0.jsonl` and `vt-1.jsonl` take the place of `vt.jsonl`, as in RULER's scorer."""
    groups = defaultdict(list)
    for file in files:
        chunk = "" if file.stem.startswith("samples_") else r"-\d+(-of-\d+)?$"
        groups[file.with_stem(re.sub(chunk, "", file.stem) or file.stem)].append(file)
    for whole, parts in groups.items():
        if whole in parts and len(parts) > 1:
            parts.remove(whole)
            log.warning("warning: %s is left out, as its chunks are there too", whole)
    return groups


def read_replies(files: Sequence[Path]) -> Iterator[tuple[Row, str | None, Path]]:
    """Yield each row of RULER's prediction files, with its reply and its file."""
    for whole, parts in _chunks_by_file(files).items():
        for task, length, _, lines in _cells_in(whole, parts, "pred"):
            for place, line in enumerate(lines()):
                yield as_row(line, task, length, place), line.pred, whole


def _cells(paths: Sequence[Path], _part: Part) -> list[Cell]:
    """Return the files' cells. Every row is read, so that a broken one stops a run before any cost."""
    cells = []
    for whole, parts in (_chunks_by_file(paths) if paths[1:] else {paths[0]: list(paths)}).items():
        digest = file_sha256(parts[0])
        for task, length, rows, lines in _cells_in(whole, parts, "input"):
            cells.append((Cell(task, length, rows, digest, partial(_rows, lines, task, length)), whole))
    refuse_twins((cell.task, cell.length, whole) for cell, whole in cells)
    _advise(next(cells[0][0].read()))
    return sorted((cell for cell, _ in cells), key=lambda cell: (cell.task, cell.length))


def _rows(lines: _Lines, task: str, length: int) -> Iterator[Row]:
    for place, line in enumerate(lines()):
        row = as_row(line, task, length, place)
        # With no true count of its own, a short prompt would later look like one that the server had cut.
        counted = (line.length or 0) > 0
        if not counted or len(row.input) < 2 * row.input_tokens:
            tokens = max(1, round(guess_tokens(row.input)))
            if tokens < (row.input_tokens / 2 if counted else row.input_tokens):
                row = replace(row, input_tokens=tokens, reserve=length - tokens)
        yield row


def _advise(row: Row) -> None:
    """Tell the user which flags send such rows as RULER itself would."""
    if row.answer_prefix:
        log.info(
            "RULER's files: its own runner adds answer_prefix to each prompt, and its short reply limits "
            "count on that. --prefix user, --prefix prefill or --completion do the same"
        )
    if user_turn(row.input):
        log.info(
            "These prompts hold a chat template: --completion sends it, and a chat request leaves it out"
        )
    elif starts_with_special_token(row.input):
        log.warning("warning: these prompts seem to hold a chat template: give --completion, or they get two")


LAYOUT = Layout(source=SOURCE, called="RULER's own files", find=_data_paths, read=_cells)
