"""What `evaluate`, `probe` and their dry runs decide before the first row: one model, its tasks and rows."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast

from ..data.generate import default_samples, generate
from ..formats.dataset import Dataset
from ..formats.run_folder import DATA, begun_header, refuse_changes
from ..generators.registry import select_tasks
from ..generators.settings import Settings
from ..models.choosing import ModelLike, load_model
from ..models.local import LocalModel
from ..models.model import Model
from ..models.prices import Usage
from ..options.keywords import checked, only, run_options
from ..options.table import RUN_GROUPS, RunOptions
from ..probing.setup import ProbeSetup, check_bars, set_up
from ..results.criteria import ScoreOptions, criteria_from
from ..runner.calibration import shortest_row
from ..runner.estimates import CostEstimate, Load, finished_rows, price_loads
from ..runner.row_plan import RowPlan, draft_rows, size_rows
from ..runner.session import begin_afresh
from ..util.errors import InputError
from ..util.files import StrPath, local_path
from .small_test import small_test


@dataclass(frozen=True, slots=True)
class Plan:
    model: Model
    folder: Path | None
    tasks: list[str]
    rows: RowPlan
    given: dict[str, Any]
    """The checked options. Unless this is a probe's plan, `samples` is among them."""

    @property
    def out(self) -> Path:
        assert self.folder, "only a dry run has no folder"
        return self.folder

    @property
    def scoring(self) -> ScoreOptions:
        return cast(ScoreOptions, only(self.given, "verdict"))

    def generate(self) -> Dataset:
        rows, chosen = self.rows, only(self.given, "samples", "workers")
        data = generate(
            self.out / DATA, tasks=self.tasks, lengths=rows.lengths, settings=rows.settings, **chosen
        )
        sent = [
            replace(data, cells=[cell]).select(samples=self._samples_at(cell.length)) for cell in data.cells
        ]
        return replace(data, cells=[part.cells[0] for part in sent])

    def _samples_at(self, length: int) -> int:
        return int(self.given.get("rows_at", {}).get(length, self.given["samples"]))

    def probe_setup(self) -> ProbeSetup:
        return set_up(self.model, self.tasks, self.rows, criteria_from(self.scoring), self.given)

    def bill(self) -> CostEstimate:
        """Of what `evaluate` has still to send."""
        settings, loaded, count = self.rows.settings, self.model, self.given["samples"]
        finished = finished_rows(self.folder, loaded, None)
        loads = list(self.rows.unsent)
        for task in self.tasks:
            sample = shortest_row(task, settings)
            for length in self.rows.lengths:
                reserve = sample.reserve if settings.reserve is None else settings.reserve
                reserve += settings.extra_reserve.get(length, 0)
                request = loaded.request(
                    replace(sample, length=length, reserve=reserve, input_tokens=length - reserve)
                )
                if left := self._samples_at(length) * len(settings.depths or [0]) - finished[task, length]:
                    loads.append(Load(length, left, Usage(request.tokens, request.max_tokens)))
        notes = [f"Tasks: {', '.join(self.tasks)}; --samples {count}."]
        if finished:
            notes.append(f"Rows already finished, and left out: {finished.total():,}.")
        return price_loads(loaded, loads, notes)


def make_plan(
    model: ModelLike,
    out: StrPath | None,
    options: RunOptions | None,
    keywords: Mapping[str, Any],
    *,
    probing: bool = False,
) -> Plan:
    """All that can be refused is refused here. Nothing is sent or written, and the rows are not yet sized."""
    keywords, folder = dict(keywords), None if out is None else local_path(out)
    chosen = vars(keywords.pop("settings", None) or Settings())
    keywords = {name: value for name, value in chosen.items() if value != vars(Settings())[name]} | keywords
    if keywords.pop("same_text", None):
        raise InputError("--same-text is for several models: for one, give --tokenizer and --no-calibrate")
    own = "probe" if probing else "workers"
    given = checked(keywords, "selection", "rows", "verdict", "calibrate", "require", *RUN_GROUPS, own)
    criteria = criteria_from(cast(ScoreOptions, only(given, "verdict")))
    if probing:
        check_bars(criteria)
    loaded = load_model(model, run_options(options, only(keywords, *RUN_GROUPS)))
    begun = None if loaded.options.fresh else folder
    header = begun_header(begun) if begun else None
    if not probing and isinstance(loaded, LocalModel) and loaded.device == "cpu":
        given = small_test(loaded, given, header)
    tasks = select_tasks(given.get("tasks"), given.get("suite"))
    if not probing:
        given.setdefault("samples", default_samples(len(tasks)))
        if begun and header:
            had = {"tasks": sorted(header.dataset.get("tasks", [])), "samples": header.dataset.get("samples")}
            refuse_changes(
                begun, had, {"tasks": sorted(tasks), "samples": given["samples"]}, "the dataset's "
            )
    # Several models are compared at the required length, so each has rows there.
    wanted = given | ({"also_length": given["require"]} if "require" in given and not probing else {})
    return Plan(loaded, folder, tasks, draft_rows(loaded, begun, tasks, wanted), given)


def size_plan(plan: Plan, *, dry_run: bool = False) -> Plan:
    """Calibrate, which is the first thing to cost money, and leave room for the replies."""
    if not dry_run:
        begin_afresh(plan.out, plan.model)
    folder = None if plan.model.options.fresh else plan.folder
    return replace(
        plan, rows=size_rows(plan.model, folder, plan.tasks, plan.given, plan.rows, dry_run=dry_run)
    )
