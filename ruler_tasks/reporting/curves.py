"""Every model's score by length, in one chart."""

import math
from collections.abc import Sequence
from typing import Any

from matplotlib import colormaps
from matplotlib.figure import Figure

from ..util.lengths import format_length
from .drawing import BLUE, GREEN, GREY, INK, ORANGE, PINK, RED, SKY, canvas, length_axis, short_names
from .entry import Entry

_COLOURS = (BLUE, ORANGE, GREEN, PINK, RED, SKY, INK)
_MARKERS = "osD^vP"


def all_curves(entries: Sequence[Entry], at: int | None, *, in_order: bool) -> Figure:
    """`in_order` shades them from light to dark, so that a series of checkpoints reads as one."""
    figure, axes = canvas(3.0 + 0.2 * math.ceil(len(entries) / 2 + 1), 6.0)
    names = short_names([entry.label for entry in entries], 24)
    for place, entry in enumerate(entries):
        colour: Any = _COLOURS[place % len(_COLOURS)]
        if in_order:
            colour = colormaps["viridis_r"](0.12 + 0.88 * place / max(len(entries) - 1, 1))
        mark = f" ({entry.cautions[0].mark})" if entry.cautions else ""
        scores = [100 * score for score in entry.scores.values()]
        style: dict[str, Any] = {"marker": _MARKERS[place % len(_MARKERS)], "color": colour, "mfc": "none"}
        # Later curves are thinner and their markers smaller, so that equal ones do not hide each other.
        size = 1 - 0.5 * place / len(entries)
        (line,) = axes.plot(list(entry.scores), scores, lw=2.2 * size, ms=8 * size, **style)
        line.set_label(f" {names[place]}{mark}")  # a leading _ would hide it
        if entry.run:
            rows = [row for row in entry.run.lengths if row.length in entry.scores]
            lows, highs = [100 * row.low for row in rows], [100 * row.high for row in rows]
            axes.fill_between(list(entry.scores), lows, highs, color=colour, alpha=0.1, lw=0)
            axes.vlines(list(entry.scores), lows, highs, color=colour, alpha=0.3, lw=1)
    bars = {entry.run.threshold for entry in entries if entry.run}
    if len(bars) == 1 and (bar := bars.pop()) is not None:
        axes.axhline(100 * bar, color=INK, ls="--", lw=1, label=f"bar, {bar:.1%}")
    if at:
        axes.axvline(at, color=GREY, ls=":", lw=1.5, label=f"at {format_length(at)}")
    length_axis(axes, [*(length for entry in entries for length in entry.lengths), *filter(None, [at])])
    axes.set(
        ylim=(max(min(axes.get_ylim()[0], 70), -3), 103), xlabel="context length, tokens", ylabel="score, %"
    )
    axes.grid(axis="y")
    figure.legend(loc="outside lower center", ncols=2)
    return figure
