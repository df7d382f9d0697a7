"""The safe length in words, the same in the terminal and on the page."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..util.lengths import format_length
from ..util.text import percent
from .outcome import endpoint_error, safe_length
from .wording import short_safe

if TYPE_CHECKING:
    from .result import Score

_WORDS_A_TOKEN = 0.75  # in English prose


def safe_words(score: Score) -> tuple[str, str]:
    """A headline, such as `Safe up to 42K tokens`, and what it means."""
    safe, lengths, claimed = safe_length(score), list(score.levels), score.claimed
    if not any(cell.n for cell in score.cells):
        if endpoint_error(score):
            return "No result: every request failed", "Mend the error and repeat the command, which resumes."
        return "No result yet", "There is no reply to score, so nothing is known about the model."
    if safe is None:
        start, passed = f"{format_length(lengths[0])} tokens", score.effective.length
        if passed:
            doubt = "the cautions put that in doubt" if score.effective.low else "on too few rows to be sure"
            return (
                "Not yet shown to be safe at any length",
                f"It passed up to {format_length(passed)} tokens, but {doubt}.",
            )
        if score.effective.high is None:
            return "Not safe at any length tested", f"It misses the bar at the shortest, {start}."
        return "Not yet shown to be safe at any length", f"It has not passed at the shortest, {start}."
    meaning = f"With 95% confidence, it meets the bar on texts of up to {in_english_words(safe)}."
    if claimed:
        share = "all" if safe >= claimed else percent(100 * safe // claimed / 100 or safe / claimed)
        meaning += f" That is {share} of the {format_length(claimed)} tokens claimed."
    if safe >= lengths[-1]:
        meaning += " Nothing longer was tested."
    elif failing := score.effective.first_failing:
        meaning += f" It did not pass at {format_length(failing)}."
    return f"Safe up to {short_safe(safe, lengths)} tokens", meaning


def in_english_words(tokens: int) -> str:
    return f"about {float(f'{tokens * _WORDS_A_TOKEN:.2g}'):,.0f} English words"
