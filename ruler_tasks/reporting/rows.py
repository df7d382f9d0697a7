"""A leaderboard's tables: as text for people, and as plain records for programs."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from ..results.tidy import COLUMNS, tidy_records
from ..results.wording import estimate_range, length_range, short_estimate, short_length
from ..util.lengths import format_length
from ..util.text import points, printable
from .entry import Entry


class TaskTable(NamedTuple):
    title: str
    rows: list[list[str]]


def length_rows(entries: Sequence[Entry]) -> list[list[str]]:
    """The header and one row for each entry, with scores in percent."""
    lengths = sorted({length for entry in entries for length in entry.scores})
    ranged = any(entry.run for entry in entries)
    head = ["model", "claimed", "effective", *["95% range"] * ranged, "avg", "wavg_inc", "wavg_dec"]
    rows = [[*head, *map(format_length, lengths), "estimate", *["its 95% range"] * ranged, "auc"]]
    for entry in entries:
        claimed = format_length(entry.claimed) if entry.claimed else "unknown"
        span = length_range(entry.effective, entry.lengths) if entry.run else "-"
        names = [printable(entry.label), claimed, short_length(entry.effective, entry.lengths)]
        scores = [*entry.averages, *map(entry.scores.get, lengths)]
        fitted = [short_estimate(entry.estimate, entry.lengths)]
        fitted += [estimate_range(entry.estimate, entry.lengths)] * ranged
        rows.append([*names, *[span] * ranged, *map(points, scores), *fitted, points(entry.auc)])
    return _marked(rows, entries)


def task_table(entries: Sequence[Entry], at: int | None) -> TaskTable:
    runs = [entry for entry in entries if entry.run]
    scores = [entry.task_scores(at) for entry in runs]
    tasks = list(dict.fromkeys(task for own in scores for task in own))
    rows = [["model", *map(printable, tasks)]]
    for entry, own in zip(runs, scores, strict=True):
        rows.append([printable(entry.label), *(points(own.get(task)) for task in tasks)])
    title = "Scores by task, %: the mean over each model's own lengths."
    if at:
        exact = all(at in entry.lengths for entry in runs)
        title = f"Scores by task, %, at {format_length(at)}{'' if exact else ' or the next length tested'}."
    return TaskTable(title, _marked(rows, runs))


def _marked(rows: list[list[str]], entries: Sequence[Entry]) -> list[list[str]]:
    if not any(entry.marks for entry in entries):
        return rows
    marks = ["cautions", *(entry.marks or "-" for entry in entries)]
    return [[*row, mark] for row, mark in zip(rows, marks, strict=True)]


def cell_records(entries: Sequence[Entry]) -> list[dict[str, Any]]:
    """Published scores are means over tasks, so their task is `all`."""
    records = []
    for entry in entries:
        published = [{"task": "all", "length": n, "score": score} for n, score in entry.scores.items()]
        names = {"model": printable(entry.model), "label": printable(entry.label), "claimed": entry.claimed}
        for record in tidy_records(entry.run) if entry.run else published:
            records.append(dict.fromkeys(COLUMNS) | record | names)
    return records


def model_records(entries: Sequence[Entry]) -> list[dict[str, Any]]:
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
