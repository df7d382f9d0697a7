"""The look of all figures, and how they become files. Colours are Okabe and Ito's: colour-blind safe."""

import io
import re
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from textwrap import fill
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, to_hex
from matplotlib.figure import Figure

from ..util.errors import InputError
from ..util.files import atomic_write
from ..util.lengths import format_length
from ..util.text import printable

Drawing = Callable[[], Figure]

BLUE, SKY, ORANGE, RED, GREEN, PINK = "#0072b2", "#56b4e9", "#e69f00", "#d55e00", "#009e73", "#cc79a7"
INK, GREY, LINE, PALE = "#1c2430", "#5d6877", "#b9c1cc", "#e3e7ec"
# From wrong to right. Lightness rises all the way, so it reads without colour too.
HEAT = LinearSegmentedColormap.from_list("heat", ["#7a2500", "#c9560c", "#eda55a", "#e9d3b4", "#c9e2f5"])
WIDTH = 4.5  # inches: a phone's screen, or one column of a paper
FORMATS = ("png", "svg", "pdf")

_STYLE: dict[Any, Any] = {
    "font.size": 10,
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans", "Helvetica", "Arial"],
    "text.parse_math": False,  # a name with dollar signs is text
    "text.usetex": False,
    "text.color": INK,
    "axes.edgecolor": GREY,
    "axes.labelcolor": GREY,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.titlesize": 10,
    "xtick.color": GREY,
    "ytick.color": GREY,
    "grid.color": PALE,
    "legend.frameon": False,
    "legend.fontsize": 9,
    "legend.columnspacing": 1.2,
    "legend.handlelength": 1.5,
    "svg.fonttype": "none",
    "svg.hashsalt": "ruler-tasks",
}
# As in templates/page.css.
_DARK = {
    INK: "#e6eaf0",
    GREY: "#a3adbb",
    LINE: "#5d6877",
    PALE: "#333c49",
    "#ffffff": "#1b212a",
    BLUE: "#3d9fdb",
}
_NO_DATE = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}


def canvas(height: float = 3.3, width: float = WIDTH) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(width, height), layout="constrained")
    return figure, figure.add_subplot()


def length_axis(axes: Axes, lengths: Sequence[int], most: int = 7) -> None:
    """A log axis, with as many of the lengths named as have room."""
    axes.set_xscale("log", base=2)
    apart = (max(lengths) / min(lengths)) ** (1 / most)
    ticks: list[int] = []
    for length in sorted(lengths, reverse=True):
        room = max(len(format_length(ticks[-1])) / 4, 1) ** 0.5 if ticks else 0  # long names need more
        if not ticks or ticks[-1] / length >= apart * room * 0.999:
            ticks.append(length)
    axes.set_xticks(ticks, [format_length(tick) for tick in ticks])
    axes.minorticks_off()


def bar_axes(axes: Axes, names: Sequence[str], labels: Sequence[str]) -> list[Any]:
    """For one horizontal bar a name, the first on top, with its label on the right. Returns both sides."""
    sides: list[Any] = [axes, axes.secondary_yaxis("right")]
    for side, texts in zip(sides, (names, labels), strict=True):
        side.set_yticks(range(len(names)), texts, color=INK)
        side.tick_params(axis="y", length=0)
        side.spines[["left", "right"]].set_visible(False)
    axes.set_ylim(len(names) - 0.4, -0.6)
    return sides


def heat_colour(score: float) -> str:
    red, green, blue, _ = HEAT(float(score))
    return to_hex((red, green, blue))


def short_name(name: str, limit: int = 28) -> str:
    name = printable(name)
    return name if len(name) <= limit else f"{name[: limit // 3]}…{name[limit // 3 + 1 - limit :]}"


def short_names(names: Sequence[str], limit: int = 28) -> list[str]:
    """Those that would look the same get a second line."""
    alike = Counter(short_name(name, limit) for name in set(names))
    long = {name: short_name(name, 2 * limit) for name in names if alike[short_name(name, limit)] > 1}
    return [fill(long[name], limit + 8) if name in long else short_name(name, limit) for name in names]


def render(draw: Drawing, kind: str, title: str | None = None) -> bytes:
    buffer = io.BytesIO()
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a name in another script
        figure = draw()
        if title:
            figure.suptitle(short_name(title, 60), fontsize=9, fontweight="bold")
        figure.savefig(buffer, format=kind, dpi=200, metadata=_NO_DATE.get(kind))
    return buffer.getvalue()


def themed_svg(draw: Drawing) -> bytes:
    """Render a figure for the page, with colours that follow its light or dark theme."""
    svg = render(draw, "svg").decode()
    for number, light in enumerate(_DARK):
        svg = re.sub(rf"(fill|stroke): {light}", rf"\1: var(--c{number}, {light})", svg)
    dark = "".join(f"--c{number}: {colour};" for number, colour in enumerate(_DARK.values()))
    style = f"@media screen and (prefers-color-scheme: dark) {{ :root {{ {dark} }} }}"
    return svg.replace("</style>", f"{style}</style>", 1).encode()


def format_of(path: Path) -> str:
    kind = path.suffix.lower().lstrip(".")
    if kind not in FORMATS:
        raise InputError(f"cannot draw to {path}: end the name in .png, .svg or .pdf")
    return kind


def save(draw: Drawing, path: Path, title: str | None = None) -> None:
    data = render(draw, format_of(path), title)
    with atomic_write(path) as file:
        file.write(data)
