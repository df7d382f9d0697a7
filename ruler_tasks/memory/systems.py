"""Find the systems that a user names: built-in ones such as `fixed+bm25+edges`, and their own."""

import os
import runpy
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial, reduce
from importlib import import_module
from typing import Any

from ..util.bm25 import KeywordIndex
from ..util.errors import InputError, unknown_name
from . import arranging, chunking, selection
from .arranging import RATIO, Step
from .chunking import Chunker, Chunks
from .local_models import (
    load_cross_encoder,
    load_embedder,
    load_tie_breaker,
    relevance,
    relevance_with_ties_broken,
)
from .protocol import MemorySystem, MemoryTools, Passage
from .selection import Selector, Window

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
    "extractive": arranging.extractive,
    "abstractive": arranging.abstractive,
    "iterative": arranging.iterative,
}
PLACEMENTS: dict[str, Step] = {
    "best-first": arranging.best_first,
    "edges": arranging.edges,
    "original": arranging.original,
    "summary-first": arranging.summary_first,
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
    """A strategy is a `MemorySystem` like any other: it uses nothing that a user's own cannot."""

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
    """A recipe names the stages of a built-in system, and makes one when it is called."""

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
        """Return the functions that load the local models that it needs."""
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
    """Parse a name such as `fixed+bm25`. The parts may come in any order, and only a selection is needed."""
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


Factory = Callable[[], MemorySystem]
SystemLike = str | Factory | MemorySystem
"""A system is given as a built-in name, `module:name`, a class or function that makes one, or itself."""

USUAL = "recent,bm25,ranked-window"


def find_systems(systems: SystemLike | Iterable[SystemLike] | None) -> dict[str, Factory]:
    """Return a factory for each system, by name. A class or function makes a new system for each context."""
    if systems is None:
        systems = USUAL
    if isinstance(systems, str) or not isinstance(systems, Iterable) or hasattr(systems, "retrieve"):
        systems = [systems]  # type: ignore[list-item]
    factories: dict[str, Factory] = {}
    for system in systems:
        if isinstance(system, str):
            factories |= dict(_named(name.strip()) for name in system.split(",") if name.strip())
            continue
        name = getattr(system, "name", None) or getattr(system, "__name__", type(system).__name__)
        if name in factories:
            raise InputError(f"two systems are called {name}: give each a `name` attribute of its own")
        factories[str(name)] = _factory(system, name)
    if not factories:
        raise InputError(f"no systems given: write them like {USUAL}")
    return factories


def _named(text: str) -> tuple[str, Factory]:
    source, colon, name = text.rpartition(":")
    if not colon:
        recipe = parse_recipe(text)
        return recipe.name, recipe
    # The `ruler-tasks` command, unlike `python -m`, does not look in the working folder.
    folder = os.path.abspath(os.path.dirname(source))  # noqa: PTH100, PTH120
    if folder not in sys.path:
        sys.path.append(folder)
    first, *rest = name.split(".")
    try:
        names = runpy.run_path(source) if source.endswith(".py") else vars(import_module(source))
    except Exception as error:  # the user's code may raise anything
        raise InputError(
            f"cannot load {source} ({type(error).__name__}: {error}): write MODULE:NAME or FILE.py:NAME"
        ) from error
    try:
        return text, _factory(reduce(getattr, rest, names[first]), text)
    except (KeyError, AttributeError):
        raise InputError(f"{source} has no {name!r}: name a class with `ingest` and `retrieve`") from None


def _factory(given: Any, name: str) -> Factory:
    whole = all(callable(getattr(given, method, None)) for method in ("ingest", "retrieve"))
    if whole and not isinstance(given, type):
        return lambda: given
    if whole or (callable(given) and not isinstance(given, type)):
        factory: Factory = given
        return factory
    raise InputError(
        f"{name} is no memory system: it needs ingest(context, tools) and retrieve(question, budget)"
    )
