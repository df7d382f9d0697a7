"""Send rows through a batch API, and pick up pending batches after a restart.

`batches.json` lists a batch from before it is created until its replies are on disk.
"""

import logging
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import IO, TypeVar
from uuid import uuid4

from ..formats.journal import encode_line
from ..formats.run_folder import BATCHES
from ..generators.row import Row
from ..models.batch_apis import Ended, batch_api
from ..models.failures import Failure, Kind
from ..models.model import Reply
from ..util.errors import WorkError
from ..util.files import parse_record, read_json, write_json
from .pacing import backoff
from .recorder import Recorder

log = logging.getLogger(__name__)

T = TypeVar("T")

FIRST_POLL = 1.0
_LONGEST_POLL = 60.0
# Each try can take a day.
_TRIES = 2
_QUEUE_FULL = ("token_limit_exceeded", "enqueued token")


@dataclass(slots=True)
class _Batch:
    key: str = field(default_factory=lambda: uuid4().hex[:12])
    rows: list[str] = field(default_factory=list)
    tokens: int = 0
    dollars: float = 0.0
    created: float = 0.0
    file_id: str = ""
    id: str = ""

    def name(self, place: int) -> str:
        return f"{self.key}-{place}"


@dataclass(slots=True)
class _Pending:
    batches: list[_Batch]


class Batches:
    def __init__(self, folder: Path, recorder: Recorder) -> None:
        self._recorder = recorder
        self._model = recorder.model
        self._budget = recorder.budget
        self._api = batch_api(self._model)
        self._path = path = folder / BATCHES
        self._pending = parse_record(_Pending, read_json(path), str(path)).batches if path.exists() else []
        self._queue_limit = self._model.options.batch_tokens or float("inf")
        self._tries: Counter[str] = Counter()
        self._set_aside: set[str] = set()

    def send(self, rows: Callable[[], Iterable[Row]], done: Callable[[Row], object]) -> bool:
        """Whether every row had its turn: false if the cap stopped the run."""
        self._rows, self._done = rows, done
        for batch in [batch for batch in self._pending if not batch.id]:
            self._recover(batch)
        while True:
            complete = self._submit()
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
        requests = (self._model.request(row) for row in self._unsent())
        request = next(requests, None)
        while request:
            batch = _Batch()
            queued = sum(other.tokens for other in self._pending)
            with tempfile.TemporaryFile(dir=self._path.parent) as lines:
                while request:
                    cost = self._recorder.most_cost(request)
                    line = encode_line(self._api.line(batch.name(len(batch.rows)), request))
                    full = (
                        len(batch.rows) == self._api.max_requests
                        or lines.tell() + len(line) > self._api.max_bytes
                    )
                    ahead = queued + batch.tokens
                    if (batch.rows and full) or (ahead and ahead + request.tokens > self._queue_limit):
                        break
                    if not self._budget.allows(batch.dollars + cost):
                        break
                    lines.write(line)
                    batch.rows.append(request.row.id)
                    batch.tokens += request.tokens
                    batch.dollars += cost
                    request = next(requests, None)
                if not batch.rows:
                    return False
                self._create(batch, lines)
        return True

    def _unsent(self) -> Iterator[Row]:
        taken = {row_id for batch in self._pending for row_id in batch.rows}
        for row in self._recorder.to_send(self._rows()):
            if row.id not in taken and self._tries[row.id] < _TRIES:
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
                if failure.kind is Kind.TRANSIENT and (found := self._find(batch)):
                    return found
                raise

        batch.file_id = self._patiently(lambda: self._api.upload(rewound()))
        batch.created = time.time()
        self._pending.append(batch)
        self._save()
        self._budget.hold(batch.key, batch.dollars)
        batch.id = self._patiently(create)
        self._save()

    def _find(self, batch: _Batch) -> str | None:
        known = {other.id for other in self._pending}
        found = self._patiently(lambda: self._api.find(batch.file_id, len(batch.rows), batch.created))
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
            polled = [(batch, self._patiently(partial(self._api.poll, batch.id))) for batch in self._awaited]
            if ended := [(batch, result) for batch, result in polled if result]:
                return ended
            time.sleep(pause)
            pause = min(_LONGEST_POLL, pause * 1.5)

    def _collect(self, ended: list[tuple[_Batch, Ended]]) -> None:
        outcomes: dict[str, tuple[_Batch, Reply | Failure]] = {}
        for batch, result in ended:
            if not result.results and any(words in result.error.lower() for words in _QUEUE_FULL):
                self._shrink_queue(batch, result.error)
                continue
            for place, row_id in enumerate(batch.rows):
                missing = Failure(Kind.TRANSIENT, result.error)
                outcomes[row_id] = batch, result.results.get(batch.name(place), missing)
        unbilled = {batch.key: 0.0 for batch, _ in ended}
        for row in self._rows():
            if row.id in outcomes:
                batch, outcome = outcomes.pop(row.id)
                unbilled[batch.key] += self._record(row, outcome)
        known = self._recorder.predictions
        # Replies to rows that this call was not given stay pending, for the call that has them.
        self._set_aside |= {batch.key for row_id, (batch, _) in outcomes.items() if row_id not in known}
        for batch, _ in ended:
            if batch.key not in self._set_aside:
                self._close(batch, unbilled[batch.key])

    def _record(self, row: Row, outcome: Reply | Failure) -> float:
        """Returns the most that the provider may charge without our knowing."""
        if self._recorder.is_finished(row):  # recorded just before a crash
            return 0.0
        request = self._model.request(row)
        self._tries[row.id] += 1
        if isinstance(outcome, Reply):
            billed = self._recorder.replied(request, outcome, latency=None).cost is None
        else:
            self._recorder.failed(row, outcome)
            billed = outcome.billed
            if outcome.kind not in (Kind.TRANSIENT, Kind.RATE_LIMITED):
                self._tries[row.id] = _TRIES
        if self._recorder.is_finished(row) or self._tries[row.id] >= _TRIES:
            self._done(row)
        return self._recorder.most_cost(request) if billed else 0.0

    def _shrink_queue(self, batch: _Batch, error: str) -> None:
        queued = sum(other.tokens for other in self._pending)
        if len(self._pending) == 1 and len(batch.rows) == 1:
            self._close(batch, 0.0)
            raise WorkError(
                f"the account's batch queue cannot hold one request: wait, or drop --batch ({error})"
            )
        self._queue_limit = min(self._queue_limit, queued // 2)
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

    def _patiently(self, call: Callable[[], T]) -> T:
        """A wait of hours must outlast a hiccup, so a run with batches under way tries for longer."""
        tries = self._model.options.retries * (3 if any(batch.id for batch in self._pending) else 1)
        failures = 0
        while True:
            try:
                return call()
            except Failure as failure:
                failures += 1
                if failures > tries or failure.kind not in (
                    Kind.TRANSIENT,
                    Kind.RATE_LIMITED,
                    Kind.UNREACHABLE,
                ):
                    raise WorkError(f"the batch API failed; the same command continues: {failure}") from None
                time.sleep(backoff(failures, failure.wait))
