"""Rank a context's passages in two ways, to cut it down without reading it. Neither knows any task."""

import heapq
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache, lru_cache

from ..generators.haystacks.notes import wording
from ..generators.sentences import quick_sentences

_WORD = re.compile(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+(?:-\w+)*")  # one character is a word in CJK
_BLOCK = re.compile(r"(?<=\n\n)")
_PHRASE = 5  # words
_LONGEST_RECORD = 2000  # characters


def words_of(text: str) -> list[str]:
    return _WORD.findall(text.lower())


@dataclass(frozen=True, slots=True)
class Passages:
    """Passages are a context's sentences or lines. A short block, such as a commit, stays whole."""

    texts: list[str]
    words: list[set[str]]
    hits: dict[str, list[int]]
    """For each word, the passages that have it."""

    def joined(self, numbers: Iterable[int]) -> str:
        return "".join(self.texts[number] for number in sorted(numbers))


@lru_cache(maxsize=1)
def passages_of(context: str) -> Passages:
    texts: list[str] = []
    for block in _BLOCK.split(context):
        whole = len(block) <= _LONGEST_RECORD and "\n" in block.strip()
        texts += [block] if whole else quick_sentences(block)
    words, hits = [set(words_of(text)) for text in texts], defaultdict(list)
    for number, passage_words in enumerate(words):
        for word in passage_words:
            hits[word].append(number)
    return Passages(texts, words, dict(hits))


Ranking = Callable[[Passages, str], Iterable[int]]


def by_vocabulary(passages: Passages, _question: str) -> list[int]:
    """Return the passages with a word that our generated notes never use, the rarest such word first."""
    rarest = {
        number: min(len(passages.hits[word]) for word in foreign)
        for number, words in enumerate(passages.words)
        if (foreign := words - _notes_vocabulary())
    }
    return sorted(rarest, key=rarest.__getitem__)


@cache
def _notes_vocabulary() -> set[str]:
    return set(words_of(wording()))


def by_search(passages: Passages, question: str) -> Iterator[int]:
    """Look up the question's words and phrases, then the words of what was found, and so on.

    A term costs as much as it has hits, plus the cost of the term that led to it, and the cheapest is next.
    Of its hits, those with more of the question's words come first.
    """
    asked, hits = set(words_of(question)), passages.hits | _phrase_hits(passages, words_of(question))
    queue = sorted((len(hits[term]), term) for term in hits.keys() - (passages.hits.keys() - asked))
    known, yielded = set(asked), set()
    while queue:
        cost, term = heapq.heappop(queue)
        for number in sorted(hits[term], key=lambda number: -len(passages.words[number] & asked)):
            if number not in yielded:
                yielded.add(number)
                yield number
                for new in passages.words[number] - known:
                    heapq.heappush(queue, (cost + len(hits[new]), new))
                known |= passages.words[number]


def _phrase_hits(passages: Passages, words: list[str]) -> dict[str, list[int]]:
    hits = {}
    for start in range(len(words) - _PHRASE + 1):
        phrase_words = words[start : start + _PHRASE]
        rarest, phrase = (
            min((passages.hits.get(word, []) for word in phrase_words), key=len),
            " ".join(phrase_words),
        )
        hits[phrase] = [number for number in rarest if phrase in passages.texts[number].lower()]
    return hits


RANKINGS: dict[str, Ranking] = {"vocabulary": by_vocabulary, "search": by_search}
