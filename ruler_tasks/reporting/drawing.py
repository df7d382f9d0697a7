"""Define the shapes and labels that every figure is made of, and write them to files.

Positions are in points, with y downwards. A drawing is as large as its marks, so no label is ever cut off.
SVG is written here, because importing and running matplotlib would take longer than a small evaluation.
matplotlib only paints the same marks for PNG and PDF.
"""

import io
import math
import unicodedata
import warnings
from collections.abc import Sequence
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

from ..util.errors import InputError
from ..util.files import atomic_write
from ..util.text import printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FORMATS = ("png", "svg", "pdf")
MADE_BY = "Made by ruler-tasks"  # every page and figure holds this, so that we replace no other file

# These are Okabe and Ito's colours, which are safe for colour-blind readers.
BLUE, SKY, ORANGE, RED, GREEN, PINK = "#0072b2", "#56b4e9", "#e69f00", "#d55e00", "#009e73", "#cc79a7"
INK, GREY, LINE, PALE, PAPER = "#1c2430", "#5d6877", "#b9c1cc", "#e3e7ec", "#ffffff"
# In each ramp the lightness moves one way, so it reads without colour too.
HEAT = ("#7a2500", "#c9560c", "#eda55a", "#e9d3b4", "#c9e2f5")
BLUES = ("#f7fbff", "#c6dbef", "#6baed6", "#2171b5", "#08306b")
LIGHT_TO_DARK = ("#b5d42b", "#3cb875", "#27808e", "#6a3fa5")
# These match templates/page.css.
_IN_THE_DARK = {
    INK: "#e6eaf0",
    GREY: "#a3adbb",
    LINE: "#5d6877",
    PALE: "#333c49",
    PAPER: "#1b212a",
    BLUE: "#3d9fdb",
}
_MARGIN = 4
_BASELINE = 0.35  # of the font size, below the middle of a line of text

Point = tuple[float, float]


class Shape(NamedTuple):
    """A shape is a polygon if it has a fill, and otherwise a line through its points."""

    points: Sequence[Point]
    fill: str = "none"
    stroke: str = "none"
    width: float = 1
    dashes: tuple[float, ...] = ()
    opacity: float = 1


class Label(NamedTuple):
    """A label is one line of text, whose start, middle or end lies at (x, y)."""

    x: float
    y: float
    text: str
    anchor: Literal["start", "middle", "end"] = "middle"
    colour: str = GREY
    size: float = 10
    angle: float = 0
    """The text is turned anticlockwise by this many degrees."""
    bold: bool = False

    @property
    def points(self) -> list[Point]:
        """Return the corners of the room that the text takes."""
        width = text_width(self.text, self.size) * (1.15 if self.bold else 1)
        start = {"start": 0, "middle": -width / 2, "end": -width}[self.anchor]
        cos, sin = math.cos(math.radians(self.angle)), math.sin(math.radians(self.angle))
        return [
            (self.x + along * cos + down * sin, self.y - along * sin + down * cos)
            for along in (start, start + width)
            for down in (-0.6 * self.size, 0.6 * self.size)
        ]


Mark = Shape | Label


class Bounds(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float

    @property
    def size(self) -> Point:
        return self.right - self.left, self.bottom - self.top


def bounds_of(marks: Sequence[Mark]) -> Bounds:
    """Return the rectangle that holds all the marks, with a small margin."""
    xs, ys = zip(*(point for mark in marks for point in mark.points), strict=True)
    return Bounds(min(xs) - _MARGIN, min(ys) - _MARGIN, max(xs) + _MARGIN, max(ys) + _MARGIN)


def text_width(text: str, size: float) -> float:
    """Estimate the width of a text generously, since the reader's browser chooses the font."""
    return size * sum(map(_character_width, text))


def _character_width(character: str) -> float:
    if character in " .,:;'|/()-fijlrtI":
        return 0.38
    if character in "mwMW%@…":
        return 1.0
    if character.isascii():
        return 0.64 if character.islower() or character.isdigit() else 0.8
    is_wide = unicodedata.east_asian_width(character) in "WF" or unicodedata.category(character) == "So"
    return 1.25 if is_wide else 0.95


def colour_at(ramp: Sequence[str], share: float) -> str:
    """Return the colour that lies a share, from 0 to 1, of the way along a ramp of colours."""
    place = share * (len(ramp) - 1)
    below = min(int(place), len(ramp) - 2)
    first, second = (bytes.fromhex(colour[1:]) for colour in ramp[below : below + 2])
    return "#" + bytes(round(a + (b - a) * (place - below)) for a, b in zip(first, second, strict=True)).hex()


def as_svg(marks: Sequence[Mark], *, themed: bool = False) -> bytes:
    """Return the marks as an SVG image. A `themed` one follows the page's light or dark theme."""
    bounds = bounds_of(marks)
    box = f'x="{bounds.left:.1f}" y="{bounds.top:.1f}" width="100%" height="100%"'
    width, height = bounds.size
    dark = "".join(
        f'[{part}="{light}"] {{ {part}: {dark} }}'
        for light, dark in _IN_THE_DARK.items()
        for part in ("fill", "stroke")
    )
    elements = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:.1f}pt" height="{height:.1f}pt" '
        f'viewBox="{bounds.left:.1f} {bounds.top:.1f} {width:.1f} {height:.1f}" '
        'font-family="DejaVu Sans, Helvetica, Arial, sans-serif" stroke-linejoin="round">',
        f"<style>@media screen and (prefers-color-scheme: dark) {{ {dark} }}</style>"
        if themed
        else f'<rect {box} fill="{PAPER}"/>',
        *(_svg_shape(mark) if isinstance(mark, Shape) else _svg_label(mark) for mark in marks),
        f"<metadata>{MADE_BY}</metadata></svg>",
    ]
    return "\n".join(elements).encode()


def _svg_shape(shape: Shape) -> str:
    tag = "polyline" if shape.fill == "none" else "polygon"
    points = " ".join(f"{x:.1f},{y:.1f}" for x, y in shape.points)
    style = f'fill="{shape.fill}" stroke="{shape.stroke}" stroke-width="{shape.width:.2g}"'
    if shape.dashes:
        style += f' stroke-dasharray="{" ".join(map(str, shape.dashes))}"'
    if shape.opacity < 1:
        style += f' opacity="{shape.opacity}"'
    return f'<{tag} points="{points}" {style}/>'


def _svg_label(label: Label) -> str:
    place = f"translate({label.x:.1f} {label.y:.1f}) rotate({-label.angle})"
    font = f'font-size="{label.size:.3g}" font-weight="{"bold" if label.bold else "normal"}"'
    return (
        f'<text transform="{place}" y="{_BASELINE * label.size:.1f}" text-anchor="{label.anchor}" '
        f'fill="{label.colour}" {font}>{escape(printable(label.text))}</text>'
    )


def _as_figure(marks: Sequence[Mark]) -> "Figure":
    """Return the marks painted on a matplotlib figure."""
    from matplotlib.collections import PolyCollection
    from matplotlib.colors import to_rgba
    from matplotlib.figure import Figure
    from matplotlib.transforms import Bbox, BboxTransformFrom

    bounds = bounds_of(marks)
    width, height = bounds.size
    figure = Figure(figsize=(width / 72, height / 72), facecolor=PAPER)
    corners = Bbox([[bounds.left, bounds.bottom], [bounds.right, bounds.top]])
    transform = BboxTransformFrom(corners) + figure.transFigure
    shapes = [mark for mark in marks if isinstance(mark, Shape)]
    painted = PolyCollection(
        [[*shape.points, shape.points[0]] if shape.fill != "none" else shape.points for shape in shapes],
        closed=False,
        facecolors=[to_rgba(shape.fill, shape.opacity) for shape in shapes],
        edgecolors=[to_rgba(shape.stroke, shape.opacity) for shape in shapes],
        linewidths=[shape.width for shape in shapes],
        linestyles=[(0, [dash / shape.width for dash in shape.dashes] or None) for shape in shapes],
        transform=transform,
        zorder=-1,
    )
    figure.add_artist(painted)
    for label in (mark for mark in marks if isinstance(mark, Label)):
        drop, angle = _BASELINE * label.size, math.radians(label.angle)
        figure.text(
            label.x + drop * math.sin(angle),
            label.y + drop * math.cos(angle),
            printable(label.text),
            transform=transform,
            color=label.colour,
            family="DejaVu Sans",
            size=label.size,
            weight="bold" if label.bold else "normal",
            ha={"start": "left", "middle": "center", "end": "right"}[label.anchor],
            rotation=label.angle,
            rotation_mode="anchor",
            parse_math=False,  # a name with dollar signs is text
            usetex=False,
        )
    return figure


def save(marks: Sequence[Mark], path: Path) -> None:
    """Write the marks to a PNG, SVG or PDF file, as the end of its name says."""
    kind = path.suffix.lower().lstrip(".")
    if kind not in FORMATS:
        raise InputError(f"cannot draw to {path}: end the name in .png, .svg or .pdf")
    image = as_svg(marks) if kind == "svg" else _painted(marks, kind)
    with atomic_write(path) as file:
        file.write(image)


def _painted(marks: Sequence[Mark], kind: str) -> bytes:
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a name in another script
        # Without a date, the same figure is the same bytes.
        metadata = {"CreationDate": None, "Creator": MADE_BY} if kind == "pdf" else {"Software": MADE_BY}
        _as_figure(marks).savefig(buffer, format=kind, dpi=200, metadata=metadata)
    return buffer.getvalue()
