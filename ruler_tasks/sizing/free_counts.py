"""Size rows by the server's own count of their tokens, where it gives that for free."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import count
from threading import current_thread, main_thread

from tqdm import tqdm

from ..generators.row import Row
from ..generators.rows import RowMaker, make_row, questions_in_context
from ..generators.settings import Settings, Sizing
from ..models.failures import Failure, Kind
from ..models.model import Model
from ..runner.pacing import backoff
from ..runner.state import RunState
from ..util.errors import OverBudgetError, WorkError
from .calibration import is_plausible

# Shares of the length for the prompt plus its reserve. The band stops short of 1, since a bill may differ
# from the count by a few tokens.
_LOW, _AIM, _HIGH = 0.991, 0.995, 0.999
_TRIES = 8
_QUESTIONS_MATTER = 8192  # up to this length, the questions on one context differ by a part of the band


def counted(model: Model, state: RunState, row: Row, *, patient: bool = True) -> int | None:
    """Return the server's count of a row, or `None` if it has none. Only a `patient` call raises."""
    deadline = min(time.monotonic() + model.options.wait, state.deadline)
    for failures in count(1):
        if state.interrupted.is_set():
            raise KeyboardInterrupt
        try:
            tokens = model.count(model.request(row))
            return tokens if tokens and is_plausible(tokens / row.input_tokens) else None
        except Failure as failure:
            pause = backoff(min(failures, 10), failure.wait)
            if not patient and (failures > 2 or pause > 5 or failure.kind is not Kind.RATE_LIMITED):
                break
            if failure.kind is Kind.FATAL or time.monotonic() + pause > deadline:
                raise WorkError(
                    f"cannot count the rows' tokens; the same command continues ({failure})"
                ) from None
            state.interrupted.wait(pause)
    return None


def fit_task(
    model: Model, state: RunState, task: str, lengths: Sequence[int], settings: Settings
) -> dict[str, Sizing]:
    """Return a sizing for the task and for each of its lengths, or none if its rows cannot be counted."""
    sizings = {task: Sizing(1)}
    for length in lengths:
        row = make_row(task, length, 0, replace(settings, sizing={task: sizings[task]}))
        if tokens := counted(model, state, row, patient=len(sizings) > 1):
            sizings[task] = Sizing(round(tokens / row.input_tokens / _AIM, 5))
        elif len(sizings) == 1:
            return {}
        sizings[f"{task}@{length}"] = sizings[task]
    return sizings


def fit_contexts(
    model: Model,
    state: RunState,
    tasks: Sequence[str],
    lengths: Sequence[int],
    rows_at: Callable[[int], int],
    settings: Settings,
) -> dict[str, Sizing]:
    """Count the rows of each cell, and return a sizing for each context that its cell's does not suit.

    A task's first context always gets one, which records that the task is sized by counts.
    """
    cells = [(task, length) for length in lengths for task in tasks]
    quiet = current_thread() is not main_thread()  # several models' bars would overlap
    sizings = {}
    for task, length in tqdm(cells, desc="sizing rows", unit="cell", delay=2, disable=quiet, leave=False):
        if time.monotonic() > state.deadline:
            state.out_of_time = True
            raise OverBudgetError(
                "--max-time ran out while the rows were being sized: raise it, or lower --samples"
            )
        maker = RowMaker(task, length, settings)
        for context, sizing in _fit(model, state, maker, range(rows_at(length))).items():
            sizings[f"{task}@{length}#{context}"] = sizing
        if length == lengths[0]:
            sizings[f"{task}@{length}#0"] = maker.sizing_of(0)
    return sizings


def fitted_rows(
    model: Model, state: RunState, task: str, length: int, indices: Sequence[int], settings: Settings
) -> Iterator[Row]:
    """Make rows that are chosen as a run goes on. Each is fitted to its count if the task's first was."""
    maker = RowMaker(task, length, settings)
    if any(key.startswith(f"{task}@") and "#" in key for key in settings.sizing):
        _fit(model, state, maker, indices)
    return maker.rows(indices)


def _fit(model: Model, state: RunState, maker: RowMaker, indices: Iterable[int]) -> dict[int, Sizing]:
    size = questions_in_context(maker.task.name, maker.length, maker.settings)
    contexts = sorted({index // size for index in indices})
    members = size if maker.length <= _QUESTIONS_MATTER else 1
    pool = ThreadPoolExecutor(min(model.concurrency, 8))
    try:
        sizings = pool.map(
            lambda n: _fit_context(model, state, maker, n, range(n * size, n * size + members)), contexts
        )
        return {context: sizing for context, sizing in zip(contexts, sizings, strict=True) if sizing}
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _fit_context(
    model: Model, state: RunState, maker: RowMaker, context: int, indices: range
) -> Sizing | None:
    usual, tried = maker.sizing_of(context), {}
    for _ in range(_TRIES):
        counts = [(counted(model, state, row) or 0, row) for row in maker.rows(indices)]
        tokens, row = max(counts, key=lambda pair: pair[0] + pair[1].reserve)
        if not tokens:
            break
        tried[maker.sizing_of(context)] = share = (tokens + row.reserve) / row.length
        if _LOW <= share <= _HIGH:
            break
        wanted = row.input_tokens * (_AIM * row.length - row.reserve) / tokens
        maker.resize(context, Sizing(round((row.length - row.reserve) / (round(wanted) + 0.5), 7)))
    best = min(tried, key=lambda sizing: (tried[sizing] > 1, abs(tried[sizing] - _AIM)), default=usual)
    maker.resize(context, best)
    return None if best == usual else best
