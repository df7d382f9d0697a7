"""Make the first screen of a report: how far the one model is safe, or which of several to choose."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from ..results.answer import grade_words, safe_words, what_follows
from ..results.comparable import Comparability, comparability, own_text
from ..results.score import Score
from ..results.server import first_and_last_day, values_of
from ..results.wording import parts_of
from ..util.lengths import format_length
from ..util.text import plural
from .chapters import Chapter, Picture, Section
from .decision import decide, telling_length
from .entry import grouped_cautions
from .figures import all_curves
from .leaderboard import Leaderboard
from .pairs import text_line

CHOICE = "The choice"

_ROUND_LENGTHS = [step * 10**power * 1024 for power in (1, 2) for step in (1, 2, 3, 5)]
_BESIDE_OTHERS: dict[Comparability, str] = {
    "same": "It is the usual benchmark, so it can be set beside published results.",
    "rough": "It is like the usual benchmark, so it can be set roughly beside published results.",
    "easier": "That is easier than the usual benchmark, so do not set it beside published results.",
    "other": "That is not the usual benchmark, so do not set it beside published results.",
}


def answer_section(score: Score, at: int | None) -> Section:
    """Return the section that opens a run's chapter, with its grade at the length `at` if one is given."""
    words, whole = safe_words(score), score.claimed or score.verdict.lengths[-1]
    values = {
        "reference": score.run.header.reference,
        "headline": words[0].upper() + words[1:],
        "parts": parts_of(score.verdict),
        "whole": whole,
        "end": f"{format_length(whole)} {'claimed' if score.claimed else 'tested'}",
        "at": at,
        "standing": at and grade_words(score.verdict, at),
        "advice": at and what_follows(score, at),
        "cautions": score.cautions,
        "meaning": _meaning(score),
        "about": f"{_what_was_measured(score)} {_when([score])}",
    }
    return Section("", "answer.html", values)


def decision_chapter(board: Leaderboard) -> Chapter:
    """Return the choice among several models. It is made here for every length that the reader can pick."""
    at = board.at or telling_length(board.runs)
    ends = [
        length
        for entry in board.entries
        for length in (*entry.verdict.lengths, entry.verdict.claimed)
        if length
    ]
    offered = sorted({at, *ends, *(n for n in _ROUND_LENGTHS if min(ends) < n < max(ends))})
    meanings = {_meaning(run) for run in board.runs}
    if len(meanings) > 1 or any(entry.own_input for entry in board.entries):
        meanings = {"The models were not given the same test: see the leaderboard."}
    notes = [
        *meanings,
        "“Probably” means that it passed, on too few questions to be sure. Such a model is not chosen.",
        "Price and latency are for one request. A ~ marks a figure worked out from other lengths.",
        f"{text_line(board.runs)} {_when(board.runs)}" if board.runs[1:] else _when(board.runs),
    ]
    values = {
        "at": at,
        "choices": {length: _choice(board, length) for length in offered},
        "entries": board.entries,
        "parts": [parts_of(entry.verdict) for entry in board.entries],
        "whole": max(ends),
        "cautions": grouped_cautions(board.entries),
        "notes": notes if board.runs else [],
    }
    curves = partial(all_curves, board.entries, None, in_order=board.keep_order)
    picture = Picture("curves", "Score by length, with 95% bands", curves)
    return Chapter("Which model should I use?", [Section("", "decision.html", values, [picture])], CHOICE)


def _choice(board: Leaderboard, at: int) -> dict[str, Any]:
    decision, places = decide(board.entries, at), {id(entry): n for n, entry in enumerate(board.entries)}
    rows = [
        {
            "entry": places[id(each.entry)],
            "grade": each.grade,
            "words": each.grade_words,
            "price": each.cost,
            "latency": each.time,
            "chosen": each is decision.choice,
        }
        for each in decision.standings
    ]
    return {"headline": decision.headline, "advice": " ".join(decision.advice), "rows": rows}


def _meaning(score: Score) -> str:
    """Say what "safe" means for this run, and whether it can be set beside published results."""
    bar = score.criteria.describe() + ("" if score.criteria.is_relative else " or more")
    if score.bare and not score.criteria.is_relative:
        bar += " of its score on the bare documents,"
    return (
        f"Safe means that, with 95% confidence, it scores {bar} on a reading test with "
        f"{plural(len(score.tasks), 'kind')} of question. {_BESIDE_OTHERS[comparability(score)]}"
    )


def _what_was_measured(score: Score) -> str:
    servers = list(values_of(score.run, "endpoint")) or list(filter(None, [score.run.header.api_base]))
    where = f" at {', '.join(servers[:3])}" if servers else ""
    text = own_text(score) or score.run.header.dataset.get("source") or "generated text"
    return f"{plural(score.replies_scored, 'reply', 'replies')} of {score.model}{where}, on {text}."


def _when(runs: Sequence[Score]) -> str:
    days = first_and_last_day(*(score.run for score in runs))
    if not days:
        return "The date was not recorded."
    return f"Measured from {days[0]} to {days[-1]}." if days[1:] else f"Measured on {days[0]}."
