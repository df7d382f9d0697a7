"""Draw the figures of runs and leaderboards. The page and the files for papers show the same ones."""

import math
from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import NamedTuple

from ..results.cells import sample_from
from ..results.judging import by_band
from ..results.measurement import LengthScore
from ..results.row_scores import ScoredRow
from ..results.score import Score
from ..results.wording import parts_of, rounded_length, short_effective
from ..scorers.intervals import Estimate, estimate
from ..scorers.rules import DEPTH_BANDS
from ..scorers.verdict import Verdict
from ..util.lengths import format_length
from .chart import (
    CIRCLE,
    DASH_DOT,
    DASHED,
    DIAMOND,
    DOTTED,
    MARKERS,
    SQUARE,
    Axis,
    Chart,
    Fill,
    Pen,
    bar_chart,
    length_axis,
    linear_axis,
    names_axis,
    percent_axis,
    round_ticks,
    short_name,
    short_names,
)
from .divergence import Divergence, format_kl
from .drawing import (
    BLUE,
    GREEN,
    GREY,
    HEAT,
    INK,
    LIGHT_TO_DARK,
    LINE,
    ORANGE,
    PINK,
    RED,
    SKY,
    Label,
    colour_at,
)
from .entry import Entry
from .heatmaps import HeatMap

_PUBLISHED = "passes, as published"
_PARTS = {
    "safe": Fill(BLUE),
    _PUBLISHED: Fill(SKY),
    "uncertain": Fill(ORANGE, hatched=True),
    "fails": Fill(LINE),
}
_MEAN = Pen(BLUE, 2, marker=CIRCLE)
_EFFECTIVE = Pen(INK, 0, marker=DIAMOND)
_POSITION_PENS = [
    Pen(colour, 1.1, dashes, marker, 3.5)
    for colour, dashes, marker in zip(
        (SKY, GREEN, ORANGE, PINK, RED, GREY), cycle([DOTTED, DASHED, DASH_DOT]), reversed(MARKERS)
    )
]
_MODEL_COLOURS = (BLUE, ORANGE, GREEN, PINK, RED, SKY, INK)
_LEAST_KL = 1e-6  # a logarithmic axis has no room for 0


class Claim(NamedTuple):
    """A claim is one bar of a chart. Published scores have no range, and `marks` name any cautions."""

    name: str
    verdict: Verdict
    has_range: bool = True
    marks: str = ""


def claims(rows: Sequence[Claim], *, name_claims: bool = True) -> Chart:
    """Draw one bar as long as each claim, in its parts. The axis is linear, so a quarter looks like one."""
    longest = max(row.verdict.claimed or row.verdict.lengths[-1] for row in rows)
    quarters = (longest * quarter // 4 for quarter in (4, 2, 1, 3))
    ticks = {0.0: "0"} | {float(tick): rounded_length(tick, [longest]) for tick in quarters}
    names, labels = short_names([row.name for row in rows]), [_claim_label(row, name_claims) for row in rows]
    chart = bar_chart(names, labels, Axis("tokens", 0, longest * 1.02, ticks))
    for place, row in enumerate(rows):
        parts = parts_of(row.verdict)
        for part in parts:
            chart.bar(place, part.start, part.end, _PARTS[part.kind], part.kind)
        effective = min(row.verdict.found.length or 0, parts[-1].end)
        if not row.has_range:
            chart.bar(place, 0, effective, _PARTS[_PUBLISHED], _PUBLISHED)
        elif effective:
            chart.line([(effective, place)], _EFFECTIVE, "effective")
    chart.legend = {name: chart.legend[name] for name in (*_PARTS, "effective") if name in chart.legend}
    return chart


def _claim_label(row: Claim, name_claim: bool) -> str:
    label = short_effective(row.verdict).replace(">=", "≥")
    if name_claim and row.verdict.claimed:
        label += f" of {format_length(row.verdict.claimed)}"
    if row.marks:
        label += f" ({short_name(row.marks.partition(';')[0])})"
    return label


def model_claims(entries: Sequence[Entry]) -> Chart:
    """Draw a claim bar for each model of a leaderboard."""
    return claims([Claim(entry.label, entry.verdict, bool(entry.run), entry.marks) for entry in entries])


def claims_by_task(score: Score) -> Chart:
    """Draw the run's claim bar, and one for each task if there are several."""
    rows = [Claim(task, score.verdict_on(task)) for task in score.tasks if len(score.tasks) > 1]
    return claims([Claim("overall", score.verdict), *rows], name_claims=False)


def score_by_length(score: Score) -> Chart:
    """Draw the mean score at each length, with the bar, the effective length and the claim."""
    sizes, size = score.verdict.lengths, score.size
    chart = Chart(length_axis([*sizes, *filter(None, [score.claimed])]), percent_axis("score, %"))
    rows = [row for row in score.lengths if row.score is not None and not score.is_cut(row.length)]
    means = {size(row.length): row.score or 0 for row in rows}
    if (cut := score.cut) and cut.certainty != "unchecked":
        name = "prompts cut" if cut.certainty == "proven" else "likely cut"
        chart.box((size(cut.length) / 1.1, sizes[-1] * 1.1), (-1, 2), Fill(LINE, hatched=True), name)
    for task in score.tasks if len(score.tasks) > 1 else ():
        cells = [cell for cell in score.cells if cell.task == task and size(cell.length) in means]
        chart.line([(size(cell.length), cell.score or 0) for cell in cells], Pen(LINE, 0.8), "each task")
    chart.band({size(row.length): (row.low, row.high) for row in rows}, BLUE, "95% interval")
    if score.threshold is not None:
        chart.horizontal(score.threshold, Pen(RED, 1, DASHED), f"bar, {score.threshold:.1%}")
    if score.claimed:
        chart.vertical(score.claimed, Pen(GREY, 1, DASH_DOT), "claimed")
    if any(row.strict not in (None, row.score) for row in rows):
        strict = [(size(row.length), row.strict or 0) for row in rows]
        chart.line(strict, Pen(ORANGE, 1.5, DOTTED, SQUARE, 3), "strict")
    for row in score.between:
        if row.score is not None:
            across = 2 + 3.5 * math.sqrt(row.n / max(other.n for other in score.between))
            pen = Pen(BLUE, 0, marker=CIRCLE, size=across, hollow=True)
            chart.line([(size(row.length), row.score)], pen, "lengths between")
    chart.line(means.items(), _MEAN._replace(size=5 if len(rows) < 15 else 3), f"mean {score.metric_name}")
    effective = score.verdict.found
    if score.estimate and effective.length and effective.high and score.threshold is not None:
        chart.interval(effective.low or sizes[0], effective.high, score.threshold, Pen(INK, 1.8))
        chart.line([(effective.length, score.threshold)], _EFFECTIVE, "effective length")
    return chart


def score_by_position(rows_by_length: Mapping[int, list[ScoredRow]]) -> Chart:
    """Draw the score by the depth of the evidence, over all lengths and for a few of them."""
    depth_axis = percent_axis("depth of the evidence, % of the context", 0)._replace(end=1)
    chart = Chart(depth_axis, percent_axis("score, %"))
    lengths, steps = list(rows_by_length), len(_POSITION_PENS) - 1
    chosen = sorted({lengths[round(step * (len(lengths) - 1) / steps)] for step in range(steps + 1)})
    for length, pen in zip(chosen if len(lengths) > 1 else [], _POSITION_PENS, strict=False):
        scores = _by_depth(rows_by_length[length])
        chart.line([(depth, score.worst) for depth, score in scores.items()], pen, format_length(length))
    scores = _by_depth([row for rows in rows_by_length.values() for row in rows])
    chart.band({depth: (score.low, score.high) for depth, score in scores.items()}, BLUE, "95% interval")
    chart.line([(depth, score.worst) for depth, score in scores.items()], _MEAN, "all lengths")
    if chosen != lengths:
        chart.note = f"{len(chosen)} of the {len(lengths)} lengths have a line of their own"
    return chart


def _by_depth(rows: list[ScoredRow]) -> dict[float, Estimate]:
    bands = sorted(by_band(rows).items())
    return {(band + 0.5) / DEPTH_BANDS: estimate([sample_from(in_band)]) for band, in_band in bands}


def by_length(series: Mapping[str, Mapping[int, float]], unit: str) -> Chart:
    """Draw one or two named measurements, such as latencies, by length."""
    lengths = length_axis(length for values in series.values() for length in values)
    amounts = linear_axis(unit, (amount for values in series.values() for amount in values.values()))
    chart = Chart(lengths, amounts, 135)
    pens = Pen(BLUE, marker=CIRCLE, size=4), Pen(ORANGE, 1.5, DASHED, SQUARE, 4)
    for (name, values), pen in zip(series.items(), pens, strict=False):
        chart.line(values.items(), pen, name if len(series) > 1 else "")
    return chart


def heat_map(heat: HeatMap) -> Chart:
    """Draw one task's scores by length and depth. The page has a table of its own in place of this."""
    lengths = names_axis(list(map(format_length, heat.lengths)), "tokens (white: untested; hatched: failed)")
    chart = Chart(lengths, names_axis(list(heat.rows), "depth", downwards=True), 190, 210, grid=False)
    for y, row in enumerate(heat.rows.values()):
        for x, patch in enumerate(row):
            if patch.score is not None:
                chart.cell(x, y, Fill(colour_at(HEAT, patch.score)))
            elif patch.unscored:
                chart.cell(x, y, Fill(GREY, hatched=True))
    chart.colour_bar(HEAT, percent_axis("score, %", 0)._replace(end=1))
    chart.marks.append(Label(chart.width / 2, -10, short_name(heat.task), colour=INK))
    return chart


def all_curves(entries: Sequence[Entry], at: int | None, *, in_order: bool) -> Chart:
    """Draw every model's score by length. `in_order` shades them from light to dark, as suits checkpoints."""
    bands = [
        {size: (100 * n.low, 100 * n.high) for size, n in _by_size(entry.run).items() if size in entry.scores}
        for entry in entries
    ]
    bars = {entry.run.threshold for entry in entries if entry.run}
    bar = bars.pop() if len(bars) == 1 else None
    # The unit is percent, since a caller may set limits on the figure that `Leaderboard.curves` returns.
    percents = [100 * score for entry in entries for score in entry.scores.values()]
    lowest = min(73, 100 * (bar or 1), *percents, *(low for band in bands for low, _ in band.values())) - 3
    lengths = [*(length for entry in entries for length in entry.lengths), *filter(None, [at])]
    chart = Chart(
        length_axis(lengths), Axis("score, %", lowest, 103, round_ticks(max(lowest, 0), 100)), 175, 380
    )
    names = short_names([entry.label for entry in entries], 24)
    for place, entry in enumerate(entries):
        name = names[place] + (f" ({entry.cautions[0].mark})" if entry.cautions else "")
        if repeats := names[:place].count(names[place]):  # a table may list a model twice
            name += f" #{repeats + 1}"
        colour = _MODEL_COLOURS[place % len(_MODEL_COLOURS)]
        if in_order:
            colour = colour_at(LIGHT_TO_DARK, place / max(len(entries) - 1, 1))
        # Later curves are thinner and their markers smaller, so that equal ones do not hide each other.
        scale = 1 - 0.5 * place / len(entries)
        pen = Pen(colour, 2.2 * scale, marker=MARKERS[place % len(MARKERS)], size=8 * scale, hollow=True)
        chart.band(bands[place], colour)
        chart.line([(n, 100 * score) for n, score in entry.scores.items()], pen, name)
    if bar is not None:
        chart.horizontal(100 * bar, Pen(INK, 1, DASHED), f"bar, {bar:.1%}")
    if at:
        chart.vertical(at, Pen(GREY, 1.5, DOTTED), f"at {format_length(at)}")
    return chart


def _by_size(score: Score | None) -> dict[int, LengthScore]:
    return {score.size(row.length): row for row in score.lengths} if score else {}


def divergence_chart(divergence: Divergence) -> Chart:
    """Draw the KL divergence by length, above a grid of it by length and depth."""
    lengths = names_axis(list(map(format_length, divergence.by_length)), "length, tokens")
    edges = {band - 0.5: f"{100 * band // DEPTH_BANDS}%" for band in range(DEPTH_BANDS + 1)}
    chart = Chart(lengths, Axis("depth of the evidence", DEPTH_BANDS - 0.5, -0.5, edges), 125, grid=False)
    cells = {
        (column, band): kl
        for column, level in enumerate(divergence.by_length.values())
        for band, kl in level.by_depth.items()
    }
    largest = max(*cells.values(), divergence.limit or 0, 0.01)
    scale = Axis("", largest / 1000, largest, {}, log=True)
    for (column, band), kl in cells.items():
        share = scale.share(kl)
        chart.cell(column, band, Fill(colour_at(HEAT, 1 - share)), format_kl(kl), is_dark=share > 0.7)
    chart.put_above(_divergence_by_length(divergence, lengths))
    return chart


def _divergence_by_length(divergence: Divergence, lengths: Axis) -> Chart:
    levels = list(divergence.by_length.values())
    means = [max(level.kl, _LEAST_KL) for level in levels]
    intervals = [(max(level.low, _LEAST_KL), max(level.high or level.kl, _LEAST_KL)) for level in levels]
    ends = [*(end for interval in intervals for end in interval), divergence.limit or means[0]]
    powers = [math.log10(max(end, _LEAST_KL)) for end in ends]
    decades = [10.0**power for power in range(math.floor(min(powers) - 0.05), math.ceil(max(powers) + 1.05))]
    ticks = {decade: format_kl(decade) for decade in decades if decade >= _LEAST_KL / 2}
    chart = Chart(lengths, Axis("KL, nats a token", decades[0], decades[-1], ticks, log=True), 125)
    for column, (low, high) in enumerate(intervals):
        chart.line([(column, low), (column, high)], Pen(BLUE, 4, opacity=0.4))
    chart.line(enumerate(means), _MEAN, "mean, with its 95% interval")
    if divergence.limit:
        chart.horizontal(divergence.limit, Pen(RED, 1.5, DASHED), f"limit, {format_kl(divergence.limit)}")
    return chart
