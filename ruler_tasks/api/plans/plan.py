"""Define what all plans share: the checks before any request, the steps, and the score at the end."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, cast

from ...formats.run_folder import StoredRun, check_folder, read_stored
from ...formats.runs import PlannedCell
from ...generators.haystacks.questions import has_own_questions
from ...generators.registry import get_task
from ...generators.row import Row
from ...generators.rows import make_rows, questions_in_context
from ...generators.settings import Settings, auto_limit
from ...models.choosing import ModelLike, load_model
from ...options.keywords import checked, only, run_options
from ...options.table import RUN_GROUPS, RunOptions
from ...probing.forecast import Forecast
from ...probing.funding import Bid
from ...probing.questions import (
    CacheHits,
    best_questions,
)
from ...results.criteria import ScoreOptions, criteria_from
from ...results.score import Score
from ...results.scoring import score
from ...runner.budget import Allowance
from ...runner.estimates import CostEstimate, Load, bare_loads
from ...runner.resuming import check_resume
from ...runner.session import Session, open_session, spent_in
from ...runner.summary import log_summary
from ...sizing.row_plan import RowPlan, draft_rows
from ...sizing.sizer import size_rows
from ...util.errors import OverBudgetError, WorkError
from ...util.logs import ProgressBar

_USUAL_REPLY = 50  # tokens, besides about a quarter of the room to think


class Plan(ABC):
    """A plan takes one model to its score. Making one checks everything, and sends and writes nothing."""

    option_group: ClassVar[str]
    tasks: list[str]
    rows: RowPlan

    def __init__(
        self, model: ModelLike, folder: Path | None, options: RunOptions | None, keywords: Mapping[str, Any]
    ) -> None:
        keywords, usual = dict(keywords), vars(Settings())
        chosen = vars(keywords.pop("settings", None) or Settings())
        keywords = {name: value for name, value in chosen.items() if value != usual[name]} | keywords
        groups = ("selection", "rows", "verdict", "calibrate", "require", *RUN_GROUPS, self.option_group)
        self.given = checked(keywords, *groups)
        self.criteria = criteria_from(cast(ScoreOptions, only(self.given, "verdict")))
        self.model = load_model(model, run_options(options, only(keywords, *RUN_GROUPS)))
        if folder:
            check_folder(folder)
        self.stored = StoredRun(folder) if self.model.options.fresh else read_stored(folder)
        self._draft()
        check_resume(self.stored, self.model, *self._records())
        self.allowance = Allowance(self.model.cap)
        self.session: Session | None = None
        self.error: WorkError | None = None
        self.spent = spent_in(self.stored, self.model)
        """It has the dollars as the cap counts them, up to the end of the last step."""
        self.stack = ExitStack()
        """It holds the run open, from its first step until the caller closes it."""
        self._tries, self._unspent = 0, 0.0

    @property
    def folder(self) -> Path:
        assert self.stored.folder, "only a dry run has no folder"
        return self.stored.folder

    @property
    def left_of_cap(self) -> float:
        """Return the dollars that the model's own cap leaves."""
        cap = self.model.cap
        return math.inf if cap is None else cap - self.spent

    @abstractmethod
    def bill(self, share: float | None = None) -> CostEstimate | Forecast:
        """Return what is still to be sent and its cost, given this share of a cap."""

    def check(self) -> None:  # noqa: B027
        """Refuse what only a dry run may do."""

    @property
    def expected_cost(self) -> float:
        """Return the dollars that the rows still to be sent should cost. A probe has no fixed rows."""
        return 0.0

    @property
    def price_to_beat(self) -> float:
        """Return the price of one request of the required length, once the model is known to pass there."""
        return math.inf

    def next_step(self, left: float, price_to_beat: float = math.inf) -> Bid | None:
        """Offer to send what is planned: at first, and twice more if other runs leave money over."""
        stopped_short = isinstance(self.error, OverBudgetError) or (
            not self.error and self.session and self.session.stopped == "budget"
        )
        if self._tries and not (stopped_short and left > self._unspent + 1e-9 and self._tries < 3):
            return None
        if self._tries == 2:  # remainders that are too small to share may together pay for a few more rows
            return Bid(left, self.spent)
        return Bid(self._need() if left < math.inf else 0.0, self.spent, divisible=True)

    def take(self, bid: Bid, bar: ProgressBar) -> None:
        """Take a step within the allowance. Calibration is the first thing to cost money."""
        self.error, self._tries = None, self._tries + 1
        try:
            if self.session is None:
                self.rows = self._sized(self.allowance)
            self._send(self._open(), bid, bar)
        except WorkError as error:
            self.error = error
        finally:
            if self.session:
                self.spent = self.session.spent or 0.0
            else:
                self.spent = spent_in(read_stored(self.folder), self.model)
            self._unspent = (self.allowance.dollars or 0.0) - self.spent

    def finish(self, left: float) -> Score:
        """Score the run, however early it stopped. `left` is what remains of the cap on all models."""
        session = self._open()
        if self.error:
            session.stop(self.error)
        if not session.header.cells:
            session.plan(PlannedCell(task=task, length=self.rows.lengths[0], rows=1) for task in self.tasks)
        by_own_cap = session.stopped == "budget" and self.left_of_cap < left - 1e-9
        session.update(own_cap=self.model.options.max_cost if by_own_cap else None)
        log_summary(session)
        return self._score(session)

    def _score(self, session: Session) -> Score:
        scored = score(session.run, **cast(ScoreOptions, only(self.given, "verdict")))
        return replace(scored, required=self.given.get("require"))

    def _draft_rows(self, given: Mapping[str, Any], usual: int | str) -> RowPlan:
        """Draft the rows.

        `auto` questions become 1 where no cache can pay, and a begun run keeps its choice.
        """
        begun = self.stored.header and self.stored.header.dataset.get("questions_per_context", 1)
        wanted = given.get("questions_per_context", begun or usual)
        if auto_limit(wanted) and begun and (begun == 1 or auto_limit(begun)):
            wanted = begun
        rows = draft_rows(self.model, self.stored, self.tasks, {**given, "questions_per_context": wanted})
        if auto_limit(wanted) and not begun and self._best_questions(rows, CacheHits()) == 1:
            return replace(rows, settings=replace(rows.settings, questions_per_context=1))
        return rows

    def _best_questions(self, rows: RowPlan, hits: CacheHits) -> int:
        top, settings = self.given.get("require", rows.lengths[-1]), rows.settings
        top = min(max(top, rows.lengths[0]), rows.lengths[-1])
        fits = [questions_in_context(task, top, settings) for task in self.tasks]
        reply_tokens = self.model.reply_limit(0) // 4 + _USUAL_REPLY
        return best_questions(self.model, top, reply_tokens, fits, hits)

    def _question_rows(self, count: int) -> Iterator[Row]:
        """Yield the first rows of the user's own questions, if there are any. The bar is set from these."""
        settings, length = self.rows.settings, self.rows.lengths[0]
        if has_own_questions(settings.qa_source):
            for task in (task for task in self.tasks if get_task(task).needs_questions):
                yield from make_rows(task, length, range(count), settings)

    def _bare_loads(self, count: int) -> list[Load]:
        return bare_loads(self.model, self._question_rows(count), self.stored)

    def _open(self) -> Session:
        if self.session is None:
            dataset, probe = self._records()
            self.session = self.stack.enter_context(
                open_session(self.folder, self.model, dataset=dataset, probe=probe, allowance=self.allowance)
            )
        return self.session

    def _sized(self, allowance: Allowance | None = None) -> RowPlan:
        return size_rows(self.model, self.stored, self.tasks, self.given, self.rows, allowance)

    @abstractmethod
    def _draft(self) -> None:
        """Choose the tasks, and the rows as they are before calibration."""

    @abstractmethod
    def _records(self) -> tuple[Mapping[str, Any], Mapping[str, Any] | None]:
        """Return the dataset's settings and the probe's, as a resume must repeat them."""

    @abstractmethod
    def _need(self) -> float:
        """Return this run's weight when a cap is shared out."""

    @abstractmethod
    def _send(self, session: Session, bid: Bid, bar: ProgressBar) -> None: ...
