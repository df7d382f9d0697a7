"""Plan one model's part in `evaluate` or `probe`. A full run and a probe have the same methods."""

import logging
import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from threading import Lock
from typing import Any, ClassVar, cast

from ..data.generate import default_samples, generate, tasks_for
from ..formats.run_folder import DATA, StoredRun, check_folder, read_stored
from ..formats.runs import PlannedCell
from ..generators.haystacks.questions import has_own_questions
from ..generators.registry import get_task, suite_settings
from ..generators.row import Row
from ..generators.rows import make_rows, questions_in_context
from ..generators.settings import AUTO, Settings, auto_limit
from ..generators.versions import settings_record
from ..models.choosing import ModelLike, load_model
from ..models.local import LocalModel
from ..models.prices import Usage
from ..options.keywords import checked, only, run_options
from ..options.table import RUN_GROUPS, RunOptions
from ..probing.forecast import Forecast, forecast
from ..probing.funding import Bid
from ..probing.questions import (
    SURELY_CACHEABLE,
    TRIAL_QUESTIONS,
    CacheHits,
    best_questions,
    hits_by_length,
    is_priced,
)
from ..probing.sampler import Sampler
from ..probing.setup import ProbeSetup, check_bars, set_up
from ..results.criteria import ScoreOptions, criteria_from
from ..results.score import Score
from ..results.scoring import score
from ..runner.budget import Allowance
from ..runner.estimates import CostEstimate, Load, bare_loads, finished_rows, price_loads, shared_loads
from ..runner.resuming import check_resume
from ..runner.running import ask_bare, send_dataset
from ..runner.session import Session, open_session, spent_in
from ..runner.summary import log_summary
from ..sizing.calibration import shortest_row
from ..sizing.row_plan import RowPlan, draft_rows
from ..sizing.sizer import fit_each_row, send_unscored, size_rows
from ..util.errors import OverBudgetError, WorkError
from ..util.logs import ProgressBar
from .small_test import small_test

log = logging.getLogger(__name__)

_USUAL_REPLY = 50  # tokens, besides about a quarter of the room to think
_SHARED_CONTEXTS = 4  # for each task and length, by default
_TRIAL_INDEX = 2**24  # far from any row that is scored
_BARE_QUESTIONS = 200
_GENERATING = Lock()  # one dataset at a time already uses every core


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
        self.allowance = Allowance(self.model.options.max_cost)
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
        cap = self.model.options.max_cost
        return math.inf if cap is None else cap - self.spent

    @abstractmethod
    def bill(self, share: float | None = None) -> CostEstimate | Forecast:
        """Return what is still to be sent and its cost, given this share of a cap."""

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


class FullRun(Plan):
    """A full run writes the same number of rows at every length, and then sends them."""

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


class Probe(Plan):
    """A probe makes and sends rows a few at a time, only where they still tell something."""

    option_group = "probe"
    _sampler: Sampler | None = None
    _passes_at = math.inf
    _beaten = False

    def bill(self, share: float | None = None) -> Forecast:
        rows = self._sized()
        setup = self._setup(replace(rows, unsent=[*rows.unsent, *self._bare_loads(_BARE_QUESTIONS)]))
        return forecast(
            self.model,
            replace(setup, budget=min(share, self.left_of_cap)) if share and setup.budget else setup,
        )

    @property
    def price_to_beat(self) -> float:
        return self._passes_at

    @property
    def _list_price(self) -> float | None:
        """Return the least that a request of the required length costs. A reference reader has none."""
        require, price = self.given.get("require"), self.model.price
        return price.cost(Usage(require, 0)) if require and price and not self.model.reference else None

    def next_step(self, left: float, price_to_beat: float = math.inf) -> Bid | None:
        if not (sampler := self._sampler):
            first = super().next_step(left)
            return first and first._replace(price=self._list_price)
        self._beaten = (self._list_price or 0) > price_to_beat and not sampler.decided
        if self.error or self._beaten or not (step := sampler.next_step(left)):
            return None
        decided, cost = sampler.decided, step.cost if is_priced(self.model) else 0.0
        worth = sampler.gain(step) / max(cost, 1e-12) if decided and left < math.inf else 0.0
        return Bid(cost, self.spent, step, decided=decided, worth=worth, price=self._list_price)

    def finish(self, left: float) -> Score:
        if self._sampler and not self.error:
            self._sampler.finish()
            self._confirm_falls(min(left, self.left_of_cap))
            if self._beaten and not self.error:
                self._open().update(stopped="beaten")
        return super().finish(left)

    def _confirm_falls(self, left: float) -> None:
        if self.allowance.dollars is not None:
            self.allowance.dollars = self.spent + max(0.0, left)
        try:
            self._open().confirm_falls()
        except WorkError as error:
            self.error = error

    def _draft(self) -> None:
        check_bars(self.criteria)
        if self.model.options.batch:
            log.warning(
                "warning: each round waits for a batch of its own, so a probe with --batch can take days"
            )
        self.tasks = tasks_for(*map(self.given.get, ("tasks", "suite", "qa_source")))
        # A resume may require another length, so the probe records that apart from its ladder.
        ladder = {name: value for name, value in self.given.items() if name != "require"}
        self.rows = self._draft_rows(ladder, 1 if "depths" in ladder else AUTO)
        if "require" in self.given and self._setup(self.rows).record.require is None:
            log.warning("warning: --require is past the claimed window, so it cannot be met")

    def _records(self) -> tuple[Mapping[str, Any], Mapping[str, Any]]:
        setup = self._setup(self.rows)
        return setup.dataset, setup.fixed

    def _need(self) -> float:
        return 1.0  # nothing is known yet, so the shares are equal

    def _send(self, session: Session, bid: Bid, bar: ProgressBar) -> None:
        if self._sampler and bid.step:
            self._sampler.take(bid.step)
        else:
            ask_bare(session, self._question_rows(_BARE_QUESTIONS))
            self._sampler = Sampler(session, self._setup(self.rows), bar)
            self._sampler.resume()
        if self._sampler.passes and (price := self._list_price) is not None:
            # The whole score also knows of cuts and guesses, and what the replies cost.
            scored, require = self._score(session), self.given["require"]
            self._passes_at = (
                max(price, scored.price_at(require) or 0) if scored.grade(require) == "passes" else math.inf
            )

    def _setup(self, rows: RowPlan) -> ProbeSetup:
        return set_up(self.model, self.tasks, rows, self.criteria, self.given)
