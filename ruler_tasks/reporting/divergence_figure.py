"""The figure of KL divergence by length and by depth."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from ..scorers.rules import DEPTH_BANDS
from ..util.lengths import format_length
from .divergence import Divergence, shown
from .drawing import BLUE, HEAT, RED, WIDTH

_FLOOR = 1e-6  # a log axis has no room for 0


def divergence_figure(divergence: Divergence) -> Figure:
    figure = Figure(figsize=(WIDTH, 5), layout="constrained")
    above, below = figure.subplots(2, sharex=True)
    _by_length(above, divergence)
    _by_depth(below, divergence)
    lengths = list(divergence.by_length)
    below.set_xticks(
        range(len(lengths)), list(map(format_length, lengths)), rotation=45 if lengths[7:] else 0
    )
    below.set_xlabel("length, tokens")
    return figure


def _by_length(axes: Axes, divergence: Divergence) -> None:
    levels = list(divergence.by_length.values())
    means = [max(own.kl, _FLOOR) for own in levels]
    lows, highs = (
        [max(own.low, _FLOOR) for own in levels],
        [max(own.high or own.kl, _FLOOR) for own in levels],
    )
    axes.vlines(range(len(levels)), lows, highs, color=BLUE, alpha=0.4, linewidth=4)
    axes.plot(means, "o-", color=BLUE, label="mean, with its 95% interval")
    if divergence.limit:
        axes.axhline(divergence.limit, color=RED, linestyle="--", label=f"limit, {shown(divergence.limit)}")
    axes.set_yscale("log")
    ends = [*lows, *highs, divergence.limit or means[0]]
    axes.set_ylim(10 ** np.floor(np.log10(min(ends)) - 0.05), 10 ** np.ceil(np.log10(max(ends)) + 0.05))
    axes.yaxis.set_major_formatter(lambda value, _: shown(value))
    axes.minorticks_off()
    axes.set_ylabel("KL, nats a token")
    axes.grid(axis="y")
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2)


def _by_depth(axes: Axes, divergence: Divergence) -> None:
    cells = {
        (x, band): kl
        for x, own in enumerate(divergence.by_length.values())
        for band, kl in own.by_depth.items()
    }
    most = max([*cells.values(), divergence.limit or 0, 0.01])
    scale, size = LogNorm(most / 1000, most, clip=True), 8 if len(divergence.by_length) < 7 else 5
    for (x, band), kl in cells.items():
        share = float(scale(max(kl, _FLOOR)))
        axes.bar(x, 0.94, 0.96, band + 0.03, color=HEAT(1 - share))
        # These inks are not the theme's, since the cells keep their colours in the dark.
        axes.text(
            x,
            band + 0.5,
            shown(kl),
            ha="center",
            va="center",
            size=size,
            color="#fefefe" if share > 0.7 else "#111111",
        )
    axes.set_yticks(
        range(DEPTH_BANDS + 1), [f"{100 * band // DEPTH_BANDS}%" for band in range(DEPTH_BANDS + 1)]
    )
    axes.set_ylim(DEPTH_BANDS, 0)
    axes.set_ylabel("depth of the evidence")
