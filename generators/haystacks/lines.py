"""Compose lines that each take one part from every column, such as a date, a name and a deed.

The parts are counted once, so every row can have lines of its own without tokenizing them.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from operator import add

import numpy as np

from ..packer import NoFitError
from ..pool import SPARE_PIECES, Filler, Ints, Pool, Style, counted
from .haystack import SLACK_PIECES, HaystackSpec

_CHECKED = 512  # lines


class Lines:
    def __init__(self, spec: HaystackSpec, style: Style, columns: Sequence[Iterable[str]]) -> None:
        """Count the columns' parts. Those of later columns start with a space, and the last end the line."""
        tokenizer, rng = spec.tokenizer, spec.rng("lines")
        self.columns = [
            Pool.of(counted(parts, tokenizer, "word" if number else style.before), tokenizer, checked=1)
            for number, parts in enumerate(columns)
        ]
        self._parts = reduce(add, self.columns)
        self._firsts = np.cumsum([0, *map(len, self.columns[:-1])], dtype=np.intc)
        sample = self._parts.composed(self.random(rng, _CHECKED) + self._firsts)
        self._parts.adds_up = tokenizer.splits_at_spaces() and sample.recounts(tokenizer, _CHECKED)
        self.mean_tokens = float(sample.tokens.mean())

    def random(self, rng: np.random.Generator, count: int, keep: int | None = None) -> Ints:
        """Draw lines, each as the number of its part in every column, and return the first `keep` or all."""
        columns = [rng.integers(0, len(column), count, np.intc)[:keep] for column in self.columns]
        return np.stack(columns, axis=1)

    def text(self, line: Ints) -> str:
        return "".join(column.text(part) for column, part in zip(self.columns, line, strict=True))

    def fill(
        self, rng: np.random.Generator, needed: Ints, harmless: Callable[[int], Ints], room: int
    ) -> Filler:
        """Shuffle all the `needed` lines among others. `harmless(n)` makes n lines that change no answer."""
        left = room - int(self._tokens(needed).sum())
        if left < 0:
            raise NoFitError
        others = harmless(int(1.5 * left / self.mean_tokens) + 2 * SPARE_PIECES)
        fit = int(self._tokens(others).cumsum().searchsorted(left - SLACK_PIECES * self.mean_tokens))
        body = np.concatenate([needed, others[:fit]])
        shuffled = body.take(rng.permutation(len(body)), axis=0)
        lines = np.concatenate([shuffled, others[fit : fit + SPARE_PIECES]])
        return Filler(self._parts.composed(lines + self._firsts), np.arange(len(lines)), keep=len(body))

    def _tokens(self, lines: Ints) -> Ints:
        tokens: Ints = self._parts.tokens.take((lines + self._firsts).T).sum(0)
        return tokens
