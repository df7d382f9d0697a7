"""Read the `predictions.csv` that kvpress writes. A folder's name has its length and model."""

import ast
import logging
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from ..generators.registry import built_in_tasks
from ..generators.row import Row
from ..scorers.registry import get_scorer
from ..util.errors import InputError
from ..util.textfiles import csv_records, has_columns
from .records import CSV_SUFFIXES, files_under
from .ruler import SOURCE, Line, as_row, length_named

log = logging.getLogger(__name__)

_COLUMNS = [["task"], ["answer"], ["predicted_answer"]]
_QUOTED = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\"""", re.DOTALL)
_OUR_ID = re.compile(r".+-(\d+)-s\d+-(\d+)")


def is_result(path: Path) -> bool:
    """Return whether kvpress wrote a file. Its name is enough, so that a damaged one is reported as such."""
    if path.name == "predictions.csv" and path.parent.name.count("__") >= 3:
        return True
    return path.suffix.lower() in CSV_SUFFIXES and has_columns(path, _COLUMNS)


def results_under(root: Path) -> dict[str, list[Path]]:
    """Return the files of each set-up, such as `org/model (snapkv 0.50)`: one for each length."""
    files = defaultdict(list)
    for path in filter(is_result, files_under(root, *CSV_SUFFIXES)):
        files[_length_and_set_up(path)[1]].append(path)
    return dict(files)


def _length_and_set_up(path: Path) -> tuple[int | None, str]:
    """Read a folder's name, DATASET__LENGTH__MODEL__PRESS__RATIO. A repeat lies in a numbered subfolder."""
    folders = [folder.name for folder in path.absolute().parents][:2]
    for depth, name in enumerate(folders):
        if len(parts := name.split("__")) >= 4:
            length = length_named(parts[1]) if len(parts) > 4 else None
            model, *rest = parts[2 if length else 1 :]
            repeat = [f"repeat {folders[0]}"] if depth else []
            return length, f"{model.replace('--', '/')} ({' '.join([*rest, *repeat])})"
    return length_named(folders[0]), path.stem


def read_results(paths: Sequence[Path]) -> tuple[dict[str, str], list[tuple[Row, str, Path]]]:
    """Return the dataset's settings, and each row with its reply and its file."""
    rows = [(row, reply, path) for path in paths for row, reply in _rows(path)]
    if not rows:
        raise InputError(f"{paths[0]} has no rows: run kvpress again")
    if rows[0][0].meta != "{}":
        return {"source": SOURCE}, rows
    log.warning(
        "warning: these are our own rows, and the file lacks what some tasks' rules need: give --data"
    )
    return {}, rows


def _rows(path: Path) -> Iterator[tuple[Row, str]]:
    places, (named, set_up) = Counter[str](), _length_and_set_up(path)
    for number, fields in csv_records(path, _COLUMNS):
        where = f"{path}, line {number}"
        if any(name not in fields for [name] in _COLUMNS) or not (task := fields["task"].strip()):
            raise InputError(f"{where} does not have the header's cells: check the quotes of that row")
        ours = _OUR_ID.fullmatch(fields.get("id", "").strip())
        # A row's id keeps its length, where the export is named by the shorter size that counts.
        stated = [int(ours[1]), set_up != path.stem and named] if ours else [named]
        if not (length := min(filter(None, stated), default=0)):
            raise InputError(f"{path} does not say how long its rows are: put it in a folder named like 4096")
        row = as_row(Line(outputs=_answers(fields["answer"], where)), task, length, places[task])
        places[task] += 1
        if ours:
            scorer = next((known.scorer for known in built_in_tasks([task])), "all")
            if get_scorer(scorer).grade:  # its rule needs the row's own `meta`, which kvpress does not keep
                raise InputError(f"{path} lacks what the rule of {task} needs: give the dataset with --data")
            row = replace(row, id=ours[0], index=int(ours[2]), scorer=scorer, meta="{}")
        yield replace(row, context_id=row.id), fields["predicted_answer"]


def _answers(cell: str, where: str) -> list[str]:
    """Parse a list of answers. numpy prints it with no commas, which Python would read as one string."""
    try:
        answers = [ast.literal_eval(text.replace("\n", r"\n")) for text in _QUOTED.findall(cell)]
    except (ValueError, SyntaxError):
        answers = []
    if not answers or not re.fullmatch(r"\s*\[[\s,]*\]\s*", _QUOTED.sub("", cell)):
        raise InputError(
            f"{where}: {cell[:40]!r} is not a list of answers such as ['1112223']: mend that row"
        )
    return answers
