"""`probe`: find the effective length by sampling each length only until it is decided."""

import logging
from collections.abc import Sequence
from typing import Any, cast

from tqdm import tqdm
from tqdm.contrib.logging import logging_redirect_tqdm

from ..formats.runs import PlannedCell
from ..models.choosing import ModelLike
from ..models.model import Model
from ..options.keywords import only
from ..options.table import RunOptions
from ..probing.forecast import Forecast, forecast
from ..probing.sampler import Sampler
from ..probing.setup import ProbeSetup, check_bars, set_up
from ..reporting.page import REPORT, report
from ..results.criteria import ScoreOptions, criteria_from
from ..results.result import Score
from ..results.verdict import score
from ..runner.session import open_session
from ..runner.summary import summarise
from ..scorers.sequential import ERROR_RATE
from ..util.files import StrPath, local_path
from ..util.lengths import Lengths, parse_length
from .plan import make_plan

log = logging.getLogger(__name__)


def probe(
    model: ModelLike,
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
) -> Score:
    """Find a model's effective length with few tokens. `out` gets an ordinary run and `report.html`.

    It takes the arguments of `evaluate`, and resumes like it. `samples` is the most rows for each task and
    length. `refine` halves the gap between the last pass and the first fail so many times. With `max_cost`
    it spends that budget on a narrow estimate, and with `precision` it stops once the estimate's high end is
    at most so many times its low end. With `require` it decides only whether that length is effective.
    """
    named: dict[str, Any] = {
        "tasks": tasks,
        "suite": suite,
        "lengths": lengths,
        "samples": samples,
        "calibrate": calibrate,
    }
    named |= {"refine": refine, "error_rate": error_rate, "precision": precision}
    loaded, setup = _plan(model, out, options, named | more, require)
    folder = local_path(out)
    if loaded.options.batch:
        log.warning("warning: each round waits for a batch of its own, so a probe with --batch can take days")
    with (
        open_session(folder, loaded, dataset=setup.dataset, probe=setup.fixed) as session,
        logging_redirect_tqdm([logging.getLogger("ruler_tasks")]),
    ):
        with tqdm(desc="probing", unit="tok", unit_scale=True, mininterval=0.5) as bar:
            Sampler(session, setup, bar).run()
        if not session.predictions:
            session.plan(
                PlannedCell(task=t, length=setup.row_plan.lengths[0], rows=1) for t in setup.record.tasks
            )
        for line in summarise(session):
            log.info("%s", line)
        result = score(session.run)
        report(result, folder / REPORT)
    return result


def estimate_probe(
    model: ModelLike,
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
) -> Forecast:
    """What a new `probe` with the same arguments would cost, and the range that it can buy."""
    named: dict[str, Any] = {
        "tasks": tasks,
        "suite": suite,
        "lengths": lengths,
        "samples": samples,
        "calibrate": calibrate,
    }
    named |= {"refine": refine, "error_rate": error_rate, "precision": precision}
    return forecast(*_plan(model, None, options, named | more, require))


def _plan(
    model: ModelLike,
    out: StrPath | None,
    options: RunOptions | None,
    keywords: dict[str, Any],
    require: int | str | None,
) -> tuple[Model, ProbeSetup]:
    """With no folder it is a dry run, which sends nothing."""
    criteria = criteria_from(cast(ScoreOptions, only(keywords, "verdict")))
    check_bars(criteria)
    required = None if require is None else parse_length(require)
    plan = make_plan(model, out, options, keywords, probing=True, dry_run=out is None)
    return plan.model, set_up(plan.model, plan.tasks, plan.rows, criteria, plan.given | {"require": required})
