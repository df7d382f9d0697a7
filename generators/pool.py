"""A pool holds pieces of text, each counted once and kept ready to be written into a JSON string."""

import json
from array import array
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from json.encoder import encode_basestring

import numpy as np
from numpy.typing import NDArray

from .tokenizer import Tokenizer

Ints = NDArray[np.integer]
Bytes = bytes | memoryview

# What a piece is counted after, unless its haystack says otherwise.
SENTENCE_END = "End."

# Plain statements that say nothing about any task, to close the last few tokens of a row.
SHORT_SENTENCES = (
    "There is nothing further to add for the moment.",
    "The rest stays just as it was before.",
    "That is all there is on this point.",
    "No further action is needed here.",
    "Everything else is in order.",
    "This needs no follow up.",
    "Nothing else to report.",
    "The rest can wait.",
    "So far, so good.",
    "More to follow.",
    "All is well.",
    "No change.",
    "All clear.",
    "Understood.",
    "Noted.",
    "Done.",
    "Good.",
)

SPARE_PIECES = 64  # are drawn beyond the need, and the packer closes the last tokens with them
_CHUNK = 1 << 18  # pieces rendered at a time, to bound memory
_MANY_RUNS = 256  # of adjacent pieces. A view of each of more takes longer than a copy of them all


def escape(text: str) -> bytes:
    """Return the inside of a JSON string. Unicode line breaks are escaped, or `splitlines` would cut rows."""
    quoted = encode_basestring(text)[1:-1]
    if not quoted.isascii():
        quoted = quoted.replace("\x85", "\\u0085").replace("\u2028", "\\u2028").replace("\u2029", "\\u2029")
    return quoted.encode()


@dataclass(eq=False)
class Pool:
    data: memoryview
    """The escaped text of all pieces, end to end."""
    offsets: Ints
    """Piece n lies between `offsets[n]` and `offsets[n + 1]`."""
    tokens: Ints
    chars: Ints
    """Each piece's number of tokens, and of characters."""
    adds_up: bool = False
    """Whether joined pieces have as many tokens as they have apart."""

    @classmethod
    def of(
        cls, pieces: Iterable[tuple[str, int]], tokenizer: Tokenizer, *, checked: int | None = 256
    ) -> "Pool":
        """Pool these texts with their token counts. The first `checked` (or all) are recounted as one."""
        data = bytearray()
        offsets, tokens, chars = array("i", [0]), array("i"), array("i")
        for text, count in pieces:
            data += escape(text)
            offsets.append(len(data))
            tokens.append(count)
            chars.append(len(text))
        pool = cls(memoryview(data), np.asarray(offsets), np.asarray(tokens), np.asarray(chars))
        pool.adds_up = tokenizer.splits_at_spaces() and pool.recounts(tokenizer, checked or len(pool))
        return pool

    def __add__(self, more: "Pool") -> "Pool":
        return Pool(
            memoryview(b"".join([self.data, more.data])),
            np.concatenate([self.offsets[:-1], more.offsets + self.offsets[-1]]),
            np.concatenate([self.tokens, more.tokens]),
            np.concatenate([self.chars, more.chars]),
            self.adds_up and more.adds_up,
        )

    def __len__(self) -> int:
        return len(self.tokens)

    def composed(self, picks: Ints) -> "Pool":
        """Return a pool with a piece for each row of `picks`, which joins the pieces that the row names."""
        data, offsets = self._copied(picks.ravel())
        tokens, chars = (counts.take(picks.T).sum(0, np.intc) for counts in (self.tokens, self.chars))
        return Pool(data, offsets[:: picks.shape[1]].copy(), tokens, chars, self.adds_up)

    def text(self, first: int, end: int | None = None) -> str:
        data = self.data[self.offsets[first] : self.offsets[first + 1 if end is None else end]]
        text = str(data, "utf-8")
        return str(json.loads(f'"{text}"')) if "\\" in text else text

    def render(self, ids: Ints, spans: Sequence[slice]) -> tuple[list[list[Bytes]], int]:
        """Return the escaped bytes of each of these consecutive spans of `ids`, and all their characters."""
        if not spans or spans[-1].stop - spans[0].start <= _CHUNK:
            return self._render(ids, spans) if spans else ([], 0)
        rendered, total = [], 0
        for span in spans:
            parts: list[Bytes] = []
            for at in range(span.start, span.stop, _CHUNK):
                [chunk], chars = self._render(ids, [slice(at, min(at + _CHUNK, span.stop))])
                parts, total = parts + chunk, total + chars
            rendered.append(parts)
        return rendered, total

    def _render(self, ids: Ints, spans: Sequence[slice]) -> tuple[list[list[Bytes]], int]:
        first = spans[0].start
        ids = ids[first : spans[-1].stop]
        edges, chars = [*(span.start - first for span in spans), len(ids)], int(self.chars.take(ids).sum())
        begins_run = np.empty(len(ids) + 1, bool)
        np.not_equal(ids[1:], ids[:-1] + 1, out=begins_run[1:-1])
        begins_run[edges] = True
        if np.count_nonzero(begins_run) > _MANY_RUNS:
            data, offsets = self._copied(ids)
            return [[data[start:stop]] for start, stop in pairwise(offsets[edges].tolist())], chars
        (runs,) = begins_run.nonzero()
        starts, stops = self.offsets[ids[runs[:-1]]].tolist(), self.offsets[ids[runs[1:] - 1] + 1].tolist()
        views: list[Bytes] = [self.data[start:stop] for start, stop in zip(starts, stops, strict=True)]
        return [views[start:stop] for start, stop in pairwise(runs.searchsorted(edges).tolist())], chars

    def _copied(self, ids: Ints) -> tuple[memoryview, Ints]:
        """Copy these pieces end to end, and return their bytes and offsets."""
        import pyarrow as pa
        import pyarrow.compute as pc  # its `take` is three times as fast as anything that NumPy has for this

        # From buffers, which copies nothing, and does not import pandas as `pa.array` would.
        buffers = [None, pa.py_buffer(self.offsets), pa.py_buffer(self.data)]
        pieces = pa.Array.from_buffers(pa.binary(), len(self), buffers)
        wanted = pa.Array.from_buffers(pa.from_numpy_dtype(ids.dtype), len(ids), [None, pa.py_buffer(ids)])
        _, offsets, data = pc.take(pieces, wanted, memory_pool=pa.system_memory_pool()).buffers()
        return memoryview(data).cast("B"), np.frombuffer(offsets, np.intc, len(ids) + 1)

    def recounts(self, tokenizer: Tokenizer, pieces: int) -> bool:
        """Say whether the counts of the first pieces add up to the count of their joined text."""
        end = min(pieces, len(self))
        return end < 2 or tokenizer.count_after(self.text(0), self.text(1, end)) == self.tokens[1:end].sum()


def counted(
    texts: Iterable[str], tokenizer: Tokenizer, before: str = SENTENCE_END
) -> Iterable[tuple[str, int]]:
    """Pair each text with the number of tokens that it adds after `before`."""
    count, base = tokenizer.count, tokenizer.count_short(before)
    return ((text, count(before + text) - base) for text in texts)


def ranges(starts: Ints, sizes: Ints) -> Ints:
    """Return `range(start, start + size)` for each pair, end to end."""
    ends = np.cumsum(sizes)
    joined: Ints = np.repeat(starts - (ends - sizes), sizes)
    joined += np.arange(len(joined))
    return joined


@dataclass(frozen=True, slots=True)
class Style:
    """How a haystack sets off its pieces, so that what is added to it looks the same."""

    lead: str | None = " "
    """What goes before planted text. `None` is a space after a sentence and a line break elsewhere."""
    trail: str = ""
    before: str = SENTENCE_END
    """A stand-in for the previous piece, after which a new piece is counted."""
    closers: Sequence[str] = SHORT_SENTENCES
    """Short pieces that make up the last few tokens when the haystack's own cannot."""
    opening: str = ""
    ending: str = ""
    joint: str = ""
    """The mark between pieces. Each piece begins with it, and the first of a context drops it."""
    spaced: bool = False
    """Whether every piece of the filler begins with a space, so that no token joins two pieces."""

    def set_off(self, text: str) -> str:
        return (" " if self.lead is None else self.lead) + text.removesuffix(self.joint) + self.trail

    def has_usual_ending(self, piece: str) -> bool:
        """Say whether the next piece's count holds after this one. Punctuation can join a line break."""
        if self.trail or self.spaced:
            return True
        if self.before[-1].isalnum():
            return piece[-1].isalnum()
        return piece[-1] == self.before[-1] and piece[-2:-1].isalnum() and self.before[-2:-1].isalnum()


@dataclass(frozen=True, slots=True)
class Filler:
    """The pieces, in order, that one context is cut from."""

    pool: Pool
    ids: Ints
    whole: bool = False
    """Whether all pieces must be used, as when the answer depends on how often each word occurs."""
    keep: int = 0
    """How many pieces at the start must be used. Any later one may be left out."""
    skips: bool = True
    """Whether a piece may be used without all those before it. In code it may not."""
