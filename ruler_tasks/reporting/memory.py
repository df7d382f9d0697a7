"""The chapter of a memory experiment: its systems side by side."""

from collections.abc import Sequence
from functools import partial
from statistics import fmean
from textwrap import fill
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..memory import tables
from ..memory.receipt import SOLVER, Receipt
from ..memory.systems import describe_system
from ..scorers.intervals import wilson
from ..util.lengths import format_length
from ..util.text import format_dollars
from .chapters import Chapter, Picture, Section
from .drawing import (
    BLUE,
    HEAT,
    INK,
    ORANGE,
    PALE,
    SKY,
    WIDTH,
    bar_axes,
    canvas,
    short_name,
    short_names,
)


def memory_chapter(receipt: Receipt, intact: bool) -> Chapter:
    """`intact` is whether the receipt matches its checksum."""
    sections = [_side_by_side(receipt, intact), _breakdown(receipt), _bounds(receipt), _method(receipt)]
    return Chapter(f"{receipt.experiment.capitalize()} experiment", sections, "Memory systems")


def _side_by_side(receipt: Receipt, intact: bool) -> Section:
    pictures = [
        Picture("trials-passed", "Trials passed, with 95% intervals", partial(_scores, receipt)),
        Picture("tokens-read", "Mean tokens for one question", partial(_tokens, receipt)),
    ]
    if any(system.cost for system in receipt.systems):
        pictures.append(Picture("cost", "Cost of all trials", partial(_costs, receipt)))
    reader, *notes = tables.notes(receipt)
    banners = [] if intact else ["This receipt was changed after it was written: run ruler-tasks verify."]
    by_solver = receipt.reader == SOLVER
    values = {
        "banners": banners + [reader] * by_solver,
        "lead": tables.conclusion(receipt),
        "text": tables.headline(receipt) + ("" if by_solver else f" {reader}"),
        "table": tables.main_table(receipt),
        "terms": {system.name: describe_system(system.name) for system in receipt.systems},
        "notes": notes,
    }
    return Section("Score, tokens read and cost", values=values, pictures=pictures)


def _breakdown(receipt: Receipt) -> Section:
    maps: dict[str, tables.Grouping]
    if receipt.experiment == "drift":
        maps = {
            "depth": tables.depth_of,
            "family and layout": lambda result: f"{result.family}, {result.layout}",
        }
    else:
        maps = {"kind": tables.kind_of}
    if len(receipt.lengths) > 1:
        maps["length"] = lambda result: format_length(result.length)
    pictures = [
        Picture(f"passed-by-{name}", f"Trials passed, by {name}", partial(_grid, receipt, group_of))
        for name, group_of in maps.items()
    ]
    values = {"table": tables.table_by(receipt, next(iter(maps.values())))}
    return Section("Where systems fail", values=values, pictures=pictures)


def _bounds(receipt: Receipt) -> Section:
    return Section(
        "For scale: no retrieval at all", values={"text": tables.BOUNDS, "table": tables.bound_table(receipt)}
    )


def _method(receipt: Receipt) -> Section:
    facts = {
        "ruler-tasks": receipt.package_version,
        **receipt.versions,
        "seed": receipt.seed,
        "tokenizer": receipt.tokenizer,
        **{f"{c.task} at {format_length(c.length)}": f"SHA-256 {c.sha256}" for c in receipt.contexts},
    }
    notes = [
        "A system takes in each context once, and sees only its text and each question.",
        "What it hands over is counted, and cut off at the budget. Replies are scored strictly.",
        "Intervals treat trials as independent, though those of one context share its text.",
        "Given the receipt, ruler-tasks verify makes the contexts again and judges every trial afresh.",
    ]
    return Section("How this was measured", values={"notes": notes, "facts": facts})


def _bars(names: Sequence[str], labels: Sequence[str]) -> tuple[Figure, Axes]:
    """Axes for one bar a name, with its label on the right."""
    names = short_names(names, 34)
    figure, axes = canvas(1.0 + 0.3 * len(names), max(WIDTH, 3.1 + 0.085 * max(map(len, names))))
    bar_axes(axes, names, labels)
    axes.grid(axis="x")
    return figure, axes


def _scores(receipt: Receipt) -> Figure:
    systems = receipt.systems
    figure, axes = _bars([system.name for system in systems], [tables.passes(s.results) for s in systems])
    for place, system in enumerate(systems):
        if marks := tables.answered(system.results):
            axes.barh(place, 100 * fmean(marks), 0.72, color=BLUE)
            ends = [100 * end for end in wilson(fmean(marks), len(marks))]
            axes.plot(ends, [place] * 2, "|-", color=INK, lw=1, ms=6, clip_on=False)
    axes.set(xlim=(0, 102), xlabel="%")
    return figure


def _tokens(receipt: Receipt) -> Figure:
    read = [tables.mean_read(system) for system in receipt.systems]
    own = [system.own_tokens / len(system.results) for system in receipt.systems]
    labels = [f"{a + b:,.0f}" for a, b in zip(read, own, strict=True)]
    figure, axes = _bars([system.name for system in receipt.systems], labels)
    axes.barh(range(len(read)), read, 0.72, color=SKY, label="read")
    axes.axvline(receipt.budget, color=INK, lw=1, ls="--")
    if any(own):
        axes.barh(range(len(own)), own, 0.72, read, color=ORANGE, label="sent by the system")
        figure.legend(loc="outside upper right", ncols=2)
    axes.set(xlabel="tokens (dashed: the budget)")
    axes.locator_params(axis="x", nbins=4)
    return figure


def _costs(receipt: Receipt) -> Figure:
    costs = [system.cost for system in receipt.systems]
    figure, axes = _bars([system.name for system in receipt.systems], list(map(format_dollars, costs)))
    axes.barh(range(len(costs)), [cost or 0 for cost in costs], 0.72, color=ORANGE)
    axes.set(xlabel="dollars")
    axes.locator_params(axis="x", nbins=4)
    return figure


def _grid(receipt: Receipt, group_of: tables.Grouping) -> Figure:
    groups = [tables.grouped(system, group_of) for system in receipt.systems]
    names, columns = short_names([system.name for system in receipt.systems], 34), list(groups[0])[:16]
    slanted = len(columns) > 3 and sum(map(len, columns)) > 30
    width = max(WIDTH, 0.085 * max(map(len, names)) + 0.42 * max(len(columns), 6))
    figure, axes = canvas(0.6 + 0.8 * slanted + 0.34 * len(names), width)
    for y, own in enumerate(groups):
        for x, column in enumerate(columns):
            marks = tables.answered(own.get(column, []))
            axes.barh(y, 0.94, 0.92, x - 0.47, color=HEAT(fmean(marks)) if marks else PALE)
            ink = ("#fefefe" if fmean(marks) < 0.35 else "black") if marks else INK
            axes.text(x, y, tables.passes(own.get(column, [])), ha="center", va="center", color=ink, size=9)
    slant: dict[str, Any] = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"} if slanted else {}
    labels = [short_name(name) if slanted else fill(short_name(name), 10) for name in columns]
    axes.set_xticks(range(len(columns)), labels, size=9, **slant)
    axes.set_yticks(range(len(names)), names, color=INK)
    axes.set(xlim=(-0.5, len(columns) - 0.5), ylim=(len(names) - 0.5, -0.5))
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    return figure
