"""The stages of the built-in systems: cut the context, select chunks, compress them, and place them.

Chunks are offsets, so that no text is held twice. A selection indexes them once, and returns a search that
fills a window. The last two stages take their passages best first.
"""

import heapq
import itertools
import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import numpy as np

from ..generators.sentences import sentence_spans, spans_between
from ..util.bm25 import Ints, KeywordIndex, Scores, best_first, terms
from .local_models import embed, nearness
from .protocol import SEPARATOR, MemoryTools, Passage
from .reading import CHARS_A_TOKEN, Count, head

RATIO = 4  # a compression shrinks so many budgets of passages into one
_PARAGRAPH_END = re.compile(r"\n\s*\n\s*")
_SPACE = re.compile(r"\s+|$")
_SAMPLE = 20_000  # characters, from which those to a token are judged
_SHORTLIST = 16
# A term is a lead if all the chunks that hold it would fit in this share of the window.
_LEAD_SHARE = 0.25
# Leads may fill this share, so that the plain ranking always has a say.
_ALL_LEADS_SHARE = 0.75
_SUMMARY_SHARE = 8  # the summary gets one part in this many of the budget

_KEEP = "Keep names, numbers and codes exactly, and copy a sentence whole if it may be the answer."
_CONDENSE = (
    "{text}\n\nSomeone who cannot see the text above must answer this question: {question}\n\n"
    f"Write down what in the text bears on it, and nothing else. {_KEEP}"
)
_REVISE = (
    "Notes so far:\n{notes}\n\nMore text:\n{text}\n\n"
    "Someone who will see only the notes must answer this question: {question}\n\n"
    f"Write the notes out again, adding what in the text bears on it. {_KEEP}"
)


@dataclass(frozen=True, slots=True)
class Chunks:
    context: str
    matched: Ints
    """The start and end of each chunk's text that a search looks at."""
    shown: Ints
    """The start and end of each chunk's text that the reader gets, which may be wider."""

    def texts(self) -> Iterator[str]:
        starts, ends = self.matched.T.tolist()
        return map(self.context.__getitem__, map(slice, starts, ends))

    def text(self, number: int) -> str:
        start, end = self.matched[number]
        return self.context[start:end]


def sentences(context: str, count: Count) -> Chunks:
    return _plain(context, sentence_spans(context))


def fixed(context: str, count: Count, size: int = 256) -> Chunks:
    """Cut chunks of about `size` tokens, between words. A quarter of each is also in the next."""
    step = max(round(size * _chars_a_token(context, count) / 4), 1)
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
    runs = itertools.pairwise([0, *cuts, len(vectors)])
    spans = [(single.matched[first, 0], single.matched[stop - 1, 1]) for first, stop in runs]
    return _plain(context, np.array(spans))


def _chars_a_token(context: str, count: Count) -> float:
    sample = context[:_SAMPLE]
    return len(sample) / max(count(sample), 1)


def _windows(spans: Ints, size: int, step: int) -> Ints:
    firsts = np.arange(0, max(len(spans) - size + step, 1), step)
    return np.column_stack([spans[firsts, 0], spans[np.minimum(firsts + size, len(spans)) - 1, 1]])


def _plain(context: str, spans: Ints) -> Chunks:
    return Chunks(context, spans, spans)


class _Span(NamedTuple):
    start: int
    end: int
    tokens: int
    turn: int


class Window:
    """Chunks within a budget, ranked in the order taken. Those that overlap become one passage."""

    def __init__(self, chunks: Chunks, budget: int, count: Count) -> None:
        self.budget = budget
        self.used = 0
        self._chunks, self._count = chunks, count
        self._spans: list[_Span] = []  # in the context's order
        self._turns = itertools.count()

    def take(self, number: int) -> bool:
        """Add a chunk, and say whether it fitted. The first is cut short if need be, so something is read."""
        return self.take_span(*self._chunks.shown[number].tolist())

    def take_span(self, start: int, end: int) -> bool:
        first = bisect_right(self._spans, start, key=lambda span: span.end)
        stop = bisect_left(self._spans, end, key=lambda span: span.start)
        if met := self._spans[first:stop]:
            start, end = min(start, met[0].start), max(end, met[-1].end)
        text = self._chunks.context[start:end].rstrip()
        tokens = self._count(text + SEPARATOR)
        used = self.used + tokens - sum(span.tokens for span in met)
        if used > self.budget and self._spans:
            return False
        if used > self.budget:
            text = head(text, self.budget, self._count)
        turn = min((span.turn for span in met), default=next(self._turns))
        self._spans[first:stop] = [_Span(start, start + len(text), tokens, turn)]
        self.used = used
        return used <= self.budget

    def fill(self, numbers: Iterable[int]) -> None:
        for number in numbers:
            if not self.take(number):
                return

    def passages(self) -> list[Passage]:
        context, spans = self._chunks.context, sorted(self._spans, key=lambda span: span.turn)
        return [Passage(context[span.start : span.end], rank, span.start) for rank, span in enumerate(spans)]


Search = Callable[[str, Window], None]


def recent(chunks: Chunks, count: Count) -> Search:
    """Select the end of the context in one piece, whatever the question, as a fixed window would."""
    context, starts = chunks.context, chunks.shown[:, 0]

    @cache
    def start(budget: int) -> int:
        near = starts[min(np.searchsorted(starts, len(context) - budget * CHARS_A_TOKEN), len(starts) - 1) :]
        first = bisect_left(near, True, key=lambda at: count(context[at:].rstrip() + SEPARATOR) <= budget)
        return int(near[min(first, len(near) - 1)])

    def search(question: str, window: Window) -> None:
        window.take_span(start(window.budget), len(context))

    return search


def bm25(chunks: Chunks, count: Count) -> Search:
    """Select by one keyword search."""
    index = KeywordIndex(chunks.texts())
    return lambda question, window: window.fill(best_first(index.scores(question), window.budget))


def embeddings(chunks: Chunks, count: Count) -> Search:
    """Select the chunks that are nearest in meaning. Every chunk goes through the embedding model."""
    vectors = embed(list(chunks.texts()))
    # Cosines run from -1, and only scores above zero are taken.
    return lambda question, window: window.fill(best_first(vectors @ embed([question])[0] + 2, window.budget))


def rerank(chunks: Chunks, count: Count, judge: Callable[[str, list[str]], Scores] = nearness) -> Search:
    """Select by one keyword search, whose best few `judge` puts in order."""
    index = KeywordIndex(chunks.texts())

    def search(question: str, window: Window) -> None:
        if ranking := best_first(index.scores(question), window.budget):
            order = np.argsort(-judge(question, list(map(chunks.text, ranking[:_SHORTLIST]))), kind="stable")
            window.fill([*(ranking[place] for place in order), *ranking[_SHORTLIST:]])

    return search


def ranked_window(chunks: Chunks, count: Count) -> Search:
    """Select by keyword, and search again for the rare terms in what has been read.

    A rare term, in the question or in the window, is a lead. Leads go first: the rarest, and the fewest steps
    from the question. With none left it takes the next chunk of the plain ranking, which may bring new ones.
    Nothing leaves the window, so all the text that it searches from is paid for in the budget.
    """
    index = KeywordIndex(chunks.texts())
    chunk_tokens = max(float(np.diff(chunks.shown).mean()) / _chars_a_token(chunks.context, count), 1)

    def search(question: str, window: Window) -> None:
        scores = index.scores(question)
        ranking = iter(best_first(scores, window.budget))
        rare = max(2, _LEAD_SHARE * window.budget / chunk_tokens)
        leads: list[tuple[int, float, int, int]] = []  # cost, relevance, chunk and steps
        known: set[str] = set()
        read: set[int] = set()

        def note_leads(text: str, steps: int) -> None:
            for term in terms(text):
                if term not in known and len(holders := index.holders(term)) <= rare:
                    for number in holders.tolist():
                        heapq.heappush(leads, (len(holders) * steps, -scores[number], number, steps))
                known.add(term)

        note_leads(question, 1)
        on_leads = 0
        while True:
            led = bool(leads) and on_leads < _ALL_LEADS_SHARE * window.budget
            number, steps = heapq.heappop(leads)[2:] if led else (next(ranking, -1), 1)
            if number in read:
                continue
            before = window.used
            if number < 0 or not window.take(number):
                return
            read.add(number)
            if led:
                on_leads += window.used - before
            note_leads(chunks.text(number), steps + 1)

    return search


def extractive(passages: list[Passage], question: str, budget: int, tools: MemoryTools) -> list[Passage]:
    """Keep the sentences that best match the question, word for word."""
    sentences = [
        Passage(
            passage.text[start:end].rstrip(), None, None if passage.start is None else passage.start + start
        )
        for passage in passages
        for start, end in sentence_spans(passage.text).tolist()
    ]
    scores = KeywordIndex(sentence.text for sentence in sentences).scores(question)
    return _fitting((sentences[n] for n in np.argsort(-scores, kind="stable")), budget, tools.count)


def abstractive(passages: list[Passage], question: str, budget: int, tools: MemoryTools) -> list[Passage]:
    """Have the model condense each of `RATIO` parts on its own."""
    prompts = [_CONDENSE.format(text=part, question=question) for part in _parts(passages)]
    room = max(budget // RATIO - tools.count(SEPARATOR), 1)
    notes = (Passage(head(reply.strip(), room, tools.count)) for reply in tools.ask(prompts, room))
    return _fitting(notes, budget, tools.count)


def iterative(passages: list[Passage], question: str, budget: int, tools: MemoryTools) -> list[Passage]:
    """Have the model read `RATIO` parts in turn, and revise one set of notes."""
    notes, room = "", max(budget // RATIO, 1)
    for part in _parts(passages):
        [notes] = tools.ask([_REVISE.format(notes=notes or "(none)", text=part, question=question)], room)
    return [Passage(head(notes.strip(), budget, tools.count), 0)]


def _fitting(passages: Iterable[Passage], budget: int, count: Count) -> list[Passage]:
    """Return the first passages, as far as they fit, ranked afresh."""
    kept: list[Passage] = []
    for passage in passages:
        budget -= count(passage.text + SEPARATOR)
        if budget < 0:
            break
        if passage.text:
            kept.append(replace(passage, rank=len(kept)))
    return kept


def _parts(passages: list[Passage]) -> list[str]:
    """Join the passages into at most `RATIO` texts of about one size."""
    parts: list[list[str]] = [[] for _ in range(RATIO)]
    done, total = 0, sum(len(passage.text) for passage in passages) + 1
    for passage in passages:
        parts[done * RATIO // total].append(passage.text)
        done += len(passage.text)
    return [SEPARATOR.join(part) for part in parts if part]


def edges(passages: list[Passage], question: str, budget: int, tools: MemoryTools) -> list[Passage]:
    """Put the best at both ends and the worst in the middle, where models tend to miss things."""
    return passages[::2] + passages[1::2][::-1]


def original(passages: list[Passage], question: str, budget: int, tools: MemoryTools) -> list[Passage]:
    """Put the passages in the context's order. A model's notes have no place there, and stay as they are."""
    return sorted(passages, key=lambda passage: passage.start or 0)


def summary_first(passages: list[Passage], question: str, budget: int, tools: MemoryTools) -> list[Passage]:
    """Put first the few sentences that best match the question, and then the detail in its original order."""
    summary = extractive(passages, question, budget // _SUMMARY_SHARE, tools)
    left = budget - sum(tools.count(sentence.text + SEPARATOR) for sentence in summary)
    detail = [
        replace(passage, rank=len(summary) + place)
        for place, passage in enumerate(_fitting(passages, left, tools.count))
    ]
    return summary + original(detail, question, budget, tools)
