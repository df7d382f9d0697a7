"""Several models at once, each on a thread and in an ordinary run of its own, under one cap.

Money moves only on the calling thread: it raises one run's cap while that run is idle, by no more than is
left. So the runs need not know of each other.
"""

import logging
import math
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from threading import Lock
from typing import Any

from tqdm import tqdm

from ..formats.run_folder import REPORT
from ..models.local import LocalModel
from ..reporting.leaderboard import Leaderboard, compare
from ..reporting.page import report
from ..results.result import Score
from ..runner.session import Session, begin_afresh, spent_in
from ..util.errors import WorkError
from ..util.logs import logs_above_bars, speaking_of
from ..util.text import format_dollars
from .entries import Plans
from .plan import size_plan

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Comparison:
    """What `evaluate` and `probe` return for several models. It prints as the leaderboard."""

    scores: dict[str, Score]
    """By label, in the order given."""
    errors: dict[str, str]
    """Why a model's run stopped, for those whose endpoint failed."""
    leaderboard: Leaderboard
    report: Path

    def to_json(self) -> list[dict[str, Any]]:
        return self.leaderboard.to_json()

    def _repr_html_(self) -> str:
        return self.leaderboard._repr_html_()

    def __str__(self) -> str:
        return str(self.leaderboard)


class SideBySide:
    def __init__(self, plans: Plans, stack: ExitStack) -> None:
        self.plans, self.cap = dict(plans.by_label), math.inf if plans.cap is None else plans.cap
        self.sessions: dict[str, Session] = {}
        self.errors: dict[str, WorkError] = {}
        self.busy: dict[str, Future[None]] = {}
        self._own_caps = {label: plan.model.options.max_cost for label, plan in self.plans.items()}
        self._granted: dict[str, float] = {}
        self._stack, self._one_local_model = stack, Lock()
        self._pool = ThreadPoolExecutor(len(self.plans))
        self.bar: tqdm[Any] = stack.enter_context(tqdm(unit="tok", unit_scale=True, mininterval=2))

    @property
    def working(self) -> list[str]:
        return [label for label in self.plans if label not in self.errors]

    def spent(self, label: str) -> float:
        plan, session = self.plans[label], self.sessions.get(label)
        return (session.spent or 0.0) if session else spent_in(plan.out, plan.model)

    @property
    def left(self) -> float:
        """Of the cap, less all that the busy runs may still spend."""
        return self.cap - sum(
            self._granted[label] if label in self.busy else self.spent(label) for label in self.plans
        )

    def begin(self) -> None:
        """Calibrate, and open the runs. A model whose calibration failed gets one too, which says why."""
        for plan in self.plans.values():
            begin_afresh(plan.out, plan.model)
            if plan.model.remote:  # litellm's first call imports much, which threads must not race for
                plan.model.prepare()
        share = max(self.left, 0) / len(self.plans)

        def size(label: str) -> None:
            self.plans[label] = size_plan(self.plans[label])

        for label in self.plans:
            self.start(label, partial(size, label), share)
        self.wait_for_all()
        for label, plan in self.plans.items():
            plan.model.change(max_cost=self._own_caps[label])
            with speaking_of(label):
                self.sessions[label] = self._stack.enter_context(plan.open())

    def start(self, label: str, work: Callable[[], None], dollars: float) -> None:
        """Let a run spend so much more, on a thread of its own."""
        own_cap, spent = self._own_caps[label], self.spent(label)
        self._granted[label] = spent + dollars if self.cap < math.inf else spent
        if own_cap is not None:
            self._granted[label] = min(own_cap, spent + dollars)
            if session := self.sessions.get(label):
                session.recorder.budget.cap = self._granted[label]
            else:
                self.plans[label].model.change(max_cost=self._granted[label])
        self.busy[label] = self._pool.submit(self._guarded, label, work)

    def wait_for_one(self) -> None:
        wait(self.busy.values(), return_when=FIRST_COMPLETED)
        for label in [label for label, future in self.busy.items() if future.done()]:
            self.busy.pop(label).result()

    def wait_for_all(self) -> None:
        while self.busy:
            self.wait_for_one()

    def stop(self) -> None:
        """Each run keeps the replies that have come."""
        for label in self.busy:
            self.plans[label].model.interrupted.set()
        self._pool.shutdown()
        for label, session in self.sessions.items():
            session.recorder.budget.cap = self._own_caps[label]

    def finish(self, folder: Path, require: int | None) -> Comparison:
        scores = {}
        for label, session in self.sessions.items():
            if label in self.errors:
                session.stop(self.errors[label])
            with speaking_of(label):
                scores[label] = self.plans[label].conclude(session)
        if self.cap < math.inf:
            spent = self.cap - self.left
            over = f": over it by {format_dollars(-self.left)}" if self.left < -1e-9 else ""
            log.info("in all %s of --max-cost %s%s", format_dollars(spent), format_dollars(self.cap), over)
        runs, errors = list(scores.values()), {label: str(error) for label, error in self.errors.items()}
        page = report(runs, folder / REPORT, at=require)
        return Comparison(scores, errors, compare(runs, at=require), page)

    def _guarded(self, label: str, work: Callable[[], None]) -> None:
        local = isinstance(self.plans[label].model, LocalModel)  # one already uses every core
        try:
            with speaking_of(label), self._one_local_model if local else nullcontext():
                work()
        except WorkError as error:
            self.errors[label] = error
            log.warning("warning: %s stopped, and the others go on: %s", label, error)


@contextmanager
def side_by_side(plans: Plans) -> Iterator[SideBySide]:
    """With every model calibrated, and its run open."""
    log.info("%s", plans.basis)
    with logs_above_bars(), ExitStack() as stack:
        runs = SideBySide(plans, stack)
        try:
            runs.begin()
            yield runs
        finally:
            runs.stop()
