"""Select chunks for a question. Each selector indexes once, and returns a search that fills a window."""

import heapq
import itertools
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable
from functools import cache
from typing import NamedTuple

import numpy as np

from ..util.bm25 import KeywordIndex, Scores, best_first, terms
from .chunking import Chunks, chars_a_token
from .local_models import embed, nearness
from .protocol import SEPARATOR, Passage
from .reading import CHARS_A_TOKEN, Count, head

_SHORTLIST = 16
# A term is a lead if all the chunks that hold it would fit in this share of the window.
_LEAD_SHARE = 0.25
# Leads may fill this share, so that the plain ranking always has a say.
_ALL_LEADS_SHARE = 0.75


class _Span(NamedTuple):
    start: int
    end: int
    tokens: int
    turn: int


class Window:
    """A window holds chunks within a budget, ranked in the order taken.

    Those that overlap become one passage.
    """

    def __init__(self, chunks: Chunks, budget: int, count: Count) -> None:
        self.budget = budget
        self.used = 0
        self._chunks, self._count = chunks, count
        self._spans: list[_Span] = []  # in the context's order
        self._turns = itertools.count()

    def take(self, number: int) -> bool:
        """Add a chunk, and say whether it fitted.

        A first one that does not is cut short, so something is read.
        """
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
Selector = Callable[[Chunks, Count], Search]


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
    chunk_tokens = max(float(np.diff(chunks.shown).mean()) / chars_a_token(chunks.context, count), 1)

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
