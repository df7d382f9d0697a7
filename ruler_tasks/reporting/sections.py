"""The sections of a report. Each is a template and its figures, and knows nothing of the others."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from ..formats.reported import is_reported
from ..formats.runs import FAILED
from ..generators.registry import built_in_tasks
from ..results import wording
from ..results.notes import method_notes, reply_notes
from ..results.replies import ScoredReply
from ..results.result import Score
from ..results.table import score_rows
from ..util.lengths import format_length
from ..util.text import format_dollars
from . import figures
from .chapters import Chapter, Picture, Section
from .drawing import heat_colour
from .entry import Entry
from .findings import FAULTS, findings
from .heatmaps import heat_maps, shortened
from .leaderboard import Leaderboard
from .opening import safe_section

_MOST_DOUBTS = 30
_REPLY_BYTES = 6_000_000  # so that the page can still be sent by email


def run_chapter(entry: Entry, score: Score, at: int | None, among: int) -> Chapter:
    """Among several runs it has its share of the room for replies, and prints only its summary."""
    makers: list[Callable[[Score], Section | None]] = [
        _verdict,
        _curves,
        partial(_heat_maps, reply_bytes=_REPLY_BYTES // among),
        _faults,
        _time_and_cost,
        _numbers,
        _method,
    ]
    sections = (
        replace(section, printed=among == 1 or make is _numbers)
        for make in makers
        if (section := make(score))
    )
    return Chapter(entry.label, [safe_section(entry, score, at), *sections])


def leaderboard_chapter(board: Leaderboard) -> Chapter:
    values = {
        "table": _verdict_first(board.rows()),
        "notes": [wording.columns_line(board.criteria), *board.notes],
    }
    pictures = [Picture("leaderboard", "Longest tested length that passes, by model", board.chart)]
    sections = [Section("Claimed against effective length", values=values, pictures=pictures)]
    if board.runs:
        title, rows = board.task_table()
        tasks = {name: words for run in board.runs for name, words in _summaries(run).items()}
        notes = [f"{name}: {words}." for name, words in tasks.items()]
        sections.append(
            Section("By task", values={"text": title, "table": _verdict_first(rows), "notes": notes})
        )
    return Chapter("Leaderboard", sections)


def _verdict_first(rows: list[list[str]]) -> list[list[str]]:
    """These columns go beside the names, since the last ones may be off the screen."""
    head = rows[0]
    first = [
        head.index(name) for name in ("cautions", "claimed", "estimate", "its 95% range") if name in head
    ]
    order = [0, *first, *(column for column in range(1, len(head)) if column not in first)]
    return [[row[column] for column in order] for row in rows]


def _summaries(score: Score) -> dict[str, str]:
    return {task.name: task.summary for task in built_in_tasks(score.tasks)}


def _verdict(score: Score) -> Section:
    lengths = list(score.levels)
    values = {
        "effective": wording.short_length(score.effective, lengths).replace(">=", "≥"),
        "estimate": score.estimate and wording.short_estimate(score.estimate, lengths).replace(">=", "≥"),
        "estimate_line": wording.estimate_line(score),
        "disagreement": wording.disagreement_line(score),
        "rule": wording.rule_name(score),
        "claimed": format_length(score.claimed) if score.claimed else "unknown",
        "share": wording.share_of_claim(score),
        "bracket": wording.bracket(score),
        "limit": wording.LIMITS[score.effective.limited_by],
        "tasks": _summaries(score),
        "findings": findings(score),
    }
    caption = f"Effective length by {wording.rule_name(score)}, overall and by task"
    picture = Picture("claimed-vs-effective", caption, partial(figures.claims_by_task, score))
    return Section("Claimed against effective length", "verdict.html", values, [picture])


def _curves(score: Score) -> Section:
    pictures = [Picture("score-by-length", "Score by length", partial(figures.score_by_length, score))]
    placed: defaultdict[int, list[ScoredReply]] = defaultdict(list)
    for cell in sorted(score.replies.values(), key=lambda cell: cell.length):
        if scored := [row for row in cell.scored if row.prediction.depths]:
            placed[cell.length] += scored
    if placed:
        pictures.append(
            Picture("score-by-position", "Score by position", partial(figures.score_by_position, placed))
        )
    return Section("Score by length and position" if placed else "Score by length", pictures=pictures)


def _heat_maps(score: Score, reply_bytes: int) -> Section | None:
    if is_reported(score.run):  # it has means, and no replies to show
        return None
    maps = heat_maps(score)
    filled = sum(bool(patch.rows) for heat in maps for row in heat.rows.values() for patch in row)
    values = {
        "maps": maps,
        "room": reply_bytes // max(filled, 1),
        "colour": heat_colour,
        "model": score.label,
        "metrics": {name: task.metric for name, task in score.tasks.items()},
        "summaries": _summaries(score),
        "is_cut": score.is_cut,
    }
    pictures = [
        Picture(f"heat-map-{m.task}", m.task, partial(figures.heat_map, m), on_page=False) for m in maps
    ]
    return Section("Length by depth", "heat.html", values, pictures)


def _faults(score: Score) -> Section | None:
    by_task: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for cell in score.cells:
        by_task[cell.task].update(cell.faults)
    total = sum(by_task.values(), Counter[str]())
    if not total:
        return None
    tasks = {
        fault: sorted(((own[fault], task) for task, own in by_task.items() if own[fault]), reverse=True)
        for fault in total
    }
    kinds = [(words, total[fault], tasks[fault]) for fault, words in FAULTS.items() if total[fault]]
    doubts = [
        r for c in score.replies.values() for r in c.scored if r.reply.unclear or r.reply.fault == "refusal"
    ]
    # Those at the first length that did not pass come first: they decide the verdict.
    passed = score.effective.length or 0
    doubts.sort(key=lambda row: (not row.in_doubt, row.prediction.length <= passed, row.prediction.length))
    values = {
        "kinds": sorted(kinds, key=lambda kind: -kind[1]),
        "wrong": total.total(),
        "scored": sum(cell.n for cell in score.cells),
        "notes": list(reply_notes(score)),
        "doubts": [(row.prediction, shortened(row.prediction.pred, 600)) for row in doubts[:_MOST_DOUBTS]],
        "all_doubts": len(doubts),
        "decisive": bool(score.if_doubts_right),
    }
    return Section("Why replies were wrong", "faults.html", values)


def _time_and_cost(score: Score) -> Section | None:
    def measured(name: str) -> dict[int, list[float]]:
        values = defaultdict(list)
        for prediction in score.run.predictions:
            if (value := getattr(prediction, name)) is not None and prediction.status not in FAILED:
                values[prediction.length].append(value)
        return dict(sorted(values.items()))

    pictures, costs = [], measured("cost")
    times = {"whole reply": measured("latency"), "first token": measured("first_token_latency")}
    if times := {name: values for name, values in times.items() if values}:
        pictures.append(
            Picture("latency", "Median latency by length", partial(figures.by_length, times, "seconds"))
        )
    if any(map(any, costs.values())):
        draw = partial(figures.by_length, {"cost": costs}, "dollars a request")
        pictures.append(Picture("cost", "Median cost by length", draw))
    spent = format_dollars(sum(map(sum, costs.values())))
    text = f"The replies shown here cost {spent}." if costs else "No price is known for this run."
    return Section("Latency and cost", values={"text": text}, pictures=pictures) if pictures else None


def _numbers(score: Score) -> Section:
    notes = ["A star marks a cell with missing rows."] if any(c.n and c.missing for c in score.cells) else []
    notes.append(wording.basis_line(score))
    if score.estimate:
        notes.append(wording.relation_line(score))
    notes += filter(None, [wording.bars_line(score)])
    return Section("The numbers", values={"table": score_rows(score), "notes": notes})


def _method(score: Score) -> Section:
    header = score.run.header
    facts = {
        "ruler-tasks": header.package_version,
        **dict(_given(header.dataset)),
        **dict(_given(header.settings)),
    }
    return Section(
        "How this was measured", "method.html", {"notes": list(method_notes(score)), "facts": facts}
    )


def _given(settings: Mapping[str, Any]) -> Iterable[tuple[str, str]]:
    for name, value in settings.items():
        if value is not None and value is not False and value not in ("", [], {}):
            yield name.replace("_", " "), _in_words(value)


def _in_words(value: Any, inner: bool = False) -> str:
    if isinstance(value, Mapping):
        lines = (f"{key}: {_in_words(item, inner=True)}" for key, item in value.items())
        return f"({', '.join(lines)})" if inner else "\n".join(lines)
    if isinstance(value, list | tuple):
        return ", ".join(_in_words(item, inner=True) for item in value)
    return shortened(str(value), 2000)
