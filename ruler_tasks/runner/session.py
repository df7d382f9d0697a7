"""An open run folder, to which rows can be sent in as many steps as the caller likes."""

import logging
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..formats.run_folder import CALIBRATION, DATA, StoredRun, lock_run, read_stored, set_aside
from ..formats.runs import PREDICTIONS, PlannedCell, Prediction, Run, RunHeader, write_header
from ..generators.row import Row
from ..models.model import Model
from ..util.errors import InputError, OverBudgetError, WorkError
from ..util.files import StrPath, local_path
from ..util.text import format_dollars
from .bills import cost_of
from .budget import Allowance, held_in
from .dispatch import Dispatcher
from .recorder import Recorder
from .resuming import check_resume, reprice, resumed_header

log = logging.getLogger(__name__)


class Session:
    def __init__(self, folder: Path, header: RunHeader, recorder: Recorder, stored: StoredRun) -> None:
        self.folder = folder
        self.header = header
        self.stored = stored
        """What the folder held when it was opened."""
        self.model = recorder.model
        self.recorder = recorder
        self._dispatcher = Dispatcher(recorder)

    @property
    def predictions(self) -> Mapping[str, Prediction]:
        """The last line for each id."""
        return self.recorder.predictions

    @property
    def stopped(self) -> str | None:
        return self.header.stopped

    @property
    def spent(self) -> float | None:
        """Dollars as the cap counts them, over all attempts. None if the price is unknown."""
        budget = self.recorder.budget
        return budget.billed + budget.held if self.model.price else None

    @property
    def run(self) -> Run:
        return Run(self.folder, self.header, list(self.predictions.values()))

    def update(self, **fields: Any) -> None:
        """Change fields of `run.json`."""
        header = replace(self.header, settings=self.model.settings, **fields)
        if header != self.header:
            write_header(self.folder, header)
            self.header = header

    def stop(self, error: BaseException) -> None:
        """Record why the run ended early."""
        if isinstance(error, OverBudgetError | KeyboardInterrupt):
            self.update(stopped="budget" if isinstance(error, OverBudgetError) else "interrupted", error=None)
        else:
            self.update(stopped="error", error=str(error) if isinstance(error, WorkError) else None)

    def plan(self, cells: Iterable[PlannedCell]) -> None:
        """Add cells, or replace those of the same task and length."""
        self.update(cells=list({(c.task, c.length): c for c in (*self.header.cells, *cells)}.values()))

    def send(self, rows: Iterable[Row]) -> list[Prediction]:
        """The rows' predictions, in order. Finished rows are not sent again; any over the cap are absent."""
        held = list(rows)
        self.stream(lambda: held, lambda row: None)
        return [self.predictions[row.id] for row in held if row.id in self.predictions]

    def stream(self, rows: Callable[[], Iterable[Row]], done: Callable[[Row], object]) -> None:
        """As `send`, for more rows than memory holds. Batches read `rows()` several times."""

        def finished(row: Row) -> None:
            if self.header.settings["temperature"] != self.model.temperature:  # the server refused it
                self.update()
            done(row)

        self.update(stopped=None, error=None)
        try:
            complete = self._send(rows, finished)
        finally:
            revoked = self.recorder.revoke_unfinished()
        if revoked:
            complete &= self._send(lambda: (row for row in rows() if row.id in revoked), lambda row: None)
        self.update(stopped=None if complete else "budget")

    def _send(self, rows: Callable[[], Iterable[Row]], done: Callable[[Row], object]) -> bool:
        if self.model.options.batch:
            from .batches import Batches

            return Batches(self.folder, self.recorder).send(rows, done)
        return self._dispatcher.send(rows(), done)


@contextmanager
def open_session(
    out: StrPath,
    model: Model,
    *,
    dataset: Mapping[str, Any] | None = None,
    probe: Mapping[str, Any] | None = None,
    part_of: Path | None = None,
    allowance: Allowance | None = None,
) -> Iterator[Session]:
    """Lock `out`, and begin a run there or resume the same one.

    `dataset` and `probe` are recorded, and checked on resuming. `part_of` is a run that shares the
    `allowance`, which is by default the model's `max_cost`.
    """
    folder = local_path(out)
    check_ready(model)
    model.prepare()
    begin_afresh(folder, model, keep=[DATA])  # it may be the very dataset that is being sent
    cap = model.options.max_cost
    with ExitStack() as stack:
        stack.enter_context(lock_run(folder))
        stored = read_stored(folder)
        header = resumed_header(stored, model, check_resume(stored, model, dataset, probe))
        if stored.header:
            reprice(folder, stored.attempts, model)
        else:  # only failures, perhaps of other rows
            (folder / PREDICTIONS).unlink(missing_ok=True)
        write_header(folder, header)
        # Calibration must end as it first did, or the rows would change size.
        other, allowance = part_of or folder / CALIBRATION, allowance or Allowance(cap)
        recorder = Recorder(folder, model, other, allowance, retry_refused=part_of is None)
        session = Session(folder, header, stack.enter_context(closing(recorder)), stored)
        try:
            yield session
        except InputError:
            raise
        except BaseException as error:
            with suppress(OSError):  # a full disk may be the very cause
                session.stop(error)
            raise
        finally:
            if cap is not None and (over := recorder.budget.billed - cap) > 1e-9:
                cause = ": a request cost more than any before it foretold" if recorder.sent else ""
                log.warning("warning: the bill has passed --max-cost by %s%s", format_dollars(over), cause)


def spent_in(stored: StoredRun, model: Model) -> float:
    """Return what a run that is not open has spent, as the cap counts it."""
    parts = (stored, stored.calibration)
    bills = sum(cost_of(attempt, model) for part in parts for attempt in part.attempts)
    return bills + sum(sum(held_in(part.folder, model).values()) for part in parts if part.folder)


def begin_afresh(folder: Path, model: Model, keep: Collection[str] = ()) -> None:
    if model.options.fresh and (kept := set_aside(folder, keep=keep)):
        log.info("the earlier run is now in %s. To continue this one after a stop, leave out --fresh", kept)
    model.change(fresh=False)


def check_ready(model: Model) -> None:
    if model.options.max_cost is not None and model.price is None:
        raise InputError(
            f"--max-cost needs a price, and that of {model.name} is unknown: give --price IN,OUT"
        )
    if model.options.batch:
        from ..models.batching.providers import batch_api

        batch_api(model)
