"""Read results that give only a mean for each task and length: RULER's, Every Eval Ever's and lm-eval's."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pydantic import AliasPath, BaseModel, Field

from ..util.errors import InputError
from ..util.files import read_json
from ..util.textfiles import parse_record, read_csv
from .records import files_under
from .ruler import HARNESS, SOURCE, harness_task, length_named, model_of, refuse_twins
from .runs import REPORTED, Imported, Mean, PlannedCell, Run, RunHeader, Status
from .score_tables import length_in, read_score

OVERALL = "overall"  # the mean over tasks, where an Every Eval Ever file gives it beside them
_MAX_ROWS = 100_000


def _run_of_means(path: Path, header: RunHeader, means: Sequence[tuple[Mean, str]]) -> Run:
    """Make a run with no replies. Each mean comes with the place where it was read, for error messages."""
    refuse_twins((mean.task, mean.length, where) for mean, where in means)
    cells = []
    for mean, where in means:
        counts = [mean.rows, *mean.unscored.values()]
        if not (0 <= (mean.score or 0) <= 1 and min(counts) >= 0 and sum(counts) <= _MAX_ROWS):
            raise InputError(f"{where}: the score or the number of rows is out of range: mend it")
        cells.append(PlannedCell(task=mean.task, length=mean.length, rows=sum(counts)))
    imported = Imported(source=REPORTED, means=[mean for mean, _ in means])
    return Run(path, replace(header, cells=cells, imported=imported), [])


def summaries_under(root: Path) -> list[Path]:
    """Find RULER's summaries. A `summary.csv` replaces any `summary-TASK.csv` beside it."""
    paths = [path for path in files_under(root, ".csv") if re.fullmatch(r"(?i)summary(-.+)?", path.stem)]
    whole = {path.parent for path in paths if "-" not in path.stem}
    return [path for path in paths if "-" not in path.stem or path.parent not in whole]


def _names_tasks(cells: list[str]) -> bool:
    return bool(cells[1:]) and "tasks" in (cell.strip().lower() for cell in cells[:2])


def is_summary(path: Path) -> bool:
    """Return whether a file is a summary of RULER's. A table of scores by length may have the same name."""
    return path.is_file() and bool(summaries_under(path)) and any(read_csv(path, _names_tasks))


def read_summaries(root: Path, paths: Sequence[Path]) -> Run:
    header = RunHeader(model=model_of(paths[0]), dataset={"source": SOURCE})
    return _run_of_means(root, header, [(mean, str(path)) for path in paths for mean in _summary(path)])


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
        yield Mean(task, length, score[0] / 100, int(counted[1]))


def _at(*path: str, **settings: Any) -> Any:
    return Field(validation_alias=AliasPath(*path), **settings)


class _EvalResult(BaseModel):
    evaluation_name: str
    score: float = _at("score_details", "score")
    rows: int = _at("score_details", "uncertainty", "num_samples", default=1)
    parameters: dict[str, Any] = _at("metric_config", "metric_parameters", default={})
    unit: str = _at("metric_config", "metric_unit", default="")
    max_score: float | str | None = _at("metric_config", "max_score", default=None)
    lower_is_better: bool = _at("metric_config", "lower_is_better", default=False)


class _EvalFile(BaseModel):
    model: str = _at("model_info", "name")
    facts: str = _at("eval_library", "additional_details", "ruler_tasks_run", default="{}")
    evaluation_results: list[_EvalResult]


@dataclass(frozen=True, slots=True, kw_only=True)
class RunFacts:
    """What our own Every Eval Ever files add, so that a verdict comes back as it was."""

    label: str | None = None
    reference: bool = False
    claimed: int | None = None
    dataset: dict[str, Any] = field(default_factory=dict)
    to_think: int = 0
    unscored: list[tuple[str, int, dict[Status, int]]] = field(default_factory=list)


def result_files_under(root: Path) -> list[Path]:
    """Find the JSON results of Every Eval Ever and of lm-evaluation-harness at or under a path."""

    def is_one(path: Path) -> bool:
        with suppress(InputError):
            data = read_json(path)
            return isinstance(data, dict) and (
                "evaluation_results" in data or isinstance(data.get("results"), dict)
            )
        return False

    return list(filter(is_one, files_under(root, ".json")))


def read_result_file(path: Path) -> Run:
    data = read_json(path)
    return _read_eval_file(path, data) if "evaluation_results" in data else _read_harness_file(path, data)


class _HarnessFile(BaseModel):
    results: dict[str, dict[str, Any]]
    counts: dict[str, dict[str, int]] = _at("n-samples", default={})
    model_name: str = ""


def _read_harness_file(path: Path, data: dict[str, Any]) -> Run:
    """Read lm-eval's results. Its RULER tasks have a metric for each length, which is -1 if not run."""
    record = parse_record(_HarnessFile, data, str(path))
    means, groups = [], {name for name, members in (data.get("group_subtasks") or {}).items() if members}
    for name, metrics in record.results.items():
        where = f"{path}, task {name[:60]}"
        scores = {key.partition(",")[0]: value for key, value in metrics.items()}
        if ours := re.fullmatch(r"ruler_tasks_(.+)_(\d+)", name):
            task, scores = ours[1], {ours[2]: scores.get("score")}
        else:
            task = harness_task(name.removeprefix("ruler_"))
        ran = {int(key): value for key, value in scores.items() if key.isdecimal() and value != -1}
        if name in groups or not ran:
            continue
        if not all(isinstance(value, int | float) for value in ran.values()):
            raise InputError(f"{where} has a score that is not a number: mend it")
        rows = max(record.counts.get(name, {}).get("effective", 0) // len(ran), 1)
        means += [(Mean(task, length, value, rows), where) for length, value in ran.items()]
    if not means:
        raise InputError(
            f'{path} has no score at a length, such as "8192,none": run a RULER task or one of ours'
        )
    dataset = (
        {}
        if any(name.startswith("ruler_tasks_") for name in record.results)
        else {"source": SOURCE, "copy": HARNESS}
    )
    return _run_of_means(path, RunHeader(model=record.model_name, dataset=dataset), means)


def _read_eval_file(path: Path, data: object) -> Run:
    record = parse_record(_EvalFile, data, str(path))
    try:
        extra = json.loads(record.facts)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: ruler_tasks_run is not JSON: export the run again") from error
    facts = parse_record(RunFacts, extra, str(path))
    by_place = {f"{path}, result {n}": _mean(result) for n, result in enumerate(record.evaluation_results, 1)}
    means = [(mean, where) for where, mean in by_place.items() if mean]
    means = [(mean, where) for mean, where in means if mean.task != OVERALL] or means
    unscored = {(task, length): counts for task, length, counts in facts.unscored}
    means = [(replace(m, unscored=unscored.pop((m.task, m.length), {})), where) for m, where in means]
    means += [(Mean(task, length, None, 0, counts), str(path)) for (task, length), counts in unscored.items()]
    if not means:
        raise InputError(f"{path} has no score at a length: put context_length in its metric_parameters")
    header = RunHeader(
        model=record.model,
        label=facts.label,
        reference=facts.reference,
        claimed=facts.claimed,
        dataset=facts.dataset,
        settings={"thinking_tokens": facts.to_think} if facts.to_think else {},
    )
    return _run_of_means(path, header, means)


def _mean(result: _EvalResult) -> Mean | None:
    """Return one result's mean. Its length is a parameter, or ends its name, as in `RULER@32K`."""
    name = re.fullmatch(r"(?i)(.*?)[\W_]*(\d+[km]?)?\)?", result.evaluation_name[:200])
    given = result.parameters
    length = length_in(str(given.get("context_length") or (name and name[2]) or ""), least=64)
    if not length or result.lower_is_better:
        return None
    top = 100 if result.unit == "percent" or result.max_score == 100 else 1
    task = given.get("task") or (name and name[1]) or OVERALL
    return Mean(str(task), length, result.score / top, result.rows or 1)
