"""The figures. The page and the files for papers show the same ones."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from ..results.cells import sample_from
from ..results.judging import by_band
from ..results.row_scores import ScoredRow
from ..results.score import Score
from ..results.wording import parts_of, rounded_length, short_effective
from ..scorers.intervals import estimate
from ..scorers.rules import DEPTH_BANDS
from ..scorers.verdict import Verdict
from ..util.lengths import format_length
from .drawing import (
    BLUE,
    GREEN,
    GREY,
    HEAT,
    INK,
    LINE,
    ORANGE,
    PALE,
    PINK,
    RED,
    SKY,
    WIDTH,
    bar_axes,
    canvas,
    length_axis,
    short_name,
    short_names,
)
from .heatmaps import HeatMap

_PARTS: dict[str, dict[str, Any]] = {
    "safe": {"color": BLUE},
    "passes, as published": {"color": SKY},
    "uncertain": {"fc": "none", "ec": ORANGE, "hatch": "/////", "lw": 0},
    "fails": {"color": LINE},
}
_MOST_POSITION_CURVES = 6


class Claim(NamedTuple):
    name: str
    verdict: Verdict
    ranged: bool = True
    marks: str = ""


def claims(rows: Sequence[Claim], *, first_is_overall: bool = False) -> Figure:
    """Draw one bar as long as each claim, in its parts. The axis is linear, so a quarter looks like one."""
    names = short_names([row.name for row in rows])
    found = [
        short_effective(row.verdict).replace(">=", "≥")
        + (
            f" of {format_length(row.verdict.claimed)}"
            if row.verdict.claimed and not first_is_overall
            else ""
        )
        + (f" ({short_name(row.marks.partition(';')[0])})" if row.marks else "")
        for row in rows
    ]
    letters = max(len(line) for name in names for line in name.split("\n")) + max(map(len, found))
    row_height = 0.36 if "\n" in "".join(names) else 0.27
    figure, axes = canvas(1.1 + row_height * len(rows), max(WIDTH, 2.8 + 0.08 * letters))
    longest = max(row.verdict.claimed or row.verdict.lengths[-1] for row in rows)
    handles: dict[str, Any] = {}
    for place, row in enumerate(rows):
        parts = [(part.kind, part.start, part.end) for part in parts_of(row.verdict)]
        length = min(row.verdict.found.length or 0, parts[-1][2])
        if not row.ranged:
            parts.append(("passes, as published", 0, length))
        for kind, start, end in parts:
            handles[kind] = axes.barh(place, end - start, 0.72, start, **_PARTS[kind])
        if length and row.ranged:
            (handles["effective"],) = axes.plot(length, place, "D", color=INK, ms=4, clip_on=False)
    for side in bar_axes(axes, names, found):
        if first_is_overall:
            side.get_yticklabels()[0].set_fontweight("bold")
    ticks = [longest * quarter // 4 for quarter in range(5)]
    axes.set_xticks(ticks, ["0", *(rounded_length(tick, [longest]) for tick in ticks[1:])], size=9)
    axes.set(xlim=(0, longest * 1.02), xlabel="tokens")
    shown = [name for name in (*_PARTS, "effective") if name in handles]
    figure.legend([handles[name] for name in shown], shown, loc="outside lower center", ncols=4)
    return figure


def claims_by_task(score: Score) -> Figure:
    rows = [Claim(task, score.verdict_on(task)) for task in score.tasks if len(score.tasks) > 1]
    return claims([Claim("overall", score.verdict), *rows], first_is_overall=True)


def score_by_length(score: Score) -> Figure:
    figure, axes = canvas(3.6)
    rows = [row for row in score.lengths if row.score is not None and not score.is_cut(row.length)]
    lengths = [row.length for row in rows]
    for task in score.tasks if len(score.tasks) > 1 else ():
        cells = [cell for cell in score.cells if cell.task == task and cell.length in lengths]
        values = [100 * (cell.score or 0) for cell in cells]
        axes.plot([cell.length for cell in cells], values, color=LINE, lw=0.8, label="each task")
    means = [100 * (row.score or 0) for row in rows]
    lows, highs = [100 * row.low for row in rows], [100 * row.high for row in rows]
    axes.fill_between(lengths, lows, highs, color=BLUE, alpha=0.13, lw=0, label="95% interval")
    axes.vlines(lengths, lows, highs, color=BLUE, alpha=0.4, lw=1)
    name = score.metric_name
    axes.plot(
        lengths, means, "o-", color=BLUE, lw=2, ms=5 if len(rows) < 15 else 3, label=f"mean {name}", zorder=4
    )
    if any(row.strict not in (None, row.score) for row in rows):
        axes.plot(
            lengths, [100 * (row.strict or 0) for row in rows], "s:", color=ORANGE, ms=3, label="strict"
        )
    if score.threshold is not None:
        axes.axhline(100 * score.threshold, color=RED, ls="--", lw=1, label=f"bar, {score.threshold:.1%}")
    if between := [row for row in score.between if row.score is not None]:
        places = [row.length for row in between], [100 * (row.score or 0) for row in between]
        sizes = [4 + 26 * row.n / max(other.n for other in between) for row in between]
        axes.scatter(*places, sizes, "white", edgecolors=BLUE, zorder=3, label="lengths between")
    if (
        score.estimate
        and (found := score.verdict.found).length
        and found.high
        and score.threshold is not None
    ):
        ends, height = [found.low or min(score.levels), found.high], 100 * score.threshold
        axes.plot(ends, [height] * 2, "|-", color=INK, lw=2, ms=8, zorder=5)
        axes.plot(found.length, height, "D", color=INK, ms=5, zorder=5, label="effective length")
    if (cut := score.cut) and cut.certainty != "unchecked":
        label = "prompts cut" if cut.certainty == "proven" else "likely cut"
        ends = [round(cut.length / 1.1), round(max(score.levels) * 1.1)]
        axes.axvspan(ends[0], ends[1], fc="none", ec=LINE, hatch="///", lw=0, label=label)
    if score.claimed:
        axes.axvline(score.claimed, color=GREY, ls="-.", lw=1, label="claimed")
    length_axis(axes, [*score.levels, *filter(None, [score.claimed])])
    axes.set(ylim=(-3, 103), xlabel="context length, tokens", ylabel="score, %")
    axes.grid(axis="y")
    handles = dict(zip(*reversed(axes.get_legend_handles_labels()), strict=True))
    figure.legend(handles.values(), handles, loc="outside lower center", ncols=3)
    return figure


def score_by_position(placed: Mapping[int, list[ScoredRow]]) -> Figure:
    """`placed` has the rows with a depth, by length."""
    figure, axes = canvas(3.6)

    def curve(scored: list[ScoredRow]) -> list[tuple[float, float, float, float]]:
        bands = {band: estimate([sample_from(rows)]) for band, rows in sorted(by_band(scored).items())}
        return [
            (100 * (b + 0.5) / DEPTH_BANDS, 100 * e.worst, 100 * e.low, 100 * e.high)
            for b, e in bands.items()
        ]

    lengths = list(placed)
    steps = _MOST_POSITION_CURVES - 1
    chosen = sorted({lengths[round(n * (len(lengths) - 1) / steps)] for n in range(steps + 1)})
    looks = zip((SKY, GREEN, ORANGE, PINK, RED, GREY), ("^:", "v--", "s-.", "D-", "P:", "X--"), strict=True)
    for length, (colour, style) in zip(chosen if lengths[1:] else [], looks, strict=False):
        depths, means, _, _ = zip(*curve(placed[length]), strict=True)
        axes.plot(depths, means, style, color=colour, lw=1.1, ms=4, label=format_length(length))
    depths, means, lows, highs = zip(
        *curve([row for scored in placed.values() for row in scored]), strict=True
    )
    axes.fill_between(depths, lows, highs, color=BLUE, alpha=0.13, lw=0, label="95% interval")
    axes.plot(depths, means, "o-", color=BLUE, lw=2, ms=5, label="all lengths")
    axes.set(
        xlim=(0, 100), ylim=(-3, 103), xlabel="depth of the evidence, % of the context", ylabel="score, %"
    )
    axes.grid(axis="y")
    title = (
        f"{len(chosen)} of the {len(lengths)} lengths have a line of their own" if chosen != lengths else None
    )
    figure.legend(loc="outside lower center", ncols=4, title=title, title_fontsize=9)
    return figure


def by_length(series: Mapping[str, Mapping[int, float]], label: str) -> Figure:
    """Draw each named measurement by length."""
    figure, axes = canvas(2.7)
    for (name, values), colour, style in zip(series.items(), (BLUE, ORANGE), ("o-", "s--"), strict=False):
        axes.plot(list(values), list(values.values()), style, color=colour, ms=4, label=name)
    length_axis(axes, [length for values in series.values() for length in values], most=6)
    axes.set(xlabel="context length, tokens", ylabel=label)
    axes.set_ylim(bottom=0)
    axes.grid(axis="y")
    if len(series) > 1:
        axes.legend()
    return figure


def heat_map(heat: HeatMap) -> Figure:
    figure, axes = canvas(3.8)
    scores = [[math.nan if p.score is None else 100 * p.score for p in row] for row in heat.rows.values()]
    image = axes.imshow(scores, cmap=HEAT, vmin=0, vmax=100, aspect="auto", interpolation="nearest")
    for y, row in enumerate(heat.rows.values()):
        for x, patch in enumerate(row):
            if patch.unscored and not patch.scored:
                axes.add_patch(Rectangle((x - 0.5, y - 0.5), 1, 1, hatch="////", fc=PALE, ec=GREY, lw=0))
    across, down = math.ceil(len(heat.lengths) / 9), math.ceil(len(heat.rows) / 12)
    names = [format_length(length) for length in heat.lengths]
    axes.set_xticks(range(0, len(names), across), names[::across], rotation=45, ha="right")
    axes.set_yticks(range(0, len(heat.rows), down), list(heat.rows)[::down])
    axes.set(title=short_name(heat.task), xlabel="tokens (white: untested; hatched: failed)", ylabel="depth")
    figure.colorbar(image, label="score, %")
    return figure
