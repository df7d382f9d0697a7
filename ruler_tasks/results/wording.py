"""Put lengths, ranges and faults into the same words in every table and on every page."""

from collections.abc import Sequence
from typing import NamedTuple

from ..scorers.crossing import Crossing
from ..scorers.reply_score import Fault
from ..scorers.rules import DEPTH_BANDS, Effective
from ..scorers.verdict import Verdict
from ..util.lengths import format_length


class FaultWords(NamedTuple):
    did: str
    """It follows "the reply"."""
    mark: str = ""
    """It is the caution's mark, for a habit that says more of the set-up than of the model's reading."""


FAULTS: dict[Fault, FaultWords] = {
    "distractor": FaultWords("picked a distractor"),
    "invented": FaultWords("invented a value"),
    "partial": FaultWords("gave part of the answer"),
    "extra": FaultWords("gave the whole answer, and more"),
    "miscounted": FaultWords("miscounted"),
    "not_there": FaultWords("said it is not there"),
    "refusal": FaultWords("refused, or could not see the text", "refuses"),
    "guesses": FaultWords("listed guesses", "lists guesses"),
    "echo": FaultWords("echoed the prompt", "echoes"),
    "cut_off": FaultWords("ran into the reply limit", "replies cut off"),
    "empty": FaultWords("held no text", "empty replies"),
    "other": FaultWords("said something else"),
}
LIMITS = {
    "score": "limited by score",
    "window": "limited by the window (prompts were refused or cut)",
    "budget": "limited by the budget",
    "incomplete": "limited by missing rows (incomplete)",
    "untested": "limited by what was tested",
}


def band_name(band: int) -> str:
    return f"{100 * band // DEPTH_BANDS}% to {100 * (band + 1) // DEPTH_BANDS}%"


def short_length(effective: Effective, lengths: Sequence[int]) -> str:
    """Return `16K`, or `>=16K` if nothing longer is known to fail, or `<4K` if the shortest fails."""
    decided = effective.limited_by in ("score", "window")
    if effective.length is None:
        return f"<{format_length(lengths[0])}" if decided else "undecided"
    return ("" if decided else ">=") + format_length(effective.length)


def long_length(effective: Effective, lengths: Sequence[int]) -> str:
    return short_length(effective, lengths).replace(">=", "at least ").replace("<", "under ")


def length_range(effective: Effective, lengths: Sequence[int]) -> str:
    under = f"under {format_length(lengths[0])}"
    if effective.high is None:
        return under
    low = format_length(effective.low) if effective.low else under
    high = format_length(effective.high) + (" or more" if effective.high == lengths[-1] else "")
    return high if effective.low == effective.high else f"{low} to {high}"


def rounded_length(length: int, lengths: Sequence[int]) -> str:
    """Round to two or three figures, as befits an estimate. A length that was tested keeps its own name."""
    if tested := [n for n in lengths if 0 <= n - length <= 1]:
        return format_length(tested[0])
    size, unit = (length / 2**20, "M") if length >= 1000 * 1024 else (length / 1024, "K")
    return f"{round(size, 0 if size >= 10 else 2 if unit == 'M' else 1):g}{unit}"


def short_safe(length: int | None, lengths: Sequence[int]) -> str:
    """Write a safe length rounded down, so that it promises no more than was shown."""
    if length is None:
        return "none"
    if length in lengths or length < 1024:
        return format_length(length)
    if length >= 2**20:
        return f"{length * 100 // 2**20 / 100:g}M"
    return f"{length // 1024:,}K" if length >= 10 * 1024 else f"{length * 10 // 1024 / 10:g}K"


def short_estimate(estimate: Crossing | None, lengths: Sequence[int]) -> str:
    """Return `41K`, or `>=128K` if the curve has not crossed by then, or `<4K` if it starts under the bar."""
    if estimate is None:
        return "none"
    if estimate.length is None:
        return f"<{format_length(lengths[0])}"
    if estimate.length == estimate.low:  # it is the safe length too, so it is rounded in the same way
        return (">=" if estimate.at_least else "") + short_safe(estimate.length, lengths)
    return (">=" if estimate.at_least else "") + rounded_length(estimate.length, lengths)


def long_estimate(estimate: Crossing, lengths: Sequence[int]) -> str:
    text = short_estimate(estimate, lengths)
    return f"about {text}" if text[0].isdigit() else text.replace(">=", "at least ").replace("<", "under ")


def estimate_range(estimate: Crossing | None, lengths: Sequence[int]) -> str:
    under = f"under {format_length(lengths[0])}"
    if estimate is None or estimate.high is None:
        return "-"
    if estimate.length is None and estimate.high <= lengths[0] and estimate.high < lengths[-1]:
        return under
    high = rounded_length(estimate.high, lengths) + (" or more" if estimate.high >= lengths[-1] else "")
    # The low end is often the safe length too, so it is rounded in the same way.
    low = short_safe(estimate.low, lengths) if estimate.low else under
    return high if estimate.low == estimate.high else f"{low} to {high}"


def estimate_words(estimate: Crossing, lengths: Sequence[int]) -> str:
    """Word a length with its range. "At least" and "under" sound certain, so they may get a "probably"."""
    text, span = long_estimate(estimate, lengths), estimate_range(estimate, lengths)
    hedged = (
        estimate.low != estimate.length if estimate.at_least else estimate.length is None and span != text
    )
    if span == text:
        return f"{text} (95% sure)"
    return f"{'probably ' if hedged else ''}{text} (95%: {span})"


def short_effective(verdict: Verdict) -> str:
    """Return the effective length for a table."""
    if verdict.by_rule:
        return short_length(verdict.effective, verdict.lengths)
    return short_estimate(verdict.found, verdict.lengths)


def estimate_cell(estimate: Crossing | None, lengths: Sequence[int]) -> str:
    """Return a table's cell, such as `41K (30K to 55K)` or `>=128K (surely 90K)`."""
    text, span = short_estimate(estimate, lengths), estimate_range(estimate, lengths)
    if not estimate or estimate.low == estimate.high or span == text.replace("<", "under "):
        return text
    if estimate.at_least:
        span = f"surely {short_safe(estimate.low, lengths)}" if estimate.low else "not surely"
    return f"{text} ({span})"


class Part(NamedTuple):
    """A part is a stretch of a bar that runs from 0 to the claimed length."""

    kind: str
    start: int
    end: int
    words: str


def parts_of(verdict: Verdict) -> list[Part]:
    """Return the safe, uncertain and failing parts. They change exactly where the grade does."""
    whole, lengths = verdict.claimed or verdict.lengths[-1], verdict.lengths
    safe = min(verdict.safe or 0, whole)
    open_until = min(verdict.fails_past or whole, whole)
    low, high = short_safe(safe, (*lengths, whole)), rounded_length(open_until, (*lengths, whole))
    parts = [
        Part("safe", 0, safe, f"up to {low}"),
        Part("uncertain", safe, open_until, f"{low} to {high}" if safe else f"up to {high}"),
        Part("fails", open_until, whole, f"from {high}"),
    ]
    return [part for part in parts if part.end > part.start]
