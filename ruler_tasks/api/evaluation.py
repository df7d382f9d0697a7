"""`evaluate`: generate, run, score and report in one call, with the choices made from the model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ..data.generate import generate
from ..formats.run_folder import DATA
from ..formats.runs import Run
from ..models.choosing import ModelLike
from ..models.prices import Usage
from ..options.keywords import only
from ..options.table import RunOptions
from ..reporting.page import REPORT, report
from ..results.result import Score
from ..results.verdict import score
from ..runner.calibration import shortest_row
from ..runner.estimates import CostEstimate, Load, finished_rows, price_loads
from ..runner.running import send_dataset
from ..runner.session import open_session
from ..util.files import StrPath, local_path
from ..util.lengths import Lengths
from .plan import make_plan


@dataclass(frozen=True, slots=True)
class Evaluation:
    run: Run
    score: Score
    report: Path

    def __str__(self) -> str:
        return str(self.score)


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

    By keyword it also takes `settings` or its fields, those of `RunOptions`, and the options of
    `score`. The tokenizer and lengths default to the model's own.
    """
    named = {"tasks": tasks, "suite": suite, "lengths": lengths, "samples": samples, "calibrate": calibrate}
    plan, folder = make_plan(model, out, options, {**named, "workers": workers, **more}), local_path(out)
    with open_session(folder, plan.model) as session:
        chosen = only(plan.given, "samples", "workers")
        dataset = generate(
            folder / DATA, tasks=plan.tasks, lengths=plan.rows.lengths, settings=plan.rows.settings, **chosen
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
) -> CostEstimate:
    """What `evaluate` with the same arguments would send and cost. Nothing is sent or written."""
    named = {"tasks": tasks, "suite": suite, "lengths": lengths, "samples": samples, "calibrate": calibrate}
    plan = make_plan(model, out, options, named | more, dry_run=True)
    settings, loaded, count = plan.rows.settings, plan.model, plan.given["samples"]
    finished = finished_rows(out, loaded, None)
    loads = list(plan.rows.unsent)
    for task in plan.tasks:
        sample = shortest_row(task, settings)
        for length in plan.rows.lengths:
            reserve = sample.reserve if settings.reserve is None else settings.reserve
            reserve += settings.extra_reserve.get(length, 0)
            request = loaded.request(
                replace(sample, length=length, reserve=reserve, input_tokens=length - reserve)
            )
            if left := count * len(settings.depths or [0]) - finished[task, length]:
                loads.append(Load(length, left, Usage(request.tokens, request.max_tokens)))
    notes = [f"Tasks: {', '.join(plan.tasks)}; --samples {count}."]
    if finished:
        notes.append(f"Rows already finished, and left out: {finished.total():,}.")
    return price_loads(loaded, loads, notes)
