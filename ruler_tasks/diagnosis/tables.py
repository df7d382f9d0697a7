"""Put a diagnosis into tables and words, for both the command line and the report."""

from collections.abc import Iterator, Sequence
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from ..util.lengths import format_length
from ..util.text import aligned, percent, printable
from .kv_cache import KVCache
from .record import Attention, Diagnosis

TOP_HEADS = 5


def text(diagnosis: Diagnosis) -> str:
    """Return the whole diagnosis as the command line prints it."""
    blocks = [f"{printable(diagnosis.model)}: {machine(diagnosis)}"]
    if diagnosis.footprints:
        blocks.append("\n".join([aligned(footprint_table(diagnosis)), *cache_notes(diagnosis.kv_cache)]))
    if diagnosis.attention:
        blocks.append("\n".join([aligned(attention_table(diagnosis)), *attention_notes(diagnosis)]))
    if diagnosis.perplexity:
        blocks.append(aligned(perplexity_table(diagnosis)))
    return "\n\n".join(blocks)


def estimate_text(cache: KVCache, lengths: Sequence[int]) -> str:
    rows = [[format_length(length), format_bytes(cache.bytes_at(length))] for length in lengths]
    return "\n".join([aligned([["length", "KV estimate"], *rows]), *cache_notes(cache)])


def format_bytes(size: float | None) -> str:
    if size is None:
        return "unknown"
    power = min(max(int(size).bit_length() - 1, 10) // 10, 4)
    return f"{size / 1024**power:,.1f} {'KMGT'[power - 1]}iB"


def machine(diagnosis: Diagnosis) -> str:
    """Say how large the weights are, and in which type and on which device they were."""
    dtype, device = (printable(str(diagnosis.settings.get(name))) for name in ("dtype", "device"))
    return f"{format_bytes(diagnosis.weight_bytes)} of {dtype} weights on the {device.upper()}."


def cache_notes(cache: KVCache) -> list[str]:
    formula = (
        f"KV estimate: 2 × {cache.layers} layers × {cache.kv_heads} KV heads × head size {cache.head_size} "
        f"× tokens × {cache.value_bytes:g} bytes."
    )
    return [formula, *map(printable, cache.notes)]


def footprint_table(diagnosis: Diagnosis) -> list[list[str]]:
    rows = [
        [
            format_length(each.length),
            f"{each.prefill_seconds:.2f} s",
            f"{1000 * each.seconds_a_token:,.0f} ms",
            *map(format_bytes, (diagnosis.kv_cache.bytes_at(each.length), each.cache_bytes, each.peak_bytes)),
        ]
        for each in diagnosis.footprints
    ]
    return [["length", "reading", "each new token", "KV estimate", "KV measured", "peak over weights"], *rows]


def mean_shares(cells: Sequence[Attention]) -> NDArray[np.float64]:
    """Return the mean share of attention on the evidence, by layer and head."""
    return np.asarray(np.mean([cell.shares for cell in cells], axis=0))


def top_heads(diagnosis: Diagnosis) -> list[tuple[int, int]]:
    """Return the layer and number of the heads that attend most to the evidence, over all the rows."""
    means = mean_shares(diagnosis.attention)
    order = np.argsort(-means, axis=None, kind="stable")[:TOP_HEADS]
    return [divmod(int(number), means.shape[1]) for number in order]


def top_shares(diagnosis: Diagnosis) -> dict[int, dict[float, float]]:
    """Return the mean share of the top heads, by length and depth."""
    heads = top_heads(diagnosis)
    shares: dict[int, dict[float, float]] = {}
    for cell in diagnosis.attention:
        shares.setdefault(cell.length, {})[cell.depth] = fmean(cell.shares[n][head] for n, head in heads)
    return shares


def attention_table(diagnosis: Diagnosis) -> list[list[str]]:
    depths = sorted({cell.depth for cell in diagnosis.attention})
    rows = [["length", *(f"depth {depth:g}%" for depth in depths), "all heads", "if even", "answered"]]
    for length, shares in top_shares(diagnosis).items():
        cells = [cell for cell in diagnosis.attention if cell.length == length]
        rows.append(
            [
                format_length(length),
                *(f"{shares[depth]:.1%}" if depth in shares else "-" for depth in depths),
                f"{mean_shares(cells).mean():.1%}",
                f"{fmean(cell.even_share for cell in cells):.1%}",
                percent(fmean(cell.answered for cell in cells)),
            ]
        )
    return rows


def attention_notes(diagnosis: Diagnosis) -> Iterator[str]:
    heads = ", ".join(f"{layer}.{head}" for layer, head in top_heads(diagnosis))
    yield f"By depth: attention on the evidence, in the heads that give it most (layer.head {heads})."
    yield "Answered: rows in which each token of the answer was the model's first choice."


def perplexity_table(diagnosis: Diagnosis) -> list[list[str]]:
    rows = [[f"{s.start:,} to {s.end - 1:,}", f"{s.perplexity:,.2f}"] for s in diagnosis.perplexity]
    return [["positions", "perplexity"], *rows]
