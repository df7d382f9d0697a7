"""Make the chapter of a diagnosis: perplexity, attention, and time and memory inside a model."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np

from ..diagnosis import tables
from ..diagnosis.record import Diagnosis
from ..util.lengths import format_length
from . import plots
from .page import Chapter, Picture, Section
from .plots import BLUE, GREY, INK, ORANGE

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_ATTENTION = "attention on the evidence, %"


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


def _perplexity_curve(diagnosis: Diagnosis) -> Axes:
    stretches, window = diagnosis.perplexity, diagnosis.kv_cache.window
    values = [max(stretch.perplexity, 1) for stretch in stretches]
    scale = "log" if max(values) > 10 * min(values) else "linear"
    axes = plots.new_axes(340, 150, xlabel="position, tokens", ylabel="perplexity", yscale=scale)
    axes.plot([(stretch.start + stretch.end) / 2 for stretch in stretches], values, "-o", color=BLUE)
    axes.set_xlim(0, 1.05 * stretches[-1].end)
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.yaxis.set_major_formatter("{x:,g}")
    axes.minorticks_off()
    if window and window < stretches[-1].end:
        axes.axvline(window, color=INK, linestyle="--", label=f"claimed window, {format_length(window)}")
    return axes


def _by_layer(shares: Any, across: str, names: Sequence[str] | None) -> Axes:
    """Draw a grid of shares with a row for each layer. Columns without `names` are numbered."""
    axes = plots.new_axes(220, 200, grid=False, xlabel=across, ylabel="layer")
    axes.set_xticks(range(shares.shape[1]), names)
    axes.set_yticks(range(shares.shape[0]))
    plots.colour_bar(axes, plots.cells(axes, 100 * shares, cmap="Blues", vmin=0), _ATTENTION)
    return axes


def _by_depth(diagnosis: Diagnosis) -> Axes:
    axes = plots.new_axes(xlabel="depth of the evidence, %", xlim=(-3, 103), ylabel=_ATTENTION, ylim=(0, 103))
    lengths = tables.top_shares(diagnosis)
    for number, ((length, shares), marker) in enumerate(zip(lengths.items(), cycle(plots.MARKERS)), 1):
        colour = plots.colour_at(plots.LIGHT_TO_DARK, number / len(lengths))
        percents = [100 * share for share in shares.values()]
        axes.plot(list(shares), percents, marker=marker, color=colour, label=format_length(length))
    return axes


def _from_zero(diagnosis: Diagnosis, unit: str) -> Axes:
    """Return a plot by length whose axes are both linear, so that linear growth is a straight line."""
    lengths = [each.length for each in reversed(diagnosis.footprints)]
    axes = plots.new_axes(
        270, 150, xlabel="context length, tokens", xlim=(0, 1.05 * max(lengths)), ylabel=unit
    )
    axes.set_xticks(lengths, map(format_length, lengths))
    axes.axhline(0, linewidth=0).sticky_edges.y.append(0)  # the axis starts at 0, with no margin under it
    return axes


def _time(diagnosis: Diagnosis) -> Axes:
    axes, footprints = _from_zero(diagnosis, "seconds"), diagnosis.footprints
    axes.plot(
        [each.length for each in footprints], [each.prefill_seconds for each in footprints], "-o", color=BLUE
    )
    return axes


def _memory(diagnosis: Diagnosis) -> Axes:
    axes, footprints = _from_zero(diagnosis, "MiB"), diagnosis.footprints
    for name, shape, colour, sizes in (
        ("peak", "-s", ORANGE, [each.peak_bytes for each in footprints]),
        ("KV estimate", "--", GREY, [diagnosis.kv_cache.bytes_at(each.length) for each in footprints]),
        ("KV measured", "o", BLUE, [each.cache_bytes for each in footprints]),
    ):
        if known := {
            each.length: size / 1024**2 for each, size in zip(footprints, sizes, strict=True) if size
        }:
            axes.plot(list(known), list(known.values()), shape, color=colour, label=name)
    return axes
