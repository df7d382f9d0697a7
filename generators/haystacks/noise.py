"""The same few sentences, over and over."""

from itertools import chain, repeat

import numpy as np

from ..pool import Filler, Pool, counted
from .haystack import SPARE_PIECES, Haystack, HaystackSpec


def noise(spec: HaystackSpec) -> Haystack:
    style = spec.language.prose
    sentences = [style.set_off(sentence) for sentence in spec.language.noise]
    cycle = list(counted(sentences, spec.tokenizer, style.before))
    cycle_tokens = sum(size for _, size in cycle)
    pool = Pool(chain.from_iterable(repeat(cycle, spec.pool_tokens // cycle_tokens + 1)), spec.tokenizer)
    text = "".join(sentences).lower()

    def fill(_: np.random.Generator, room: int) -> Filler:
        return Filler(pool, np.arange(min(len(pool), room // cycle_tokens * len(cycle) + SPARE_PIECES)))

    return Haystack(fill, style, lambda value: value.lower() in text)
