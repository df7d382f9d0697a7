"""Give a Python caller a chart as an ordinary matplotlib figure, whose lines and legend can be restyled."""

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from ..util.text import printable
from .chart import CIRCLE, Chart, Pen, Series
from .drawing import PALE, PAPER, bounds_of


def editable_figure(chart: Chart) -> Figure:
    """Plot a chart's series again with matplotlib, in the units of its axes."""
    width, height = bounds_of(chart.drawing()).size
    figure = Figure(figsize=(width / 72, height / 72 + 0.2), layout="constrained")
    panels = [chart.above, chart] if chart.above else [chart]
    legend: dict[str, Artist] = {}
    for panel, (axes,) in zip(panels, figure.subplots(len(panels), squeeze=False), strict=True):
        artists = {series.name: _plot(axes, series) for series in panel.series}
        legend |= {_plain(name): artists[name] for name in panel.legend}
        _frame(axes, panel)
    columns = 2 if max(map(len, legend), default=0) > 10 else 4
    figure.legend(
        legend.values(), legend, loc="outside lower center", ncols=columns, frameon=False, fontsize=9
    )
    return figure


def _plot(axes: Axes, series: Series) -> Artist:
    xs, ys = [x for x, _ in series.points], [y for _, y in series.points]
    look, label = series.look, _plain(series.name)
    if isinstance(look, Pen):
        (line,) = axes.plot(xs, ys, color=look.colour, lw=look.width, alpha=look.opacity, label=label)
        if look.dashes:
            line.set_dashes(look.dashes)
        if look.marker:
            marker = "o" if look.marker == CIRCLE else (look.marker[0], 0, look.marker[1])
            line.set(
                marker=marker, markersize=look.size, markerfacecolor=PAPER if look.hollow else look.colour
            )
        return line
    if series.kind == "band":
        return axes.fill_between(xs[::2], ys[::2], ys[1::2], color=look.colour, alpha=look.opacity, lw=0)
    box = Rectangle((xs[0], ys[0]), xs[1] - xs[0], ys[1] - ys[0], facecolor=look.colour, label=label)
    axes.add_patch(box)
    if look.hatched:
        box.set(facecolor=PAPER, edgecolor=look.colour, hatch="////", linewidth=0)
    if series.text:
        ink = "white" if sum(to_rgb(look.colour)) < 1.3 else "black"
        axes.text(sum(xs) / 2, sum(ys) / 2, series.text, ha="center", va="center", size=8, color=ink)
    return box


def _frame(axes: Axes, chart: Chart) -> None:
    x, y, x_ticks = chart.x, chart.y, chart.x_ticks_with_room()
    axes.set(xscale="log" if x.log else "linear", yscale="log" if y.log else "linear", axisbelow=True)
    axes.set_xticks(list(x_ticks), list(map(_plain, x_ticks.values())))
    axes.set_yticks(list(y.ticks), list(map(_plain, y.ticks.values())))
    axes.set(xlim=(x.start, x.end), ylim=(y.start, y.end), xlabel=x.title, ylabel=y.title)
    axes.minorticks_off()
    axes.spines[["top", "right"]].set_visible(False)
    if chart.has_grid:
        axes.grid(axis="y", color=PALE)
    if chart.row_labels:
        right = axes.secondary_yaxis("right")
        right.set_yticks(range(len(chart.row_labels)), list(map(_plain, chart.row_labels)))
        right.tick_params(length=0)
        right.spines["right"].set_visible(False)


def _plain(text: str) -> str:
    """Keep a name as text: matplotlib reads dollar signs as maths, and hides a label that starts with _."""
    text = "\n".join(map(printable, text.split("\n"))).replace("$", r"\$")
    return f" {text}" if text.startswith("_") else text
