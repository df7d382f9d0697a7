"""Plan `evaluate`: write the same number of rows at every length, and then send them."""

from collections.abc import Mapping
from dataclasses import replace
from threading import Lock
from typing import Any

from ...data.generate import default_samples, generate, tasks_for
from ...formats.run_folder import DATA
from ...generators.registry import suite_settings
from ...generators.rows import make_rows, questions_in_context
from ...generators.settings import AUTO, auto_limit
from ...generators.versions import settings_record
from ...models.local import LocalModel
from ...options.keywords import only
from ...probing.funding import Bid
from ...probing.questions import (
    SURELY_CACHEABLE,
    TRIAL_QUESTIONS,
    CacheHits,
    hits_by_length,
)
from ...runner.budget import Allowance
from ...runner.estimates import CostEstimate, finished_rows, price_loads, shared_loads
from ...runner.running import send_dataset
from ...runner.session import Session
from ...sizing.calibration import shortest_row
from ...sizing.free_counts import fit_each_row
from ...sizing.row_plan import RowPlan
from ...sizing.sizer import send_unscored
from ...util.logs import ProgressBar
from .plan import Plan
from .small_test import small_test

_SHARED_CONTEXTS = 4  # for each task and length, by default
_TRIAL_INDEX = 2**24  # far from any row that is scored
_GENERATING = Lock()  # one dataset at a time already uses every core


class FullRun(Plan):
    option_group = "workers"

    def bill(self, share: float | None = None) -> CostEstimate:
        rows = self.rows if self.session else self._sized()
        settings, loads = rows.settings, [*rows.unsent, *self._bare_loads(self._rows_at(rows.lengths[0]))]
        finished = finished_rows((self.session or self.stored).predictions)
        for task in self.tasks:
            sample = shortest_row(task, settings)
            for length in rows.lengths:
                reserve = sample.reserve if settings.reserve is None else settings.reserve
                reserve += settings.extra_reserve.get(length, 0)
                request = self.model.request(
                    replace(sample, length=length, reserve=reserve, input_tokens=length - reserve)
                )
                if left := self._rows_at(length) - finished[task, length]:
                    loads += shared_loads(request, left, questions_in_context(task, length, settings))
        note = f"Tasks: {', '.join(self.tasks)}; --samples {self.given['samples']}."
        return price_loads(self.model, loads, [note], finished.total())

    def _draft(self) -> None:
        self._samples_at: Mapping[int, int] = {}
        if isinstance(self.model, LocalModel) and self.model.device == "cpu":
            self.given, self._samples_at = small_test(self.model, self.given, self.stored.header)
        self.tasks = tasks_for(*map(self.given.get, ("tasks", "suite", "qa_source")))
        self._samples = self.given.get("samples")
        self.rows = self._draft_rows(
            self.given, suite_settings(self.given.get("suite")).questions_per_context
        )
        self._choose_questions(CacheHits())

    def _choose_questions(self, hits: CacheHits) -> None:
        """Settle `auto` on one limit for the whole dataset, and with it the default number of samples."""
        settings, samples = self.rows.settings, default_samples(len(self.tasks))
        if auto_limit(settings.questions_per_context) and self.stored.header:
            samples = self.stored.header.dataset.get("samples", samples)
        elif auto_limit(settings.questions_per_context):
            limit = min(self._best_questions(self.rows, hits), max((self._samples or 64) // 2, 2))
            settings = replace(settings, questions_per_context=f"{AUTO}:{limit}" if limit > 1 else 1)
            self.rows = replace(self.rows, settings=settings)
            samples = max(samples, min(_SHARED_CONTEXTS * limit, 64)) if limit > 1 else samples
        self.given["samples"] = self._samples or samples

    def _try_cache(self, allowance: Allowance) -> CacheHits:
        """Ask one short context a few questions, to see whether the server really reads it from its cache."""
        settings = replace(self.rows.settings, questions_per_context=AUTO, depths=None)
        for length in (min(SURELY_CACHEABLE, self.rows.lengths[-1]), *self.rows.lengths):
            for task in self.tasks:
                if questions_in_context(task, length, settings) >= TRIAL_QUESTIONS:
                    rows = list(
                        make_rows(task, length, range(_TRIAL_INDEX, _TRIAL_INDEX + TRIAL_QUESTIONS), settings)
                    )
                    replies = send_unscored(
                        self.model, self.folder, self.rows.settings, self.tasks, rows, allowance
                    )
                    return hits_by_length(replies).get(length, CacheHits(0, 0))
        return CacheHits()

    def _records(self) -> tuple[Mapping[str, Any], None]:
        begun = self.stored.header.dataset if self.stored.header else {}
        chosen = {"tasks": self.tasks, "lengths": self.rows.lengths, "samples": self.given["samples"]}
        return begun | chosen | settings_record(self.rows.settings, self.tasks), None

    def _sized(self, allowance: Allowance | None = None) -> RowPlan:
        new = not self.stored.header and self.model.remote
        if allowance and new and auto_limit(self.rows.settings.questions_per_context):
            self._choose_questions(self._try_cache(allowance))
        return fit_each_row(self.model, super()._sized(allowance), self._rows_at)

    @property
    def expected_cost(self) -> float:
        return self.bill().total.expected or 0.0

    def _need(self) -> float:
        return self.bill().total.cost or 0.0

    def _send(self, session: Session, bid: Bid, bar: ProgressBar) -> None:
        rows, chosen = self.rows, only(self.given, "samples", "workers")
        with _GENERATING:
            data = generate(
                self.folder / DATA, tasks=self.tasks, lengths=rows.lengths, settings=rows.settings, **chosen
            )
        cells = [cell.first(self._rows_at(cell.length)) for cell in data.cells]
        send_dataset(session, replace(data, cells=cells), bar)

    def _rows_at(self, length: int) -> int:
        """Return the number of rows for each task."""
        samples = self._samples_at.get(length, self.given["samples"])
        return int(samples) * len(self.rows.settings.depths or [0])
