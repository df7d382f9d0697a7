"""From `probe`'s arguments to its tasks, lengths, row settings and test, checked before any request."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from ..api.stages import by_stage
from ..generators.checks import check_whole
from ..generators.registry import get_task, select_tasks
from ..generators.settings import Settings
from ..models.model import Model, ModelLike
from ..models.prices import Usage
from ..options.table import RunOptions
from ..results.criteria import criteria_from
from ..results.rounds import ProbeRecord
from ..runner.row_plan import Fit, fit_model
from ..util.errors import InputError
from ..util.lengths import Lengths

_MOST_REFINEMENTS = 8


@dataclass(frozen=True, slots=True)
class Setup:
    fit: Fit
    record: ProbeRecord
    most_rounds: int | None

    @property
    def scores(self) -> int:
        """In one round."""
        return len(self.record.tasks) * self.record.depths

    @property
    def rows(self) -> int:
        """In one round."""
        return len(self.record.tasks) * self.record.rows

    @property
    def dataset(self) -> dict[str, Any]:
        return {"tasks": self.record.tasks, "lengths": self.record.lengths, **asdict(self.fit.settings)}

    def settings_at(self, length: int) -> Settings:
        """A length between two planned ones keeps the reserve of the shorter."""
        settings = self.fit.settings
        planned = max(n for n in self.record.lengths if n <= length)
        return replace(settings, extra_reserve={length: settings.extra_reserve.get(planned, 0)})

    def reply_limit(self, model: Model) -> int:
        return max(model.reply_limit(get_task(task).reply_tokens) for task in self.record.tasks)

    def round_cost(self, model: Model, length: int, reply_tokens: int) -> float:
        """In dollars under a cap. Otherwise only ratios matter, and tokens will do."""
        if model.price is None or model.options.max_cost is None:
            return self.rows * length
        return self.rows * model.price.cost(Usage(length, reply_tokens))


def set_up(
    model: ModelLike,
    folder: Path | None,
    tasks: str | Sequence[str] | None,
    suite: str | None,
    lengths: Lengths | None,
    samples: int | None,
    refine: int,
    error_rate: float,
    calibrate: bool,
    options: RunOptions | None,
    more: Mapping[str, Any],
) -> Setup:
    """With no folder it is a dry run, which sends nothing."""
    rows, options, scoring = by_stage(more, options)
    criteria = criteria_from(scoring)
    for name in ("threshold", "margin", "floor"):
        if not 0.01 <= getattr(criteria, name) <= 0.99:
            raise InputError(f"no number of rows can decide a --{name} of 0 or 1: give one from 0.01 to 0.99")
    if not (isinstance(error_rate, float) and 0.0001 <= error_rate <= 0.25):
        raise InputError(f"--error-rate must be from 0.0001 to 0.25, not {error_rate}")
    check_whole("--refine", refine, 0, _MOST_REFINEMENTS)
    if samples is not None:
        check_whole("--samples", samples, 1, 10**6)
    names = select_tasks(tasks, suite)
    fit = fit_model(
        model,
        folder,
        tasks=names,
        lengths=lengths,
        given=rows,
        options=options,
        calibrate=calibrate,
        dry_run=folder is None,
    )
    shared = max(fit.settings.questions_per_context, *(get_task(n).questions_per_context for n in names))
    record = ProbeRecord(
        tasks=tuple(names),
        lengths=tuple(fit.lengths),
        refine=refine,
        error_rate=error_rate,
        criteria=criteria,
        depths=len(fit.settings.depths or [0]),
        shared=shared,
    )
    return Setup(fit, record, samples and max(samples // shared, 1))
