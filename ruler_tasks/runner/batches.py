"""Send rows through a batch API, and pick up pending batches after a restart.

`batches.json` lists a batch from before it is created until its replies are on disk.
"""

import logging
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import IO, TypeVar
from uuid import uuid4

from ..formats.journal import encode_line
from ..formats.run_folder import BATCHES
from ..formats.runs import Status
from ..generators.row import Row
from ..models.batch_apis import Ended, batch_api
from ..models.failures import Failure, Kind
from ..models.model import Reply, Request
from ..util.errors import WorkError
from ..util.files import parse_record, read_json, write_json
from .pacing import backoff
from .recorder import Recorder
from .refusals import RefusalTest, control_request, judge

log = logging.getLogger(__name__)

T = TypeVar("T")

FIRST_POLL = 1.0
_LONGEST_POLL = 60.0
_EXPERIMENT = RefusalTest(tries=2, shrink=0.25)  # each try can take a day
_GROWTH = 8  # under a cap: requests in flight for each bill that has confirmed its estimate
_QUEUE_FULL = ("token_limit_exceeded", "enqueued")
_CONTROL = "control"
_PASSING = (Kind.TRANSIENT, Kind.TIMED_OUT, Kind.RATE_LIMITED, Kind.UNREACHABLE)


@dataclass(slots=True)
class _Batch:
    key: str = field(default_factory=lambda: uuid4().hex[:12])
    rows: list[str] = field(default_factory=list)
    tokens: int = 0
    dollars: float = 0.0
    created: float = 0.0
    file_id: str = ""
    id: str = ""
    tasks: dict[str, int] = field(default_factory=dict)
    control: bool = False

    def add(self, request: Request, dollars: float) -> None:
        self.rows.append(request.row.id)
        self.tasks[request.row.task] = self.tasks.get(request.row.task, 0) + 1
        self.tokens, self.dollars = self.tokens + request.tokens, self.dollars + dollars

    def name(self, place: int | str) -> str:
        return f"{self.key}-{place}"


@dataclass(slots=True)
class _Pending:
    batches: list[_Batch]


class _QueueFullError(Exception):
    pass


class Batches:
    def __init__(self, folder: Path, recorder: Recorder) -> None:
        self._recorder = recorder
        self._model = recorder.model
        self._budget = recorder.budget
        self._api = batch_api(self._model)
        self._path = path = folder / BATCHES
        self._pending = parse_record(_Pending, read_json(path), str(path)).batches if path.exists() else []
        self._queue_limit = self._model.options.batch_tokens or float("inf")
        self._failures: defaultdict[str, list[Failure]] = defaultdict(list)
        self._limits: dict[str, int] = {}
        """By row: a smaller reply limit to try."""
        self._given_up: set[str] = set()
        self._not_found: Counter[str] = Counter()
        self._set_aside: set[str] = set()

    def send(self, rows: Callable[[], Iterable[Row]], done: Callable[[Row], object]) -> bool:
        """Whether every row had its turn: false if the cap stopped the run."""
        self._rows, self._done = rows, done
        for batch in [batch for batch in self._pending if not batch.id]:
            self._recover(batch)
        while True:
            try:
                complete = self._submit()
            except _QueueFullError:
                if not self._awaited:
                    continue
            if not self._awaited:
                return complete
            log.info(
                "waiting up to a day for %s batched requests; after Ctrl-C the same command continues",
                f"{sum(len(batch.rows) for batch in self._pending):,}",
            )
            self._collect(self._wait())

    @property
    def _awaited(self) -> list[_Batch]:
        return [batch for batch in self._pending if batch.key not in self._set_aside]

    def _submit(self) -> bool:
        """Start batches for as many rows as the cap and the queue allow. False if any row was kept back."""
        requests, tasks = map(self._limited, self._recorder.requests(self._unsent())), self._tasks_in_flight()
        request = next(requests, None)
        while request:
            batch = _Batch()
            with tempfile.TemporaryFile(dir=self._path.parent) as lines:
                control = None
                while request:
                    line = encode_line(self._api.line(batch.name(len(batch.rows)), request))
                    cost = self._recorder.most_cost(request)
                    retry = None if control or not self._failures.get(request.row.id) else request
                    extra = retry and control_request(self._model, retry)
                    cost += self._recorder.most_cost(extra) if extra else 0.0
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
                    lines.write(encode_line(self._api.line(batch.name(_CONTROL), control)))
                self._create(batch, lines)
        return True

    def _fits(self, batch: _Batch, request: Request, cost: float, size: int, tasks: Counter[str]) -> bool:
        queued, left = sum(other.tokens for other in self._pending) + batch.tokens, self._budget.left
        retrying = bool(self._failures)  # a control request needs a place too
        if batch.rows and (
            len(batch.rows) + retrying >= self._api.max_requests or size > self._api.max_bytes
        ):
            return False
        if (queued and queued + request.tokens > self._queue_limit) or batch.dollars + cost > left:
            return False
        if self._budget.cap is None or not queued:
            return True
        # A length that has had no bill may cost more, so half of what is left stays out of its way.
        staked = batch.dollars + cost + sum(other.dollars for other in self._pending)
        if request.row.length > self._recorder.accepted and staked > left - batch.dollars - cost:
            return False
        return self._recorder.bills.may_join(request.row.task, tasks, _GROWTH)

    def _tasks_in_flight(self) -> Counter[str]:
        return sum((Counter(batch.tasks) for batch in self._pending), Counter())

    def _limited(self, request: Request) -> Request:
        limit = self._limits.get(request.row.id, request.max_tokens)
        return self._recorder.within_learned_limit(replace(request, max_tokens=limit))

    def _unsent(self) -> Iterator[Row]:
        taken = self._given_up | {row_id for batch in self._pending for row_id in batch.rows}
        for row in self._recorder.to_send(self._rows()):
            if row.id not in taken:
                taken.add(row.id)
                if self._recorder.skip_if_too_long(row):
                    self._done(row)
                else:
                    yield row

    def _create(self, batch: _Batch, lines: IO[bytes]) -> None:
        def rewound() -> IO[bytes]:
            lines.seek(0)
            return lines

        def create() -> str:
            try:
                return self._api.create(rewound(), batch.file_id)
            except Failure as failure:
                # It may have been created all the same, and a second would be a second bill.
                if failure.kind in (Kind.TRANSIENT, Kind.TIMED_OUT) and (found := self._find(batch)):
                    return found
                # Azure says so with a 400. Gemini's 429 does not say which of its limits was met.
                if _queue_is_full(str(failure)) or ("HTTP 429" in str(failure) and self._can_shrink(batch)):
                    self._shrink_queue(batch, str(failure))
                    self._close(batch, 0.0)
                    raise _QueueFullError from None
                if failure.kind not in _PASSING:
                    self._close(batch, 0.0)
                raise

        batch.file_id = self._patiently(lambda: self._api.upload(rewound()))
        batch.created = time.time()
        self._pending.append(batch)
        self._save()
        self._budget.hold(batch.key, batch.dollars)
        batch.id = self._patiently(create)
        self._recorder.sent += len(batch.rows)
        self._save()

    def _find(self, batch: _Batch) -> str | None:
        known = {other.id for other in self._pending}
        found = self._patiently(
            lambda: self._api.find(batch.file_id, len(batch.rows) + batch.control, batch.created)
        )
        return next((batch_id for batch_id in found if batch_id not in known), None)

    def _recover(self, batch: _Batch) -> None:
        batch.id = self._find(batch) or ""
        if batch.id:
            self._save()
        else:
            self._close(batch, 0.0)

    def _wait(self) -> list[tuple[_Batch, Ended]]:
        pause = FIRST_POLL
        while True:
            polled = [(batch, self._patiently(partial(self._poll, batch))) for batch in self._awaited]
            if ended := [(batch, result) for batch, result in polled if result]:
                return ended
            self._sleep(pause)
            pause = min(_LONGEST_POLL, pause * 1.5)

    def _poll(self, batch: _Batch) -> Ended | None:
        try:
            return self._api.poll(batch.id)
        except Failure as failure:
            if failure.kind is not Kind.NO_ACCESS or "HTTP 404" not in str(failure):
                raise
            self._not_found[batch.key] += 1
            if self._not_found[batch.key] < 3:
                return None
            log.warning(
                "warning: the provider no longer knows batch %s, so its rows are sent again", batch.id
            )
            return Ended({}, "the provider no longer knows the batch", billed=True)

    def _collect(self, ended: list[tuple[_Batch, Ended]]) -> None:
        outcomes: dict[str, tuple[_Batch, Reply | Failure]] = {}
        for batch, result in ended:
            if not result.results and _queue_is_full(result.error):
                self._shrink_queue(batch, result.error)
                continue
            for place, row_id in enumerate(batch.rows):
                missing = Failure(Kind.UNFINISHED, result.error, billed=result.billed)
                outcomes[row_id] = batch, result.results.get(batch.name(place), missing)
        unbilled = {batch.key: 0.0 for batch, _ in ended}
        controls = {batch.key: result.results.get(batch.name(_CONTROL)) for batch, result in ended}
        failures: dict[str, tuple[_Batch, Failure]] = {}
        working: set[str] = set()  # the batches in which some request succeeded
        for row in self._rows():
            if row.id not in outcomes:
                continue
            (batch, outcome), request = outcomes.pop(row.id), self._limited(self._model.request(row))
            if isinstance(control := controls.pop(batch.key, None), Reply):
                asked, name = control_request(self._model, request), batch.name(_CONTROL)
                working |= (
                    set() if self._recorder.control_replied(asked, control, None, name) else {batch.key}
                )
            if self._recorder.is_finished(row):  # recorded just before a crash
                continue
            unknown_bill = outcome.usage is None if isinstance(outcome, Reply) else outcome.billed
            unbilled[batch.key] += self._recorder.most_cost(request) if unknown_bill else 0.0
            failure = (
                self._recorder.replied(request, outcome, None, "") if isinstance(outcome, Reply) else outcome
            )
            if failure:
                failures[row.id] = batch, failure
            else:
                working.add(batch.key)
                if self._recorder.is_finished(row):
                    self._done(row)
        self._recorder.sent += len(ended)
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
                self._close(batch, unbilled[batch.key])

    def _failed(self, request: Request, failure: Failure, others_worked: bool) -> None:
        """A batch in which nothing worked shows no window, and is tried only once more."""
        row, recorder, failures = request.row, self._recorder, self._failures[request.row.id]
        failures.append(failure)
        step: Request | Status = request if len(failures) < _EXPERIMENT.tries else "error"
        if failure.kind is Kind.FATAL:
            step = "error"
        elif others_worked:
            known = {"accepted": recorder.accepted, "prompt_tokens": recorder.counts.expected(request)}
            step = judge(
                _EXPERIMENT, self._model, request, failures, retries=self._model.options.retries, **known
            )
        if isinstance(step, Request):
            self._limits[row.id] = step.max_tokens
        else:
            recorder.failed(request, step, failure)
            self._given_up.add(row.id)
            self._done(row)

    def _can_shrink(self, batch: _Batch) -> bool:
        return len(self._pending) > 1 or len(batch.rows) > 1

    def _shrink_queue(self, batch: _Batch, error: str) -> None:
        if not self._can_shrink(batch):
            self._close(batch, 0.0)
            raise WorkError(
                f"the account's batch queue cannot hold one request: wait, or drop --batch ({error})"
            )
        self._queue_limit = min(self._queue_limit, sum(other.tokens for other in self._pending) // 2)
        log.info("the account's batch queue is full: going on with --batch-tokens %d", self._queue_limit)

    def _close(self, batch: _Batch, unbilled: float) -> None:
        self._budget.hold(batch.key, unbilled)
        self._pending.remove(batch)
        self._save()

    def _save(self) -> None:
        if self._pending:
            write_json(self._path, asdict(_Pending(self._pending)))
        else:
            self._path.unlink(missing_ok=True)

    def _sleep(self, seconds: float) -> None:
        if self._model.interrupted.wait(seconds):
            raise KeyboardInterrupt

    def _patiently(self, call: Callable[[], T]) -> T:
        """Once the API has answered, a wait of hours outlasts its outages."""
        options, started = self._model.options, time.monotonic()
        for failures in count(1):
            try:
                result = call()
            except Failure as failure:
                pause = backoff(min(failures, 6), failure.wait)
                waits = self._model.answered and time.monotonic() + pause - started < options.wait
                if failure.kind not in _PASSING or not (
                    waits or (failures <= options.retries and pause <= 60)
                ):
                    raise WorkError(f"the batch API failed; the same command continues: {failure}") from None
                self._sleep(pause)
            else:
                break
        self._model.answered = True
        return result


def _queue_is_full(error: str) -> bool:
    return any(words in error.lower() for words in _QUEUE_FULL)
