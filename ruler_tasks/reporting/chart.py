"""A chart turns data into marks: it has two axes, lines and boxes between them, and a legend below."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from textwrap import fill
from typing import Literal, NamedTuple

from ..util.lengths import format_length
from .drawing import (
    GREY,
    INK,
    PALE,
    PAPER,
    Label,
    Mark,
    Point,
    Shape,
    bounds_of,
    colour_at,
    text_width,
)

DASHED, DOTTED, DASH_DOT = (4, 2), (1.5, 2), (6, 2, 1.5, 2)
# A marker is a regular polygon: its number of corners, and the angle of the first from straight up.
CIRCLE, SQUARE, DIAMOND = (20, 0), (4, 45), (4, 0)
MARKERS = CIRCLE, SQUARE, DIAMOND, (3, 0), (3, 180), (5, 0)

_WIDTH = 316  # points: a phone's screen, or one column of a paper
_LEAST_PLOT_WIDTH = 180
_TICK_SIZE, _LEGEND_SIZE, _LINE_HEIGHT = 10, 9, 12


class Axis(NamedTuple):
    """An axis runs from `start`, at the left or the bottom, to `end`."""

    title: str
    start: float
    end: float
    ticks: Mapping[float, str]
    """These are labelled in this order, and one that has no room is left out."""
    log: bool = False

    def share(self, value: float) -> float:
        """Return how far along the axis a value lies, from 0 to 1. One beyond an end lies at that end."""
        low, high = sorted([self.start, self.end])
        value = min(high, max(low, value))
        if self.log:
            return math.log(value / self.start) / math.log(self.end / self.start)
        return (value - self.start) / (self.end - self.start)


class Pen(NamedTuple):
    """A pen draws a line, a marker at each point, or both. With a width of 0 it draws no line."""

    colour: str
    width: float = 1.5
    dashes: tuple[float, ...] = ()
    marker: tuple[int, int] | None = None
    size: float = 5
    hollow: bool = False
    opacity: float = 1

    def draw(self, points: Sequence[Point], marked: Sequence[Point]) -> list[Shape]:
        """Return a line through `points`, and a marker at each of `marked`."""
        line = Shape(points, "none", self.colour, self.width, self.dashes, self.opacity)
        shapes = [line] if self.width and len(points) > 1 else []
        if self.marker:
            corners, first = self.marker
            radius = self.size * (0.5 if self.marker == CIRCLE else 0.65)
            angles = [math.radians(first + 360 * corner / corners) for corner in range(corners)]
            for x, y in marked:
                outline = [(x + radius * math.sin(angle), y - radius * math.cos(angle)) for angle in angles]
                shapes.append(Shape(outline, PAPER if self.hollow else self.colour, self.colour))
        return shapes


class Fill(NamedTuple):
    """A fill colours a rectangle, either solidly or with hatching."""

    colour: str
    opacity: float = 1
    hatched: bool = False

    def draw(self, left: float, top: float, right: float, bottom: float) -> list[Shape]:
        """Return a rectangle, or the slanting lines that hatch it."""
        if not self.hatched:
            corners = [(left, top), (right, top), (right, bottom), (left, bottom)]
            return [Shape(corners, self.colour, opacity=self.opacity)]
        lines = []
        # On each line x + y is constant, so neighbouring rectangles join up.
        for total in range(5 * math.ceil((left + top) / 5), math.ceil(right + bottom), 5):
            ends = max(left, total - bottom), min(right, total - top)
            lines.append(Shape([(x, total - x) for x in ends], stroke=self.colour))
        return lines


class Series(NamedTuple):
    """A series is what was drawn, in the units of the axes. A box has two opposite corners as its points."""

    kind: Literal["line", "band", "box"]
    points: Sequence[Point]
    look: Pen | Fill
    name: str = ""
    text: str = ""


def linear_axis(title: str, values: Iterable[float]) -> Axis:
    """Return an axis from 0 to a little past the largest value, with ticks at round numbers."""
    # A stored run may hold any number at all, even NaN.
    end = 1.05 * max((value for value in values if 1e-12 < value < 1e30), default=1)
    return Axis(title, 0, end, round_ticks(0, end))


def round_ticks(low: float, high: float) -> dict[float, str]:
    """Return up to six round numbers between two ends, each with its label."""
    power = math.floor(math.log10((high - low) / 5))
    step = next(step for factor in (1, 2, 5, 10) if (high - low) / (step := factor * 10.0**power) < 6)
    decimals = max(-math.floor(math.log10(step) + 1e-9), 0)
    ticks = (step * n for n in range(math.ceil(low / step), math.floor(high / step) + 1))
    return {tick: f"{tick:,.{decimals}f}" if tick else "0" for tick in ticks}


def percent_axis(title: str, low: float = -0.03) -> Axis:
    """Return an axis for shares up to 1, labelled in percent."""
    ticks = round_ticks(100 * max(low, 0), 100)
    return Axis(title, low, 1.03, {tick / 100: text for tick, text in ticks.items()})


def length_axis(lengths: Iterable[int]) -> Axis:
    """Return a logarithmic axis for context lengths. The longest are the first to get a label."""
    ticks = {float(length): format_length(length) for length in sorted(lengths, reverse=True)}
    margin = max((max(ticks) / min(ticks)) ** 0.05, 1.02)
    return Axis("context length, tokens", min(ticks) / margin, max(ticks) * margin, ticks, log=True)


def names_axis(names: Sequence[str], title: str = "", *, downwards: bool = False) -> Axis:
    """Return an axis that has the names at 0, 1, 2 and so on."""
    start, end = (len(names) - 0.5, -0.5) if downwards else (-0.5, len(names) - 0.5)
    return Axis(title, start, end, dict(enumerate(names)))


def short_name(name: str, limit: int = 28) -> str:
    """Cut the middle out of a name that is longer than the limit."""
    name = " ".join(name.split())
    return name if len(name) <= limit else f"{name[: limit // 3]}…{name[limit // 3 + 1 - limit :]}"


def short_names(names: Sequence[str], limit: int = 28) -> list[str]:
    """Shorten each name. Those that would then look the same get a second line."""
    alike = Counter(short_name(name, limit) for name in set(names))
    long = {name: short_name(name, 2 * limit) for name in names if alike[short_name(name, limit)] > 1}
    return [fill(long[name], limit + 8) if name in long else short_name(name, limit) for name in names]


class Chart:
    """The plot's top left corner is at (0, 0). Its methods take places in the units of the axes."""

    def __init__(self, x: Axis, y: Axis, height: float = 165, width: float = 270, *, grid: bool = True):
        self.x, self.y, self.width, self.height = x, y, width, height
        self.legend: dict[str, Pen | Fill] = {}
        self.note = ""
        self.marks: list[Mark] = []
        self.series: list[Series] = []
        self.row_labels: Sequence[str] = ()
        self.above: Chart | None = None
        self.has_grid = grid
        for tick in y.ticks if grid else ():
            self.marks += Pen(PALE, 0.8).draw([self.at(x.start, tick), self.at(x.end, tick)], [])

    def at(self, x: float, y: float) -> Point:
        return self.width * self.x.share(x), self.height * (1 - self.y.share(y))

    def line(self, points: Iterable[Point], pen: Pen, name: str = "") -> None:
        """Draw a line through the points. A `name` puts it in the legend, here and in the other methods."""
        self.series.append(series := Series("line", list(points), pen, name))
        placed = [self.at(*point) for point in series.points]
        self._add(pen.draw(placed, placed), pen, name)

    def horizontal(self, y: float, pen: Pen, name: str = "") -> None:
        self.line([(self.x.start, y), (self.x.end, y)], pen, name)

    def vertical(self, x: float, pen: Pen, name: str = "") -> None:
        self.line([(x, self.y.start), (x, self.y.end)], pen, name)

    def interval(self, low: float, high: float, y: float, pen: Pen) -> None:
        """Draw a horizontal range with a stop at each end."""
        (left, level), (right, _) = self.at(low, y), self.at(high, y)
        self.marks += pen.draw([(left, level), (right, level)], [])
        for end in (left, right):
            self.marks += pen.draw([(end, level - 3.5), (end, level + 3.5)], [])

    def band(
        self, intervals: Mapping[int, Point] | Mapping[float, Point], colour: str, name: str = ""
    ) -> None:
        """Shade the area between the low and the high end of an interval at each x."""
        lows = [self.at(x, low) for x, (low, _) in intervals.items()]
        highs = [self.at(x, high) for x, (_, high) in intervals.items()]
        if intervals:
            ends = [(x, end) for x, interval in intervals.items() for end in interval]
            self.series.append(Series("band", ends, Fill(colour, 0.12), name))
            self._add([Shape([*lows, *reversed(highs)], colour, opacity=0.12)], Fill(colour, 0.12), name)
        for upright in zip(lows, highs, strict=True):
            self.marks.append(Shape(upright, stroke=colour, opacity=0.35))

    def box(self, xs: Point, ys: Point, fill: Fill, name: str = "") -> None:
        """Fill the rectangle between two values of x and two of y."""
        self.series.append(Series("box", list(zip(xs, ys, strict=True)), fill, name))
        (left, top), (right, bottom) = self.at(xs[0], ys[0]), self.at(xs[1], ys[1])
        self._add(fill.draw(left, min(top, bottom), right, max(top, bottom)), fill, name)

    def bar(self, row: int, start: float, end: float, fill: Fill, name: str = "") -> None:
        self.box((start, end), (row - 0.36, row + 0.36), fill, name)

    def cell(self, column: int, row: int, fill: Fill, text: str = "", *, is_dark: bool = False) -> None:
        """Fill one cell of a grid. Its text shrinks to fit, and is white if the fill `is_dark`."""
        self.box((column - 0.48, column + 0.48), (row - 0.47, row + 0.47), fill)
        if text:
            self.series[-1] = self.series[-1]._replace(text=text)
            size = min(_LEGEND_SIZE, 0.9 * self.width / len(self.x.ticks) / text_width(text, 1))
            # These inks are not the theme's, since a ramp keeps its colours in the dark.
            ink = INK if fill.colour == PALE else "#fefefe" if is_dark else "#111111"
            self.marks.append(Label(*self.at(column, row), text, colour=ink, size=size))

    def colour_bar(self, ramp: Sequence[str], axis: Axis) -> None:
        """Show, to the right of the plot, which value each colour of a ramp stands for."""
        left, steps = self.width + 8, 50
        for step in range(steps):  # each covers the rest of the one before, so that no seam shows
            fill = Fill(colour_at(ramp, step / (steps - 1)))
            self.marks += fill.draw(left, 0, left + 9, self.height * (1 - step / steps))
        self.marks += self._side_labels(axis, left + 13, "start")

    def right_labels(self, texts: Sequence[str]) -> None:
        """Write one text to the right of each row."""
        self.row_labels = texts
        self.marks += self._side_labels(
            self.y._replace(ticks=dict(enumerate(texts))), self.width + 6, "start"
        )

    def drawing(self, title: str = "") -> list[Mark]:
        """Return all the marks: the plot, the axes, the legend, and a title if one is given."""
        frame = Shape([(0, 0), (0, self.height), (self.width, self.height)], stroke=GREY, width=0.8)
        marks = [*self.marks, frame, *self._side_labels(self.y, -6, "end"), *self._bottom_labels()]
        marks += self._legend_under(marks)
        if title:
            left, top, right, _ = bounds_of(marks)
            marks.append(
                Label((left + right) / 2, top - 8, short_name(title, 60), "middle", INK, 9, bold=True)
            )
        return marks

    def put_above(self, other: "Chart") -> None:
        """Make another chart the upper panel of this one."""
        self.above, marks = other, other.drawing()
        rise = bounds_of(marks).bottom + 10
        for mark in marks:
            if isinstance(mark, Label):
                self.marks.append(mark._replace(y=mark.y - rise))
            else:
                self.marks.append(mark._replace(points=[(x, y - rise) for x, y in mark.points]))

    def x_ticks_with_room(self) -> dict[float, str]:
        ticks = {self.width * self.x.share(tick): (tick, text) for tick, text in self.x.ticks.items()}
        widths = {x: text_width(text, _TICK_SIZE) + 7 for x, (_, text) in ticks.items()}
        return dict(ticks[x] for x in _with_room(widths))

    def _add(self, shapes: list[Shape], look: Pen | Fill, name: str) -> None:
        self.marks += shapes
        if name:
            self.legend[name] = look

    def _side_labels(self, axis: Axis, x: float, anchor: Literal["start", "end"]) -> list[Label]:
        """Return the labels of a vertical axis, and its title beyond them."""
        places = {self.height * (1 - axis.share(tick)): text for tick, text in axis.ticks.items()}
        labels = [
            Label(x, y + offset, line, anchor, GREY if axis.title else INK, _TICK_SIZE)
            for y in _with_room(dict.fromkeys(places, _LINE_HEIGHT))
            for offset, line in _lines(places[y])
        ]
        if axis.title:
            reach = _widest(axis.ticks.values(), _TICK_SIZE) + 10
            labels.append(
                Label(x + (reach if anchor == "start" else -reach), self.height / 2, axis.title, angle=90)
            )
        return labels

    def _bottom_labels(self) -> list[Mark]:
        """Return the ticks and the title of the x axis. Names, which have no title, slant if they must."""
        places = {self.width * self.x.share(tick): text for tick, text in self.x.ticks.items()}
        shown = [self.width * self.x.share(tick) for tick in self.x_ticks_with_room()]
        if len(shown) < len(places) and not self.x.title:
            return [
                Label(x + 3, self.height + 8, text, "end", size=9, angle=35) for x, text in places.items()
            ]
        marks: list[Mark] = [Label(self.width / 2, self.height + 28, self.x.title)] if self.x.title else []
        for x in shown:
            marks.append(Shape([(x, self.height), (x, self.height + 3.5)], stroke=GREY, width=0.8))
            marks.append(Label(x, self.height + 12, places[x], size=_TICK_SIZE))
        return marks

    def _legend_under(self, others: Sequence[Mark]) -> list[Mark]:
        """Return the note and the legend, in as many columns as fit under the other marks."""
        left, _, right, top = bounds_of(others)
        marks: list[Mark] = []
        if self.note:
            marks.append(Label((left + right) / 2, top + 6, self.note, size=_LEGEND_SIZE))
            top += 14
        names = list(self.legend)
        for count in range(len(names), 0, -1):
            widths = [32 + _widest(names[column::count], _LEGEND_SIZE) for column in range(count)]
            if sum(widths) - 10 <= right - left or count == 1:
                break
        row_height = 2 + _tallest(names)
        for number, (name, look) in enumerate(self.legend.items()):
            row, column = divmod(number, count)
            x = (left + right - sum(widths) + 10) / 2 + sum(widths[:column])
            y = top + row_height * (row + 0.5)
            if isinstance(look, Pen):
                marks += look.draw([(x, y), (x + 17, y)], [(x + 8.5, y)])
            else:
                marks += look.draw(x, y - 4, x + 17, y + 4)
            marks += [
                Label(x + 22, y + offset, line, "start", INK, _LEGEND_SIZE) for offset, line in _lines(name)
            ]
        return marks


def bar_chart(names: Sequence[str], labels: Sequence[str], x: Axis) -> Chart:
    """Return a chart with a row for each name, the first on top, and the row's label on the right."""
    width = max(_WIDTH - _widest(names, _TICK_SIZE) - _widest(labels, _TICK_SIZE), _LEAST_PLOT_WIDTH)
    chart = Chart(x, names_axis(names, downwards=True), (_tallest(names) + 7) * len(names), width, grid=False)
    chart.right_labels(labels)
    return chart


def grid_chart(rows: Sequence[str], columns: Sequence[str]) -> Chart:
    """Return a chart with room for a short text in each cell, and a name for every row and column."""
    height, width = (_tallest(rows) + 14) * len(rows), max(240, 32 * len(columns))
    return Chart(names_axis(columns), names_axis(rows, downwards=True), height, width, grid=False)


def _lines(text: str) -> list[tuple[float, str]]:
    """Return each line of a text, after its distance from the middle of them all."""
    lines = text.split("\n")
    return [(_LINE_HEIGHT * (number - (len(lines) - 1) / 2), line) for number, line in enumerate(lines)]


def _widest(texts: Iterable[str], size: float) -> float:
    return max((text_width(line, size) for text in texts for line in text.split("\n")), default=0)


def _tallest(texts: Iterable[str]) -> float:
    return _LINE_HEIGHT * max((len(_lines(text)) for text in texts), default=1)


def _with_room(sizes: Mapping[float, float]) -> list[float]:
    """Return the places whose labels, of these sizes, do not touch an earlier one that was kept."""
    kept: list[float] = []
    for place, size in sizes.items():
        if all(abs(place - other) >= (size + sizes[other]) / 2 for other in kept):
            kept.append(place)
    return kept
