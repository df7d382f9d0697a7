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
from . import kvpress, reported_means, ruler
from .dataset import open_dataset
from .hub import fetch_matching, on_hub
from .journal import write_lines
from .manifest import NAME as MANIFEST
from .records import CSV_SUFFIXES, files_under
from .reply_files import OutsideReply, has_replies, read_replies
from .repo_files import INDEX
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
from .score_tables import read_published

log = logging.getLogger(__name__)

T = TypeVar("T")


def import_replies(
    replies: StrPath, data: StrPath | None = None, *, model: str | None = None, out: StrPath | None = None
) -> Run:
    """Make a run, for `score`, `report` or `compare`, from replies that another tool produced.

    `replies` is a JSONL or CSV file with `id` and `pred`, a folder of them or one Parquet file. They answer
    the dataset `data`, by default the one beside them. RULER's and kvpress's files, and files of means, need
    no dataset. `model` names the run, and `out` is a new folder to keep it in. `header.imported` lists
    missing, unknown and repeated ids.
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
    if data is None and path.is_file() and has_replies(path):
        data = next((near for near in (path.parent, path.parent / DATA) if (near / MANIFEST).is_file()), None)
    run = _without_dataset(path) if data is None else _of_dataset(path, data)
    run = replace(run, header=replace(run.header, model=model)) if model else _named(run, path)
    return run if out is None else _saved(run, local_path(out))


def _named(run: Run, path: Path) -> Run:
    """Name a run after its file if it names no model. The name is its label too, to mark it as made up."""
    name = path.absolute().name if path.is_dir() else path.stem
    return run if run.header.model else replace(run, header=replace(run.header, model=name, label=name))


def _may_hold_replies(name: str) -> bool:
    is_data = name.endswith(("/validation.jsonl", "/test.jsonl"))
    return name.endswith((".jsonl", ".json", *CSV_SUFFIXES)) and not is_data


def any_run(run: StrPath | Run, data: StrPath | None = None, model: str | None = None) -> Run:
    """Open a run of ours, which knows its own data and model, or else import replies from elsewhere."""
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
    """Make a run by matching replies to the rows of a dataset by their ids."""
    latest: dict[str, OutsideReply] = {}
    counts: Counter[str] = Counter()
    for file in _reply_files(path):
        for reply in read_replies(file):
            latest[reply.id] = reply
            counts[reply.id] += 1
    if not latest:
        raise InputError(f"{path} holds no replies: give JSONL or CSV with `id` and `pred`")
    dataset = open_dataset(data, tokenizer=_tokenizer_named(latest.values(), data))
    hashes = {(cell.task, cell.length): cell.sha256 for cell in dataset.cells}
    predictions, missing, mismatched = [], [], []
    for row in dataset:
        if answer := latest.pop(row.id, None):
            predictions.append(_prediction(row, answer.pred, answer.status))
            if answer.is_of_another(row, hashes[row.task, row.length]):
                mismatched.append(row.id)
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
        model="",
        dataset=dataset.settings,
        cells=[
            PlannedCell(task=c.task, length=c.length, rows=c.rows, sha256=c.sha256) for c in dataset.cells
        ],
        imported=Imported(
            source="replies", missing=missing, unknown=list(latest), repeated=repeated, mismatched=mismatched
        ),
    )
    return Run(path, header, predictions)


def _reply_files(path: Path) -> list[Path]:
    """Return the file itself, or a folder's files of the first kind that it has."""
    if path.is_file():
        return [path]
    from_kvpress = [file for files in kvpress.results_under(path).values() for file in files]
    # Tables come last, as RULER leaves its own beside its predictions.
    tables = [file for file in path.glob("[!.]*") if file.suffix.lower() in (*CSV_SUFFIXES, ".json")]
    return ruler.prediction_paths(path) or files_under(path, ".jsonl") or from_kvpress or sorted(tables)


def _tokenizer_named(replies: Iterable[OutsideReply], data: StrPath) -> str | None:
    """Return the tokenizer that the replies name, if it must choose among a repository's datasets."""
    several = on_hub(data) or (as_path(data) / INDEX).is_file()
    return next((str(name) for reply in replies if several and (name := reply.traces.get("tokenizer"))), None)


def _without_dataset(path: Path) -> Run:
    """Make a run from the first kind of self-contained result that is found at a path."""
    summaries = reported_means.summaries_under(path)
    if files := ruler.prediction_paths(path):
        for alone in {summary.parent for summary in summaries} - {file.parent for file in files}:
            log.warning("warning: %s is left out, as it has a summary but no replies: score it apart", alone)
        model = ruler.model_of(files[0])
        return _of_answered_rows(path, model, {"source": ruler.SOURCE}, ruler.read_replies(files))
    if set_ups := kvpress.results_under(path):
        if len(set_ups) > 1:
            raise InputError(
                f"{path} holds {len(set_ups)} results ({'; '.join(set_ups)}): score one, or see them "
                f"side by side with `ruler-tasks compare {path}`"
            )
        return _of_kvpress(path, *set_ups.popitem())
    if summaries and (path.is_dir() or reported_means.is_summary(path)):
        return reported_means.read_summaries(path, summaries)
    if results := reported_means.result_files_under(path):
        if results[1:]:
            raise InputError(f"{path} holds {len(results)} results: score one, such as {results[0]}")
        return reported_means.read_result_file(results[0])
    if path.is_file():
        _refuse_score_table(path)
        if not any(read_replies(path)):  # this also reports a broken file, which is the first thing to mend
            raise InputError(f"{path} holds no replies: give JSONL or CSV with `id` and `pred`")
        raise InputError(f"{path} has no dataset beside it: say with --data which one these replies answer")
    raise InputError(
        f"{path} has no {HEADER}: give the folder that `ruler-tasks run` wrote, RULER's prediction "
        "files, or replies with --data"
    )


def _refuse_score_table(path: Path) -> None:
    """Point to `compare` if a file can be read as a table of published scores."""
    try:
        rows = read_published(path) if is_score_table(path) else []
    except InputError:
        return
    if rows:
        raise InputError(f"{path} is a table of scores, with no replies: use `ruler-tasks compare {path}`")


def _of_kvpress(path: Path, model: str, files: list[Path]) -> Run:
    return _of_answered_rows(path, "" if model == files[0].stem else model, *kvpress.read_results(files))


def _of_answered_rows(
    path: Path, model: str, dataset: dict[str, str], rows: Iterable[tuple[Row, str | None, Path]]
) -> Run:
    """Make a run from files that hold their own answers. Each row comes with its reply and its file."""
    counts, predictions = Counter[tuple[str, int, Path]](), []
    for row, reply, file in rows:
        counts[row.task, row.length, file] += 1
        prediction = _prediction(row, reply, None)
        # RULER's scorer reads a model's thinking too, so on its rows that is kept.
        keeps_thinking = ruler.are_rulers_own(dataset)
        predictions.append(replace(prediction, pred=reply or "") if keeps_thinking else prediction)
    ruler.refuse_twins(counts)
    header = RunHeader(
        model=model,
        dataset=dataset,
        cells=[PlannedCell(task=task, length=length, rows=n) for (task, length, _), n in counts.items()],
        imported=Imported(source=dataset.get("source", "replies")),
    )
    return Run(path, header, predictions)


def each_result(source: T) -> Sequence[T | Path | Run]:
    """Return each result in a folder that holds several. Anything else stays as it is."""
    folder = Path(source).expanduser() if isinstance(source, str | Path) else None
    if not folder or not folder.is_dir() or (folder / HEADER).exists():
        return [source]
    if runs := runs_under(folder):
        return runs
    if len(set_ups := kvpress.results_under(folder)) > 1:
        return [_named(_of_kvpress(folder, model, files), files[0]) for model, files in set_ups.items()]
    files = reported_means.result_files_under(folder)
    return files if files[1:] and not ruler.prediction_paths(folder) else [source]


def _prediction(row: Row, pred: str | None, status: Status | None) -> Prediction:
    text = visible_text(pred or "")
    if status in (None, "ok"):
        status = "error" if pred is None else "ok" if pred.strip() else "empty"
    thought = text.strip() != (pred or "").strip()
    return prediction_of(row, status or "ok", text, echo=echo_share(text, row.input), thought=thought)


def _saved(run: Run, folder: Path) -> Run:
    """Keep a run in a folder. An earlier import is replaced, since its source still has its replies."""
    ours = (folder / HEADER).is_file() and open_run(folder).header.imported is not None
    if folder.is_file() or (not ours and any(folder.glob("[!.]*"))):
        raise InputError(f"{folder} holds other work: choose a new folder for --save")
    try:
        write_header(folder, run.header)
        write_lines(folder / PREDICTIONS, map(asdict, run.predictions))
    except (PermissionError, NotADirectoryError, FileExistsError) as error:
        raise InputError(f"cannot write to {folder} ({error.strerror}): choose another --save") from error
    return replace(run, path=folder)


def is_score_table(path: Path) -> bool:
    """Return whether a file is a table of published scores, and not replies or a result in CSV."""
    return (
        not path.is_dir()
        and path.suffix.lower() in (*CSV_SUFFIXES, ".txt", ".md")
        and not has_replies(path)
        and not reported_means.is_summary(path)
        and not kvpress.is_result(path)
    )
