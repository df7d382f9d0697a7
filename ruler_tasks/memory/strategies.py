"""The built-in systems: chunking, selection, compression and placement, named like `fixed+bm25+edges`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from ..util.bm25 import KeywordIndex
from ..util.errors import InputError, unknown_name
from . import chunking, compression, placement, selection
from .chunking import Chunker, Chunks
from .compression import RATIO, Step
from .embeddings import load_cross_encoder, load_embedder, relevance
from .protocol import MemoryTools, Passage
from .selection import Selector, Window
from .ties import load_tie_breaker, relevance_with_ties_broken

CHUNKINGS: dict[str, Callable[..., Chunks]] = {
    "sentence": chunking.sentences,
    "fixed": chunking.fixed,
    "sliding": chunking.sliding,
    "parent": chunking.parents,
    "meaning": chunking.by_meaning,
}
SELECTIONS: dict[str, Selector] = {
    "recent": selection.recent,
    "bm25": selection.bm25,
    "ranked-window": selection.ranked_window,
    "embeddings": selection.embeddings,
    "rerank": selection.rerank,
    "cross-encoder": partial(selection.rerank, judge=relevance),
    "tie-break": partial(selection.rerank, judge=relevance_with_ties_broken),
}
_SELECTS = {
    "recent": "the end of the text",
    "bm25": "the passages that share the most words with the question",
    "ranked-window": "what a keyword search finds, and then what that refers to",
    "embeddings": "the passages nearest to the question in meaning",
    "rerank": "what a keyword search finds, sorted again by meaning",
    "cross-encoder": "what a keyword search finds, sorted again by a ranking model",
    "tie-break": "what a keyword search finds, with a language model choosing among near-copies",
}
COMPRESSIONS: dict[str, Step] = {
    "extractive": compression.extractive,
    "abstractive": compression.abstractive,
    "iterative": compression.iterative,
}
PLACEMENTS: dict[str, Step] = {
    "best-first": placement.best_first,
    "edges": placement.edges,
    "original": placement.original,
    "summary-first": placement.summary_first,
}
_STAGES = {
    **dict.fromkeys(CHUNKINGS, "chunking"),
    **dict.fromkeys(SELECTIONS, "selection"),
    **dict.fromkeys(COMPRESSIONS, "compression"),
    **dict.fromkeys(PLACEMENTS, "placement"),
}
# What a stage needs: local models to load, or `--model` to ask.
_LOADERS: dict[str, list[Callable[[], object]]] = {
    **{name: [load_embedder] for name in ("meaning", "embeddings", "rerank")},
    "cross-encoder": [load_cross_encoder],
    "tie-break": [load_cross_encoder, load_tie_breaker],
}
_ASK_MODEL = ("abstractive", "iterative")
# The least and most that `NAME=SIZE` may say. A sliding window indexes the text that many times over.
_SIZES = {"fixed": (16, 1 << 20), "sliding": (1, 16), "meaning": (1, 1000)}


@dataclass
class Strategy:
    """A `MemorySystem` like any other: it uses nothing that a user's own cannot."""

    chunk: Chunker
    select: Selector
    compress: Step | None
    place: Step

    def ingest(self, context: str, tools: MemoryTools) -> None:
        self._tools = tools
        self._chunks = self.chunk(context, tools.count)
        self._search = self.select(self._chunks, tools.count)

    def retrieve(self, question: str, budget: int) -> list[Passage]:
        window = Window(self._chunks, budget * RATIO if self.compress else budget, self._tools.count)
        self._search(question, window)
        passages = window.passages()
        if self.compress:
            passages = self.compress(passages, question, budget, self._tools)
        return self.place(passages, question, budget, self._tools)


@dataclass(frozen=True, slots=True)
class Recipe:
    name: str
    selection: str
    chunking: str = "sentence"
    size: int | None = None
    compression: str | None = None
    placement: str = "best-first"

    @property
    def asks_model(self) -> bool:
        return self.compression in _ASK_MODEL

    @property
    def loaders(self) -> list[Callable[[], object]]:
        """Of the local models that it needs."""
        return [load for stage in (self.chunking, self.selection) for load in _LOADERS.get(stage, [])]

    def prepare(self) -> None:
        """Load libraries and weights now, so that no system is timed for it and a failure comes early."""
        KeywordIndex(["word"])
        for load in self.loaders:
            load()

    def __call__(self) -> Strategy:
        chunk = CHUNKINGS[self.chunking]
        return Strategy(
            partial(chunk, size=self.size) if self.size else chunk,
            SELECTIONS[self.selection],
            COMPRESSIONS[self.compression] if self.compression else None,
            PLACEMENTS[self.placement],
        )


def parse_recipe(text: str) -> Recipe:
    """The parts may come in any order, and only a selection is needed."""
    parts = [part.strip() for part in text.lower().replace("_", "-").split("+")]
    chosen: dict[str, str] = {}
    size = None
    for part in parts:
        name, sized, number = part.partition("=")
        if name not in _STAGES:
            raise InputError(f"{unknown_name('strategy', name[:60], _STAGES)} (your own is MODULE:NAME)")
        if (stage := _STAGES[name]) in chosen:
            raise InputError(f"{text} has two kinds of {stage}: join systems with a comma, not a plus")
        chosen[stage] = name
        if sized:
            size = _size(name, number)
    if "selection" not in chosen:
        raise InputError(f"{text} selects nothing: add one of {', '.join(SELECTIONS)}, as in {text}+bm25")
    return Recipe("+".join(parts), size=size, **chosen)


def describe_system(name: str) -> str:
    """Say in plain words what a system hands to the reader."""
    selection = next((part for part in name.split("+") if part in _SELECTS), None)
    return f"It hands the reader {_SELECTS[selection]}." if selection else "It is your own system."


def _size(name: str, number: str) -> int:
    if name not in _SIZES:
        raise InputError(f"{name} takes no size: only {', '.join(_SIZES)} do")
    low, high = _SIZES[name]
    if not (number.isdecimal() and len(number) < 10 and low <= int(number) <= high):
        raise InputError(f"the size of {name} must be a whole number from {low} to {high:,}")
    return int(number)
