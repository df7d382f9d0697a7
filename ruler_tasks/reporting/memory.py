"""Make the chapter of a memory experiment, with its systems side by side."""

from functools import partial
from statistics import fmean

from ..memory import tables
from ..memory.receipt import SOLVER, Receipt
from ..memory.systems import describe_system
from ..scorers.intervals import wilson
from ..util.lengths import format_length
from ..util.text import format_dollars
from .chapters import Chapter, Picture, Section
from .chart import (
    DASHED,
    Chart,
    Fill,
    Pen,
    bar_chart,
    grid_chart,
    linear_axis,
    percent_axis,
    short_name,
    short_names,
)
from .drawing import BLUE, HEAT, INK, ORANGE, PALE, SKY, colour_at


def memory_chapter(receipt: Receipt, intact: bool) -> Chapter:
    """Return the chapter for a receipt. `intact` says whether the receipt matches its checksum."""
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
        "banners": [*banners, reader] if by_solver else banners,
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


def _names(receipt: Receipt) -> list[str]:
    return short_names([system.name for system in receipt.systems], 34)


def _scores(receipt: Receipt) -> Chart:
    labels = [tables.passes(system.results) if system.ranked else "not ranked" for system in receipt.systems]
    chart = bar_chart(_names(receipt), labels, percent_axis("%", 0))
    for row, system in enumerate(receipt.systems):
        if system.ranked:
            marks = tables.answered(system.results)
            chart.bar(row, 0, fmean(marks), Fill(BLUE))
            chart.interval(*wilson(fmean(marks), len(marks)), row, Pen(INK, 1))
    return chart


def _tokens(receipt: Receipt) -> Chart:
    read = [tables.mean_read(system) for system in receipt.systems]
    totals = [
        tokens + system.own_tokens / len(system.results)
        for tokens, system in zip(read, receipt.systems, strict=True)
    ]
    axis = linear_axis("tokens (dashed: the budget)", [*totals, receipt.budget])
    chart = bar_chart(_names(receipt), [f"{total:,.0f}" for total in totals], axis)
    for row, total in enumerate(totals):
        chart.bar(row, 0, read[row], Fill(SKY), "read" if totals != read else "")
        if total > read[row]:
            chart.bar(row, read[row], total, Fill(ORANGE), "sent by the system")
    chart.vertical(receipt.budget, Pen(INK, 1, DASHED))
    return chart


def _costs(receipt: Receipt) -> Chart:
    labels = [format_dollars(system.cost) for system in receipt.systems]
    costs = [system.cost or 0 for system in receipt.systems]
    chart = bar_chart(_names(receipt), labels, linear_axis("dollars", costs))
    for row, cost in enumerate(costs):
        chart.bar(row, 0, cost, Fill(ORANGE))
    return chart


def _grid(receipt: Receipt, group_of: tables.Grouping) -> Chart:
    groups = [tables.grouped(system, group_of) for system in receipt.systems]
    columns = list(groups[0])[:16]
    chart = grid_chart(_names(receipt), [short_name(column) for column in columns])
    for row, by_group in enumerate(groups):
        for column, group in enumerate(columns):
            results = by_group.get(group, [])
            marks = tables.answered(results)
            if marks and len(marks) == len(results):
                fill, is_dark = Fill(colour_at(HEAT, fmean(marks))), fmean(marks) < 0.35
            else:
                fill, is_dark = Fill(PALE), False
            chart.cell(column, row, fill, tables.passes(results), is_dark=is_dark)
    return chart
