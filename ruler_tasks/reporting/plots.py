"""The look that all figures share, and their way into a page or a file.

matplotlib is slow to import, so only the functions that draw import it.
"""

from __future__ import annotations

import io
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from textwrap import fill
from threading import RLock
from typing import TYPE_CHECKING, Any

import numpy as np

from ..util.errors import InputError
from ..util.files import atomic_write
from ..util.lengths import format_length
from ..util.text import printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis
    from matplotlib.collections import QuadMesh
    from matplotlib.colors import Colormap
    from matplotlib.figure import Figure
    from matplotlib.transforms import Bbox

FORMATS = ("png", "svg", "pdf")
MADE_BY = "Made by ruler-tasks"  # every page and figure holds this, so that we replace no other file

# Okabe and Ito's colours, which are safe for colour-blind readers.
BLUE, SKY, ORANGE, RED, GREEN, PINK = "#0072b2", "#56b4e9", "#e69f00", "#d55e00", "#009e73", "#cc79a7"
INK, GREY, LINE, PALE, PAPER = "#1c2430", "#5d6877", "#b9c1cc", "#e3e7ec", "#ffffff"
# In each ramp the lightness moves one way, so it reads without colour too.
HEAT = ("#7a2500", "#c9560c", "#eda55a", "#e9d3b4", "#c9e2f5")
LIGHT_TO_DARK = ("#b5d42b", "#3cb875", "#27808e", "#6a3fa5")
MARKERS = "osD^vp"

_STYLE = {
    **dict.fromkeys(["axes.edgecolor", "axes.labelcolor", "xtick.color", "ytick.color"], GREY),
    **dict.fromkeys(["axes.spines.top", "axes.spines.right", "ytick.left", "legend.frameon"], False),
    "text.color": INK,
    "grid.color": PALE,
    "axes.axisbelow": True,
    "axes.formatter.limits": (-9, 9),
    "lines.markersize": 4,
    "font.sans-serif": ["DejaVu Sans", "Helvetica", "Arial"],
    "axes.titlesize": 10,
    "legend.fontsize": 9,
    "legend.handlelength": 1.8,
    "legend.handletextpad": 0.5,
    "legend.columnspacing": 1,
    "svg.fonttype": "none",  # text stays text, so the browser has a font for every script
    "svg.hashsalt": MADE_BY,  # with this and no date, the same figure is the same bytes
}
_METADATA = {
    "png": {"Software": MADE_BY},
    "svg": {"Creator": MADE_BY, "Date": None},
    "pdf": {"Creator": MADE_BY, "CreationDate": None},
}
_LETTERS_AN_INCH = 14  # of a legend
_DRAWING = RLock()

Draw = Callable[[], "Axes"]


@contextmanager
def _our_style() -> Iterator[None]:
    """Set aside the caller's style. matplotlib's settings are global, so one thread draws at a time."""
    from matplotlib import style

    with _DRAWING, style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a name in another script
        yield


def new_axes(width: float = 270, height: float = 165, *, grid: bool = True, **settings: Any) -> Axes:
    """Return a plot of so many points. The usual width suits a phone, or one column of a paper."""
    from matplotlib.figure import Figure

    axes = Figure(figsize=(width / 72, height / 72)).add_axes((0, 0, 1, 1), **settings)
    axes.yaxis.grid(grid)
    return axes


def length_axes(lengths: Iterable[int], width: float = 270, height: float = 165, **settings: Any) -> Axes:
    """Return a plot over lengths on a logarithmic axis. The longest are the first to get a label."""
    ticks = sorted(set(lengths), reverse=True)
    margin = max((ticks[0] / ticks[-1]) ** 0.05, 1.02)
    axes = new_axes(width, height, xlabel="context length, tokens", xscale="log", **settings)
    axes.set_xticks(ticks, map(format_length, ticks))
    axes.set_xlim(ticks[-1] / margin, ticks[0] * margin)
    axes.minorticks_off()
    return axes


def row_axes(names: Sequence[str], notes: Sequence[str] = (), width: float = 200, **settings: Any) -> Axes:
    """Return a plot with a row for each name, the first on top, and each row's note on its right."""
    row_height = 32 if any("\n" in name for name in names) else 20
    axes = new_axes(width, row_height * len(names), grid=False, ylim=(len(names) - 0.5, -0.5), **settings)
    axes.set_yticks(range(len(names)), names, color=INK)
    for row, note in enumerate(notes):
        axes.text(1.03, row, note, va="center", transform=axes.get_yaxis_transform())
    return axes


def cells(axes: Axes, values: Any, texts: Sequence[Sequence[str]] = (), **colours: Any) -> QuadMesh:
    """Colour a cell at each whole x and y by its value, or leave it blank for NaN, and write its text."""
    rows, columns = np.shape(values)
    edges = np.arange(columns + 1) - 0.5, np.arange(rows + 1) - 0.5
    mesh = axes.pcolormesh(*edges, values, edgecolor=PAPER, linewidth=0.5, **colours)
    for y, row in enumerate(texts):
        for x, text in enumerate(row):
            # These inks are not the theme's, since a ramp keeps its colours in the dark.
            ink = "#fefefe" if np.mean(mesh.to_rgba(values[y][x])[:3]) < 0.45 else "#111111"
            # A digit is about two thirds as wide as its font is high.
            size = min(9, 1.4 * axes.bbox.width * 72 / axes.figure.dpi / columns / max(len(text), 1))
            axes.text(
                x, y, text, ha="center", va="center", size=size, color=GREY if np.isnan(values[y][x]) else ink
            )
    return mesh


def colour_bar(axes: Axes, mesh: QuadMesh, label: str) -> None:
    axes.figure.colorbar(mesh, axes.inset_axes((1.04, 0, 0.04, 1)), label=label).outline.set_visible(False)


@cache
def ramp(colours: tuple[str, ...]) -> Colormap:
    from matplotlib.colors import LinearSegmentedColormap

    return LinearSegmentedColormap.from_list("ramp", colours)


def colour_at(colours: tuple[str, ...], share: float) -> str:
    """Return the colour that lies a share, from 0 to 1, of the way along a ramp."""
    from matplotlib.colors import to_hex

    return to_hex(ramp(colours)(float(share)))


def short_names(names: Sequence[str], limit: int = 28) -> list[str]:
    """Make labels of a user's names. A long one loses its middle, or takes two lines to stay distinct."""

    def cut(name: str, limit: int) -> str:
        name = " ".join(printable(name).split())
        return name if len(name) <= limit else f"{name[: limit // 3]}…{name[limit // 3 + 1 - limit :]}"

    alike = Counter(cut(name, limit) for name in set(names))
    labels = (
        fill(cut(n, 2 * limit), limit + 8) if alike[cut(n, limit)] > 1 else cut(n, limit) for n in names
    )
    # matplotlib reads dollar signs as maths, and leaves a label that starts with _ out of the legend.
    return [" " * label.startswith("_") + label.replace("$", r"\$") for label in labels]


@_our_style()
def figure_of(draw: Draw, title: str = "") -> Figure:
    """Draw a plot, put its legend under it, and grow the figure until it holds every label.

    Constrained layout would shrink the plot to make room for long names, and takes twice as long.
    """
    from matplotlib.transforms import Bbox, BboxTransformFrom

    figure = (axes := draw()).figure.figure
    for panel in figure.axes:
        _hide_crowded_ticks(panel.xaxis)
        _hide_crowded_ticks(panel.yaxis)
    plot = figure.get_tightbbox().transformed(figure.dpi_scale_trans)
    whole = Bbox.union([plot, *_captions(axes, plot, title)]).padded(6)
    for panel in figure.axes:
        panel.set_position(panel.bbox.transformed(BboxTransformFrom(whole)).frozen())
    figure.set_size_inches(whole.width / figure.dpi, whole.height / figure.dpi)
    return figure


def _captions(axes: Axes, plot: Bbox, title: str) -> Iterator[Bbox]:
    """Add the legend under the plot and the title over it, and yield the room that each takes."""
    around = plot.padded(0, 3).transformed(axes.transAxes.inverted())
    middle = (around.x0 + around.x1) / 2
    handles, labels = axes.get_legend_handles_labels()
    if entries := dict(zip(labels, handles, strict=True)):
        # About as many as fit. A legend that comes out wider only widens the figure.
        letters = 6 + (max(map(len, entries)) + sum(map(len, entries)) / len(entries)) / 2
        columns = max(int(_LETTERS_AN_INCH * plot.width / axes.figure.dpi / letters), 1)
        place: Any = {"loc": "upper center", "bbox_to_anchor": (middle, around.y0), "borderaxespad": 0}
        legend = axes.figure.legend(
            entries.values(), entries, ncols=columns, bbox_transform=axes.transAxes, **place
        )
        yield legend.get_window_extent()
    if title:
        look: Any = {"ha": "center", "va": "bottom", "size": 9, "weight": "bold", "transform": axes.transAxes}
        yield axes.text(middle, around.y1, short_names([title], 60)[0], **look).get_window_extent()


def _hide_crowded_ticks(axis: Axis) -> None:
    """Hide each tick whose label would touch an earlier one's. Slanted labels pass each other."""
    kept: list[Any] = []
    for label, tick in zip(axis.get_majorticklabels(), axis.get_major_ticks(), strict=False):
        box = label.get_window_extent().padded(4, 0)
        tick.set_visible(bool(label.get_rotation()) or not box.count_overlaps(kept))
        kept += [box] if tick.get_visible() else []


@_our_style()
def image_of(draw: Draw, kind: str, title: str = "", *, transparent: bool = False) -> bytes:
    image = io.BytesIO()
    figure_of(draw, title).savefig(
        image, format=kind, dpi=200, metadata=_METADATA[kind], transparent=transparent
    )
    return image.getvalue()


def save(draw: Draw, path: Path, title: str = "") -> None:
    """Write a figure to a PNG, SVG or PDF file, as the end of its name says."""
    kind = path.suffix.lower().lstrip(".")
    if kind not in FORMATS:
        raise InputError(f"cannot draw to {path}: end the name in .png, .svg or .pdf")
    with atomic_write(path) as file:
        file.write(image_of(draw, kind, title))
