"""Make a leaderboard's tables: as text for people, and as plain records for programs."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from ..results.score import TIDY_COLUMNS
from ..results.wording import estimate_range, length_range, short_effective, short_estimate, short_length
from ..util.errors import InputError, unknown_name
from ..util.lengths import format_length
from ..util.text import items_of, points, printable
from .entry import Entry

_COLUMNS: dict[str, Callable[[Entry], str]] = {
    "claimed": lambda e: e.claimed_words,
    "safe": lambda e: e.safe_words,
    "effective": lambda e: short_effective(e.verdict),
    "range": lambda e: estimate_range(e.verdict.found, e.lengths) if e.run else "-",
    "avg": lambda e: points(e.averages[0]),
    "wavg_inc": lambda e: points(e.averages[1]),
    "wavg_dec": lambda e: points(e.averages[2]),
    "auc": lambda e: points(e.auc),
    "rule": lambda e: short_length(e.effective, e.lengths),
    "rule_range": lambda e: length_range(e.effective, e.lengths) if e.run else "-",
    "estimate": lambda e: short_estimate(e.estimate, e.lengths),
    "estimate_range": lambda e: estimate_range(e.estimate, e.lengths),
    "bar": lambda e: (e.bar or "-").removeprefix("Bar: "),
}
_OF_RUNS = ("safe", "range", "rule_range", "estimate_range", "bar")
_HEADINGS = {"range": "95% range", "rule": "by the rule", "rule_range": "its 95% range"}
PAPER = ("claimed", "safe", "effective", "range", "scores", "avg")
DETAILS = (*PAPER, "wavg_inc", "wavg_dec", "auc", "rule", "rule_range")
# Programs read these, so they keep their order and their headings.
_CSV = (
    "claimed",
    "rule",
    "rule_range",
    "avg",
    "wavg_inc",
    "wavg_dec",
    "scores",
    "estimate",
    "estimate_range",
    "auc",
)
_CSV_HEADINGS = {"rule": "effective", "rule_range": "95% range", "estimate_range": "its 95% range"}


class TaskTable(NamedTuple):
    title: str
    rows: list[list[str]]


def length_rows(
    entries: Sequence[Entry], usual: Sequence[str], chosen: str | Iterable[str] | None = None
) -> list[list[str]]:
    """Return the header and one row for each entry, in the `chosen` columns or else the `usual` ones."""
    names = _that_apply(entries, usual) if chosen is None else items_of(chosen)
    return _marked(_table(entries, names, _HEADINGS), entries)


def csv_rows(entries: Sequence[Entry]) -> list[list[str]]:
    """Return every column, in the order and with the headings that programs rely on."""
    first = _marked(_table(entries, _that_apply(entries, _CSV), _CSV_HEADINGS), entries)
    later = _table(entries, _that_apply(entries, ("safe", "bar")), {})
    return [[*row, *more[1:]] for row, more in zip(first, later, strict=True)]


def _that_apply(entries: Sequence[Entry], names: Sequence[str]) -> list[str]:
    """Leave out the columns that only runs have, if there is no run."""
    return [name for name in names if name not in _OF_RUNS or any(entry.run for entry in entries)]


def _table(entries: Sequence[Entry], names: Sequence[str], headings: dict[str, str]) -> list[list[str]]:
    lengths = {format_length(n): n for n in sorted({n for entry in entries for n in entry.scores})}
    spellings = {spelt: name for name, n in lengths.items() for spelt in (name.lower(), str(n))}
    columns = [["model", *(printable(entry.label) for entry in entries)]]
    for name in (name.lower().replace("-", "_") for name in names if name):
        if name in _COLUMNS:
            columns.append([headings.get(name, name), *map(_COLUMNS[name], entries)])
        elif name == "scores" or name in spellings:
            for shown in lengths if name == "scores" else [spellings[name]]:
                columns.append([shown, *(points(entry.scores.get(lengths[shown])) for entry in entries)])
        elif name not in ("model", "cautions"):  # these are never left out
            error = unknown_name("column", name[:40], [*_COLUMNS, "scores", *lengths])
            raise InputError(f"--columns: {error}")
    return [list(row) for row in zip(*columns, strict=True)]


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
        exact = all(at in entry.lengths for entry in runs)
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
        names = {"model": printable(entry.model), "label": printable(entry.label), "claimed": entry.claimed}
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
            "claimed": entry.claimed,
            "effective": entry.effective.length,
            "at_least": entry.effective.at_least,
            "safe": entry.safe,
            "estimate": entry.estimate and entry.estimate.length,
            "estimate_low": entry.estimate and entry.estimate.low,
            "estimate_high": entry.estimate and entry.estimate.high,
            "auc": entry.auc,
            **dict(zip(("avg", "wavg_inc", "wavg_dec"), entry.averages, strict=True)),
            **{str(length): entry.scores.get(length) for length in lengths},
            "cautions": entry.marks,
        }
        for entry in entries
    ]
