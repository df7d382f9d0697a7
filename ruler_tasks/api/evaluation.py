"""`evaluate`: generate, run, score and report in one call, with the choices made from the model."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ..data.generate import MAX_ROWS, default_samples, generate
from ..data.workers import MAX_WORKERS
from ..formats.run_folder import DATA, begun_header, refuse_changes
from ..formats.runs import Run
from ..generators.checks import check_whole
from ..generators.registry import select_tasks
from ..models.local import LocalModel
from ..models.model import Model, ModelLike, load_model
from ..models.prices import Usage
from ..options.table import RunOptions
from ..reporting.page import REPORT, report
from ..results.criteria import ScoreOptions
from ..results.result import Score
from ..results.verdict import score
from ..runner.calibration import shortest_row
from ..runner.estimates import Estimate, Load, finished_rows, price_loads
from ..runner.row_plan import Fit, fit_model
from ..runner.running import send_dataset
from ..runner.session import open_session
from ..util.files import StrPath
from ..util.lengths import Lengths, auto_lengths
from .stages import by_stage

log = logging.getLogger(__name__)

# Two cores read 100 to 500 tokens a second even with a 135M model, so a first result needs a small test.
_CPU_TASKS = ("niah_single_2", "niah_multikey_1")
_CPU_SAMPLES = 3
_CPU_LONGEST = 4096
_CPU_REPLY_TOKENS = 16


@dataclass(frozen=True, slots=True)
class Evaluation:
    run: Run
    score: Score
    report: Path

    def __str__(self) -> str:
        return str(self.score)


@dataclass(frozen=True, slots=True)
class _Plan:
    tasks: list[str]
    samples: int
    fit: Fit
    scoring: ScoreOptions


def evaluate(
    model: ModelLike,
    out: StrPath,
    *,
    tasks: str | Sequence[str] | None = None,
    suite: str | None = None,
    lengths: Lengths | None = None,
    samples: int | None = None,
    calibrate: bool = True,
    options: RunOptions | None = None,
    workers: int | None = None,
    **more: Any,
) -> Evaluation:
    """Measure a model's effective length. `out` gets `data/`, the run and `report.html`. It resumes.

    By keyword it also takes the fields of `Settings` (rows) and `RunOptions` (requests), and the options of
    `score`. The tokenizer and lengths default to the model's own.
    """
    folder = Path(out)
    if workers is not None:
        check_whole("--workers", workers, 1, MAX_WORKERS)
    plan = _plan(model, folder, tasks, suite, lengths, samples, calibrate, options, more, dry_run=False)
    fit = plan.fit
    with open_session(folder, model, fit.options) as session:
        dataset = generate(
            folder / DATA,
            tasks=plan.tasks,
            lengths=fit.lengths,
            samples=plan.samples,
            settings=fit.settings,
            workers=workers,
        )
        send_dataset(session, dataset)
        result = score(folder, **plan.scoring)
        return Evaluation(session.run, result, report(result, folder / REPORT))


def estimate_evaluation(
    model: ModelLike,
    out: StrPath | None = None,
    *,
    tasks: str | Sequence[str] | None = None,
    suite: str | None = None,
    lengths: Lengths | None = None,
    samples: int | None = None,
    calibrate: bool = True,
    options: RunOptions | None = None,
    **more: Any,
) -> Estimate:
    """What `evaluate` with the same arguments would send and cost. Nothing is sent or written."""
    folder = None if out is None else Path(out)
    plan = _plan(model, folder, tasks, suite, lengths, samples, calibrate, options, more, dry_run=True)
    settings, loaded = plan.fit.settings, load_model(model, plan.fit.options)
    finished = finished_rows(out, loaded, None)
    loads = list(plan.fit.unsent)
    for task in plan.tasks:
        sample = shortest_row(task, settings)
        for length in plan.fit.lengths:
            reserve = sample.reserve if settings.reserve is None else settings.reserve
            reserve += settings.extra_reserve.get(length, 0)
            request = loaded.request(
                replace(sample, length=length, reserve=reserve, input_tokens=length - reserve)
            )
            if left := plan.samples * len(settings.depths or [0]) - finished[task, length]:
                loads.append(Load(length, left, Usage(request.tokens, request.max_tokens)))
    notes = [f"Tasks: {', '.join(plan.tasks)}; --samples {plan.samples}."]
    if finished:
        notes.append(f"Rows already finished, and left out: {finished.total():,}.")
    return price_loads(loaded, loads, notes)


def _plan(
    model: ModelLike,
    folder: Path | None,
    tasks: str | Sequence[str] | None,
    suite: str | None,
    lengths: Lengths | None,
    samples: int | None,
    calibrate: bool,
    options: RunOptions | None,
    more: Mapping[str, Any],
    *,
    dry_run: bool,
) -> _Plan:
    rows, options, scoring = by_stage(more, options)
    loaded = load_model(model, options)
    names = select_tasks(tasks, suite)
    small = isinstance(loaded, LocalModel) and loaded.device == "cpu"
    defaults = samples is None or lengths is None or (tasks is None and suite is None)
    if small:
        if tasks is None and suite is None:
            names, options = list(_CPU_TASKS), _short_replies(loaded, options)
        samples = _CPU_SAMPLES if samples is None else samples
        lengths = lengths or auto_lengths(min(loaded.window or _CPU_LONGEST, _CPU_LONGEST))
    samples = default_samples(len(names)) if samples is None else samples
    check_whole("--samples", samples, 1, MAX_ROWS)
    if folder and (header := begun_header(folder)):
        wanted = {"tasks": sorted(names), "samples": samples}
        had = {"tasks": sorted(header.dataset.get("tasks", [])), "samples": header.dataset.get("samples")}
        refuse_changes(folder, had, wanted, "the dataset's ")
    fit = fit_model(
        model,
        folder,
        tasks=names,
        lengths=lengths,
        given=rows,
        options=options,
        calibrate=calibrate,
        dry_run=dry_run,
    )
    if small and defaults:
        log.info(
            "no GPU, so the defaults are small. Using --tasks %s --lengths %s --samples %d%s",
            *(",".join(names), ",".join(map(str, fit.lengths)), samples),
            f" --max-tokens {options.max_tokens}" if options.max_tokens else "",
        )
    return _Plan(names, samples, fit, scoring)


def _short_replies(model: Model, options: RunOptions) -> RunOptions:
    """After a pre-filled prefix the answer comes at once, and the rest is chatter at 20 tokens a second."""
    if options.max_tokens or model.thinking_tokens or model.format.prefix != "prefill":
        return options
    return replace(options, max_tokens=_CPU_REPLY_TOKENS)
