"""From `probe`'s arguments to its tasks, lengths, row settings and test, checked before any request."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from ..generators.checks import knobs_of
from ..generators.registry import get_task
from ..generators.settings import Settings
from ..generators.versions import settings_record, task_for
from ..models.model import Model
from ..models.prices import Price, Usage
from ..results.criteria import Criteria
from ..results.rounds import ProbeRecord
from ..runner.row_plan import RowPlan
from ..scorers.sequential import ERROR_RATE
from ..util.errors import InputError

_MAY_CHANGE = ("alone", "precision", "require", "budgeted", "added")
_QUESTION_TOKENS = 128


@dataclass(frozen=True, slots=True)
class ProbeSetup:
    row_plan: RowPlan
    record: ProbeRecord
    most_rounds: int | None
    budget: float | None

    @property
    def scores(self) -> int:
        """In one round."""
        return len(self.record.tasks) * self.record.depths

    @property
    def rows(self) -> int:
        """In one round."""
        return sum(map(self.record.rows, self.record.tasks))

    @property
    def dataset(self) -> dict[str, Any]:
        settings = settings_record(self.row_plan.settings, self.record.tasks)
        return {"tasks": self.record.tasks, "lengths": self.record.lengths, **settings}

    @property
    def fixed(self) -> dict[str, Any]:
        """The part of the record that a resume must repeat."""
        return {name: value for name, value in asdict(self.record).items() if name not in _MAY_CHANGE}

    def continuing(self, begun: ProbeRecord | None) -> "ProbeSetup":
        """A begun probe keeps the shape of its rounds, and the lengths that it was once required to judge."""
        if begun is None:
            return self
        added = tuple(sorted({*begun.added, *self.record.added}))
        return replace(self, record=replace(self.record, alone=begun.alone, added=added))

    def sharing(self, questions: int) -> "ProbeSetup":
        """As if `--questions-per-context` were this."""
        return replace(self, record=replace(self.record, **_sharing(self.record.tasks, questions)))

    def settings_at(self, length: int) -> Settings:
        """A length between two planned ones keeps the shorter's reserve, and no less room than the longer."""
        settings, planned = self.row_plan.settings, self.record.lengths
        reserve = settings.extra_reserve.get(max(n for n in planned if n <= length), 0)
        if longer := min((n for n in planned if n > length), default=None):
            reserve = max(reserve, settings.extra_reserve.get(longer, 0) - (longer - length))
        return replace(settings, extra_reserve={length: reserve})

    def reply_limit(self, model: Model) -> int:
        settings = self.row_plan.settings
        tasks = (task_for(name, settings) for name in self.record.tasks)
        return max(model.reply_limit(task.reply_budget(knobs_of(task, settings))) for task in tasks)

    def round_price(self, price: Price, length: int, reply_tokens: int, *, cached: bool = True) -> float:
        """With `cached`, all but the first question on a context read it from the provider's cache."""
        again = (self.rows - self.scores) * cached
        whole = Usage(length, reply_tokens)
        repeated = replace(whole, cached=max(length - _QUESTION_TOKENS, 0))
        return (self.rows - again) * price.cost(whole) + again * price.cost(repeated)

    def round_cost(self, model: Model, length: int, reply_tokens: int, *, cached: bool = True) -> float:
        """In dollars under a cap. Otherwise only ratios matter, and tokens will do."""
        if model.price is None or self.budget is None:
            return self.rows * length
        return self.round_price(model.price, length, reply_tokens, cached=cached)


def check_bars(criteria: Criteria) -> None:
    for name in ("threshold", "margin", "floor"):
        if not 0.01 <= getattr(criteria, name) <= 0.99:
            raise InputError(f"no number of rows can decide a --{name} of 0 or 1: give one from 0.01 to 0.99")


def set_up(
    model: Model, tasks: Sequence[str], rows: RowPlan, criteria: Criteria, given: Mapping[str, Any]
) -> ProbeSetup:
    require = given.get("require")
    if require and require > max(model.window or require, rows.lengths[-1]):
        require = None
    record = ProbeRecord(
        tasks=tuple(tasks),
        lengths=tuple(rows.lengths),
        refine=given.get("refine", 0),
        error_rate=given.get("error_rate", ERROR_RATE),
        criteria=criteria,
        depths=len(rows.settings.depths or [0]),
        precision=given.get("precision"),
        require=require,
        budgeted=model.options.max_cost is not None,
        added=(require,) if require and require > rows.lengths[0] and require not in rows.lengths else (),
        **_sharing(tasks, rows.settings.questions_per_context),
    )
    samples = given.get("samples")
    return ProbeSetup(rows, record, samples and max(samples // record.shared, 1), model.options.max_cost)


def _sharing(tasks: Sequence[str], questions: int) -> dict[str, Any]:
    groups = {
        t.name: max(questions if t.can_share else 1, t.questions_per_context) for t in map(get_task, tasks)
    }
    shared = max(questions, *groups.values())
    return {"shared": shared, "alone": tuple(name for name, size in groups.items() if size == 1 < shared)}
