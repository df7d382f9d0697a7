"""Compress the selected passages and place them in an order, as a built-in system's last two stages.

Every stage takes its passages best first. A compression shrinks `RATIO` budgets of them into one.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from ..generators.sentences import sentence_spans
from ..util.bm25 import KeywordIndex
from .protocol import SEPARATOR, MemoryTools, Passage
from .reading import Count, head

RATIO = 4

Step = Callable[[list[Passage], str, int, MemoryTools], list[Passage]]
"""A step takes the passages, the question, the budget and the tools."""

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


_SUMMARY_SHARE = 8  # the summary gets one part in this many of the budget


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


def best_first(passages: list[Passage], question: str, budget: int, tools: MemoryTools) -> list[Passage]:
    return passages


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
