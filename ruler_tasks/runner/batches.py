"""Send rows through a batch API: fill batches under the cap, and record what comes back."""

import logging
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from ..formats.journal import encode_line
from ..formats.runs import Status
from ..generators.row import Row
from ..models.batching.api import Ended
from ..models.failures import Failure, Kind, Limit
from ..models.model import Reply, Request
from .batch_queue import Batch, BatchQueue, QueueFullError, queue_is_full
from .intake import Intake
from .refusals import RefusalTest, control_request, judge

log = logging.getLogger(__name__)

_EXPERIMENT = RefusalTest(tries=2, shrink=0.25)  # each try can take a day
_GROWTH = 8  # under a cap: requests in flight for each bill that has confirmed its estimate
_CONTROL = "control"


class Batches:
    def __init__(self, folder: Path, intake: Intake) -> None:
        self._intake, self._recorder = intake, intake.recorder
        self._model = intake.model
        self._budget = intake.budget
        self._folder, self._queue = folder, BatchQueue(folder, self._model, self._budget)
        self._failures: defaultdict[str, list[Failure]] = defaultdict(list)
        self._limits: dict[str, int] = {}
        """A smaller reply limit to try, for some rows."""
        self._given_up: set[str] = set()
        self._set_aside: set[str] = set()

    def send(self, rows: Callable[[], Iterable[Row]], done: Callable[[Row], object]) -> bool:
        """Send the rows, and return whether each had its turn, which is false if the cap stopped the run."""
        self._rows, self._done = rows, done
        self._queue.recover()
        while True:
            try:
                complete = self._submit()
            except QueueFullError:
                if not self._awaited:
                    continue
            if not self._awaited:
                return complete
            log.info(
                "waiting up to a day for %s batched requests; after Ctrl-C the same command continues",
                f"{sum(len(batch.rows) for batch in self._queue.pending):,}",
            )
            self._collect(self._queue.wait(self._awaited))

    @property
    def _awaited(self) -> list[Batch]:
        return [batch for batch in self._queue.pending if batch.key not in self._set_aside]

    def _submit(self) -> bool:
        """Start batches for as many rows as the cap and the queue allow, and return whether that was all."""
        requests = map(self._limited, self._intake.requests(self._unsent()))
        tasks = sum((Counter(batch.tasks) for batch in self._queue.pending), Counter[str]())
        request = next(requests, None)
        while request:
            batch = Batch()
            with tempfile.TemporaryFile(dir=self._folder) as lines:
                control = None
                while request:
                    line = encode_line(self._queue.api.line(batch.name(len(batch.rows)), request))
                    cost = self._intake.max_cost(request)[0]
                    retry = None if control or not self._failures.get(request.row.id) else request
                    extra = retry and control_request(self._model, retry)
                    cost += self._intake.max_cost(extra)[0] if extra else 0.0
                    if not self._fits(batch, request, cost, lines.tell() + len(line), tasks):
                        break
                    lines.write(line)
                    batch.add(request, cost)
                    tasks[request.row.task] += 1
                    control, request = control or extra, next(requests, None)
                if not batch.rows:
                    return False
                if control:
                    batch.control = True
                    lines.write(encode_line(self._queue.api.line(batch.name(_CONTROL), control)))
                self._queue.create(batch, lines)
                self._intake.sent += len(batch.rows)
        return True

    def _fits(self, batch: Batch, request: Request, cost: float, size: int, tasks: Counter[str]) -> bool:
        queued, left = sum(other.tokens for other in self._queue.pending) + batch.tokens, self._budget.left
        places = self._queue.api.max_requests - (1 if self._failures else 0)  # one is for a control request
        if batch.rows and (len(batch.rows) >= places or size > self._queue.api.max_bytes):
            return False
        if (queued and queued + request.tokens > self._queue.limit) or batch.dollars + cost > left:
            return False
        # Each round of a slow start can take a day, which only a cap of the user's choice is worth.
        if self._budget.cap is None or self._model.has_default_cap or not queued:
            return True
        # A length that has had no bill may cost more, so half of what is left stays out of its way.
        staked = batch.dollars + cost + sum(other.dollars for other in self._queue.pending)
        if request.row.length > self._intake.limits.accepted and staked > left - batch.dollars - cost:
            return False
        return self._intake.bills.may_join(request.row.task, tasks, _GROWTH)

    def _limited(self, request: Request) -> Request:
        limit = self._limits.get(request.row.id, request.max_tokens)
        return self._intake.limits.within_room(replace(request, max_tokens=limit))

    def _unsent(self) -> Iterator[Row]:
        taken = self._given_up | {row_id for batch in self._queue.pending for row_id in batch.rows}
        for row in self._recorder.to_send(self._rows()):
            if row.id not in taken:
                taken.add(row.id)
                if self._intake.skip_if_ruled_out(row):
                    self._done(row)
                else:
                    yield row

    def _collect(self, ended: list[tuple[Batch, Ended]]) -> None:
        outcomes: dict[str, tuple[Batch, Reply | Failure]] = {}
        for batch, result in ended:
            if not result.results and queue_is_full(result.error):
                self._queue.shrink(batch, result.error)
                continue
            for place, row_id in enumerate(batch.rows):
                missing = Failure(Kind.UNFINISHED, result.error, billed=result.billed)
                outcomes[row_id] = batch, result.results.get(batch.name(place), missing)
        unbilled = {batch.key: 0.0 for batch, _ in ended}
        controls = {batch.key: result.results.get(batch.name(_CONTROL)) for batch, result in ended}
        failures: dict[str, tuple[Batch, Failure]] = {}
        working: set[str] = set()  # the batches in which some request succeeded
        for row in self._rows():
            if row.id not in outcomes:
                continue
            (batch, outcome), request = outcomes.pop(row.id), self._limited(self._model.request(row))
            if isinstance(control := controls.pop(batch.key, None), Reply):
                asked, name = control_request(self._model, request), batch.name(_CONTROL)
                if not self._intake.control_replied(asked, control, None, name):
                    working.add(batch.key)
            if self._recorder.is_finished(row):  # recorded just before a crash
                continue
            unknown_bill = outcome.usage is None if isinstance(outcome, Reply) else outcome.billed
            unbilled[batch.key] += self._intake.max_cost(request)[0] if unknown_bill else 0.0
            if isinstance(outcome, Reply):
                failure = self._intake.replied(request, outcome, None, "")
            else:
                failure = outcome
            if failure:
                failures[row.id] = batch, failure
            else:
                working.add(batch.key)
                if self._recorder.is_finished(row):
                    self._done(row)
        self._intake.sent += len(ended)
        # Only now is it known which lengths were answered.
        for row in self._rows() if failures else ():
            if row.id in failures:
                batch, failure = failures.pop(row.id)
                self._failed(self._limited(self._model.request(row)), failure, batch.key in working)
        known = self._recorder.predictions
        # Replies to rows that this call was not given stay pending, for the call that has them.
        self._set_aside |= {batch.key for row_id, (batch, _) in outcomes.items() if row_id not in known}
        for batch, _ in ended:
            if batch.key not in self._set_aside:
                self._queue.close(batch, unbilled[batch.key])

    def _failed(self, request: Request, failure: Failure, others_worked: bool) -> None:
        """Retry a failed row or give it up. A batch in which nothing worked shows no window."""
        row, failures = request.row, self._failures[request.row.id]
        failures.append(failure)
        step: Request | tuple[Status, Limit | None] = "error", None
        if failure.kind is not Kind.FATAL and others_worked:
            step = judge(_EXPERIMENT, self._intake, request, failures)
        elif failure.kind is not Kind.FATAL and len(failures) < _EXPERIMENT.tries:
            step = request
        if isinstance(step, Request):
            self._limits[row.id] = step.max_tokens
        else:
            self._intake.failed(request, step[0], failure, step[1])
            self._given_up.add(row.id)
            self._done(row)
