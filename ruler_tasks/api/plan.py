"""What `evaluate`, `probe` and their dry runs decide before the first row: one model, its tasks and rows."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from ..data.generate import default_samples
from ..formats.run_folder import begun_header, refuse_changes
from ..generators.registry import select_tasks
from ..generators.settings import Settings
from ..models.choosing import ModelLike, load_model
from ..models.local import LocalModel
from ..models.model import Model
from ..options.keywords import checked, only, run_options
from ..options.table import RUN_GROUPS, RunOptions
from ..results.criteria import ScoreOptions, criteria_from
from ..runner.row_plan import RowPlan, plan_rows
from ..runner.session import begin_afresh
from ..util.files import StrPath, local_path
from ..util.lengths import auto_lengths

log = logging.getLogger(__name__)

# Two cores read 100 to 500 tokens a second even with a 135M model, so a first result needs a small test.
_CPU_TASKS = ("niah_single_2", "niah_multikey_1")
_CPU_SAMPLES = 3
_CPU_LONGEST = 4096
_CPU_REPLY_TOKENS = 16


@dataclass(frozen=True, slots=True)
class Plan:
    model: Model
    folder: Path | None
    tasks: list[str]
    rows: RowPlan
    given: dict[str, Any]
    """The checked options. Unless this is a probe's plan, `samples` is among them."""

    @property
    def scoring(self) -> ScoreOptions:
        return cast(ScoreOptions, only(self.given, "verdict"))


def make_plan(
    model: ModelLike,
    out: StrPath | None,
    options: RunOptions | None,
    keywords: Mapping[str, Any],
    *,
    probing: bool = False,
    dry_run: bool = False,
) -> Plan:
    """All that can be refused is refused before the first request, which is one of calibration."""
    keywords, folder = dict(keywords), None if out is None else local_path(out)
    chosen = vars(keywords.pop("settings", None) or Settings())
    keywords = {name: value for name, value in chosen.items() if value != vars(Settings())[name]} | keywords
    own = "probe" if probing else "workers"
    given = checked(keywords, "selection", "rows", "verdict", "calibrate", *RUN_GROUPS, own)
    criteria_from(cast(ScoreOptions, only(given, "verdict")))
    loaded = load_model(model, run_options(options, only(keywords, *RUN_GROUPS)))
    if not probing and isinstance(loaded, LocalModel) and loaded.device == "cpu":
        given = _small_test(loaded, given)
    tasks = select_tasks(given.get("tasks"), given.get("suite"))
    if folder and dry_run and loaded.options.fresh:
        folder = None
    elif folder and not dry_run:
        begin_afresh(folder, loaded)
    if not probing:
        given.setdefault("samples", default_samples(len(tasks)))
        if folder and (header := begun_header(folder)):
            had = {"tasks": sorted(header.dataset.get("tasks", [])), "samples": header.dataset.get("samples")}
            refuse_changes(
                folder, had, {"tasks": sorted(tasks), "samples": given["samples"]}, "the dataset's "
            )
    return Plan(loaded, folder, tasks, plan_rows(loaded, folder, tasks, given, dry_run=dry_run), given)


def _small_test(model: Model, given: dict[str, Any]) -> dict[str, Any]:
    lengths = auto_lengths(min(model.window or _CPU_LONGEST, _CPU_LONGEST))
    small: dict[str, Any] = {"lengths": lengths, "samples": [_CPU_SAMPLES]}
    if not given.keys() & {"tasks", "suite"}:
        small["tasks"] = _CPU_TASKS
        # After a pre-filled prefix the answer comes at once, and the rest is chatter at 20 tokens a second.
        if not (model.options.max_tokens or model.thinking_tokens) and model.format.prefix == "prefill":
            model.change(max_tokens=_CPU_REPLY_TOKENS)
            small["max-tokens"] = [_CPU_REPLY_TOKENS]
    if flags := [f"--{name} {','.join(map(str, own))}" for name, own in small.items() if name not in given]:
        log.info("no GPU, so the defaults are small. Using %s", " ".join(flags))
    return only(small, "selection") | {"samples": _CPU_SAMPLES} | given
