"""The first page of a report: which model to choose, or how far the one model is safe."""

from collections.abc import Sequence

from ..results.provenance import first_and_last_day
from ..results.result import Score
from ..results.safe import in_english_words, safe_words
from ..util.lengths import format_length
from ..util.text import plural
from .chapters import Chapter, Picture, Section
from .decision import WORDS, decide, telling_length
from .entry import Entry
from .leaderboard import Leaderboard
from .pairs import text_line

CHOICE = "The choice"


def decision_chapter(board: Leaderboard) -> Chapter:
    at = board.at or telling_length(board.runs)
    decision, length = decide(board.entries, at), format_length(at)
    head, *rows = decision.rows()
    names: dict[str, list[str]] = {}
    for each in decision.standings:
        for caution in each.entry.cautions:
            names.setdefault(caution.text, []).append(each.name)
    bars = {_bar(run) for run in board.runs}
    bar = bars.pop() if len(bars) == 1 else "not the same for all: see the leaderboard"
    notes = [
        f"Pass and fail hold with 95% confidence. The bar is {bar}.",
        "“Safe up to” is the longest length that surely passes. The estimate is where the score most likely "
        "falls under the bar.",
        f"Price and latency are for one request of {length} tokens ({in_english_words(at)}). "
        "A ~ marks a figure worked out from other lengths.",
        f"{text_line(board.runs)} {_when(board.runs)}" if board.runs[1:] else _when(board.runs),
    ]
    notes = notes if board.runs else []
    if not board.at:
        passes = any(each.passes for each in decision.models)
        why = "longest tested length at which a model surely passes" if passes else "shortest length tested"
        notes.insert(0, f"{length} is the {why}. To ask about another, make the report with --at.")
    values = {
        "headline": decision.headline,
        "advice": " ".join(decision.advice),
        "head": head[:-1],
        "rows": [
            (
                [row[0], *(cell.replace(">=", "≥") for cell in row[1:-1])],
                WORDS[each.passes],
                each.entry.marks,
                each is decision.choice,
            )
            for row, each in zip(rows, decision.standings, strict=True)
        ],
        "cautions": [(", ".join(own), text) for text, own in names.items()],
        "notes": notes,
    }
    picture = Picture("curves", "Score by length, with 95% bands", lambda: board.curves(at))
    section = Section("", "decision.html", values, [picture])
    return Chapter(f"Which model works at {length} tokens?", [section], CHOICE)


def safe_section(entry: Entry, score: Score, at: int | None) -> Section:
    standing, advice = decide([entry], at).alone if at else (None, None)
    headline, meaning = safe_words(score)
    values = {
        "reference": score.run.header.reference,
        "headline": headline,
        "meaning": meaning,
        "standing": standing,
        "advice": advice,
        "cautions": entry.cautions,
        "basis": f"The bar is {_bar(score)}. {_when([score])} It rests on "
        f"{plural(sum(cell.n for cell in score.cells), 'reply', 'replies')}.",
    }
    return Section("", "safe.html", values)


def _when(runs: Sequence[Score]) -> str:
    days = first_and_last_day(*(score.run for score in runs))
    if not days:
        return "The date was not recorded."
    return f"Measured from {days[0]} to {days[-1]}." if days[1:] else f"Measured on {days[0]}."


def _bar(score: Score) -> str:
    criteria, tasks = score.criteria, plural(len(score.tasks), "reading task")
    if criteria.rule == "margin":
        return f"a mean score on {tasks} within {100 * criteria.margin:g} points of the shortest length's"
    return f"a mean score of {100 * criteria.threshold:g}% on {tasks}"
