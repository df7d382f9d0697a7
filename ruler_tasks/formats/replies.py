"""Make a run of replies that were produced elsewhere, so that it is scored like any other."""

import logging
import re
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import asdict, replace
from itertools import islice
from pathlib import Path

from ..generators.row import Row
from ..scorers.echo import echo_share
from ..scorers.thinking import visible_text
from ..util.errors import InputError
from ..util.files import StrPath, atomic_write, local_path, read_jsonl
from . import ruler
from .dataset import open_dataset
from .journal import encode_line
from .manifest import NAME as MANIFEST
from .reply_files import TABLES, OutsideReply, read_replies
from .run_folder import DATA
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


def import_replies(
    replies: StrPath, data: StrPath | None = None, *, model: str | None = None, out: StrPath | None = None
) -> Run:
    """A run, for `score`, `report` or `compare`, from replies that another tool produced.

    `replies` is a JSONL or CSV file with `id` and `pred`, or a folder of them, for the dataset `data` (by
    default the one beside it). Without a dataset it is RULER's prediction files. `model` names the run, and
    `out` is a new folder to keep it in. `header.imported` lists missing, unknown and repeated ids.
    """
    path = local_path(replies)
    if not path.exists():
        raise InputError(f"{path} does not exist: give the folder that `ruler-tasks run` wrote, or replies")
    if (path / HEADER).is_file():
        raise InputError(f"{path} is a run already: score it as it is")
    if (path / MANIFEST).is_file():
        raise InputError(
            f"{path} is a dataset: score the folder that `ruler-tasks run` wrote, or a file of replies with "
            f"--data {path}"
        )
    if data is None and path.is_file():
        data = next((near for near in (path.parent, path.parent / DATA) if (near / MANIFEST).is_file()), None)
    run = _of_ruler(path) if data is None else _of_dataset(path, data)
    run = replace(run, header=replace(run.header, model=model or run.header.model))
    return run if out is None else _saved(run, local_path(out))


def any_run(run: StrPath | Run, data: StrPath | None = None, model: str | None = None) -> Run:
    """A run of ours, which knows its own data and model, or else replies from elsewhere."""
    if isinstance(run, Run):
        return run
    path = local_path(run)
    if path.name in (HEADER, PREDICTIONS) and path.with_name(HEADER).is_file():
        path = path.parent
    return open_run(path) if (path / HEADER).is_file() else import_replies(path, data, model=model)


def _of_dataset(path: Path, data: StrPath) -> Run:
    dataset = open_dataset(data)
    tables = [file for file in path.glob("[!.]*") if file.suffix.lower() in TABLES[:2]]
    # RULER leaves its own tables beside its predictions.
    files = (
        [path] if path.is_file() else _ruler_predictions(path) or ruler.jsonl_under(path) or sorted(tables)
    )
    latest: dict[str, OutsideReply] = {}
    counts: Counter[str] = Counter()
    for file in files:
        for reply in read_replies(file):
            latest[reply.id] = reply
            counts[reply.id] += 1
    if not latest:
        raise InputError(f"{path} holds no replies: give JSONL or CSV with `id` and `pred`")
    predictions, missing = [], []
    for row in dataset:
        if found := latest.pop(row.id, None):
            predictions.append(_prediction(row, found.pred, found.status))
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
        imported=Imported(source="replies", missing=missing, unknown=list(latest), repeated=repeated),
    )
    return Run(path, header, predictions)


def _of_ruler(path: Path) -> Run:
    files = _ruler_predictions(path)
    if not files and path.is_file():
        next(read_replies(path), None)  # a broken file is the first thing to mend
        raise InputError(f"{path} has no dataset beside it: say with --data which one these replies answer")
    if not files:
        raise InputError(
            f"{path} has no {HEADER}: give the folder that `ruler-tasks run` wrote, RULER's prediction "
            "files, or replies with --data"
        )
    cells: list[tuple[PlannedCell, Path]] = []
    predictions = []
    for whole, parts in _chunks(files).items():
        lengths = [line.length for part in parts for line in ruler.read_lines(part, "pred")]
        task, length = whole.stem, ruler.nominal_length(parts[0], lengths)
        cells.append((PlannedCell(task=task, length=length, rows=len(lengths)), whole))
        lines = (line for part in parts for line in ruler.read_lines(part, "pred"))
        for place, line in enumerate(lines):
            marked = _prediction(ruler.as_row(line, task, length, place), line.pred, None)
            # RULER's scorer reads a model's thinking too, so it is kept.
            predictions.append(replace(marked, pred=line.pred or ""))
    ruler.refuse_twins((cell.task, cell.length, place) for cell, place in cells)
    header = RunHeader(
        model=_model_of(files[0], path),
        dataset={"source": ruler.SOURCE},
        cells=[cell for cell, _ in cells],
        imported=Imported(source=ruler.SOURCE),
    )
    return Run(path, header, predictions)


def _ruler_predictions(root: Path) -> list[Path]:
    """In RULER's own layout every file of a `pred` folder, so that a broken one is not passed over."""

    def is_one(path: Path) -> bool:
        with suppress(InputError):
            return any({"pred", "outputs"} <= record.keys() for _, record in islice(read_jsonl(path), 1))
        return False

    paths = [path for path in ruler.jsonl_under(root) if not path.with_name(HEADER).is_file()]
    folders = {path.parent for path in paths if is_one(path)}
    named = {path.parent for path in paths if path.parent.name == "pred" and root.is_dir()}
    return [path for path in paths if path.parent in folders | named]


def _chunks(files: list[Path]) -> dict[Path, list[Path]]:
    """`vt-0.jsonl` and `vt-1.jsonl` make `vt.jsonl`, and take its place, as in RULER's scorer."""
    groups = defaultdict(list)
    for file in files:
        groups[file.with_name(re.sub(r"-\d+\.jsonl$", ".jsonl", file.name))].append(file)
    for whole, parts in groups.items():
        if whole in parts and len(parts) > 1:
            parts.remove(whole)
            log.warning("warning: %s is left out, as its chunks are there too", whole)
    return groups


def _model_of(file: Path, given: Path) -> str:
    """RULER writes MODEL/synthetic/LENGTH/pred."""
    folders = file.absolute().parents
    return next((f.parent.name for f in folders if f.name == "synthetic"), None) or given.absolute().stem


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
        with atomic_write(folder / PREDICTIONS) as file:
            file.writelines(encode_line(asdict(prediction)) for prediction in run.predictions)
    except (PermissionError, NotADirectoryError, FileExistsError) as error:
        raise InputError(f"cannot write to {folder} ({error.strerror}): choose another --save") from error
    return replace(run, path=folder)
