"""Find the systems that a user names: built-in ones such as `fixed+bm25+edges`, and their own."""

import os
import runpy
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial, reduce
from importlib import import_module
from typing import Any, Literal, NamedTuple

from ..util.bm25 import KeywordIndex
from ..util.errors import InputError, unknown_name
from . import arranging, chunking, selection
from .arranging import RATIO, Step
from .chunking import Chunker
from .local_models import (
    load_chooser,
    load_cross_encoder,
    load_describer,
    load_embedder,
    relevance,
    relevance_with_ties_broken,
)
from .protocol import MemorySystem, MemoryTools, Passage
from .selection import Selector, Window

USUAL = "recent,bm25,ranked-window"

Factory = Callable[[], MemorySystem]
SystemLike = str | Factory | MemorySystem
"""A system is given as a built-in name, `module:name`, a class or function that makes one, or itself."""


class Stage(NamedTuple):
    """A built-in system has one stage of each kind, but for a compression, which it may lack."""

    kind: Literal["chunking", "selection", "compression", "placement"]
    run: Callable[..., Any]
    hands_over: str = ""
    """A report says in these words what a selection hands to the reader."""
    loaders: tuple[Callable[[], object], ...] = ()
    """These load the local models that the stage needs."""
    sizes: tuple[int, int] | None = None
    """`NAME=SIZE` may give a size in this range."""
    asks_model: bool = False


_KEYWORDS = "what a keyword search finds"
STAGES = {
    "sentence": Stage("chunking", chunking.sentences),
    "fixed": Stage("chunking", chunking.fixed, sizes=(16, 1 << 20)),
    "sliding": Stage("chunking", chunking.sliding, sizes=(1, 16)),  # it indexes the text so many times over
    "parent": Stage("chunking", chunking.parents),
    "meaning": Stage("chunking", chunking.by_meaning, loaders=(load_embedder,), sizes=(1, 1000)),
    "recent": Stage("selection", selection.recent, "the end of the text"),
    "bm25": Stage("selection", selection.bm25, "the passages that share the most words with the question"),
    "ranked-window": Stage(
        "selection", selection.ranked_window, f"{_KEYWORDS}, and then what that refers to"
    ),
    "embeddings": Stage(
        "selection", selection.embeddings, "the passages nearest to the question in meaning", (load_embedder,)
    ),
    "rerank": Stage("selection", selection.rerank, f"{_KEYWORDS}, sorted again by meaning", (load_embedder,)),
    "cross-encoder": Stage(
        "selection",
        partial(selection.rerank, judge=relevance),
        f"{_KEYWORDS}, sorted again by a ranking model",
        (load_cross_encoder,),
    ),
    "tie-break": Stage(
        "selection",
        partial(selection.rerank, judge=relevance_with_ties_broken),
        f"{_KEYWORDS}, with language models choosing among near-copies",
        (load_cross_encoder, load_chooser, load_describer),
    ),
    "extractive": Stage("compression", arranging.extractive),
    "abstractive": Stage("compression", arranging.abstractive, asks_model=True),
    "iterative": Stage("compression", arranging.iterative, asks_model=True),
    "best-first": Stage("placement", arranging.best_first),
    "edges": Stage("placement", arranging.edges),
    "original": Stage("placement", arranging.original),
    "summary-first": Stage("placement", arranging.summary_first),
}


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
        return bool(self.compression and STAGES[self.compression].asks_model)

    @property
    def loaders(self) -> list[Callable[[], object]]:
        """Return the functions that load the local models that it needs."""
        return [load for stage in (self.chunking, self.selection) for load in STAGES[stage].loaders]

    def prepare(self) -> None:
        """Load libraries and weights now, so that no system is timed for it and a failure comes early."""
        KeywordIndex(["word"])
        for load in self.loaders:
            load()

    def __call__(self) -> Strategy:
        chunk = STAGES[self.chunking].run
        return Strategy(
            partial(chunk, size=self.size) if self.size else chunk,
            STAGES[self.selection].run,
            STAGES[self.compression].run if self.compression else None,
            STAGES[self.placement].run,
        )


def parse_recipe(text: str) -> Recipe:
    """Parse a name such as `fixed+bm25`. The parts may come in any order, and only a selection is needed."""
    parts = [part.strip() for part in text.lower().replace("_", "-").split("+")]
    chosen: dict[str, str] = {}
    size = None
    for part in parts:
        name, sized, number = part.partition("=")
        if name not in STAGES:
            raise InputError(f"{unknown_name('strategy', name[:60], STAGES)} (your own is MODULE:NAME)")
        if (stage := STAGES[name].kind) in chosen:
            raise InputError(f"{text} has two kinds of {stage}: join systems with a comma, not a plus")
        chosen[stage] = name
        if sized:
            size = _size(name, number)
    if "selection" not in chosen:
        selections = ", ".join(name for name, stage in STAGES.items() if stage.kind == "selection")
        raise InputError(f"{text} selects nothing: add one of {selections}, as in {text}+bm25")
    return Recipe("+".join(parts), size=size, **chosen)


def describe_system(name: str) -> str:
    """Say in plain words what a system hands to the reader."""
    selected = "".join(STAGES[part].hands_over for part in name.split("+") if part in STAGES)
    return f"It hands the reader {selected}." if selected else "It is your own system."


def _size(name: str, number: str) -> int:
    if not (sizes := STAGES[name].sizes):
        sized = ", ".join(other for other, stage in STAGES.items() if stage.sizes)
        raise InputError(f"{name} takes no size: only {sized} do")
    low, high = sizes
    if not (number.isdecimal() and len(number) < 10 and low <= int(number) <= high):
        raise InputError(f"the size of {name} must be a whole number from {low} to {high:,}")
    return int(number)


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
