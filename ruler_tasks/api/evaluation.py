"""`evaluate`: generate, run, score and report in one call, with the choices made from the model."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, overload

from ..formats.run_folder import REPORT
from ..formats.runs import Run
from ..models.choosing import ModelLike
from ..options.table import RunOptions
from ..reporting.page import report
from ..results.result import Score
from ..runner.estimates import CostEstimate
from ..runner.running import send_dataset
from ..util.files import StrPath, local_path
from ..util.lengths import Lengths
from .dry_runs import DryRuns, dry_runs
from .entries import Models, are_several, make_plans
from .plan import keywords_of, make_plan, open_alone, size_plan
from .several import evaluate_several
from .side_by_side import Comparison


@dataclass(frozen=True, slots=True)
class Evaluation:
    run: Run
    score: Score
    report: Path

    def __str__(self) -> str:
        return str(self.score)

    def _repr_html_(self) -> str:
        return self.score._repr_html_()


@overload
def evaluate(model: ModelLike, out: StrPath, **more: Any) -> Evaluation: ...
@overload
def evaluate(model: Models, out: StrPath, **more: Any) -> Comparison: ...
def evaluate(
    model: ModelLike | Models,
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
) -> Evaluation | Comparison:
    """Measure a model's effective length. `out` gets `data/`, the run and `report.html`. It resumes.

    By keyword it also takes `settings` or its fields, those of `RunOptions`, and the options of
    `score`. The tokenizer and lengths default to the model's own.

    A list of models, each a name or a mapping with its own options, runs side by side under one `max_cost`.
    """
    keywords, folder = keywords_of(locals()), local_path(out)
    if are_several(model):
        return evaluate_several(make_plans(model, folder, options, keywords, probing=False), folder)
    with open_alone(make_plan(model, folder, options, keywords)) as (plan, session):
        send_dataset(session, plan.generate())
        result = plan.conclude(session)
        return Evaluation(session.run, result, report(result, folder / REPORT, at=plan.given.get("require")))


@overload
def estimate_evaluation(model: ModelLike, out: StrPath | None = None, **more: Any) -> CostEstimate: ...
@overload
def estimate_evaluation(model: Models, out: StrPath | None = None, **more: Any) -> DryRuns: ...
def estimate_evaluation(
    model: ModelLike | Models,
    out: StrPath | None = None,
    *,
    tasks: str | Sequence[str] | None = None,
    suite: str | None = None,
    lengths: Lengths | None = None,
    samples: int | None = None,
    calibrate: bool = True,
    options: RunOptions | None = None,
    **more: Any,
) -> CostEstimate | DryRuns:
    """What `evaluate` with the same arguments would send and cost. Nothing is sent or written."""
    keywords, folder = keywords_of(locals()), None if out is None else local_path(out)
    if are_several(model):
        return dry_runs(make_plans(model, folder, options, keywords, probing=False))
    return size_plan(make_plan(model, folder, options, keywords), dry_run=True).bill()
