"""What `evaluate`, `probe` and their dry runs decide before the first row: one model, its tasks and rows."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, cast

from ..data.generate import default_samples, generate
from ..formats.dataset import Dataset
from ..formats.run_folder import DATA, begun_header, refuse_changes
from ..formats.runs import PlannedCell
from ..generators.registry import select_tasks
from ..generators.settings import Settings
from ..models.choosing import ModelLike, load_model
from ..models.local import LocalModel
from ..models.model import Model
from ..models.prices import Usage
from ..options.keywords import checked, only, run_options
from ..options.table import OPTIONS, RUN_GROUPS, RunOptions
from ..probing.setup import ProbeSetup, check_bars, set_up
from ..results.criteria import ScoreOptions, criteria_from
from ..results.result import Score
from ..results.verdict import score
from ..runner.calibration import shortest_row
from ..runner.estimates import CostEstimate, Load, finished_rows, price_loads
from ..runner.row_plan import RowPlan, draft_rows, size_rows
from ..runner.session import Session, begin_afresh, open_session
from ..runner.summary import log_summary
from ..util.errors import InputError, WorkError
from ..util.files import StrPath, local_path
from .small_test import small_test

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Plan:
    model: Model
    folder: Path | None
    tasks: list[str]
    rows: RowPlan
    given: dict[str, Any]
    """The checked options. Unless this is a probe's plan, `samples` is among them."""
    probing: bool
    samples_at: Mapping[int, int]
    """Fewer than `samples` at some lengths, in the first run of a small local model."""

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
        return replace(data, cells=[cell.first(self._rows_at(cell.length)) for cell in data.cells])

    def _rows_at(self, length: int) -> int:
        """Of each task."""
        samples = self.samples_at.get(length, self.given["samples"])
        return int(samples) * len(self.rows.settings.depths or [0])

    @cached_property
    def probe_setup(self) -> ProbeSetup:
        return set_up(self.model, self.tasks, self.rows, criteria_from(self.scoring), self.given)

    def open(self) -> AbstractContextManager[Session]:
        if not self.probing:
            return open_session(self.out, self.model)
        return open_session(
            self.out, self.model, dataset=self.probe_setup.dataset, probe=self.probe_setup.fixed
        )

    def plan_a_row(self, session: Session) -> None:
        """A run that stopped before its first row can be scored all the same, as undecided."""
        if not session.header.cells:
            session.plan(PlannedCell(task=task, length=self.rows.lengths[0], rows=1) for task in self.tasks)

    def conclude(self, session: Session) -> Score:
        self.plan_a_row(session)
        log_summary(session)
        return score(session.run, **self.scoring)

    def bill(self) -> CostEstimate:
        """Of what `evaluate` has still to send."""
        settings, loaded = self.rows.settings, self.model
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
                if left := self._rows_at(length) - finished[task, length]:
                    loads.append(Load(length, left, Usage(request.tokens, request.max_tokens)))
        note = f"Tasks: {', '.join(self.tasks)}; --samples {self.given['samples']}."
        return price_loads(loaded, loads, [note], finished.total())


def keywords_of(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """From the `locals()` of a public call as it starts: the keywords that it names, and its `**more`."""
    named = {name: value for name, value in arguments.items() if name in OPTIONS}
    return {**named, **arguments["more"]}


def make_plan(
    model: ModelLike,
    out: StrPath | None,
    options: RunOptions | None,
    keywords: Mapping[str, Any],
    *,
    probing: bool = False,
    also_length: int = 0,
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
    samples_at: dict[int, int] = {}
    if not probing and isinstance(loaded, LocalModel) and loaded.device == "cpu":
        given, samples_at = small_test(loaded, given, header)
    if probing and loaded.options.batch:
        log.warning("warning: each round waits for a batch of its own, so a probe with --batch can take days")
    tasks = select_tasks(given.get("tasks"), given.get("suite"))
    if not probing:
        given.setdefault("samples", default_samples(len(tasks)))
        if begun and header:
            had = {"tasks": sorted(header.dataset.get("tasks", [])), "samples": header.dataset.get("samples")}
            refuse_changes(
                begun, had, {"tasks": sorted(tasks), "samples": given["samples"]}, "the dataset's "
            )
    rows = draft_rows(loaded, begun, tasks, given, also_length)
    return Plan(loaded, folder, tasks, rows, given, probing, samples_at)


def size_plan(plan: Plan, *, dry_run: bool = False) -> Plan:
    """Calibrate, which is the first thing to cost money, and leave room for the replies."""
    folder = None if plan.model.options.fresh else plan.folder
    return replace(
        plan, rows=size_rows(plan.model, folder, plan.tasks, plan.given, plan.rows, dry_run=dry_run)
    )


@contextmanager
def open_alone(plan: Plan) -> Iterator[tuple[Plan, Session]]:
    """One model's plan with its rows sized, and its run. If calibration fails, the run says why."""
    begin_afresh(plan.out, plan.model)
    try:
        plan = size_plan(plan)
    except WorkError:
        with plan.open() as session:
            plan.plan_a_row(session)
            raise
    with plan.open() as session:
        yield plan, session
