"""The first page of a report: which model to choose, or how far the one model is safe."""

from collections.abc import Sequence

from ..results import wording
from ..results.cautions import cautions
from ..results.outcome import endpoint_error, safe_length
from ..results.provenance import values_of
from ..results.result import Score
from ..util.lengths import format_length
from ..util.text import percent, plural
from .chapters import Chapter, Picture, Section
from .decision import WORDS, decide, telling_length
from .entry import Entry
from .leaderboard import Leaderboard
from .pairs import text_line

CHOICE = "The choice"
_WORDS_A_TOKEN = 0.75  # in English prose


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
        "Safe up to: the longest that surely passes. Estimate: where the score most likely crosses the bar.",
        f"Price and latency are for one request of {length} tokens ({_words(at)}); ~ is from other lengths.",
        f"{text_line(board.runs)} {_when(board.runs)}" if board.runs[1:] else _when(board.runs),
    ]
    notes = notes if board.runs else []
    if not board.at:
        passes = any(each.passes for each in decision.models)
        why = "longest tested length at which a model surely passes" if passes else "shortest length tested"
        notes.insert(0, f"{length} is the {why}. For your own, give --at.")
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
    headline, meaning = _safe_words(score)
    values = {
        "reference": score.run.header.reference,
        "headline": headline,
        "meaning": meaning,
        "standing": standing,
        "advice": advice,
        "cautions": cautions(score),
        "basis": f"The bar is {_bar(score)}. {_when([score])} It rests on "
        f"{plural(sum(cell.n for cell in score.cells), 'reply', 'replies')}.",
    }
    return Section("", "safe.html", values)


def _safe_words(score: Score) -> tuple[str, str]:
    safe, lengths, claimed = safe_length(score), list(score.levels), score.claimed
    if not any(cell.n for cell in score.cells):
        if endpoint_error(score):
            return "No result: every request failed", "Mend the error and repeat the command, which resumes."
        return "No result yet", "There is no reply to score, so nothing is known about the model."
    if safe is None:
        start, passed = f"{format_length(lengths[0])} tokens", score.effective.length
        if passed:
            doubt = "see the cautions below" if score.effective.low else "on too few rows to be sure"
            return (
                "Not yet shown to be safe at any length",
                f"It passed up to {format_length(passed)} tokens, but {doubt}.",
            )
        if score.effective.high is None:
            return "Not safe at any length tested", f"It misses the bar at the shortest, {start}."
        return "Not yet shown to be safe at any length", f"It has not passed at the shortest, {start}."
    meaning = f"With 95% confidence, it meets the bar on texts of up to {_words(safe)}."
    if claimed:
        share = "all" if safe >= claimed else percent(100 * safe // claimed / 100 or safe / claimed)
        meaning += f" That is {share} of the {format_length(claimed)} tokens claimed."
    if safe >= lengths[-1]:
        meaning += " Nothing longer was tested."
    elif failing := score.effective.first_failing:
        meaning += f" It did not pass at {format_length(failing)}."
    return f"Safe up to {wording.short_safe(safe, lengths)} tokens", meaning


def _when(runs: Sequence[Score]) -> str:
    days = sorted({time[:10] for run in runs for time in values_of(run.run, "time")})
    if not days:
        return "The date was not recorded."
    return f"Measured from {days[0]} to {days[-1]}." if days[1:] else f"Measured on {days[0]}."


def _words(tokens: int) -> str:
    return f"about {float(f'{tokens * _WORDS_A_TOKEN:.2g}'):,.0f} English words"


def _bar(score: Score) -> str:
    criteria, tasks = score.criteria, plural(len(score.tasks), "reading task")
    if criteria.rule == "margin":
        return f"a mean score on {tasks} within {100 * criteria.margin:g} points of the shortest length's"
    return f"a mean score of {100 * criteria.threshold:g}% on {tasks}"
