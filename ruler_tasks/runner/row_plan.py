"""Choose the tokenizer, lengths and sizes of rows from the model, so that a length means its own tokens."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from threading import current_thread, main_thread
from typing import Any

from tqdm import tqdm

from ..data.generate import check_cells
from ..formats.run_folder import CALIBRATION, StoredRun
from ..formats.runs import PlannedCell, Prediction, RunHeader
from ..generators.row import Row
from ..generators.settings import TEMPLATE_TOKENS, Settings, Sizing
from ..generators.tokenizer import load_tokenizer
from ..generators.versions import continuing, settings_record
from ..models.model import Model, reply_tokens
from ..models.prices import Usage
from ..options.keywords import only, row_settings
from ..util.errors import OverBudgetError, WorkError
from ..util.files import parse_record
from ..util.lengths import choose_lengths
from .budget import Allowance
from .calibration import calibration_rows, fit_sizings, plain_settings, shortest_row
from .estimates import Load
from .running import warn_of_window
from .session import check_ready, open_session

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class RowPlan:
    settings: Settings
    lengths: list[int]
    unsent: list[Load] = field(default_factory=list)
    """In a dry run, the calibration that is still to pay for."""


def draft_rows(model: Model, stored: StoredRun, tasks: Sequence[str], given: Mapping[str, Any]) -> RowPlan:
    """Return the rows before calibration. Nothing is sent, so bad settings cost nothing."""
    check_ready(model)
    header = stored.header
    if earlier := stored.earliest_header:
        model.resume(earlier)
    chosen = _lengths(model, header, given)
    usual = Settings(tokenizer=model.info.tokenizer or Settings.tokenizer)
    if header:  # a begun run's rows keep their sizes
        begun = parse_record(Settings, header.dataset, f"{stored.folder}: dataset")
        sizing = begun.sizing if given.get("calibrate", True) else {}
        usual = replace(usual, sizing=sizing, extra_reserve=begun.extra_reserve)
    settings = row_settings(usual, only(given, "rows"))
    settings = continuing(settings, tasks, stored.row_settings)
    check_cells(list(tasks), chosen, settings)
    warn_of_window(model, chosen)
    calibrate = settings.sizing if header else _needs_calibration(model, settings, given)
    if settings.tokenizer != model.info.tokenizer and "tokenizer" not in given and not model.reference:
        then = "sized by the provider's counts" if calibrate else "the model's own count may differ"
        log.warning(
            "warning: the tokenizer of %s is unknown, so %s stands in (%s); --tokenizer names another",
            *(model.name, settings.tokenizer, then),
        )
    return RowPlan(settings, chosen)


def _lengths(model: Model, begun: RunHeader | None, given: Mapping[str, Any]) -> list[int]:
    """A required length joins those that are chosen from the window, and a begun run keeps its own."""
    chosen = choose_lengths(given.get("lengths"), model.window)
    if given.get("lengths", "auto") != "auto":
        return chosen
    if begun:
        kept = choose_lengths(begun.dataset.get("lengths"), model.window)
        # Its server's window may have grown since, but another --claimed asks for another run.
        return kept if not model.options.claimed or kept[-1] == chosen[-1] else chosen
    required = given.get("require", 0)
    return sorted({*chosen, required}) if chosen[0] < required < chosen[-1] else chosen


def _needs_calibration(model: Model, settings: Settings, given: Mapping[str, Any]) -> bool:
    own = settings.tokenizer == model.info.tokenizer
    return bool(given.get("calibrate", True) and model.remote and not own and "sizing" not in given)


def size_rows(
    model: Model,
    stored: StoredRun,
    tasks: Sequence[str],
    given: Mapping[str, Any],
    draft: RowPlan,
    allowance: Allowance | None,
) -> RowPlan:
    """Calibrate, which may give the model room to think. With no allowance, nothing is sent."""
    if stored.header:
        return draft
    settings, chosen = draft.settings, draft.lengths
    samples = [shortest_row(task, settings) for task in tasks]
    unsent: list[Load] = []
    if _needs_calibration(model, settings, given):
        inside = sorted({min(length, model.window or length) for length in chosen})
        rows = [row for task in tasks for row in calibration_rows(task, inside, settings)]
        if allowance and stored.folder:
            predictions = _calibrate(model, stored.folder, settings, rows, allowance)
        else:
            predictions, unsent = _stored_calibration(model, stored.calibration, rows)
        if not unsent:
            settings = replace(settings, sizing=_sizings(model, tasks, inside, predictions))
            if _thinks_without_room(model, predictions):
                model.change(thinking_tokens=model.usual_room)
                log.info(
                    "%s thinks before it answers, so it gets %d more tokens", model.name, model.usual_room
                )
    if "extra_reserve" not in given:
        settings = replace(settings, extra_reserve=_extra_reserve(model, chosen, settings, samples))
    return RowPlan(settings, chosen, unsent)


def _calibrate(
    model: Model, folder: Path, settings: Settings, rows: list[Row], allowance: Allowance
) -> list[Prediction]:
    batch, shard = model.options.batch, model.options.shard
    model.change(batch=False, shard=None)  # a batch could take a day
    record = settings_record(plain_settings(settings), dict.fromkeys(row.task for row in rows))
    with ExitStack() as stack:
        stack.callback(model.change, batch=batch, shard=shard)
        session = stack.enter_context(
            open_session(folder / CALIBRATION, model, dataset=record, part_of=folder, allowance=allowance)
        )
        session.recorder.mute("thinking")  # we are about to make room for it
        cells = Counter((row.task, row.length) for row in rows)
        session.plan(PlannedCell(task=task, length=length, rows=n) for (task, length), n in cells.items())
        left = sorted(session.recorder.to_send(rows), key=lambda row: row.length)
        quiet = not left or current_thread() is not main_thread()  # several models' bars would overlap
        with tqdm(total=len(left), desc="calibrating", unit="request", disable=quiet, leave=False) as bar:
            session.stream(lambda: left, lambda row: bar.update())
        if session.stopped == "budget":
            raise OverBudgetError(
                "--max-cost stopped the run in calibration: raise it, and the same command continues"
            )
        predictions = [session.predictions[row.id] for row in rows]
    # Sizes from part of the counts would change on resuming, and with them the dataset.
    if failed := [prediction for prediction in predictions if prediction.status == "error"]:
        raise WorkError(
            f"{len(failed)} calibration requests failed: the same command continues ({failed[0].error})"
        )
    return predictions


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
    """All that a request holds besides the row's `input`."""
    added = load_tokenizer(row.tokenizer).count(model.format.render(row).text) - row.input_tokens
    # Other rows have other keys in their prefix and question.
    return added + model.template_tokens() + (max(8, added // 4) if added else 0)
