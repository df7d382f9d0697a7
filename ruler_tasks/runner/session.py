"""An open run folder, to which rows can be sent in as many steps as the caller likes."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..formats.run_folder import BATCHES, CALIBRATION, begun_header, identity, lock_run, refuse_changes
from ..formats.runs import PREDICTIONS, PlannedCell, Prediction, Run, RunHeader, write_header
from ..generators.row import Row
from ..models.model import Model
from ..models.prices import Usage
from ..models.secrets import public_url
from ..util.errors import InputError
from ..util.files import StrPath, local_path
from .budget import Budget, billed_in, read_holds
from .dispatch import Dispatcher
from .recorder import Recorder


class Session:
    def __init__(self, folder: Path, header: RunHeader, recorder: Recorder) -> None:
        self.folder = folder
        self.header = header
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

    def price(self, input_tokens: int, reply_tokens: int) -> float | None:
        """Dollars for one request whose reply uses all its room. None if the price is unknown."""
        usage = Usage(input_tokens, self.model.reply_limit(reply_tokens))
        return self.model.price.cost(usage) if self.model.price else None

    def update(self, **fields: Any) -> None:
        """Change fields of `run.json`."""
        header = replace(self.header, settings=self.model.settings, **fields)
        if header != self.header:
            write_header(self.folder, header)
            self.header = header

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

        self.update(stopped=None)
        if self.model.options.batch:
            from .batches import Batches

            complete = Batches(self.folder, self.recorder).send(rows, finished)
        else:
            complete = self._dispatcher.send(rows(), finished)
        self.update(stopped=None if complete else "budget")


@contextmanager
def open_session(
    out: StrPath,
    model: Model,
    *,
    dataset: Mapping[str, Any] | None = None,
    probe: Mapping[str, Any] | None = None,
    part_of: Path | None = None,
) -> Iterator[Session]:
    """Lock `out`, and begin a run there or resume the same one.

    `dataset` and `probe` are recorded, and checked on resuming. `part_of` is a run that shares the cap.
    """
    folder = local_path(out)
    check_ready(model)
    with ExitStack() as stack:
        stack.enter_context(lock_run(folder))
        header = _header(folder, model, dataset, probe)
        model.prepare()
        if begun_header(folder) is None:  # only failures, perhaps of other rows
            (folder / PREDICTIONS).unlink(missing_ok=True)
        write_header(folder, header)
        other = part_of or folder / CALIBRATION
        billed = billed_in(folder, model.price) + billed_in(other, model.price)
        budget = Budget(folder, model.options.max_cost, billed=billed, held=sum(read_holds(other).values()))
        stack.enter_context(closing(budget))
        session = Session(folder, header, stack.enter_context(closing(Recorder(folder, model, budget))))
        try:
            yield session
        except InputError:
            raise
        except BaseException as error:
            with suppress(OSError):  # a full disk may be the very cause
                session.update(stopped="interrupted" if isinstance(error, KeyboardInterrupt) else "error")
            raise


def check_ready(model: Model) -> None:
    if model.options.max_cost is not None and model.price is None:
        raise InputError(
            f"--max-cost needs a price, and that of {model.name} is unknown: give --price IN,OUT"
        )
    if model.options.batch:
        from ..models.batch_apis import batch_api

        batch_api(model)


def _header(
    folder: Path, model: Model, dataset: Mapping[str, Any] | None, probe: Mapping[str, Any] | None
) -> RunHeader:
    options, old = model.options, begun_header(folder)
    if old and old.settings.get("temperature") is None and options.temperature is None and model.remote:
        model.temperature = None  # refused on an earlier attempt
    new = RunHeader(
        model=model.name,
        reference=model.reference,
        claimed=model.window,
        api_base=options.api_base and public_url(options.api_base),
        settings=model.settings,
        dataset=dict(dataset or {}),
        shard=options.shard,
        probe=None if probe is None else dict(probe),
    )
    if old is None:
        return new
    refuse_changes(folder, identity(old) | {"shard": old.shard}, identity(new) | {"shard": new.shard})
    if (old.probe is None) != (probe is None):
        raise InputError(f"{folder} holds {'a probe' if old.probe else 'a full run'}: use a new --out")
    refuse_changes(folder, {name: (old.probe or {}).get(name) for name in probe or {}}, probe or {})
    if dataset is not None:
        refuse_changes(folder, old.dataset, dataset, "the dataset's ")
    if not options.batch and (folder / BATCHES).exists():
        raise InputError(f"{folder} has batches pending, which are paid for: add --batch to collect them")
    return replace(old, claimed=options.claimed or old.claimed or new.claimed, api_base=new.api_base)
