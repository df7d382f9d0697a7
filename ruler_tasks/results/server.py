"""Say what replies show of their server: who it was, when, what it refuses, and how it counts tokens."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise
from statistics import fmean
from typing import Any

from ..formats.runs import FAILED, Prediction, Run
from ..util.lengths import format_length
from ..util.text import plural, printable

_PREAMBLE = 600  # tokens that a server's own system prompt may add
FIELDS = {
    "endpoint": "endpoint",
    "served_by": "provider behind the router",
    "served_model": "served model",
    "fingerprint": "system fingerprint",
}


def token_ratio(ours: int, theirs: int) -> float:
    """Return the provider's tokens for each of ours, less what a system prompt of its own could explain."""
    return max(min(theirs / ours, 1.0), (theirs - _PREAMBLE) / ours)


def refusal_note(predictions: Sequence[Prediction]) -> str | None:
    if not (refused := [p for p in predictions if p.status == "too_long"]):
        return None
    first = min(refused, key=lambda p: (p.length, p.time is None))
    words = f" It said: {printable(first.error[:300])}" if first.error else ""
    length = format_length(first.length)
    return f"The provider refused {length} as too long, so that length does not pass.{words}"


def count_note(predictions: Sequence[Prediction]) -> str | None:
    """Return a note if our count and the server's differ by more than a chat template explains."""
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


def values_of(run: Run, field: str) -> Counter[str]:
    """Count the replies with each value of a field, in order of arrival. Older replies may have none."""
    return Counter(
        [value for p in run.predictions if (value := getattr(p, field)) and p.status not in FAILED]
    )


def first_and_last_day(*runs: Run) -> list[str]:
    """Return the first and last day: one if they are the same, and none if no time was recorded."""
    days = sorted({printable(time[:10]) for run in runs for time in values_of(run, "time")})
    return days[:1] + days[1:][-1:]


def dates_of(run: Run) -> str:
    return " to ".join(first_and_last_day(run)) or "an unknown date"


def provenance(run: Run) -> dict[str, Any]:
    times = sorted(values_of(run, "time")) or [""]
    return {"first": times[0] or None, "last": times[-1] or None} | {
        f: list(values_of(run, f)) for f in FIELDS
    }


def provenance_notes(run: Run) -> Iterator[str]:
    for field, name in FIELDS.items():
        if len(counts := values_of(run, field)) > 1 and not _is_usual(run, field, list(counts)):
            shown = [f"{value[:100]} ({plural(n, 'reply', 'replies')})" for value, n in counts.items()]
            more = f" and {len(shown) - 4} more" if len(shown) > 4 else ""
            yield printable(f"The {name} changed within this run: {', '.join(shown[:4])}{more}.")


def _is_usual(run: Run, field: str, values: list[str]) -> bool:
    """Return whether the values are a name with and without its date, or machines that take turns."""
    if field == "served_model":
        return all(value in max(values, key=len) for value in values)
    seen = [p.fingerprint for p in run.predictions if p.fingerprint]
    changes = sum(before != after for before, after in pairwise(seen))
    return field == "fingerprint" and changes > len(values) and values[0] in seen[len(seen) // 2 :]
