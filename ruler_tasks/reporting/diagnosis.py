"""The chapter of a diagnosis: perplexity, attention, and time and memory inside a model."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter, StrMethodFormatter

from ..diagnosis import tables
from ..diagnosis.record import Diagnosis
from ..util.lengths import format_length
from .chapters import Chapter, Picture, Section
from .drawing import BLUE, GREY, INK, ORANGE, canvas


def diagnosis_chapter(diagnosis: Diagnosis) -> Chapter:
    makers = [
        (diagnosis.perplexity, _perplexity),
        (diagnosis.attention, _attention),
        (diagnosis.footprints, _cost),
    ]
    sections = [make(diagnosis) for measured, make in makers if measured]
    if diagnosis.stopped:
        sections.insert(
            0, Section("Incomplete", values={"banners": [f"Some of it is missing: {diagnosis.stopped}."]})
        )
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


def _perplexity_curve(diagnosis: Diagnosis) -> Figure:
    figure, axes = canvas(2.8, 5.5)
    stretches, window = diagnosis.perplexity, diagnosis.kv_cache.window
    axes.plot(
        [(s.start + s.end) / 2 for s in stretches], [s.perplexity for s in stretches], "o-", color=BLUE, ms=4
    )
    if window and window < stretches[-1].end:
        axes.axvline(window, color=INK, lw=1, ls="--", label=f"claimed window, {format_length(window)}")
        axes.legend()
    axes.set(xlabel="position, tokens", ylabel="perplexity", yscale="log", xlim=(0, None))
    low, high = axes.get_ylim()
    axes.yaxis.set_major_locator(MaxNLocator(5) if high < 8 * low else LogLocator(subs=(1, 3), numticks=12))
    axes.yaxis.set_major_formatter(StrMethodFormatter("{x:,g}"))
    axes.yaxis.set_minor_formatter(NullFormatter())
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axes.xaxis.set_major_locator(MaxNLocator(5))
    axes.grid(axis="y")
    return figure


def _by_layer(shares: Any, across: str, names: Sequence[str] | None) -> Figure:
    figure, axes = canvas(3.6)
    image = axes.imshow(
        100 * shares, cmap="Blues", vmin=0, aspect="auto", origin="lower", interpolation="nearest"
    )
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(integer=True))
    if names:
        step = 1 + len(names) // 8
        axes.set_xticks(range(0, len(names), step), names[::step])
    axes.set(xlabel=across, ylabel="layer")
    figure.colorbar(image, label="attention on the evidence, %")
    return figure


def _by_depth(diagnosis: Diagnosis) -> Figure:
    figure, axes = canvas(3.6)
    lengths = tables.top_shares(diagnosis)
    for number, (length, shares) in enumerate(lengths.items()):
        style: dict[str, Any] = {
            "marker": "osD^v"[number % 5],
            "color": colormaps["cividis_r"]((number + 1) / len(lengths)),
        }
        axes.plot(
            list(shares), [100 * share for share in shares.values()], label=format_length(length), **style
        )
    axes.set(xlabel="depth of the evidence, %", ylabel="attention on the evidence, %", ylim=(0, 102))
    axes.grid(axis="y")
    figure.legend(loc="outside upper center", ncols=min(len(lengths), 5))
    return figure


def _from_zero(axes: Axes, lengths: Sequence[int], unit: str) -> None:
    """Linear axes, so that linear growth is a straight line."""
    ticks = [length for length in lengths if length >= max(lengths) / 8][-6:]
    axes.set_xticks(ticks, list(map(format_length, ticks)))
    axes.set(xlabel="context length, tokens", ylabel=unit, xlim=(0, None), ylim=(0, None))
    axes.grid(axis="y")


def _time(diagnosis: Diagnosis) -> Figure:
    figure, axes = canvas(3.0)
    lengths = [each.length for each in diagnosis.footprints]
    axes.plot(lengths, [each.prefill_seconds for each in diagnosis.footprints], "o-", color=BLUE, ms=4)
    _from_zero(axes, lengths, "seconds")
    return figure


def _memory(diagnosis: Diagnosis) -> Figure:
    figure, axes = canvas(3.0)
    lengths = [each.length for each in diagnosis.footprints]
    series: list[tuple[str, list[int | None], str, str]] = [
        ("peak", [each.peak_bytes for each in diagnosis.footprints], "s-", ORANGE),
        ("KV estimate", list(map(diagnosis.kv_cache.bytes_at, lengths)), "--", GREY),
        ("KV measured", [each.cache_bytes for each in diagnosis.footprints], "o", BLUE),
    ]
    for name, sizes, style, colour in series:
        if any(sizes):
            axes.plot(lengths, np.array(sizes, float) / 1024**2, style, color=colour, ms=4, label=name)
    _from_zero(axes, lengths, "MiB")
    axes.legend()
    return figure
