"""The verdict in words, shared by the table, the report and the leaderboard."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ..scorers.crossing import Crossing
from ..scorers.rules import DEPTH_BANDS, Effective
from ..util.lengths import format_length
from ..util.text import percent, plural, printable

if TYPE_CHECKING:
    from .criteria import Criteria
    from .result import Score

LIMITS = {
    "score": "limited by score",
    "window": "limited by the window (prompts were refused or cut)",
    "budget": "limited by the budget",
    "incomplete": "limited by missing rows (incomplete)",
    "untested": "limited by what was tested",
}
_RULES = {"threshold": "RULER's rule", "margin": "the margin rule"}


def band_name(band: int) -> str:
    return f"{100 * band // DEPTH_BANDS}% to {100 * (band + 1) // DEPTH_BANDS}%"


def short_length(effective: Effective, lengths: Sequence[int]) -> str:
    """`16K`; `>=16K` if nothing longer is known to fail; `<4K` if the shortest fails."""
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
    """To two or three figures, as befits an estimate. A length that was tested keeps its own name."""
    if tested := [n for n in lengths if 0 <= n - length <= 1]:
        return format_length(tested[0])
    size, unit = (length / 2**20, "M") if length >= 1000 * 1024 else (length / 1024, "K")
    return f"{round(size, 0 if size >= 10 else 2 if unit == 'M' else 1):g}{unit}"


def short_safe(length: int | None, lengths: Sequence[int]) -> str:
    """Rounded down, so that it promises no more than was shown."""
    if length is None:
        return "none"
    if length in lengths or length < 1024:
        return format_length(length)
    if length >= 2**20:
        return f"{length * 100 // 2**20 / 100:g}M"
    return f"{length // 1024:,}K" if length >= 10 * 1024 else f"{length * 10 // 1024 / 10:g}K"


def short_estimate(found: Crossing | None, lengths: Sequence[int]) -> str:
    """`41K`; `>=128K` if the curve has not crossed by then; `<4K` if it starts under the bar."""
    if found is None:
        return "none"
    if found.length is None:
        return f"<{format_length(lengths[0])}"
    return ">=" * found.at_least + rounded_length(found.length, lengths)


def long_estimate(found: Crossing, lengths: Sequence[int]) -> str:
    text = short_estimate(found, lengths)
    return f"about {text}" if text[0].isdigit() else text.replace(">=", "at least ").replace("<", "under ")


def estimate_range(found: Crossing | None, lengths: Sequence[int]) -> str:
    under = f"under {format_length(lengths[0])}"
    if found is None or found.high is None:
        return "-"
    if found.low is None and found.length is None and found.high <= lengths[0]:
        return under
    high = rounded_length(found.high, lengths) + " or more" * (found.high >= lengths[-1])
    # The low end is often the safe length too, so it is rounded in the same way.
    low = short_safe(found.low, lengths) if found.low else under
    return high if found.low == found.high else f"{low} to {high}"


def estimate_words(found: Crossing, lengths: Sequence[int]) -> str:
    """With its range. "At least" and "under" sound certain, so a range that goes past them is worded too."""
    text, span = long_estimate(found, lengths), estimate_range(found, lengths)
    if found.at_least and found.low != found.length:
        sure = f"95% sure of {short_safe(found.low, lengths)}" if found.low else "not 95% sure of any length"
        return f"probably {text} ({sure})"
    if found.length is None and lengths[0] == lengths[-1]:  # the range is the same however few the rows
        return f"{text} (the only length tested)"
    if found.length is None and span != text:
        return f"probably {text} (95%: {span})"
    return f"{text} (95% sure)" if found.at_least or found.length is None else f"{text} (95%: {span})"


def estimate_cell(found: Crossing | None, lengths: Sequence[int]) -> str:
    """For a table: `41K (30K to 55K)`, or `>=128K (surely 90K)`."""
    text, span = short_estimate(found, lengths), estimate_range(found, lengths)
    if not found or found.low == found.high or span == text.replace("<", "under "):
        return text
    if found.at_least:
        span = f"surely {short_safe(found.low, lengths)}" if found.low else "not surely"
    return f"{text} ({span})"


def estimate_line(score: Score) -> str:
    """Such as `effective about 41K (95%: 30K to 55K)`."""
    found, dip, lengths = score.estimate, score.curve.dip, list(score.levels)
    if found:
        start = [score.curve.seen[0].length, *lengths]
        return f"effective {estimate_words(found, start)}"
    if not dip:
        return "no estimate, as too few lengths have a score"
    return (
        f"no estimate, as the score dips to {percent(dip.score)} at {format_length(dip.length)} and is back "
        f"to {percent(dip.later_score)} at {format_length(dip.later_length)}"
    )


def dip_line(score: Score) -> str | None:
    """A failing length caps the verdict even if longer ones pass, which puzzles unless it is said."""
    if dip := score.curve.dip:
        length, low, later, high = dip.length, dip.score, dip.later_length, dip.later_score
    else:
        rows = [row for row in score.lengths if row.length >= (score.effective.first_failing or math.inf)]
        if not (passing := [row for row in rows if row.passes]) or rows[0].score is None:
            return None
        length, low, later, high = rows[0].length, rows[0].score, passing[-1].length, passing[-1].score or 0
    text = f"The score dips to {percent(low)} at {format_length(length)}"
    text += f" and is back to {percent(high)} at {format_length(later)}."
    if length == score.effective.first_failing:
        text += f" By {rule_name(score)} no length passes once a shorter one has failed."
    return text


def rule_name(score: Score) -> str:
    return _RULES[score.criteria.rule]


def columns_line(criteria: Criteria) -> str:
    """The key to a leaderboard's columns."""
    return (
        f"effective: by {_RULES[criteria.rule]}, the longest length that passes, as do all shorter ones. "
        "estimate: where the score most likely falls under the bar. avg: the mean score, weighted to long "
        "lengths in wavg_inc and to short ones in wavg_dec. auc: the area under the curve of scores."
    )


def relation_line(score: Score) -> str:
    return (
        "The effective length is given in two ways: the estimate is where one falling curve through all the "
        f"scores crosses the bar, while {rule_name(score)} passes or fails each tested length by itself, and "
        "so usually has a wider range."
    )


def disagreement_line(score: Score) -> str | None:
    """Why the estimate is past a length that failed, or short of one that passed."""
    found, passes, fails = score.estimate, score.effective.length, score.effective.first_failing
    if not found or short_estimate(found, list(score.levels)) in [format_length(n) for n in score.levels]:
        return None
    if fails and (found.length or 0) >= fails:
        return f"The fail at {format_length(fails)} may be chance, which is why the estimate is longer."
    if passes and (found.length or 0) < passes:
        return f"The pass at {format_length(passes)} may be chance, which is why the estimate is shorter."
    return None


def bars_line(score: Score) -> str | None:
    """The lengths at other bars, and the area: a number for every model on every suite."""
    curve, lengths = score.curve, list(score.levels)
    if curve.auc is None:
        return None
    start = [curve.seen[0].length, *lengths]
    bars = [
        f"{estimate_words(found, start)} for a bar of {percent(bar)}" for bar, found in curve.at_bars.items()
    ]
    span = " to ".join(dict.fromkeys(format_length(curve.seen[end].length) for end in (0, -1)))
    area = f"Area under the curve, {span}: {percent(curve.auc)}."
    return f"With other bars, the estimate is {'; '.join(bars)}. {area}" if bars else area


def bracket(score: Score) -> str:
    """Such as `passes at 16K, fails at 32K`."""
    effective = score.effective
    parts = [f"passes at {format_length(effective.length)}"] if effective.length else []
    if score.waiting_for:
        parts.append(f"undecided at {format_length(score.waiting_for)}")
    if effective.first_failing:
        refused = any(c.length == effective.first_failing and "too_long" in c.statuses for c in score.cells)
        cut = score.cut and score.cut.certainty == "proven" and score.cut.length <= effective.first_failing
        verb = "refused" if refused else "cut" if cut else "fails"
        parts.append(f"{verb} at {format_length(effective.first_failing)}")
    if effective.at_least:
        parts.append("the longest tested")
    return ", ".join(parts)


def share_of_claim(score: Score) -> str | None:
    """A bracket, since the true length lies between the one that passes and the one that fails."""
    passes, fails, claimed = score.effective.length, score.effective.first_failing, score.claimed
    if not claimed or not (passes or fails):
        return None
    if passes and passes >= claimed:
        return "all of the claim"
    if not passes:
        share = (fails or 0) / claimed
        return f"under {percent(share)} of the claim" if share < 1 else "short of the claim"
    if not fails or fails > claimed:
        return f"at least {percent(passes / claimed)} of the claim"
    return f"{percent(passes / claimed)} to {percent(fails / claimed)} of the claim"


def verdict_line(score: Score) -> str:
    effective, lengths = score.effective, list(score.levels)
    claimed = (
        f"claimed {format_length(score.claimed)}" if score.claimed else "claimed unknown (give --claimed)"
    )
    share, length = share_of_claim(score), long_length(effective, lengths)
    if length.startswith("at least") and effective.low != effective.length:
        length += " on these rows"
    return (
        f"{printable(score.label)}: {estimate_line(score)}. By {rule_name(score)}: "
        f"{claimed}, effective {length} "
        f"(95% range: {length_range(effective, lengths)}), {LIMITS[effective.limited_by]}; "
        + (f"{share} ({bracket(score)})." if share else f"{bracket(score)}.")
        + (f" {why}" if (why := disagreement_line(score)) else "")
        + (f" {score.cut.summary}" if score.cut else "")
        + (f" {doubt}" if (doubt := doubt_line(score)) else "")
    )


def doubt_line(score: Score) -> str | None:
    """Where unclear replies or refusals could change the verdict."""
    if not score.if_doubts_right:
        return None
    doubts = [row.reply.unclear for cell in score.replies.values() for row in cell.scored if row.in_doubt]
    counts = [plural(sum(doubts), "unclear reply", "unclear replies")] * any(doubts)
    counts += [plural(doubts.count(False), "refusal")] * (not all(doubts))
    other = long_length(score.if_doubts_right, list(score.levels))
    return f"The {' and '.join(counts)} could change this: counted as right, the length is {other}."


def basis_line(score: Score) -> str:
    """The bar, metric, tasks and weakest task, which every verdict names."""
    criteria = score.criteria
    metric = {
        "strict": "strict score",
        "graded": "graded score",
        "mixed": "score (by each task's own metric)",
    }
    mean = f"mean {metric.get(score.metric, score.metric)}"
    tasks = plural(len(score.tasks), "task") if len(score.tasks) > 1 else printable(next(iter(score.tasks)))
    if revision := (dataset := score.run.header.dataset).get("revision"):
        tasks += printable(f" of {dataset.get('source')} ({revision})")
    if criteria.rule == "margin":
        bar = (
            f"within {100 * criteria.margin:g} points of the shortest length's"
            + (f" (so {percent(score.threshold)})" if score.threshold is not None else "")
            + f", which must reach {percent(criteria.floor)}"
        )
    else:
        bar = f"of at least {100 * criteria.threshold:g}%"
    weakest = f" Weakest task: {printable(score.weakest_task)}." if score.weakest_task else ""
    if not weakest and len(score.tasks) > 1:
        weakest = " No task is weakest."
    return f"Bar: {mean} {bar} over {tasks}, at this length and every shorter one.{weakest}"
