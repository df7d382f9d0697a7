"""`compare`: runs and published scores in one leaderboard."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from ..formats.reply_files import has_replies
from ..formats.reported import is_summary, one_by_one
from ..formats.ruler import are_rulers_own
from ..formats.runs import Run
from ..formats.score_tables import read_published
from ..options.keywords import checked
from ..results.criteria import Criteria, ScoreOptions, criteria_from
from ..results.result import Score
from ..results.table import as_html
from ..results.tidy import COLUMNS, frame_of
from ..results.verdict import score
from ..results.wording import LIMITS, basis_line, columns_line, short_length
from ..util.errors import InputError
from ..util.files import StrPath, local_path
from ..util.text import aligned, printable
from .decision import Decision, decide, standing_json
from .entry import Entry, published_entry, run_entry
from .gate import Gate, hold_to_baseline
from .pairs import Pair, pair_up, text_line
from .rows import TaskTable, cell_records, length_rows, model_records, task_table
from .tables import as_csv, as_latex, as_markdown

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

Source = StrPath | Run | Score


@dataclass(frozen=True, slots=True)
class Leaderboard:
    """Best first, unless the order given was kept. It prints as a table."""

    entries: list[Entry]
    pairs: list[Pair]
    criteria: Criteria
    at: int | None = None
    """The length to decide at, if one was asked for here or of a probe."""
    gate: Gate | None = None
    """The run against its baseline, if there is one."""
    keep_order: bool = False

    @property
    def runs(self) -> list[Score]:
        return [entry.run for entry in self.entries if entry.run]

    @property
    def decision(self) -> Decision | None:
        return decide(self.entries, self.at) if self.at else None

    @property
    def notes(self) -> list[str]:
        pairs = (line for pair in self.pairs for line in pair.lines() if not self.gate)
        text = [text_line(self.runs)] if self.runs[1:] else []
        return [*self._cautions(), *text, *pairs, *self._bases()]

    def rows(self) -> list[list[str]]:
        return length_rows(self.entries)

    def task_table(self) -> TaskTable:
        return task_table(self.entries, self.at)

    def to_json(self) -> list[dict[str, Any]]:
        decision = self.decision
        return [
            {
                "model": entry.model,
                "label": entry.label,
                "reference": bool(entry.run and entry.run.run.header.reference),
                "claimed": entry.claimed,
                "effective": asdict(entry.effective),
                "estimate": entry.estimate and asdict(entry.estimate),
                "safe": entry.safe,
                "auc": entry.auc,
                **dict(zip(("avg", "wavg_inc", "wavg_dec"), entry.averages, strict=True)),
                "scores": {str(length): value for length, value in entry.scores.items()},
                "tasks": entry.task_scores(self.at),
                "stated_effective": entry.stated,
                "contradicts": entry.contradicts,
                "cautions": [caution.text for caution in entry.cautions],
                **standing_json(entry, decision),
                "against": [pair.to_json() for pair in self.pairs if pair.second == entry.label],
            }
            for entry in self.entries
        ]

    def to_csv(self, *, by_task: bool = False) -> str:
        return as_csv(self._table(by_task)[0])

    def to_tidy(self) -> str:
        """CSV with one line for each model, task and length, and plain numbers."""
        return as_csv([COLUMNS, *(map(record.get, COLUMNS) for record in cell_records(self.entries))])

    def to_markdown(self, *, by_task: bool = False) -> str:
        return as_markdown(*self._table(by_task))

    def to_latex(self, *, by_task: bool = False) -> str:
        return as_latex(*self._table(by_task))

    def to_pandas(self, *, tidy: bool = False) -> "DataFrame":
        """One row for each model; with `tidy`, for each model, task and length. Scores are from 0 to 1."""
        return frame_of(cell_records(self.entries) if tidy else model_records(self.entries))

    def chart(self) -> "Figure":
        from .figures import Claim, claims  # matplotlib takes a second to import

        return claims(
            [Claim(e.label, e.claimed, e.effective, e.lengths, bool(e.run), e.marks) for e in self.entries]
        )

    def curves(self, at: int | None = None) -> "Figure":
        from .curves import all_curves

        return all_curves(self.entries, at or self.at, in_order=self.keep_order)

    def save_chart(self, path: StrPath, *, curves: bool = False) -> None:
        """Claimed against effective length, or every model's curve, as .png, .svg or .pdf."""
        from .drawing import save

        save(self.curves if curves else self.chart, local_path(path))

    def __str__(self) -> str:
        tasks = self.task_table()
        blocks = [
            self.decision,
            f"{aligned(self.rows())}\n{columns_line(self.criteria)}",
            f"{tasks.title}\n{aligned(tasks.rows)}" if len(tasks.rows[0]) > 2 else None,
            "\n".join(self.notes),
            self.gate,
        ]
        return "\n\n".join(str(block) for block in blocks if block)

    def _repr_html_(self) -> str:
        tables = [as_html("Scores by length, %", self.rows(), self.notes)]
        if decision := self.decision:
            tables.insert(0, as_html(decision.sentence, decision.rows()))
        if self.gate:
            tables.insert(0, as_html(self.gate.verdict, self.gate.rows(), self.gate.notes))
        if self.runs:
            tables.append(as_html(*self.task_table()))
        return "".join(tables)

    def _table(self, by_task: bool) -> tuple[list[list[str]], list[str]]:
        notes = [*([decision.sentence] if (decision := self.decision) else []), *self.notes]
        notes += [*self.gate.notes, self.gate.verdict] if self.gate else []
        if not by_task:
            return self.rows(), notes
        if not self.runs:
            raise InputError("--by-task needs runs: a table of published scores has no tasks")
        title, rows = self.task_table()
        return rows, [title, *notes]

    def _cautions(self) -> Iterator[str]:
        for entry in self.entries:
            if entry.contradicts:
                found = short_length(entry.effective, entry.lengths)
                yield printable(
                    f"{entry.label}: the stated {entry.stated} contradicts its scores, which give {found}."
                )
            if entry.run and entry.run.curve.dip:
                yield printable(f"{entry.label}: no estimate, as the score does not fall steadily.")
            yield from (printable(f"{entry.label}: {caution.text}") for caution in entry.cautions)
            if entry.run and entry.run.undecided:
                yield printable(f"{entry.label}: undecided, {LIMITS[entry.effective.limited_by]}.")
        if len({tuple(entry.scores) for entry in self.entries}) > 1:
            yield "Each average is over that row's own lengths, which are not the same for all."

    def _bases(self) -> Iterator[str]:
        runs = [entry for entry in self.entries if entry.run]
        names: dict[str, list[str]] = {}
        for entry in runs:
            names.setdefault(basis_line(entry.run) if entry.run else "", []).append(printable(entry.label))
        yield from (f"{', '.join(own)}: {basis}" for basis, own in names.items())
        if len(runs) < len(self.entries):
            criteria = self.criteria
            bar = f"{100 * criteria.threshold:g}%"
            if criteria.rule == "margin":
                bar = f"within {100 * criteria.margin:g} points of the shortest length's"
            yield (
                f"Published scores are held to a bar of {bar}. With no row counts, they have no range, and "
                "their estimate is read off a straight line between two lengths."
            )
            if any(entry.run and not are_rulers_own(entry.run.run.header.dataset) for entry in runs):
                yield "Runs made here use their own prompts and tasks, so they are not comparable with those."


def compare(
    sources: Source | Iterable[Source],
    *,
    claimed: int | str | None = None,
    at: int | str | None = None,
    baseline: Source | None = None,
    keep_order: bool = False,
    **options: Unpack[ScoreOptions],
) -> Leaderboard:
    """Rank runs, and CSV tables of published scores by length. It takes the options of `score`.

    With `at`, the result's `decision` says which models work at that length. With `baseline`, its `gate`
    says whether one run is worse than that. `keep_order` leaves them as given, as suits checkpoints.
    """
    criteria, length = criteria_from(options), checked({"at": at}, "at").get("at")
    given = [one for source in as_list(sources) for one in one_by_one(source)]
    entries: list[Entry] = []
    for source in given if baseline is None else [baseline, *given]:
        if isinstance(source, Score) and claimed is None and not any(v is not None for v in options.values()):
            entries.append(run_entry(source))
        elif not isinstance(source, Run | Score) and _is_table(local_path(source)):
            entries += [published_entry(row, criteria) for row in read_published(source)]
        else:
            entries.append(run_entry(score(source, claimed=claimed, **options)))
    if not entries:
        raise InputError("nothing to compare: give runs, or a CSV of scores by length")
    entries = list(_told_apart(entries))
    runs = {entry.label: entry.run for entry in entries if entry.run}
    gate = None
    if baseline is not None:
        if not len(runs) == len(entries) == 2:
            raise InputError("--baseline holds one run against another: give one of each, and no table")
        (old_name, old), (new_name, new) = runs.items()
        gate = hold_to_baseline(new, old, (new_name, old_name))
    if not keep_order:
        entries.sort(key=_rank, reverse=True)
    required = (run.probe.require for run in runs.values() if run.probe and run.probe.require)
    return Leaderboard(
        entries, pair_up(runs), criteria, length or max(required, default=None), gate, keep_order
    )


def as_list(sources: Source | Iterable[Source]) -> list[Source]:
    return [sources] if isinstance(sources, str | os.PathLike | Run | Score) else list(sources)


def _rank(entry: Entry) -> tuple[int, float]:
    """By RULER's rule, but by the estimate for a probe that spent on that and left the rule undecided."""
    run, length = entry.run, entry.effective.length or 0
    if run and run.waiting_for and not run.undecided and run.estimate:
        length = max((n for n in entry.lengths if n <= (run.estimate.length or 0)), default=0)
    return length, entry.averages[0] or 0


def _is_table(path: Path) -> bool:
    return (
        not path.is_dir()
        and path.suffix.lower() in (".csv", ".tsv", ".txt", ".md")
        and not has_replies(path)
        and not is_summary(path)
    )


def _told_apart(entries: list[Entry]) -> Iterator[Entry]:
    labels, seen = Counter(entry.label for entry in entries), Counter[str]()
    for entry in entries:
        label = entry.label
        if entry.run and labels[label] > 1:
            label += f" ({entry.run.run.path.resolve().name})"
            seen[label] += 1
            label += f" #{seen[label]}" if seen[label] > 1 else ""
        yield replace(entry, label=label)
