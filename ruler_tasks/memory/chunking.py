"""Cut a context into chunks. Chunks are offsets, so that no text is held twice."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from ..generators.sentences import sentence_spans, spans_between
from ..util.bm25 import Ints
from .local_models import embed
from .reading import Count

_PARAGRAPH_END = re.compile(r"\n\s*\n\s*")
_SPACE = re.compile(r"\s+|$")
_SAMPLE = 20_000  # characters, from which those to a token are judged


@dataclass(frozen=True, slots=True)
class Chunks:
    context: str
    matched: Ints
    """These are the start and end of each chunk's text that a search looks at."""
    shown: Ints
    """These are the start and end of the text that the reader gets, which may be wider."""

    def texts(self) -> Iterator[str]:
        starts, ends = self.matched.T.tolist()
        return map(self.context.__getitem__, map(slice, starts, ends))

    def text(self, number: int) -> str:
        start, end = self.matched[number]
        return self.context[start:end]


Chunker = Callable[[str, Count], Chunks]


def sentences(context: str, count: Count) -> Chunks:
    return _plain(context, sentence_spans(context))


def fixed(context: str, count: Count, size: int = 256) -> Chunks:
    """Cut chunks of about `size` tokens, between words. A quarter of each is also in the next."""
    step = max(round(size * chars_a_token(context, count) / 4), 1)
    gaps = (_SPACE.search(context, at) for at in range(step, len(context), step))
    cuts = np.unique(np.array([gap.end() for gap in gaps if gap], np.int64))
    return _plain(context, _windows(spans_between(cuts, len(context)), 4, 3))


def sliding(context: str, count: Count, size: int = 3) -> Chunks:
    """Make a chunk of every run of `size` sentences."""
    return _plain(context, _windows(sentence_spans(context), size, 1))


def parents(context: str, count: Count) -> Chunks:
    """Make chunks whose sentences are searched, and whose paragraphs the reader gets."""
    children = sentence_spans(context)
    paragraphs = spans_between(
        np.array([gap.end() for gap in _PARAGRAPH_END.finditer(context)], np.int64), len(context)
    )
    parent = np.searchsorted(paragraphs[:, 0], children[:, 0], side="right") - 1
    return Chunks(context, children, paragraphs[parent])


def by_meaning(context: str, count: Count, size: int = 4) -> Chunks:
    """Cut every `size` sentences on average, where one sentence's embedding is least like the next one's."""
    single = sentences(context, count)
    vectors = embed(list(single.texts()))
    likeness = (vectors[:-1] * vectors[1:]).sum(axis=1)
    cuts = np.sort(np.argsort(likeness, kind="stable")[: len(likeness) // size]) + 1
    runs = pairwise([0, *cuts, len(vectors)])
    spans = [(single.matched[first, 0], single.matched[stop - 1, 1]) for first, stop in runs]
    return _plain(context, np.array(spans))


def chars_a_token(context: str, count: Count) -> float:
    sample = context[:_SAMPLE]
    return len(sample) / max(count(sample), 1)


def _windows(spans: Ints, size: int, step: int) -> Ints:
    firsts = np.arange(0, max(len(spans) - size + step, 1), step)
    return np.column_stack([spans[firsts, 0], spans[np.minimum(firsts + size, len(spans)) - 1, 1]])


def _plain(context: str, spans: Ints) -> Chunks:
    return Chunks(context, spans, spans)
