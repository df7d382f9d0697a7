"""From `probe`'s arguments to its tasks, lengths, row settings and test, checked before any request."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ..generators.checks import knobs_of
from ..generators.registry import get_task
from ..generators.settings import Settings
from ..generators.versions import settings_record, task_for
from ..models.model import Model
from ..models.prices import Usage
from ..results.criteria import Criteria
from ..results.rounds import ProbeRecord
from ..runner.row_plan import RowPlan
from ..scorers.sequential import ERROR_RATE
from ..util.errors import InputError


@dataclass(frozen=True, slots=True)
class ProbeSetup:
    row_plan: RowPlan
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
        settings = settings_record(self.row_plan.settings, self.record.tasks)
        return {"tasks": self.record.tasks, "lengths": self.record.lengths, **settings}

    def settings_at(self, length: int) -> Settings:
        """A length between two planned ones keeps the reserve of the shorter."""
        settings = self.row_plan.settings
        planned = max(n for n in self.record.lengths if n <= length)
        return replace(settings, extra_reserve={length: settings.extra_reserve.get(planned, 0)})

    def reply_limit(self, model: Model) -> int:
        settings = self.row_plan.settings
        tasks = (task_for(name, settings) for name in self.record.tasks)
        return max(model.reply_limit(task.reply_budget(knobs_of(task, settings))) for task in tasks)

    def round_cost(self, model: Model, length: int, reply_tokens: int) -> float:
        """In dollars under a cap. Otherwise only ratios matter, and tokens will do."""
        if model.price is None or model.options.max_cost is None:
            return self.rows * length
        return self.rows * model.price.cost(Usage(length, reply_tokens))


def check_bars(criteria: Criteria) -> None:
    for name in ("threshold", "margin", "floor"):
        if not 0.01 <= getattr(criteria, name) <= 0.99:
            raise InputError(f"no number of rows can decide a --{name} of 0 or 1: give one from 0.01 to 0.99")


def set_up(tasks: Sequence[str], rows: RowPlan, criteria: Criteria, given: Mapping[str, Any]) -> ProbeSetup:
    shared = max(rows.settings.questions_per_context, *(get_task(n).questions_per_context for n in tasks))
    record = ProbeRecord(
        tasks=tuple(tasks),
        lengths=tuple(rows.lengths),
        refine=given.get("refine", 0),
        error_rate=given.get("error_rate", ERROR_RATE),
        criteria=criteria,
        depths=len(rows.settings.depths or [0]),
        shared=shared,
    )
    samples = given.get("samples")
    return ProbeSetup(rows, record, samples and max(samples // shared, 1))
