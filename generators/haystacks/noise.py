"""The same few sentences, over and over."""

from itertools import chain, repeat

import numpy as np

from ..pool import Filler, Pool, counted
from .haystack import SPARE_PIECES, Haystack, HaystackSpec

_SENTENCES = (
    " The tide comes in slowly over the flat grey sand.",
    " A lamp stays lit at the far end of the long wooden pier.",
    " Nothing moves on the water, and nobody walks along the shore.",
    " Then the tide goes out again.",
    " The next day is much like the one that came before it.",
)


def noise(spec: HaystackSpec) -> Haystack:
    cycle = list(counted(_SENTENCES, spec.tokenizer))
    cycle_tokens = sum(size for _, size in cycle)
    pool = Pool(chain.from_iterable(repeat(cycle, spec.pool_tokens // cycle_tokens + 1)), spec.tokenizer)
    text = "".join(_SENTENCES).lower()

    def fill(_: np.random.Generator, room: int) -> Filler:
        return Filler(pool, np.arange(min(len(pool), room // cycle_tokens * len(cycle) + SPARE_PIECES)))

    return Haystack(fill, may_hold=lambda value: value.lower() in text)
