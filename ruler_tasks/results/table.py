"""Write a run's tables, and the lines that only `--details` shows."""

from collections.abc import Iterable, Iterator, Sequence
from html import escape

from ..scorers.verdict import Verdict
from ..util.lengths import format_length
from ..util.text import percent, plural, points, printable
from .cells import CellScore, known_mean
from .measurement import Measurement
from .wording import LIMITS, effective_cell, estimate_words, length_words, range_words, rule_words, spelt_out

_VERDICTS = {True: "pass", False: "fail", None: "?"}


def small_rows(score: Measurement) -> list[list[str]]:
    """Return the mean score, its rows and the grade, at each length that anything was sent at."""
    sent = {cell.length for cell in score.cells if cell.statuses}
    shown = [row for row in score.lengths if row.length in sent] or score.lengths
    sizes = [score.size(row.length) for row in shown]
    means = (
        ("cut" if score.is_cut(row.length) else "refused")
        if score.levels[row.length].past_window
        else points(row.score)
        for row in shown
    )
    return [
        ["length", *map(format_length, sizes)],
        ["score, %", *means],
        ["replies", *(f"{row.n:,}" for row in shown)],
        ["grade", *map(score.grade, sizes)],
    ]


def score_rows(score: Measurement) -> list[list[str]]:
    """Return the header, a row for each task, an empty row, and the means."""
    lengths, sizes, name = list(score.levels), score.verdict.lengths, score.metric_name
    rows = [
        [f"{name}, %", *map(format_length, sizes), "by the rule", "its 95% range", "effective"],
        *_task_rows(score),
        [],
        [f"mean {name}", *(points(row.score) for row in score.lengths), *_verdict_cells(score.verdict)],
    ]
    rows.append(["  95% low", *(points(row.low if row.n else None) for row in score.lengths)])
    rows.append(["  95% high", *(points(row.high if row.n else None) for row in score.lengths)])
    for other in ("recall", "strict"):
        if other != name:
            rows.append([f"mean {other}", *(points(getattr(row, other)) for row in score.lengths)])
    rows.append(["rows scored", *(f"{row.n:,}" for row in score.lengths)])
    if any(cell.prompt_tokens for cell in score.cells):
        for label, count in (("tokens, our count", "input_tokens"), ("tokens, provider's", "prompt_tokens")):
            means = (known_mean(getattr(c, count) for c in score.cells if c.length == n) for n in lengths)
            rows.append([label, *("-" if mean is None else f"{mean:,.0f}" for mean in means)])
    rows.append(
        ["by the rule", *(_VERDICTS[row.passes] if row.n or row.missing else "-" for row in score.lengths)]
    )
    rows.append(["grade", *map(score.grade, sizes)])
    return rows


def as_html(title: str, rows: Sequence[Sequence[str]], lines: Iterable[str] = ()) -> str:
    """Return a table for a notebook. The classes keep MathJax from reading dollar signs as maths."""
    head = "".join(f"<th>{escape(cell)}</th>" for cell in rows[0])
    body = "".join(
        f"<tr>{''.join(f'<td>{escape(cell)}</td>' for cell in row)}</tr>" for row in rows[1:] if row
    )
    items = "".join(f"<li>{escape(line)}</li>" for line in lines)
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><p>{escape(title)}</p>'
        f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table><ul>{items}</ul></div>"
    )


def _task_rows(score: Measurement) -> Iterator[list[str]]:
    for task, result in score.tasks.items():
        cells = {cell.length: cell for cell in score.cells if cell.task == task}
        label = printable(task) + (f" ({result.metric})" if score.metric == "mixed" else "")
        shown = [_cell_text(cells.get(length)) for length in score.levels]
        yield [label, *shown, *_verdict_cells(result.verdict)]
        extras = {"exact match": "exact_match", "token F1": "f1", "invented": "invented"}
        for name, extra in ({"lenient": "recall"} if result.metric == "graded" else extras).items():
            values = [getattr(cells.get(length), extra, None) for length in score.levels]
            if any(value is not None for value in values):
                yield [f"  {name}", *map(points, values)]


def _verdict_cells(verdict: Verdict) -> list[str]:
    rule, lengths = verdict.rule_length, verdict.lengths
    return [rule_words(rule, lengths), range_words(rule, lengths), effective_cell(verdict)]


def _cell_text(cell: CellScore | None) -> str:
    if cell and "too_long" in cell.statuses:
        return "refused"
    if cell and "input_truncated" in cell.statuses:
        return "cut"
    if not cell or not cell.n:
        return "missing" if cell and cell.statuses else "-"
    return ("*" if cell.missing else "") + points(cell.score)


def detail_lines(score: Measurement) -> list[str]:
    starred = any(cell.n and cell.missing for cell in score.cells)
    lines = [_basis_line(score), _bars_line(score), _rule_line(score), _disagreement_line(score)]
    return [*["A star marks a cell with missing rows."] * starred, *filter(None, lines)]


def _rule_line(score: Measurement) -> str:
    rule, lengths = score.rule_length, score.verdict.lengths
    claimed = format_length(score.claimed) if score.claimed else "unknown"
    share, length = _share_of_claim(score), spelt_out(rule_words(rule, lengths))
    if length.startswith("at least") and rule.low != rule.length:
        length += " on these rows"
    return (
        f"By {score.criteria.name}, which passes or fails each tested length by itself: claimed {claimed}, "
        f"effective {length} (95% range: {range_words(rule, lengths)}), "
        f"{LIMITS[rule.limited_by]}; " + (f"{share} ({_bracket(score)})." if share else f"{_bracket(score)}.")
    )


def _basis_line(score: Measurement) -> str:
    metric = {
        "strict": "strict score",
        "graded": "graded score",
        "mixed": "score (by each task's own metric)",
    }
    tasks = plural(len(score.tasks), "task") if len(score.tasks) > 1 else printable(next(iter(score.tasks)))
    weakest = f" Weakest task: {printable(score.weakest_task)}." if score.weakest_task else ""
    return f"The score is the mean {metric.get(score.metric, score.metric)} over {tasks}.{weakest}"


def _bars_line(score: Measurement) -> str | None:
    """Word the lengths at other bars, and the area: a number for every model on every suite."""
    curve, lengths = score.verdict.curve, score.verdict.lengths
    if score.auc is None:
        return None
    start = [curve.seen[0].length, *lengths]
    bars = [
        f"{estimate_words(crossing, start)} for a bar of {percent(bar)}"
        for bar, crossing in curve.at_bars.items()
    ]
    span = " to ".join(dict.fromkeys(format_length(curve.seen[end].length) for end in (0, -1)))
    area = f"Area under the curve, {span}: {percent(score.auc)}."
    return f"With other bars, the estimate is {'; '.join(bars)}. {area}" if bars else area


def _disagreement_line(score: Measurement) -> str | None:
    """Say why the estimate is past a length that failed, or short of one that passed."""
    estimate, sizes = score.verdict.curve.estimate, score.verdict.lengths
    passes, fails = score.rule_length.length, score.rule_length.first_failing
    if not estimate or length_words(estimate, sizes) in map(format_length, sizes):
        return None
    if fails and (estimate.length or 0) >= fails:
        return f"The fail at {format_length(fails)} may be chance, which is why the estimate is longer."
    if passes and (estimate.length or 0) < passes:
        return f"The pass at {format_length(passes)} may be chance, which is why the estimate is shorter."
    return None


def _bracket(score: Measurement) -> str:
    """Return such words as `passes at 16K, fails at 32K`."""
    rule, waiting = score.rule_length, score.verdict.waiting_for
    parts = [f"passes at {format_length(rule.length)}"] if rule.length else []
    if waiting:
        parts.append(f"undecided at {format_length(waiting)}")
    if rule.first_failing:
        cells = [cell for cell in score.cells if score.size(cell.length) == rule.first_failing]
        refused = any("too_long" in cell.statuses for cell in cells)
        verb = (
            "refused" if refused else "cut" if any(score.is_cut(cell.length) for cell in cells) else "fails"
        )
        parts.append(f"{verb} at {format_length(rule.first_failing)}")
    if rule.at_least:
        parts.append("the longest tested")
    return ", ".join(parts)


def _share_of_claim(score: Measurement) -> str | None:
    """Word a range of shares, since the true length lies between a pass and a fail."""
    passes, fails, claimed = score.rule_length.length, score.rule_length.first_failing, score.claimed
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
