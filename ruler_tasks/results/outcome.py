"""One word for how a run came out, so that a script can tell a failed bar from a run that says nothing."""

from typing import Any, Literal

from .result import Score

Outcome = Literal["pass", "fail", "decided", "undecided", "error"]


def outcome_of(score: Score, length: int | None = None) -> Outcome:
    """`pass` or `fail` at `length`; without one, `decided`. `error` is an endpoint that failed first."""
    effective = score.effective
    if length is not None and (effective.length or 0) >= length:
        return "pass"
    if length is not None and effective.first_failing is not None and effective.first_failing <= length:
        return "fail"
    if length is None and not score.undecided:
        return "decided"
    nothing_worked = all(prediction.status == "error" for prediction in score.run.predictions)
    dead = score.run.header.stopped == "error" or (score.run.predictions and nothing_worked)
    return "error" if dead else "undecided"


def surely_at(score: Score, length: int) -> bool | None:
    """Whether the model works at `length` with 95% confidence, by RULER's rule or by the estimate."""
    effective, estimate = score.effective, score.estimate
    if any((effective.high or 0) < tested <= length for tested in score.levels):
        return False
    if length <= max(effective.low or 0, (estimate and estimate.low) or 0):
        return True
    # A range that reaches the longest length has no known end.
    ends_before = estimate and estimate.high and estimate.high < min(length, max(score.levels))
    return False if ends_before or length > (score.claimed or length) else None


def outcome_json(score: Score, length: int | None) -> dict[str, Any]:
    surely = None if length is None else surely_at(score, length)
    return {"outcome": outcome_of(score, length), "surely_passes": surely, "error": score.run.header.error}
