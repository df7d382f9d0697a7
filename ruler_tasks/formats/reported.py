"""Results that give only a mean for each task and length: RULER's summary.csv and Every Eval Ever's JSON.

Each mean becomes rows that are all right or all wrong but for one. No rows with that mean vary more, so the
usual scoring gives the same mean and errs towards too wide an interval.
"""

import json
import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

from ..util.errors import InputError
from ..util.files import parse_record, read_json
from .csv_files import read_csv
from .ruler import SOURCE, length_named, model_of, refuse_twins
from .ruler_files import files_under
from .run_folder import runs_under
from .runs import HEADER, Imported, PlannedCell, Prediction, Run, RunHeader, Status
from .score_tables import length_in, read_score

REPORTED = "reported means"
OVERALL = "overall"  # the mean over tasks, where an Every Eval Ever file gives it beside them
T = TypeVar("T")
_MOST_ROWS = 100_000


@dataclass(frozen=True, slots=True)
class Mean:
    task: str
    length: int
    score: float | None
    rows: int
    where: str
    unscored: dict[Status, int] = field(default_factory=dict)


def is_reported(run: Run) -> bool:
    return run.header.imported is not None and run.header.imported.source == REPORTED


def _run(path: Path, header: RunHeader, means: Sequence[Mean]) -> Run:
    refuse_twins((mean.task, mean.length, mean.where) for mean in means)
    # Ids of its own, since these rows must never be paired with another run's.
    mark, predictions, cells = zlib.crc32(bytes(path.absolute())), [], []
    for mean in means:
        counts = [mean.rows, *mean.unscored.values()]
        if not (0 <= (mean.score or 0) <= 1 and min(counts) >= 0 and sum(counts) <= _MOST_ROWS):
            raise InputError(f"{mean.where}: the score or the number of rows is out of range: mend it")
        total = (mean.score or 0) * mean.rows
        rows: list[tuple[Status, float]] = [("ok", min(1, max(0, total - n))) for n in range(mean.rows)]
        rows += [(status, 0) for status, count in mean.unscored.items() for _ in range(count)]
        cell: dict[str, Any] = {"task": mean.task, "length": mean.length}
        cells.append(PlannedCell(**cell, rows=len(rows)))
        predictions += [
            Prediction(
                id=f"{mark:x}-{len(cells)}-{n}", **cell, pred=repr(value), status=status, outputs=["-"]
            )
            for n, (status, value) in enumerate(rows)
        ]
    return Run(path, replace(header, cells=cells, imported=Imported(source=REPORTED)), predictions)


def summaries_under(root: Path) -> list[Path]:
    """RULER writes `summary-TASK.csv` for a single task. Where it later wrote `summary.csv`, that stands."""
    paths = [path for path in files_under(root, ".csv") if re.fullmatch(r"(?i)summary(-.+)?", path.stem)]
    whole = {path.parent for path in paths if "-" not in path.stem}
    return [path for path in paths if "-" not in path.stem or path.parent not in whole]


def _names_tasks(cells: list[str]) -> bool:
    return bool(cells[1:]) and "tasks" in (cell.strip().lower() for cell in cells[:2])


def is_summary(path: Path) -> bool:
    """A table of scores by length may have the same name."""
    return path.is_file() and bool(summaries_under(path)) and any(read_csv(path, _names_tasks))


def read_summaries(root: Path, paths: Sequence[Path]) -> Run:
    header = RunHeader(model=model_of(paths[0], root), dataset={"source": SOURCE})
    return _run(root, header, [mean for path in paths for mean in _summary(path)])


def _summary(path: Path) -> Iterator[Mean]:
    length = next(filter(None, (length_named(f.name) for f in list(path.absolute().parents)[:3])), None)
    if not length:
        raise InputError(f"{path} does not say which length it is of: put it under a folder named like 4096")
    if not (table := list(read_csv(path, _names_tasks))):
        raise InputError(f"{path} has no row that starts with Tasks, as RULER's summary does: write it again")
    at = [cell.strip().lower() for cell in table[0][1]].index("tasks")  # pandas may put an index first
    rows = {cells[at].strip().lower(): cells[at + 1 :] for _, cells in table if cells[at:]}
    for column, task in enumerate(name.strip() for name in rows["tasks"]):
        said, nulls = (
            "".join(rows.get(name, [])[column : column + 1]).strip() for name in ("score", "nulls")
        )
        if not task:
            continue
        score, counted = read_score(said, str(path)), re.fullmatch(r"\d+ ?/ ?([1-9]\d{0,8})", nulls)
        if not score or not counted:
            raise InputError(f"{path}: {task[:40]!r} needs a Score such as 85.6 and Nulls such as 0/500")
        yield Mean(task, length, score[0] / 100, int(counted[1]), str(path))


@dataclass(frozen=True, slots=True)
class _Uncertainty:
    num_samples: int = 1


@dataclass(frozen=True, slots=True)
class _ScoreDetails:
    score: float
    uncertainty: _Uncertainty = _Uncertainty()


@dataclass(frozen=True, slots=True)
class _MetricConfig:
    metric_parameters: dict[str, Any] = field(default_factory=dict)
    metric_unit: str = ""
    max_score: float | str | None = None
    lower_is_better: bool = False


@dataclass(frozen=True, slots=True)
class _EvalResult:
    evaluation_name: str
    metric_config: _MetricConfig
    score_details: _ScoreDetails


@dataclass(frozen=True, slots=True)
class _Named:
    name: str
    additional_details: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class _EvalFile:
    model_info: _Named
    eval_library: _Named
    evaluation_results: list[_EvalResult]


@dataclass(frozen=True, slots=True, kw_only=True)
class RunFacts:
    """What our own files add, so that a verdict comes back as it was."""

    label: str | None = None
    reference: bool = False
    claimed: int | None = None
    dataset: dict[str, Any] = field(default_factory=dict)
    unscored: list[tuple[str, int, dict[Status, int]]] = field(default_factory=list)


def eval_files_under(root: Path) -> list[Path]:
    def is_one(path: Path) -> bool:
        with suppress(InputError):
            return isinstance(data := read_json(path), dict) and "evaluation_results" in data
        return False

    return list(filter(is_one, files_under(root, ".json")))


def one_by_one(source: T) -> Sequence[T | Path]:
    """Return the runs or the Every Eval Ever files in a folder of several. Anything else stays as it is."""
    folder = Path(source).expanduser() if isinstance(source, str | Path) else None
    if folder and (runs := runs_under(folder)):
        return runs
    files = eval_files_under(folder) if folder and folder.is_dir() and not (folder / HEADER).exists() else []
    return files if files[1:] else [source]


def read_eval_file(path: Path) -> Run:
    record = parse_record(_EvalFile, read_json(path), str(path))
    try:
        extra = json.loads(record.eval_library.additional_details.get("ruler_tasks_run", "{}"))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: ruler_tasks_run is not JSON: export the run again") from error
    facts = parse_record(RunFacts, extra, str(path))
    found = (_mean(result, f"{path}, result {n}") for n, result in enumerate(record.evaluation_results, 1))
    means = [mean for mean in found if mean]
    means = [mean for mean in means if mean.task != OVERALL] or means
    for task, length, counts in facts.unscored:
        own = next((m for m in means if (m.task, m.length) == (task, length)), None)
        means = [m for m in means if m is not own]
        means.append(replace(own or Mean(task, length, None, 0, str(path)), unscored=counts))
    if not means:
        raise InputError(f"{path} has no score at a length: put context_length in its metric_parameters")
    header = RunHeader(
        model=record.model_info.name,
        label=facts.label,
        reference=facts.reference,
        claimed=facts.claimed,
        dataset=facts.dataset,
    )
    return _run(path, header, means)


def _mean(result: _EvalResult, where: str) -> Mean | None:
    """The length is a parameter of the metric, or ends the name, as in `ruler_vt_4096` or `RULER@32K`."""
    metric = result.metric_config
    name = re.fullmatch(r"(?i)(.*?)[\W_]*(\d+[km]?)?\)?", result.evaluation_name[:200])
    given = metric.metric_parameters
    length = length_in(str(given.get("context_length") or (name and name[2]) or ""), least=64)
    if not length or metric.lower_is_better:
        return None
    top = 100 if metric.metric_unit == "percent" or metric.max_score == 100 else 1
    task, details = given.get("task") or (name and name[1]) or OVERALL, result.score_details
    return Mean(str(task), length, details.score / top, details.uncertainty.num_samples or 1, where)
