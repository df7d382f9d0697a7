"""Send rows concurrently, with retries, under the cap.

The calling thread makes every decision and writes every file. Other threads only wait for the network. So
there are no locks, and no event loop to clash with a notebook's.
"""

import logging
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from queue import Empty, SimpleQueue
from threading import Thread
from uuid import uuid4

from ..generators.row import Row
from ..models.failures import Failure, Kind
from ..models.model import Reply, Request
from ..util.errors import WorkError
from .pacing import Pacer, backoff
from .recorder import Recorder

log = logging.getLogger(__name__)

# Seconds without a connection before the server counts as dead. One that has answered may be restarting.
PATIENCE = 2.0
PATIENCE_ONCE_ANSWERED = 8.0
# Rows that may fail in a row before the run stops: refused outright with none answered yet, or in any way.
_REJECTIONS = 5
_FAILURES = 20
# The HTTP client's own time-out comes first, unless the server trickles bytes for ever.
_GRACE = 2.0
_TICK = 0.2


@dataclass(eq=False, slots=True)
class _Job:
    request: Request
    not_before: float = 0.0
    failures: int = 0
    throttles: int = 0
    key: str = ""
    """Of the attempt in flight, and of its hold on the budget."""
    sent: float = 0.0


class Dispatcher:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._model = model = recorder.model
        self._budget = recorder.budget
        self._pacer = Pacer(model.concurrency, model.options.rpm, model.options.tpm)
        self._flying: dict[str, _Job] = {}
        self._waiting: list[_Job] = []
        self._outcomes: SimpleQueue[tuple[str, Reply | BaseException, float]] = SimpleQueue()
        self._cached: set[str] = set()
        self._answered = False
        self._failed_rows = 0
        self._unreachable_since: float | None = None

    def send(self, rows: Iterable[Row], done: Callable[[Row], object]) -> bool:
        """Whether every row had its turn: false if the cap stopped the run."""
        self._rows = iter(self._recorder.to_send(rows))
        self._done = done
        try:
            while True:
                wake = self._start_what_may_go()
                if not self._flying and (wake is None or not self._waiting):
                    return not self._waiting
                self._collect(_TICK if wake is None else min(_TICK, wake - time.monotonic()))
        except KeyboardInterrupt:
            self._salvage(0)
            raise
        except Exception:
            self._salvage(None if self._answered else PATIENCE)
            raise
        finally:
            self._flying.clear()
            self._waiting.clear()

    def _start_what_may_go(self) -> float | None:
        """Returns when to look again, or None if only a reply can change anything."""
        while len(self._flying) < self._pacer.concurrency:
            now = time.monotonic()
            job = self._next_job(now)
            if job is None:
                return min((job.not_before for job in self._waiting if job.not_before > now), default=None)
            row = job.request.row
            if self._recorder.skip_if_too_long(row):
                self._waiting.remove(job)
                self._done(row)
                continue
            cost = self._recorder.most_cost(job.request)
            if self._must_hear_first(row) or not self._budget.allows(cost):
                return None
            tokens = job.request.tokens + job.request.max_tokens
            if (earliest := self._pacer.earliest(tokens)) > now:
                return earliest
            self._pacer.sent(now, tokens)
            self._start(job, cost)
        return None

    def _next_job(self, now: float) -> _Job | None:
        """The first that is ready. Only a few rows are read ahead, so memory follows concurrency."""
        # A shared context is in the provider's cache only once its first request is through.
        filling = {job.request.row.context_id for job in self._flying.values() if job.request.prompt.shared}
        filling -= self._cached
        while True:
            for job in self._waiting:
                if job.not_before <= now and job.request.row.context_id not in filling:
                    return job
            retrying = sum(job.not_before > now for job in self._waiting)
            if (
                retrying >= max(8, self._model.concurrency)
                or len(self._waiting) >= 8 * self._model.concurrency
            ):
                return None
            row = next(self._rows, None)
            if row is None:
                return None
            if all(job.request.row.id != row.id for job in (*self._waiting, *self._flying.values())):
                self._waiting.append(_Job(self._model.request(row)))

    def _must_hear_first(self, row: Row) -> bool:
        """Whether a request in flight will tell us something that this one depends on."""
        if not self._flying or not self._model.remote:
            return False
        if self._budget.cap is not None and not (self._answered or self._recorder.counts.known):
            return True  # how the provider counts
        accepted = self._recorder.accepted
        return any(accepted < job.request.row.length < row.length for job in self._flying.values())

    def _start(self, job: _Job, cost: float) -> None:
        job.key, job.sent = uuid4().hex[:12], time.monotonic()
        self._budget.hold(job.key, cost)
        self._waiting.remove(job)
        self._flying[job.key] = job
        if self._model.remote or self._model.concurrency > 1:
            # A daemon, so that Ctrl-C does not wait for a stalled server.
            Thread(target=self._attempt, args=(job.key, job.request), daemon=True).start()
        else:
            self._attempt(job.key, job.request)

    def _attempt(self, key: str, request: Request) -> None:
        started = time.monotonic()
        outcome: Reply | BaseException
        try:
            outcome = self._model.ask(request)
        except Failure as failure:
            outcome = failure.with_traceback(None)  # its frames hold the prompt several times over
        except BaseException as error:
            outcome = error
        self._outcomes.put((key, outcome, time.monotonic() - started))

    def _collect(self, seconds: float) -> None:
        """Settle one outcome, if any comes in time."""
        try:
            key, outcome, latency = self._outcomes.get(timeout=max(0, seconds))
        except Empty:
            now = time.monotonic()
            late = [job for job in self._flying.values() if now > job.sent + job.request.timeout + _GRACE]
            if not late or not self._model.remote:
                return
            key, latency = late[0].key, 0.0
            outcome = Failure(Kind.TRANSIENT, f"no reply in {late[0].request.timeout:g} s", billed=True)
        if job := self._flying.pop(key, None):
            if isinstance(outcome, Reply):
                self._replied(job, outcome, latency)
            elif isinstance(outcome, Failure):
                self._failed(job, outcome)
            else:
                raise outcome

    def _replied(self, job: _Job, reply: Reply, latency: float) -> None:
        self._answered, self._failed_rows, self._unreachable_since = True, 0, None
        self._pacer.succeeded()
        if job.request.prompt.shared:
            self._cached.add(job.request.row.context_id)
        prediction = self._recorder.replied(job.request, reply, latency)
        if prediction.cost is not None:
            self._budget.release(job.key)
        if prediction.status == "error":
            self._waiting.insert(0, job)
        else:
            self._done(job.request.row)

    def _failed(self, job: _Job, failure: Failure) -> None:
        if not failure.billed:
            self._budget.release(job.key)
        if failure.kind is Kind.FATAL:
            raise WorkError(str(failure))
        if (delay := self._retry_delay(job, failure)) is not None:
            job.not_before = time.monotonic() + delay
            self._waiting.insert(0, job)
            return
        self._recorder.failed(job.request.row, failure)
        self._done(job.request.row)
        if failure.kind in (Kind.TOO_LONG, Kind.FILTERED):
            return
        self._failed_rows += 1
        hopeless = failure.kind is Kind.REJECTED and self._model.remote and not self._recorder.accepted
        if self._failed_rows >= (_REJECTIONS if hopeless else _FAILURES):
            raise WorkError(f"stopped after {self._failed_rows} rows in a row failed ({failure})")

    def _retry_delay(self, job: _Job, failure: Failure) -> float | None:
        now, retries = time.monotonic(), self._model.options.retries
        if failure.kind is Kind.UNREACHABLE:
            self._unreachable_since = self._unreachable_since or job.sent
            if now - self._unreachable_since > (PATIENCE_ONCE_ANSWERED if self._answered else PATIENCE):
                raise WorkError(str(failure))
            self._pacer.pause(now + backoff(1, None))
            return 0.0
        self._unreachable_since = None
        if failure.wait is not None:  # it speaks for the whole account, not for one request
            self._pacer.pause(now + failure.wait)
        if failure.kind is Kind.RATE_LIMITED:
            self._pacer.throttled(job.sent, now)
            job.throttles += 1
            # Twice the tries, so that the waits outlast a limit by the minute.
            return backoff(job.throttles, failure.wait) if job.throttles <= 2 * retries else None
        job.failures += 1
        again = failure.kind is Kind.TRANSIENT and job.failures <= retries
        return backoff(job.failures, failure.wait) if again else None

    def _salvage(self, seconds: float | None) -> None:
        """The run is stopping. Keep the replies that are already paid for, waiting this long at most."""
        start, told = time.monotonic(), False
        while self._flying:
            waited = time.monotonic() - start
            if self._outcomes.empty() and seconds is not None and waited >= seconds:
                return
            if waited > PATIENCE + _TICK and not told:
                told = True
                log.info("stopping: waiting for %d replies in flight (Ctrl-C drops them)", len(self._flying))
            with suppress(WorkError):
                self._collect(_TICK)
