"""Define `evaluate`, `probe` and their dry runs. All take one path: plans, the orchestrator, the report."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Unpack, overload

from ..formats.run_folder import REPORT
from ..formats.runs import Run
from ..models.choosing import ModelLike
from ..options.keywords import checked, only
from ..options.table import RunOptions
from ..probing.forecast import Forecast
from ..reporting.gate import Gate
from ..reporting.leaderboard import Leaderboard, compare
from ..results.score import Score
from ..runner.estimates import CostEstimate
from ..scorers.sequential import ERROR_RATE
from ..util.errors import InputError, WorkError
from ..util.files import StrPath, local_path
from ..util.lengths import Lengths
from .dry_runs import DryRuns, dry_runs
from .entries import Models, is_list, make_plans
from .keywords import EvalKeywords, ProbeKeywords
from .orchestrator import carry_out
from .plans.full_run import FullRun
from .plans.plan import Plan
from .plans.probe import Probe
from .plans.replay import GATE_LIMITS, Replay
from .reporting import report, write_change_report

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Evaluation:
    """`evaluate` returns this for one model. It prints as the verdict."""

    run: Run
    score: Score
    report: Path
    gate: Gate | None = None
    """With `like`, it is the comparison with that run."""

    def __str__(self) -> str:
        return f"{self.score}\n\n{self.gate}" if self.gate else str(self.score)

    def _repr_html_(self) -> str:
        return self.score._repr_html_()


@dataclass(frozen=True, slots=True)
class Comparison:
    """`evaluate` and `probe` return this for a list of models. It prints as the leaderboard."""

    scores: dict[str, Score]
    """They are keyed by label, in the order given."""
    errors: dict[str, str]
    """Each says why a model's run stopped, for those whose endpoint failed."""
    leaderboard: Leaderboard
    report: Path

    def to_json(self) -> list[dict[str, Any]]:
        return self.leaderboard.to_json()

    def _repr_html_(self) -> str:
        return self.leaderboard._repr_html_()

    def __str__(self) -> str:
        return str(self.leaderboard)


def measure(
    kind: type[Plan],
    model: ModelLike | Models,
    out: StrPath,
    options: RunOptions | None,
    keywords: Mapping[str, Any],
) -> Comparison:
    """Plan each model's run, carry the plans out, and write the report."""
    folder = local_path(out)
    plans = make_plans(_kind_of_plan(kind, model, keywords), model, folder, options, keywords)
    if plans.several:
        log.info("%s", plans.basis)
    scores = carry_out(plans)
    errors = {label: str(plan.error) for label, plan in plans.by_label.items() if plan.error}
    label, plan = next(iter(plans.by_label.items()))
    against = plan.baseline_keywords() if isinstance(plan, Replay) else {}
    board, page = compare(scores.values(), at=plans.require, **against), folder / REPORT
    if board.gate:
        write_change_report(board.gate, scores[label], page)
    else:
        report(scores.values(), page, at=plans.require)
    return Comparison(scores, errors, board, page)


def dry_run(
    kind: type[Plan],
    model: ModelLike | Models,
    out: StrPath | None,
    options: RunOptions | None,
    keywords: Mapping[str, Any],
) -> CostEstimate | Forecast | DryRuns:
    """Plan each model's run, and return the bills without sending anything."""
    folder = None if out is None else local_path(out)
    bills = dry_runs(make_plans(_kind_of_plan(kind, model, keywords), model, folder, options, keywords))
    return bills if is_list(model) else next(iter(bills.models.values()))


def _kind_of_plan(kind: type[Plan], model: ModelLike | Models, keywords: Mapping[str, Any]) -> type[Plan]:
    """Return `Replay` if `like` names an earlier run, and otherwise the command's own kind."""
    if keywords.get("like") is None:
        if checked(only(keywords, *GATE_LIMITS), *GATE_LIMITS):
            raise InputError("--detect and --max-kl need the earlier run: add --like RUN")
        return kind
    if kind is not FullRun or is_list(model):
        raise InputError("--like is for `eval` of one model")
    return Replay


def _only_score(result: Comparison) -> Score:
    """Return a lone model's score, or raise its error. Its report is written either way."""
    if result.errors:
        raise WorkError(*result.errors.values())
    return next(iter(result.scores.values()))


@overload
def evaluate(model: ModelLike, out: StrPath, **more: Unpack[EvalKeywords]) -> Evaluation: ...
@overload
def evaluate(model: Models, out: StrPath, **more: Unpack[EvalKeywords]) -> Comparison: ...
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
    `score`. The tokenizer and lengths default to the model's own. With `like`, it asks exactly the rows of
    that earlier run, and the result's `gate` compares the two, under `detect` and `max_kl` as in `compare`.

    A list of models, each a name or a mapping with its own options, runs side by side under one `max_cost`.
    """
    more |= {"tasks": tasks, "suite": suite, "lengths": lengths, "samples": samples, "calibrate": calibrate}
    result = measure(FullRun, model, out, options, more | {"workers": workers})
    if is_list(model):
        return result
    score = _only_score(result)
    return Evaluation(score.run, score, result.report, result.leaderboard.gate)


@overload
def estimate_evaluation(
    model: ModelLike, out: StrPath | None = None, **more: Unpack[EvalKeywords]
) -> CostEstimate: ...
@overload
def estimate_evaluation(
    model: Models, out: StrPath | None = None, **more: Unpack[EvalKeywords]
) -> DryRuns: ...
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
) -> CostEstimate | Forecast | DryRuns:
    """Return what `evaluate` with the same arguments would send and cost. Nothing is sent or written."""
    more |= {"tasks": tasks, "suite": suite, "lengths": lengths, "samples": samples, "calibrate": calibrate}
    return dry_run(FullRun, model, out, options, more)


@overload
def probe(model: ModelLike, out: StrPath, **more: Unpack[ProbeKeywords]) -> Score: ...
@overload
def probe(model: Models, out: StrPath, **more: Unpack[ProbeKeywords]) -> Comparison: ...
def probe(
    model: ModelLike | Models,
    out: StrPath,
    *,
    tasks: str | Sequence[str] | None = None,
    suite: str | None = None,
    lengths: Lengths | None = None,
    samples: int | None = None,
    refine: int = 0,
    error_rate: float = ERROR_RATE,
    precision: float | None = None,
    require: int | str | None = None,
    calibrate: bool = True,
    options: RunOptions | None = None,
    **more: Any,
) -> Score | Comparison:
    """Find a model's effective length with few tokens. `out` gets an ordinary run and `report.html`.

    It takes the arguments of `evaluate`, and resumes like it. `samples` is the most rows for each task and
    length. `refine` halves the gap between the last pass and the first fail so many times. With `max_cost`
    it spends that budget on a narrow estimate, and with `precision` it stops once the estimate's high end is
    at most so many times its low end. With `require` it decides only whether that length is effective.
    A list of models shares one `max_cost`, which moves from those that are decided to those that are not.
    """
    more |= {"tasks": tasks, "suite": suite, "lengths": lengths, "samples": samples, "calibrate": calibrate}
    more |= {"refine": refine, "error_rate": error_rate, "precision": precision, "require": require}
    result = measure(Probe, model, out, options, more)
    return result if is_list(model) else _only_score(result)


@overload
def estimate_probe(model: ModelLike, **more: Unpack[ProbeKeywords]) -> Forecast: ...
@overload
def estimate_probe(model: Models, **more: Unpack[ProbeKeywords]) -> DryRuns: ...
def estimate_probe(
    model: ModelLike | Models,
    *,
    tasks: str | Sequence[str] | None = None,
    suite: str | None = None,
    lengths: Lengths | None = None,
    samples: int | None = None,
    refine: int = 0,
    error_rate: float = ERROR_RATE,
    precision: float | None = None,
    require: int | str | None = None,
    calibrate: bool = True,
    options: RunOptions | None = None,
    **more: Any,
) -> CostEstimate | Forecast | DryRuns:
    """Return what a new `probe` with the same arguments would cost, and the range that it can buy."""
    more |= {"tasks": tasks, "suite": suite, "lengths": lengths, "samples": samples, "calibrate": calibrate}
    more |= {"refine": refine, "error_rate": error_rate, "precision": precision, "require": require}
    return dry_run(Probe, model, None, options, more)
