"""Make the chapter of a diagnosis: perplexity, attention, and time and memory inside a model."""

import math
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np

from ..diagnosis import tables
from ..diagnosis.record import Diagnosis
from ..util.lengths import format_length
from .chapters import Chapter, Picture, Section
from .chart import (
    CIRCLE,
    DASHED,
    MARKERS,
    SQUARE,
    Axis,
    Chart,
    Fill,
    Pen,
    linear_axis,
    names_axis,
    percent_axis,
    round_ticks,
)
from .drawing import BLUE, BLUES, GREY, INK, LIGHT_TO_DARK, ORANGE, colour_at

_DOTS = Pen(BLUE, marker=CIRCLE, size=4)


def diagnosis_chapter(diagnosis: Diagnosis) -> Chapter:
    makers = [
        (diagnosis.perplexity, _perplexity),
        (diagnosis.attention, _attention),
        (diagnosis.footprints, _cost),
    ]
    sections = [make(diagnosis) for measured, make in makers if measured]
    if diagnosis.stopped:
        banner = f"Some of it is missing: {diagnosis.stopped}."
        sections.insert(0, Section("Incomplete", values={"banners": [banner]}))
    facts = {name: value for name, value in diagnosis.settings.items() if value is not None}
    values = {"text": tables.machine(diagnosis), "facts": {"ruler-tasks": diagnosis.package_version, **facts}}
    return Chapter(
        diagnosis.model, [*sections, Section("How this was measured", values=values)], "Inside the model"
    )


def _perplexity(diagnosis: Diagnosis) -> Section:
    text = "Lower is better. A rise late in the text is where more context starts to hurt."
    if not diagnosis.settings.get("haystack"):
        text += " A model learns the patterns of these generated notes as it reads: --haystack takes prose."
    picture = Picture("perplexity", "Perplexity by position", partial(_perplexity_curve, diagnosis))
    return Section("Perplexity by position", values={"text": text}, pictures=[picture])


def _attention(diagnosis: Diagnosis) -> Section:
    cells = diagnosis.attention
    depths = sorted({cell.depth for cell in cells})
    by_depth = [tables.mean_shares([c for c in cells if c.depth == depth]).mean(axis=1) for depth in depths]
    by_head = partial(_by_layer, tables.mean_shares(cells), "head", None)
    pictures = [
        Picture("attention-by-head", "By layer and head", by_head),
        Picture(
            "attention-by-layer",
            "By layer and depth (mean of the heads)",
            partial(_by_layer, np.transpose(by_depth), "depth of the evidence", [f"{d:g}%" for d in depths]),
        ),
        Picture("attention-by-depth", "By depth and length (the top heads)", partial(_by_depth, diagnosis)),
    ]
    values = {
        "text": "The share of attention on the sentence that holds the answer, as the model writes it.",
        "table": tables.attention_table(diagnosis),
        "notes": list(tables.attention_notes(diagnosis)),
    }
    return Section("Attention on the evidence", values=values, pictures=pictures)


def _cost(diagnosis: Diagnosis) -> Section:
    pictures = [
        Picture("time-by-length", "Time to read the prompt", partial(_time, diagnosis)),
        Picture("memory-by-length", "Memory besides the weights", partial(_memory, diagnosis)),
    ]
    values = {"table": tables.footprint_table(diagnosis), "notes": tables.cache_notes(diagnosis.kv_cache)}
    return Section("Time and memory by length", values=values, pictures=pictures)


def _perplexity_curve(diagnosis: Diagnosis) -> Chart:
    stretches, window = diagnosis.perplexity, diagnosis.kv_cache.window
    values = {(stretch.start + stretch.end) / 2: max(stretch.perplexity, 1) for stretch in stretches}
    low, high = min(values.values()) / 1.1, max(values.values()) * 1.1
    ticks = round_ticks(low, high)
    if high > 8 * low:
        steps = (step * 10.0**power for step in (1, 3) for power in range(math.ceil(math.log10(high))))
        ticks = {tick: f"{tick:,g}" for tick in steps if low <= tick <= high}
    positions = linear_axis("position, tokens", [stretches[-1].end])
    chart = Chart(positions, Axis("perplexity", low, high, ticks, log=True), 150, 340)
    chart.line(values.items(), _DOTS)
    if window and window < stretches[-1].end:
        chart.vertical(window, Pen(INK, 1, DASHED), f"claimed window, {format_length(window)}")
    return chart


def _by_layer(shares: Any, across: str, names: Sequence[str] | None) -> Chart:
    """Draw a grid of shares with a row for each layer. Columns without `names` are numbered."""
    layers, columns = ([str(number) for number in range(count)] for count in shares.shape)
    chart = Chart(names_axis(names or columns, across), names_axis(layers, "layer"), 200, 220, grid=False)
    scale = linear_axis("attention on the evidence, %", [100 * shares.max()])
    for (layer, column), share in np.ndenumerate(shares):
        chart.cell(column, layer, Fill(colour_at(BLUES, scale.share(100 * share))))
    chart.colour_bar(BLUES, scale)
    return chart


def _by_depth(diagnosis: Diagnosis) -> Chart:
    chart = Chart(percent_axis("depth of the evidence, %"), percent_axis("attention on the evidence, %", 0))
    lengths = tables.top_shares(diagnosis)
    for number, (length, shares) in enumerate(lengths.items()):
        colour = colour_at(LIGHT_TO_DARK, (number + 1) / len(lengths))
        pen = Pen(colour, marker=MARKERS[number % len(MARKERS)])
        chart.line([(depth / 100, share) for depth, share in shares.items()], pen, format_length(length))
    return chart


def _from_zero(diagnosis: Diagnosis, unit: str, values: Iterable[float]) -> Chart:
    """Return a chart by length whose axes are both linear, so that linear growth is a straight line."""
    ticks = {float(each.length): format_length(each.length) for each in reversed(diagnosis.footprints)}
    return Chart(Axis("context length, tokens", 0, 1.05 * max(ticks), ticks), linear_axis(unit, values), 150)


def _time(diagnosis: Diagnosis) -> Chart:
    seconds = {each.length: each.prefill_seconds for each in diagnosis.footprints}
    chart = _from_zero(diagnosis, "seconds", seconds.values())
    chart.line(seconds.items(), _DOTS)
    return chart


def _memory(diagnosis: Diagnosis) -> Chart:
    footprints = diagnosis.footprints
    sizes: dict[str, dict[int, int | None]] = {
        "peak": {each.length: each.peak_bytes for each in footprints},
        "KV estimate": {each.length: diagnosis.kv_cache.bytes_at(each.length) for each in footprints},
        "KV measured": {each.length: each.cache_bytes for each in footprints},
    }
    series = {
        name: [(length, size / 1024**2) for length, size in by_length.items() if size]
        for name, by_length in sizes.items()
    }
    chart = _from_zero(diagnosis, "MiB", (size for points in series.values() for _, size in points))
    pens = Pen(ORANGE, marker=SQUARE, size=4), Pen(GREY, dashes=DASHED), _DOTS._replace(width=0)
    for (name, points), pen in zip(series.items(), pens, strict=True):
        if points:
            chart.line(points, pen, name)
    return chart
