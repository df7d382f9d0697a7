"""A pool holds pieces of text, each counted once and kept ready to be written into a JSON string."""

import json
from array import array
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from json.encoder import encode_basestring
from typing import Any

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

_MANY_RUNS = 512
_CHUNK = 8192  # pieces at a time, few enough to stay in cache


def escape(text: str) -> bytes:
    """Return the inside of a JSON string. Unicode line breaks are escaped, or `splitlines` would cut rows."""
    quoted = encode_basestring(text)[1:-1]
    if not quoted.isascii():
        quoted = quoted.replace("\x85", "\\u0085").replace("\u2028", "\\u2028").replace("\u2029", "\\u2029")
    return quoted.encode()


class Pool:
    def __init__(
        self, pieces: Iterable[tuple[str, int]], tokenizer: Tokenizer, *, checked: int | None = 256
    ) -> None:
        """Hold these texts with their token counts.

        The first `checked` (or all) are recounted as one text.
        """
        data = bytearray()
        offsets, tokens, chars = array("i", [0]), array("i"), array("i", [0])
        for text, count in pieces:
            data += escape(text)
            offsets.append(len(data))
            tokens.append(count)
            chars.append(chars[-1] + len(text))
        self._hold(data, *(np.frombuffer(numbers, np.intc) for numbers in (offsets, tokens, chars)))
        self.adds_up = tokenizer.splits_at_spaces and self.recounts(tokenizer, checked or len(self))

    def _hold(self, data: bytes | bytearray, offsets: Ints, tokens: Ints, chars: Ints) -> None:
        self._data, self._offsets, self.tokens, self._chars = memoryview(data), offsets, tokens, chars

    @classmethod
    def _of(cls, data: bytes, sizes: Ints, tokens: Ints, chars: Ints, adds_up: bool) -> "Pool":
        """Make a pool from its escaped text, and each piece's number of bytes, tokens and characters."""
        pool = cls.__new__(cls)
        offsets, starts = (
            np.concatenate([[0], np.cumsum(counts)], dtype=np.intc) for counts in (sizes, chars)
        )
        pool._hold(data, offsets, tokens, starts)
        pool.adds_up = adds_up
        return pool

    def _measures(self) -> Ints:
        return np.stack([np.diff(self._offsets), self.tokens, np.diff(self._chars)])

    def extended(self, more: "Pool", adds_up: bool) -> "Pool":
        """Return a pool of these pieces, followed by those of `more`."""
        sizes, tokens, chars = np.concatenate([self._measures(), more._measures()], axis=1)
        return Pool._of(b"".join([self._data, more._data]), sizes, tokens, chars, adds_up)

    @classmethod
    def composed(cls, columns: Sequence["Pool"], picks: Ints, adds_up: bool) -> "Pool":
        """Make a piece for each row of `picks`, which names one piece of each column.

        Nothing is tokenized.
        """

        def text(rows: Ints) -> bytes:
            parts = [column._table.take(chosen) for column, chosen in zip(columns, rows.T, strict=True)]
            padded = np.hstack([part.view(np.uint8).reshape(len(rows), -1) for part in parts])
            return padded.tobytes().translate(None, b"\0")

        data = b"".join(text(picks[at : at + _CHUNK]) for at in range(0, len(picks), _CHUNK))
        total = np.zeros((3, len(picks)), np.intc)
        for column, chosen in zip(columns, picks.T, strict=True):
            total += column._measures().take(chosen, axis=1)
        return cls._of(data, total[0], total[1], total[2], adds_up)

    def __len__(self) -> int:
        return len(self.tokens)

    def text(self, first: int, end: int | None = None) -> str:
        data = self._data[self._offsets[first] : self._offsets[first + 1 if end is None else end]]
        text = str(data, "utf-8")
        return str(json.loads(f'"{text}"')) if "\\" in text else text

    def render(self, ids: Ints, spans: Sequence[slice]) -> tuple[list[list[Bytes]], int]:
        """Return the escaped bytes of each of these consecutive spans of `ids`, and all their characters."""
        if not spans:
            return [], 0
        first, end = spans[0].start, spans[-1].stop
        # Pieces that are adjacent in the pool are returned as one slice, which copies nothing.
        begins = np.empty(end + 1, bool)
        np.not_equal(ids[1:end], ids[: end - 1] + 1, out=begins[1:end])
        begins[:first] = False
        edges = [span.start for span in spans] + [end]
        begins[edges] = True
        (runs,) = begins.nonzero()
        starts, stops = ids[runs[:-1]], ids[runs[1:] - 1] + 1
        chars = int((self._chars[stops] - self._chars[starts]).sum())
        starts, stops, bounds = self._offsets[starts], self._offsets[stops], runs.searchsorted(edges).tolist()

        def slices(data: Any, part: slice) -> list[Bytes]:
            return [data[a:b] for a, b in zip(starts[part].tolist(), stops[part].tolist(), strict=True)]

        def copies(a: int, b: int) -> list[Bytes]:
            chunks = (slice(at, min(at + _CHUNK, b)) for at in range(a, b, _CHUNK))
            return [b"".join(slices(self._data.obj, chunk)) for chunk in chunks]

        if len(runs) > _MANY_RUNS:  # a view of each would take more time and memory than its bytes
            return [copies(a, b) for a, b in pairwise(bounds)], chars
        views = slices(self._data, slice(None))
        return [views[a:b] for a, b in pairwise(bounds)], chars

    def render_scattered(self, ids: Ints, spans: Sequence[slice]) -> tuple[list[list[Bytes]], int]:
        """Return the same as `render`, but much faster for single words in no order."""
        chunks = [np.array_split(ids[span], 1 + (span.stop - span.start) // _CHUNK) for span in spans]
        chars = sum(int((self._chars[1:].take(c) - self._chars.take(c)).sum()) for own in chunks for c in own)
        return [[self._table.take(c).tobytes().translate(None, b"\0") for c in own] for own in chunks], chars

    @cached_property
    def _table(self) -> NDArray[np.bytes_]:
        """Return every piece padded to one width with NUL, which escaped text never holds."""
        sizes = np.diff(self._offsets)
        width = int(sizes.max())
        table = np.zeros((len(self), width), np.uint8)
        for at in range(0, len(self), _CHUNK):
            end = min(at + _CHUNK, len(self))
            data = np.frombuffer(self._data[self._offsets[at] : self._offsets[end]], np.uint8)
            table[at:end][np.arange(width) < sizes[at:end, None]] = data
        return table.view(f"S{width}").ravel()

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
    """A style says how a haystack sets off its pieces, so that what is added to it looks the same."""

    lead: str | None = " "
    """This goes before planted text. `None` is a space after a sentence and a line break elsewhere."""
    trail: str = ""
    before: str = SENTENCE_END
    """A new piece is counted after this stand-in for the previous piece."""
    closers: Sequence[str] = SHORT_SENTENCES
    """These short pieces make up the last few tokens when the haystack's own cannot."""
    opening: str = ""
    ending: str = ""
    joint: str = ""
    """This mark stands between pieces. Each begins with it, and the first of a context drops it."""
    spaced: bool = False
    """It is true if every piece of the filler begins with a space, so that no token joins two pieces."""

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
    """A filler lists, in order, the pieces that one context is cut from."""

    pool: Pool
    ids: Ints
    whole: bool = False
    """It is true for single words that must all be used, since the answer depends on their counts."""
    keep: int = 0
    """So many pieces at the start must all be used. Of the later ones, any may be left out."""
    skips: bool = True
    """It is false if a piece may be used only after all those before it, as in code."""
