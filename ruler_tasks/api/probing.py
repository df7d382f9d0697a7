"""`probe`: find the effective length by sampling each length only until it is decided."""

from collections.abc import Sequence
from typing import Any, overload

from tqdm import tqdm

from ..formats.run_folder import REPORT
from ..models.choosing import ModelLike
from ..options.table import RunOptions
from ..probing.forecast import Forecast, forecast
from ..probing.sampler import Sampler
from ..reporting.page import report
from ..results.result import Score
from ..scorers.sequential import ERROR_RATE
from ..util.files import StrPath, local_path
from ..util.lengths import Lengths
from ..util.logs import logs_above_bars
from .dry_runs import DryRuns, dry_runs
from .entries import Models, are_several, make_plans
from .plan import keywords_of, make_plan, open_alone, size_plan
from .several import probe_several
from .side_by_side import Comparison


@overload
def probe(model: ModelLike, out: StrPath, **more: Any) -> Score: ...
@overload
def probe(model: Models, out: StrPath, **more: Any) -> Comparison: ...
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
    keywords, folder = keywords_of(locals()), local_path(out)
    if are_several(model):
        return probe_several(make_plans(model, folder, options, keywords, probing=True), folder)
    with open_alone(make_plan(model, folder, options, keywords, probing=True)) as (plan, session):
        with logs_above_bars(), tqdm(desc="probing", unit="tok", unit_scale=True, mininterval=0.5) as bar:
            Sampler(session, plan.probe_setup, bar).run()
        result = plan.conclude(session)
        report(result, folder / REPORT)
    return result


@overload
def estimate_probe(model: ModelLike, **more: Any) -> Forecast: ...
@overload
def estimate_probe(model: Models, **more: Any) -> DryRuns: ...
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
) -> Forecast | DryRuns:
    """What a new `probe` with the same arguments would cost, and the range that it can buy."""
    keywords = keywords_of(locals())
    if are_several(model):
        return dry_runs(make_plans(model, None, options, keywords, probing=True))
    plan = size_plan(make_plan(model, None, options, keywords, probing=True), dry_run=True)
    return forecast(plan.model, plan.probe_setup)
