"""Choose between free counts and paid calibration for each task, and leave room for the replies."""

import logging
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from threading import current_thread, main_thread

from tqdm import tqdm

from ..formats.run_folder import CALIBRATION, StoredRun
from ..formats.runs import PlannedCell, Prediction
from ..generators.row import Row
from ..generators.rows import make_row
from ..generators.settings import TEMPLATE_TOKENS, Settings, Sizing
from ..generators.tokenizer import load_tokenizer
from ..generators.versions import settings_record
from ..models.model import Model, reply_tokens
from ..models.prices import Usage
from ..options.table import Options
from ..runner.estimates import Load
from ..runner.session import Session, open_session
from ..runner.state import RunState
from ..runner.trials import choose_tool_turns, has_tool_turns
from ..util.errors import OverBudgetError, WorkError
from .calibration import calibration_rows, fit_sizings, plain_settings, repeat_rows, shortest_row
from .free_counts import counted, fit_contexts, fit_task
from .row_plan import RowPlan, needs_calibration

log = logging.getLogger(__name__)


def size_rows(
    model: Model,
    stored: StoredRun,
    tasks: Sequence[str],
    options: Options,
    draft: RowPlan,
    state: RunState | None,
) -> RowPlan:
    """Size each task by the server's free counts, or else by paid calibration.

    Either may give the model room to think. With no `state`, as in a dry run, nothing is paid for.
    """
    if stored.header:
        return draft
    sizer = _Sizer(model, stored, tasks, options, draft, state if stored.folder else None)
    sizer.check_tool_turns()
    free = sizer.free_sizings()
    return sizer.checked(sizer.state, free) if free and model.remote and sizer.state else sizer.plan(free)


def fit_each_row(model: Model, state: RunState, plan: RowPlan, rows_at: Callable[[int], int]) -> RowPlan:
    """Count every row that a run will send, if the server counts for free, and trim those that need it."""
    by_context = fit_contexts(model, state, plan.counted, plan.lengths, rows_at, plan.settings)
    return replace(
        plan, settings=replace(plan.settings, sizing={**plan.settings.sizing, **by_context}), counted=()
    )


@dataclass(frozen=True)
class _Sizer:
    model: Model
    stored: StoredRun
    tasks: Sequence[str]
    options: Options
    draft: RowPlan
    state: RunState | None

    @cached_property
    def samples(self) -> dict[str, Row]:
        return {task: shortest_row(task, self.draft.settings) for task in self.tasks}

    def check_tool_turns(self) -> None:
        """Settle how tool calls and results are sent, before the rows are sized by what is sent."""
        model, settings, folder = self.model, plain_settings(self.draft.settings), self.stored.folder
        if model.knows_tool_turns or not (folder and self.state) or self.stored.calibration.header:
            return
        talks = (task for task, sample in self.samples.items() if sample.messages)
        rows = (make_row(task, self.draft.lengths[-1], 0, settings) for task in talks)
        if row := next(filter(has_tool_turns, rows), None):
            choose_tool_turns(model, row, self._ask_controls)

    def _ask_controls(self, rows: list[Row]) -> list[Prediction]:
        assert self.stored.folder and self.state
        settings, folder = self.draft.settings, self.stored.folder
        with _calibration(self.model, folder, settings, self.tasks, self.state) as session:
            return session.ask_controls(rows)

    def free_sizings(self) -> dict[str, Sizing]:
        """Return the sizings that free counts give. A local model needs them only for a conversation."""
        model, draft, sizings = self.model, self.draft, dict[str, Sizing]()
        for task, sample in self.samples.items() if self.options.calibrate else ():
            if not (model.remote or (sample.messages and model.info.tokenizer)):
                continue
            if self.state:
                sizings |= fit_task(model, self.state, task, draft.lengths, draft.settings)
            elif sizings or model.may_count(model.request(sample)):
                sizings[task] = Sizing(1)
            if not sizings and not sample.messages:
                break
        return sizings

    def plan(self, free: Mapping[str, Sizing]) -> RowPlan:
        model, settings, lengths = self.model, self.draft.settings, self.draft.lengths
        # Even the model's own tokenizer does not say what the server makes of a conversation's turns.
        stand_in = needs_calibration(model, settings, self.options)
        unsure = [task for task, sample in self.samples.items() if stand_in or sample.messages]
        paid = [task for task in unsure if task not in free and model.remote and self.options.calibrate]
        sizings, unsent = self._calibrated(paid) if paid else ({}, [])
        if free or sizings:
            settings = replace(settings, sizing={**free, **sizings})
        if not self.options.same_text:
            samples = list(self.samples.values())
            settings = replace(settings, extra_reserve=_extra_reserve(model, lengths, settings, samples))
        counted = [task for task in self.tasks if task in free and self.state]
        return RowPlan(settings, lengths, unsent, counted)

    def checked(self, state: RunState, free: Mapping[str, Sizing]) -> RowPlan:
        """Hold the count against the bill for the run's first row. A gateway's count may be only a guess."""
        model, plan = self.model, self._with_first_rows(state, self.plan(free))
        row = make_row(plan.counted[0], plan.lengths[0], 0, plan.settings)
        tokens = counted(model, state, row) or 0
        [prediction] = self._send([row])
        billed = prediction.prompt_tokens
        if (
            billed
            and prediction.status != "input_truncated"
            and abs(billed - tokens) > max(4, 0.003 * tokens)
        ):
            log.warning(
                "warning: the server counted %s tokens in a row but billed %s, so its count is not used",
                *(f"{tokens:,}", f"{billed:,}"),
            )
            return self.plan({})
        log.info("rows are sized by the server's own count of their tokens")
        return self._with_first_rows(state, self.plan(free)) if self._makes_room([prediction]) else plan

    def _with_first_rows(self, state: RunState, plan: RowPlan) -> RowPlan:
        first = fit_each_row(self.model, state, replace(plan, lengths=plan.lengths[:1]), lambda _: 1)
        return replace(plan, settings=first.settings)

    def _calibrated(self, tasks: Sequence[str]) -> tuple[dict[str, Sizing], list[Load]]:
        """Return the sizings, or in a dry run what they would cost."""
        model, settings = self.model, self.draft.settings
        inside = sorted({min(length, model.window or length) for length in self.draft.lengths})
        rows = [row for task in tasks for row in calibration_rows(task, inside, settings)]
        if self.state:
            predictions = self._send(rows)
            by_task = {task: [p for p in predictions if p.task == task] for task in tasks}
            if again := [row for task in tasks for row in repeat_rows(task, by_task[task], settings)]:
                predictions += self._send(again)
        else:
            predictions, unsent = _stored_calibration(model, self.stored.calibration, rows)
            if unsent:
                return {}, unsent
        # Sizes from part of the counts would change on resuming, and with them the dataset.
        if failed := [p for p in predictions if p.status == "error" and not p.limit]:
            raise WorkError(
                f"{len(failed)} calibration requests failed: the same command continues ({failed[0].error})"
            )
        self._makes_room(predictions)
        return _sizings(model, tasks, inside, predictions), []

    def _send(self, rows: list[Row]) -> list[Prediction]:
        assert self.stored.folder and self.state
        return send_unscored(
            self.model, self.stored.folder, self.draft.settings, self.tasks, rows, self.state
        )

    def _makes_room(self, predictions: list[Prediction]) -> bool:
        model = self.model
        if needed := _thinks_without_room(model, predictions):
            model.change(thinking_tokens=model.usual_room)
            log.info("%s thinks before it answers, so it gets %d more tokens", model.name, model.usual_room)
        return needed


def send_unscored(
    model: Model,
    folder: Path,
    settings: Settings,
    tasks: Sequence[str],
    rows: list[Row],
    state: RunState,
) -> list[Prediction]:
    """Send rows that only teach us about the server. They are kept in the run's `calibration` folder."""
    with model.directly(), _calibration(model, folder, settings, tasks, state) as session:
        session.intake.notices.mute("thinking")  # we are about to make room for it
        cells = Counter((row.task, row.length) for row in rows)
        session.plan(PlannedCell(task=task, length=length, rows=n) for (task, length), n in cells.items())
        left = sorted(session.recorder.to_send(rows), key=lambda row: row.length)
        quiet = len(left) < 2 or current_thread() is not main_thread()  # several models' bars would overlap
        with tqdm(total=len(left), desc="calibrating", unit="request", disable=quiet, leave=False) as bar:
            session.stream(lambda: left, lambda row: bar.update())
        if session.stopped == "budget":
            cap = session.header.cap_name
            raise OverBudgetError(
                f"{cap} stopped the run in calibration: raise it, and the same command continues"
            )
        return [session.predictions[row.id] for row in rows]


def _calibration(
    model: Model, folder: Path, settings: Settings, tasks: Sequence[str], state: RunState
) -> AbstractContextManager[Session]:
    record = settings_record(plain_settings(settings), tasks)
    return open_session(folder / CALIBRATION, model, dataset=record, part_of=folder, state=state)


def _stored_calibration(
    model: Model, stored: StoredRun, rows: list[Row]
) -> tuple[list[Prediction], list[Load]]:
    done = {
        name: prediction for name, prediction in stored.predictions.items() if prediction.status != "error"
    }
    requests = [model.request(row) for row in rows if row.id not in done]
    unsent = [Load(None, 1, Usage(request.tokens, request.max_tokens)) for request in requests]
    return [done[row.id] for row in rows if row.id in done], unsent


def _sizings(
    model: Model, tasks: Sequence[str], lengths: list[int], predictions: list[Prediction]
) -> dict[str, Sizing]:
    sizings: dict[str, Sizing] = {}
    for task in tasks:
        sizings |= fit_sizings([p for p in predictions if p.task == task], lengths, model.window)
    if missing := [task for task in tasks if task not in sizings]:
        which = "any task" if not sizings else ", ".join(missing)
        log.warning(
            "warning: %s gave no usable token counts for %s, so rows are not resized", model.name, which
        )
    if ratios := sorted(sizings[task].ratio for task in tasks if task in sizings):
        span = " to ".join(dict.fromkeys(f"{ratio:.2f}" for ratio in (ratios[0], ratios[-1])))
        log.info("rows are sized for %s of the provider's tokens to each of the stand-in's", span)
    return sizings


def _thinks_without_room(model: Model, predictions: list[Prediction]) -> bool:
    if model.thinking_tokens or model.options.max_tokens or model.options.thinking_tokens is not None:
        return False
    return any(p.thought or (p.status == "output_truncated" and not p.pred.strip()) for p in predictions)


def _extra_reserve(
    model: Model, lengths: list[int], settings: Settings, samples: list[Row]
) -> dict[int, int]:
    """Shorten only the rows that would otherwise not fit in the window with their template and thinking."""
    calibrated = settings.reserve is None and all(row.task in settings.sizing for row in samples)
    # The provider's count includes its chat template, so a calibrated row needs no other room for that.
    base = -TEMPLATE_TOKENS if calibrated else 0
    over = 0
    for row in samples:
        reserve = (row.reserve if settings.reserve is None else settings.reserve) + base
        needed = 0 if row.task in settings.sizing else _framing_tokens(model, row)
        needed += model.reply_limit(reply_tokens(row)) if model.info.shares_window else 0
        over = max(over, needed - reserve)
    window = model.window
    extra = {n: base + (max(0, n + over - window) if window and n <= window else 0) for n in lengths}
    return {length: tokens for length, tokens in extra.items() if tokens}


def _framing_tokens(model: Model, row: Row) -> int:
    """Return the tokens of all that a request holds besides the row's `input`."""
    added = load_tokenizer(row.tokenizer).count(model.format.render(row).text) - row.input_tokens
    # Other rows have other keys in their prefix and question.
    return added + model.template_tokens() + (max(8, added // 4) if added else 0)
