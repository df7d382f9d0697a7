"""Choose the tokenizer and lengths of rows from the model, before anything is sent."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from ..data.generate import check_cells
from ..formats.run_folder import StoredRun
from ..formats.runs import RunHeader
from ..generators.settings import Settings
from ..generators.versions import continuing
from ..models.model import Model
from ..models.token_counters import COUNTING_SERVERS
from ..options.table import Options
from ..runner.estimates import Load
from ..runner.running import warn_of_window
from ..util.lengths import choose_lengths
from ..util.textfiles import parse_record

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class RowPlan:
    settings: Settings
    lengths: list[int]
    unsent: list[Load] = field(default_factory=list)
    """In a dry run, it is the calibration that is still to pay for."""
    counted: Sequence[str] = ()
    """The tasks whose rows the server is still to count."""


def draft_rows(model: Model, stored: StoredRun, tasks: Sequence[str], options: Options) -> RowPlan:
    """Return the rows before calibration. Nothing is sent, so bad settings cost nothing."""
    header = stored.header
    if earlier := stored.earliest_header:
        model.resume(earlier)
    chosen = _lengths(model, header, options)
    usual = Settings(tokenizer=model.info.tokenizer or Settings.tokenizer)
    if header:  # a begun run's rows keep their sizes
        begun = parse_record(Settings, header.dataset, f"{stored.folder}: dataset")
        sizing = begun.sizing if options.calibrate else {}
        usual = replace(usual, sizing=sizing, extra_reserve=begun.extra_reserve)
    settings = replace(usual, **options.given("rows"))
    settings = continuing(settings, tasks, stored.row_settings)
    check_cells(list(tasks), chosen, settings)
    warn_of_window(model, chosen)
    calibrate = settings.sizing if header else needs_calibration(model, settings, options)
    counted = calibrate and model.info.server in COUNTING_SERVERS
    if settings.tokenizer != model.info.tokenizer and not (
        "tokenizer" in options.chosen or model.reference or counted
    ):
        then = "sized by the provider's counts" if calibrate else "the model's own count may differ"
        log.warning(
            "warning: the tokenizer of %s is unknown, so %s stands in (%s); --tokenizer names another",
            *(model.name, settings.tokenizer, then),
        )
    return RowPlan(settings, chosen)


def _lengths(model: Model, begun: RunHeader | None, options: Options) -> list[int]:
    """Return the lengths. A required one joins those from the window, and a begun run keeps its own."""
    chosen = choose_lengths(options.lengths, model.reach)
    if options.lengths:
        return chosen
    if begun:
        kept = choose_lengths(begun.dataset.get("lengths"), model.window)
        # Its server's window may have grown since, but another --claimed asks for another run.
        return kept if not model.options.claimed or kept[-1] in (chosen[-1], model.window) else chosen
    required = options.require or 0
    return sorted({*chosen, required}) if chosen[0] < required < chosen[-1] else chosen


def needs_calibration(model: Model, settings: Settings, options: Options) -> bool:
    is_models = settings.tokenizer == model.info.tokenizer
    return options.calibrate and model.remote and not is_models
