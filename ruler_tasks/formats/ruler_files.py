"""Find and read RULER's rows and replies in each layout that people keep them in (docs/ruler.md)."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

from ..generators.row import Row
from ..util.errors import InputError
from ..util.files import file_sha256, parse_record, read_jsonl
from .chat_templates import starts_with_special_token, user_turn
from .layout import Cell, Layout, Part, guess_tokens
from .records import files_under, parquet_records
from .ruler import (
    BARE_LENGTH,
    HARNESS,
    SOURCE,
    TASK_NAME,
    Line,
    as_row,
    length_named,
    nominal_length,
    refuse_twins,
)
from .runs import HEADER

log = logging.getLogger(__name__)

_SUBSETS = ("validation", "test")
_LONGEST = 2**31
_HARNESS_LOG = re.compile(r"samples_(?:ruler_)?(.+?)(?:_\d{4}-\d\d-\d\d.*)?")
_HARNESS_TASKS = {"qa_squad": "qa_1", "qa_hotpot": "qa_2"}
_NEMO_REPLIES = "output"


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
            if TASK_NAME.fullmatch(path.stem):
                predictions.add(path)
            else:
                log.warning("warning: %s is left out, as it does not begin with `pred` and `outputs`", path)
    return sorted(predictions)


def may_hold(name: str, part: Part) -> bool:
    """Return false if a file's path in a repository names another length than those wanted."""
    named = [length_named(folder) for folder in PurePosixPath(name).parts[:-1] if folder.isdigit()]
    return not (part.lengths and any(named)) or any(length in part.lengths for length in named)


def _places_by_cell(paths: Sequence[Path], needed: str, task: str) -> dict[tuple[str, int], list[int]]:
    """Return the places of each cell's rows in the chunks of one file, which may hold many cells."""
    groups: dict[tuple[str, int], list[tuple[int, int | None]]] = defaultdict(list)
    for place, line in enumerate(line for path in paths for line in _read_lines(path, needed)):
        groups[line.task or task, line.max_length].append((place, line.length))
    if not groups:
        raise InputError(f"{paths[0]} has no rows: write it again, or remove it")
    return {
        (name, stated or nominal_length(paths[0], [length for _, length in rows])): [at for at, _ in rows]
        for (name, stated), rows in groups.items()
    }


def _lines_at(paths: Sequence[Path], needed: str, places: Sequence[int]) -> Iterator[Line]:
    wanted = set(places)
    for place, line in enumerate(line for path in paths for line in _read_lines(path, needed)):
        if place in wanted:
            yield line
        if place >= places[-1]:
            return


def harness_task(name: str) -> str:
    """Return RULER's name for a task of lm-evaluation-harness."""
    return _HARNESS_TASKS.get(name, name)


def _task_of(path: Path) -> str:
    if logged := _HARNESS_LOG.fullmatch(path.stem):
        return harness_task(logged[1])
    if path.stem not in (*_SUBSETS, _NEMO_REPLIES):
        return path.stem
    names = [folder.name for folder in path.absolute().parents]
    name = next((name for name in names if name and not BARE_LENGTH.fullmatch(name)), path.stem)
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
        for (task, length), places in _places_by_cell(parts, "pred", _task_of(whole)).items():
            for place, line in enumerate(_lines_at(parts, "pred", places)):
                yield as_row(line, task, length, place), line.pred, whole


def _cells(paths: Sequence[Path], _part: Part) -> list[Cell]:
    """Return the files' cells. Every row is read, so that a broken one stops a run before any cost."""
    cells = []
    for whole, parts in (_chunks_by_file(paths) if paths[1:] else {paths[0]: list(paths)}).items():
        digest = file_sha256(parts[0])
        for (task, length), places in _places_by_cell(parts, "input", _task_of(whole)).items():
            read = partial(_rows, parts, places, task, length)
            cells.append((Cell(task, length, len(places), digest, read), whole))
    refuse_twins((cell.task, cell.length, whole) for cell, whole in cells)
    _advise(next(cells[0][0].read()))
    return sorted((cell for cell, _ in cells), key=lambda cell: (cell.task, cell.length))


def _rows(paths: Sequence[Path], places: Sequence[int], task: str, length: int) -> Iterator[Row]:
    for place, line in enumerate(_lines_at(paths, "input", places)):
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
