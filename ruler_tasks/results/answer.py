"""Put the answer into words: three lines, and how a model stands at a length that the user needs."""

import math

from ..scorers.verdict import Verdict
from ..util.lengths import format_length
from ..util.text import format_dollars, percent, points
from .measurement import Measurement
from .wording import effective_words, estimate_words, range_words, short_safe, spelt_out

_SURE = 3  # standard errors, which allows for many lengths or many looks
_MAX_ROWS = 5000


def safe_words(run: Measurement) -> str:
    """Return such words as `safe up to 5.8K of the 32K tokens claimed`."""
    verdict, claimed = run.verdict, run.claimed and format_length(run.claimed)
    if not run.replies_scored and verdict.grade(verdict.lengths[0]) != "fails":
        return "no result, as every request failed" if run.error else "no result yet, as no reply has a score"
    if verdict.safe is None:
        sure = verdict.grade(verdict.lengths[0]) == "fails"
        words = "not safe at any length tested" if sure else "not yet shown to be safe at any length"
        return f"{words} ({claimed} tokens are claimed)" if claimed else words
    safe = short_safe(verdict.safe, verdict.lengths)
    if not run.claimed:
        return f"safe up to {safe} tokens (the claim is unknown: give --claimed)"
    if verdict.safe > run.claimed:
        return f"safe up to {safe}, past the {claimed} tokens claimed"
    if verdict.to_think and verdict.safe == verdict.lengths[-1]:
        room = format_length(verdict.to_think)
        return f"safe up to {safe}, which is all that its window of {claimed} leaves beside {room} to think"
    return f"safe up to {safe} of the {claimed} tokens claimed"


def effective_line(run: Measurement) -> str:
    verdict, dip = run.verdict, run.verdict.curve.dip
    if not verdict.by_rule:
        return f"Effective length: {estimate_words(verdict.effective, verdict.lengths)}."
    if not run.replies_scored:
        return "Effective length: unknown."
    reason = f"the score dips at {format_length(dip.length)}" if dip else "too few lengths have a score"
    return (
        f"Effective length: {spelt_out(effective_words(verdict))} "
        f"(95%: {range_words(verdict.effective, verdict.lengths)}), by {run.criteria.name}, as {reason}."
    )


def grade_words(verdict: Verdict, length: int) -> str:
    """Return such a sentence as `It passes at the 32K tokens that you need.`"""
    need = f"at the {format_length(length)} tokens that you need"
    match verdict.grade(length):
        case "passes":
            return f"It passes {need}."
        case "probably":
            return f"It probably passes {need}, but not yet with 95% confidence."
        case "fails":
            past_claim = length > verdict.lengths[-1] and verdict.effective.high == verdict.lengths[-1]
            most = "its window leaves beside the room to think" if verdict.to_think else "it claims"
            return f"It fails {need}{f', which is more than {most}' if past_claim else ''}."
    if verdict.by_rule and not (verdict.rule_length.length or verdict.rule_length.first_failing):
        return f"It is undecided {need}."
    return f"It is undecided {need}, and leans to {'pass' if verdict.leans_to_pass(length) else 'fail'}."


def what_follows(run: Measurement, length: int) -> str:
    """Return the price at a length that passes, or what would settle one that is open."""
    grade, price = run.grade(length), run.price_at(length)
    if grade == "passes" and price:
        about = "" if length in run.costs else "about "
        return f"One such request costs {about}{format_dollars(price)}."
    return "" if grade in ("passes", "fails") else what_would_settle(run, length, "it")


def what_would_settle(run: Measurement, length: int, name: str) -> str:
    at, header = format_length(length), run.run.header
    if run.error:
        return f"To settle {name}, mend its endpoint and repeat the command, which resumes."
    if (run.guessed_from or math.inf) <= length:
        return f"To settle {name}, whose score rests on lists of guesses or echoes, give --metric strict."
    if run.cut and (run.cut.likely_from or math.inf) <= length:
        return f"To settle {name}, raise its server's context size and measure again with --fresh."
    row = next((row for row in run.lengths if run.size(row.length) >= length), None)
    more = f"raise {header.cap_name} and repeat the command" if header.stopped == "budget" else None
    if row is None or row.score is None or run.threshold is None:
        return f"To settle {name}, which has no score at {at}, {more or f'run probe --require {at}'}."
    bar, price = run.threshold, run.price_at(length)
    rows = _SURE**2 * bar * (1 - bar) / max(abs(row.score - bar), 1e-6) ** 2
    size = run.size(row.length)
    scores = f"scores {points(row.score)}% at {format_length(size)} against a bar of {percent(bar)}"
    subject = "It" if name == "it" else name
    if size > length and row.score < bar:  # more rows there would say nothing of a shorter length
        return f"{subject} {scores}, and {at} was not tested: run probe --require {at}."
    if rows > _MAX_ROWS:
        return f"{subject} {scores}, which is too close to settle with under {_MAX_ROWS:,} rows."
    extra = int(float(f"{max(rows - row.n, row.n / 2, 10):.1g}"))
    cost = f" ({format_dollars(extra * price)})" if price else ""
    if not more and run.probe:
        more = f"run the probe again with --require {at}, and more --samples if it has a limit"
    more = more or "run it with more --samples, in a new --out"
    return f"{subject} {scores}: roughly {extra:,} more rows{cost} should settle it, so {more}."
