"""What replies show of their server: the length that it refuses, and how it counts tokens."""

from collections.abc import Sequence
from statistics import fmean

from ..formats.runs import Prediction
from ..util.lengths import format_length
from ..util.text import printable

_PREAMBLE = 600  # tokens that a server's own system prompt may add


def token_ratio(ours: int, theirs: int) -> float:
    """The provider's tokens for each of ours, less what a system prompt of its own could explain."""
    return max(min(theirs / ours, 1.0), (theirs - _PREAMBLE) / ours)


def refusal_note(predictions: Sequence[Prediction]) -> str | None:
    if not (refused := [p for p in predictions if p.status == "too_long"]):
        return None
    first = min(refused, key=lambda p: (p.length, p.time is None))
    words = f" It said: {printable(first.error[:300])}" if first.error else ""
    length = format_length(first.length)
    return f"The provider refused {length} as too long, so that length does not pass.{words}"


def count_note(predictions: Sequence[Prediction]) -> str | None:
    """Where the two counts of the longest whole prompts differ by more than a chat template explains."""
    cut = {(p.task, p.length) for p in predictions if p.status == "input_truncated"}
    counted = [p for p in predictions if p.prompt_tokens and p.input_tokens and (p.task, p.length) not in cut]
    if not counted:
        return None
    top = max(p.length for p in counted)
    ours = fmean(p.input_tokens or 0 for p in counted if p.length == top)
    theirs = fmean(p.prompt_tokens or 0 for p in counted if p.length == top)
    if abs(theirs - ours) <= 0.02 * ours + 64:
        return None
    return (
        f"At {format_length(top)} the provider counts {theirs:,.0f} tokens a prompt where we count "
        f"{ours:,.0f} ({theirs / ours:.2f} times)."
    )
