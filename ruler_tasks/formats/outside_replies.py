"""Make a run of replies that were produced elsewhere, so that it is scored like any other."""

import logging
import os
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import TypeVar

from ..generators.row import Row
from ..scorers.echo import echo_share
from ..scorers.thinking import visible_text
from ..util.errors import InputError
from ..util.files import StrPath, as_path, local_path
from ..util.text import plural
from . import kvpress, reported, ruler, ruler_files
from .benchmark import INDEX
from .dataset import open_dataset
from .hub_download import fetch_matching, on_hub
from .journal import write_lines
from .manifest import NAME as MANIFEST
from .reply_files import TABLES, OutsideReply, read_replies
from .run_folder import DATA, runs_under
from .runs import (
    HEADER,
    PREDICTIONS,
    Imported,
    PlannedCell,
    Prediction,
    Run,
    RunHeader,
    Status,
    open_run,
    prediction_of,
    write_header,
)

log = logging.getLogger(__name__)

T = TypeVar("T")


def import_replies(
    replies: StrPath, data: StrPath | None = None, *, model: str | None = None, out: StrPath | None = None
) -> Run:
    """A run, for `score`, `report` or `compare`, from replies that another tool produced.

    `replies` is a JSONL or CSV file with `id` and `pred`, or a folder of them, for the dataset `data` (by
    default the one beside it). Without a dataset it is RULER's prediction files. `model` names the run, and
    `out` is a new folder to keep it in. `header.imported` lists missing, unknown and repeated ids.
    """
    path = local_path(replies)
    if on_hub(replies):
        snapshot, _ = fetch_matching(os.fspath(replies), _may_hold_replies)
        path, model = snapshot.folder, model or snapshot.repo
    if not path.exists():
        raise InputError(f"{path} does not exist: give the folder that `ruler-tasks run` wrote, or replies")
    if (path / HEADER).is_file():
        raise InputError(f"{path} is a run already: score it as it is")
    if data is None and (runs := runs_under(path)):
        raise InputError(
            f"{path} holds {plural(len(runs), 'run')}: {', '.join(map(str, runs))}. Score one, or see "
            f"them side by side with `ruler-tasks compare {path}`"
        )
    if (path / MANIFEST).is_file():
        raise InputError(
            f"{path} is a dataset: score the folder that `ruler-tasks run` wrote, or a file of replies with "
            f"--data {path}"
        )
    if data is None and path.is_file():
        data = next((near for near in (path.parent, path.parent / DATA) if (near / MANIFEST).is_file()), None)
    run = _without_dataset(path) if data is None else _of_dataset(path, data)
    run = replace(run, header=replace(run.header, model=model or run.header.model))
    return run if out is None else _saved(run, local_path(out))


def _may_hold_replies(name: str) -> bool:
    return name.endswith((".jsonl", ".json", *TABLES[:2])) and not name.endswith(
        ("/validation.jsonl", "/test.jsonl")
    )


def any_run(run: StrPath | Run, data: StrPath | None = None, model: str | None = None) -> Run:
    """A run of ours, which knows its own data and model, or else replies from elsewhere."""
    if isinstance(run, Run):
        return run
    path = local_path(run)
    if path.name in (HEADER, PREDICTIONS) and path.with_name(HEADER).is_file():
        path = path.parent
    if not (path / HEADER).is_file():
        return import_replies(run, data, model=model)
    if data is not None:
        log.warning("warning: %s is a run, so it is scored on the rows that it sent, and not on --data", path)
    return open_run(path)


def _of_dataset(path: Path, data: StrPath) -> Run:
    tables = [file for file in path.glob("[!.]*") if file.suffix.lower() in (*TABLES[:2], ".json")]
    files = [path]
    if not path.is_file():  # tables come last, as RULER leaves its own beside its predictions
        pressed = [file for own in kvpress.results_under(path).values() for file in own]
        files = (
            _ruler_predictions(path) or ruler_files.files_under(path, ".jsonl") or pressed or sorted(tables)
        )
    latest: dict[str, OutsideReply] = {}
    counts: Counter[str] = Counter()
    for file in files:
        for reply in read_replies(file):
            latest[reply.id] = reply
            counts[reply.id] += 1
    if not latest:
        raise InputError(f"{path} holds no replies: give JSONL or CSV with `id` and `pred`")
    dataset = open_dataset(data, tokenizer=_tokenizer_named(latest.values(), data))
    hashes = {(cell.task, cell.length): cell.sha256 for cell in dataset.cells}
    predictions, missing, mismatched = [], [], []
    for row in dataset:
        if found := latest.pop(row.id, None):
            predictions.append(_prediction(row, found.pred, found.status))
            mismatched += [row.id] * found.is_of_another(row, hashes[row.task, row.length])
        else:
            missing.append(row.id)
    if not predictions:
        example = f", such as {missing[0]}" if missing else ""
        raise InputError(
            f"no id in {path} is one of the dataset's (the first is {next(iter(latest))[:80]!r}): "
            f"give the dataset that they answer, or use its ids{example}"
        )
    repeated = [name for name, count in counts.items() if count > 1]
    header = RunHeader(
        model=path.absolute().stem,
        dataset=dataset.settings,
        cells=[
            PlannedCell(task=c.task, length=c.length, rows=c.rows, sha256=c.sha256) for c in dataset.cells
        ],
        imported=Imported(
            source="replies", missing=missing, unknown=list(latest), repeated=repeated, mismatched=mismatched
        ),
    )
    return Run(path, header, predictions)


def _tokenizer_named(replies: Iterable[OutsideReply], data: StrPath) -> str | None:
    """To choose among the datasets of one repository."""
    several = on_hub(data) or (as_path(data) / INDEX).is_file()
    return next((str(name) for reply in replies if several and (name := reply.of.get("tokenizer"))), None)


def _without_dataset(path: Path) -> Run:
    summaries = reported.summaries_under(path)
    if files := _ruler_predictions(path):
        for alone in {summary.parent for summary in summaries} - {file.parent for file in files}:
            log.warning("warning: %s is left out, as it has a summary but no replies: score it apart", alone)
        return _of_ruler(path, files)
    if pressed := kvpress.results_under(path):
        if len(pressed) > 1:
            raise InputError(
                f"{path} holds {len(pressed)} results ({'; '.join(pressed)}): score one, or see them "
                f"side by side with `ruler-tasks compare {path}`"
            )
        return _of_kvpress(path, *pressed.popitem())
    if summaries and (path.is_dir() or reported.is_summary(path)):
        return reported.read_summaries(path, summaries)
    if results := reported.result_files_under(path):
        if results[1:]:
            raise InputError(f"{path} holds {len(results)} results: score one, such as {results[0]}")
        return reported.read_result_file(results[0])
    if path.is_file():
        next(read_replies(path), None)  # a broken file is the first thing to mend
        raise InputError(f"{path} has no dataset beside it: say with --data which one these replies answer")
    raise InputError(
        f"{path} has no {HEADER}: give the folder that `ruler-tasks run` wrote, RULER's prediction "
        "files, or replies with --data"
    )


def _of_ruler(path: Path, files: list[Path]) -> Run:
    cells: list[tuple[PlannedCell, Path]] = []
    predictions = []
    for whole, parts in ruler_files.wholes(files).items():
        for (task, length), places in ruler_files.cells_in(parts, "pred", ruler_files.task_of(whole)).items():
            cells.append((PlannedCell(task=task, length=length, rows=len(places)), whole))
            for place, line in enumerate(ruler_files.lines_at(parts, "pred", places)):
                marked = _prediction(ruler.as_row(line, task, length, place), line.pred, None)
                # RULER's scorer reads a model's thinking too, so it is kept.
                predictions.append(replace(marked, pred=line.pred or ""))
    ruler.refuse_twins((cell.task, cell.length, place) for cell, place in cells)
    header = RunHeader(
        model=ruler.model_of(files[0], path),
        dataset={"source": ruler.SOURCE},
        cells=[cell for cell, _ in cells],
        imported=Imported(source=ruler.SOURCE),
    )
    return Run(path, header, predictions)


def _of_kvpress(path: Path, model: str, files: list[Path]) -> Run:
    dataset, rows = kvpress.read_results(files)
    ruler.refuse_twins((row.task, row.length, file) for row, _, file in rows)
    counts = Counter((row.task, row.length) for row, _, _ in rows)
    header = RunHeader(
        model=model,
        dataset=dataset,
        cells=[PlannedCell(task=task, length=length, rows=n) for (task, length), n in counts.items()],
        imported=Imported(source=dataset.get("source", "replies")),
    )
    # RULER's scorer reads a model's thinking too, so on its rows that is kept.
    marked = ((_prediction(row, reply, None), reply) for row, reply, _ in rows)
    return Run(path, header, [replace(each, pred=reply) if dataset else each for each, reply in marked])


def one_by_one(source: T) -> Sequence[T | Path | Run]:
    """Return each result in a folder that holds several. Anything else stays as it is."""
    folder = Path(source).expanduser() if isinstance(source, str | Path) else None
    if not folder or not folder.is_dir() or (folder / HEADER).exists():
        return [source]
    if runs := runs_under(folder):
        return runs
    if len(pressed := kvpress.results_under(folder)) > 1:
        return [_of_kvpress(folder, model, files) for model, files in pressed.items()]
    files = reported.result_files_under(folder)
    return files if files[1:] and not _ruler_predictions(folder) else [source]


def _ruler_predictions(root: Path) -> list[Path]:
    """Also a file beside them that is named like a task, so that a broken one is not passed over."""
    paths = [p for p in ruler_files.files_under(root, ".jsonl") if not p.with_name(HEADER).is_file()]
    found = {path for path in paths if {"pred", "outputs"} <= ruler_files.first_columns(path)}
    folders = {path.parent for path in found} | {
        p.parent for p in paths if p.parent.name == "pred" and root.is_dir()
    }
    for path in paths:
        if path not in found and path.parent in folders:
            if ruler.TASK_NAME.fullmatch(path.stem):
                found.add(path)
            else:
                log.warning("warning: %s is left out, as it does not begin with `pred` and `outputs`", path)
    return sorted(found)


def _prediction(row: Row, pred: str | None, status: Status | None) -> Prediction:
    text = visible_text(pred or "")
    if status in (None, "ok"):
        status = "error" if pred is None else "ok" if pred.strip() else "empty"
    thought = text.strip() != (pred or "").strip()
    return prediction_of(row, status or "ok", text, echo=echo_share(text, row.input), thought=thought)


def _saved(run: Run, folder: Path) -> Run:
    """An earlier import is replaced: its replies are still in the files that it came from."""
    ours = (folder / HEADER).is_file() and open_run(folder).header.imported is not None
    if folder.is_file() or (not ours and any(folder.glob("[!.]*"))):
        raise InputError(f"{folder} holds other work: choose a new folder for --save")
    try:
        write_header(folder, run.header)
        write_lines(folder / PREDICTIONS, map(asdict, run.predictions))
    except (PermissionError, NotADirectoryError, FileExistsError) as error:
        raise InputError(f"cannot write to {folder} ({error.strerror}): choose another --save") from error
    return replace(run, path=folder)
