"""One word for how a run came out, so that a script can tell a failed bar from a run that says nothing."""

from __future__ import annotations

from statistics import fmean
from typing import TYPE_CHECKING, Any, Literal

from ..util.text import printable

if TYPE_CHECKING:
    from .result import Score

Outcome = Literal["pass", "fail", "decided", "undecided", "error"]


def outcome_of(score: Score, length: int | None = None) -> Outcome:
    """`pass` or `fail` at `length`; without one, `decided`. `error` is an endpoint that failed first."""
    if length is not None and (outcome := score.effective.outcome_at(length)) != "undecided":
        return outcome
    if length is None and not score.undecided:
        return "decided"
    return "error" if endpoint_error(score) else "undecided"


def endpoint_error(score: Score) -> str | None:
    """What went wrong, if that stopped the run or no request worked."""
    header, predictions = score.run.header, score.run.predictions
    if header.stopped != "error" and {p.status for p in predictions} != {"error"}:
        return None
    last = next((p.error for p in reversed(predictions) if p.status == "error" and p.error), None)
    return printable(header.error or last or "no reason was recorded")[:400]


def surely_at(score: Score, length: int) -> bool | None:
    """Whether the model works at `length` with 95% confidence, by RULER's rule or by the estimate."""
    effective, estimate = score.effective, score.estimate
    if any((effective.high or 0) < tested <= length for tested in score.levels):
        return False
    if length <= (safe_length(score) or 0):
        return True
    # A range that reaches the longest length has no known end.
    ends_before = estimate and estimate.high and estimate.high < min(length, max(score.levels))
    return False if ends_before or length > (score.claimed or length) else None


def safe_length(score: Score) -> int | None:
    """The longest that surely works. It ends before a likely cut, and before a pass that was guessed."""
    effective, estimate = score.effective, score.estimate
    safe = max(effective.low or 0, (estimate and estimate.low) or 0)
    failing = min((tested for tested in score.levels if tested > (effective.high or 0)), default=None)
    for end in (failing, likely_cut_from(score), guessed_from(score)):
        if end and end <= safe:
            safe = max((tested for tested in score.levels if tested < end), default=0)
    return safe or None


def likely_cut_from(score: Score) -> int | None:
    return score.cut.length if score.cut and score.cut.certainty == "likely" else None


def guessed_from(score: Score) -> int | None:
    """The shortest length that is over the bar only because recall credits lists of guesses and echoes."""
    suspect = {(c.task, c.length) for c in score.cells if c.faults.keys() & {"guesses", "echo"}}
    for row in score.lengths if suspect else ():
        cells = [score.replies[key].scored for key in suspect if key[1] == row.length]
        credit = sum(fmean(r.value * (r.reply.fault in ("guesses", "echo")) for r in own) for own in cells)
        if (row.score or 0) >= (score.threshold or 0) > (row.score or 0) - credit / len(score.tasks):
            return row.length
    return None


def outcome_json(score: Score, length: int | None) -> dict[str, Any]:
    surely = None if length is None else surely_at(score, length)
    error = score.run.header.error or endpoint_error(score)
    return {"outcome": outcome_of(score, length), "surely_passes": surely, "error": error}
