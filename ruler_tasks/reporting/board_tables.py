"""Make a leaderboard's tables: as text for people, and as plain records for programs."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from ..results.score import TIDY_COLUMNS
from ..results.wording import effective_words, length_words, range_words, rule_words
from ..scorers.crossing import Crossing
from ..scorers.rules import RuleLength
from ..util.errors import InputError, unknown_name
from ..util.lengths import format_length
from ..util.text import items_of, points, printable
from .entry import Entry

COLUMNS: dict[str, Callable[[Entry], str]] = {
    "claimed": lambda e: e.claimed_words,
    "safe": lambda e: e.safe_words,
    "effective": lambda e: effective_words(e.verdict),
    "range": lambda e: _range(e, e.verdict.effective),
    "avg": lambda e: points(e.means["avg"]),
    "wavg_inc": lambda e: points(e.means["wavg_inc"]),
    "wavg_dec": lambda e: points(e.means["wavg_dec"]),
    "auc": lambda e: points(e.means["auc"]),
    "rule_length": lambda e: rule_words(e.verdict.rule_length, e.verdict.lengths),
    "rule_range": lambda e: _range(e, e.verdict.rule_length),
    "estimate": lambda e: length_words(e.verdict.curve.estimate, e.verdict.lengths),
    "estimate_range": lambda e: _range(e, e.verdict.curve.estimate),
    "bar": lambda e: (e.bar or "-").removeprefix("Bar: "),
}
_OF_RUNS = ("safe", "range", "rule_range", "estimate_range", "bar")
PAPER = ("claimed", "safe", "effective", "range", "scores", "avg")
DETAILS = (*PAPER, "wavg_inc", "wavg_dec", "auc", "rule_length", "rule_range")
ALL = (*DETAILS, "estimate", "estimate_range", "bar")


class TaskTable(NamedTuple):
    title: str
    rows: list[list[str]]


def length_rows(
    entries: Sequence[Entry], usual: Sequence[str], chosen: str | Iterable[str] | None = None
) -> list[list[str]]:
    """Return the header and one row for each entry, in the `chosen` columns or else the `usual` ones."""
    has_runs = any(entry.run for entry in entries)
    names = (
        [name for name in usual if has_runs or name not in _OF_RUNS] if chosen is None else items_of(chosen)
    )
    lengths = {format_length(n): n for n in sorted({n for entry in entries for n in entry.scores})}
    spellings = {spelt: name for name, n in lengths.items() for spelt in (name.lower(), str(n))}
    columns = [["model", *(printable(entry.label) for entry in entries)]]
    for name in (name.lower().replace("-", "_") for name in names if name):
        name = "rule_length" if name == "rule" else name
        if name in COLUMNS:
            columns.append(["95% range" if name == "range" else name, *map(COLUMNS[name], entries)])
        elif name == "scores" or name in spellings:
            for shown in lengths if name == "scores" else [spellings[name]]:
                columns.append([shown, *(points(entry.scores.get(lengths[shown])) for entry in entries)])
        elif name not in ("model", "cautions"):  # these are never left out
            error = unknown_name("column", name[:40], [*COLUMNS, "scores", *lengths])
            raise InputError(f"--columns: {error}")
    return _marked([list(row) for row in zip(*columns, strict=True)], entries)


def _range(entry: Entry, found: Crossing | RuleLength | None) -> str:
    return range_words(found, entry.verdict.lengths) if entry.run and found else "-"


def task_table(entries: Sequence[Entry], at: int | None) -> TaskTable:
    """Return each run's score on each task, at the length `at` or else over all lengths."""
    runs = [entry for entry in entries if entry.run]
    scores = [entry.task_scores(at) for entry in runs]
    tasks = list(dict.fromkeys(task for by_task in scores for task in by_task))
    rows = [["model", *map(printable, tasks)]]
    for entry, by_task in zip(runs, scores, strict=True):
        rows.append([printable(entry.label), *(points(by_task.get(task)) for task in tasks)])
    title = "Scores by task, %: the mean over the lengths of avg."
    if at:
        exact = all(at in entry.verdict.lengths for entry in runs)
        title = f"Scores by task, %, at {format_length(at)}{'' if exact else ' or the next length tested'}."
    return TaskTable(title, _marked(rows, runs))


def _marked(rows: list[list[str]], entries: Sequence[Entry]) -> list[list[str]]:
    """Add a column of cautions to a table, if any entry has one."""
    if not any(entry.marks for entry in entries):
        return rows
    marks = ["cautions", *(entry.marks or "-" for entry in entries)]
    return [[*row, mark] for row, mark in zip(rows, marks, strict=True)]


def cell_records(entries: Sequence[Entry]) -> list[dict[str, Any]]:
    """Return a record for each model, task and length. Published means have the task `all`."""
    records = []
    for entry in entries:
        published = [{"task": "all", "length": n, "score": score} for n, score in entry.scores.items()]
        names = {
            "model": printable(entry.model),
            "label": printable(entry.label),
            "claimed": entry.verdict.claimed,
        }
        for record in entry.run.tidy_records() if entry.run else published:
            records.append(dict.fromkeys(TIDY_COLUMNS) | record | names)
    return records


def model_records(entries: Sequence[Entry]) -> list[dict[str, Any]]:
    """Return a record of plain numbers for each model."""
    lengths = sorted({length for entry in entries for length in entry.scores})
    return [
        {
            "model": entry.model,
            "label": entry.label,
            **entry.verdict.to_columns(),
            "rule_length": entry.verdict.rule_length.length,
            **entry.means,
            **{str(length): entry.scores.get(length) for length in lengths},
            "cautions": entry.marks,
        }
        for entry in entries
    ]
