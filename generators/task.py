"""What a task is: a function that draws a puzzle, and a solver that answers it from the text alone."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from .dice import Dice
from .errors import InputError
from .haystacks.haystack import Haystack, HaystackSpec
from .packer import Planted
from .pool import Filler
from .settings import Knob

# Scorers read only this line where it is present, so that thinking aloud costs nothing.
FINAL_LINE = 'End your reply with a line that starts with "Answer:" and gives'


@dataclass(frozen=True, slots=True)
class Dial:
    """A knob that users can set: its default, meaning and range (or choices)."""

    default: Knob
    help: str
    low: float = 1
    high: float = 1000
    choices: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class Puzzle:
    """One question, and the sentences to plant for it."""

    question: str
    outputs: Sequence[str]
    evidence: Sequence[Planted] = ()
    """What the answer rests on. The first should sit at `Draw.depth`."""
    decoys: Sequence[Planted] = ()
    distractors: Sequence[str] = ()
    """Planted wrong answers."""
    answer_prefix: str = ""
    meta: Mapping[str, Any] = field(default_factory=dict)
    instruction: str | None = None
    """In place of the task's, for a worked example."""
    fill: Callable[[int], Filler] | None = None
    """In place of the haystack's filler, when the answer depends on all of it. Takes the tokens to fill."""
    least_fill: int = 0


@dataclass(frozen=True, slots=True)
class Draw(Dice):
    """What a task may use to make one row. All chance must come from `rng`."""

    index: int
    length: int
    depth: float
    grid: int
    """The number of depths in the user's grid, or 0."""
    spec: HaystackSpec
    haystack: Haystack
    taken: set[str]
    """Keys and values already in this context."""

    @property
    def site(self) -> HaystackSpec:
        """`spec`, by the name that other packages' tasks may use."""
        return self.spec

    @property
    def turn(self) -> int:
        """This row's number among those at its depth. `turn % n` asks n kinds of question equally often."""
        return self.index // max(1, self.grid)

    @property
    def knobs(self) -> Mapping[str, Any]:
        return dict(self.spec.knobs)

    def fresh(self, make: Callable[[Dice], str]) -> str:
        """A key or value that is nowhere else in the context."""
        for _ in range(1000):
            text = make(self)
            if text not in self.taken and not self.haystack.may_hold(text):
                self.taken.add(text)
                return text
        raise InputError("the task ran out of unused names: lower its knobs or --questions-per-context")

    def scatter(self, texts: Sequence[str]) -> list[Planted]:
        """Each text at a random depth."""
        return [Planted(text, 100 * self.rng.random()) for text in texts]

    def plant(self, texts: Sequence[str]) -> list[Planted]:
        """The first text at this row's depth, and the others anywhere."""
        return [Planted(texts[0], self.depth), *self.scatter(texts[1:])]

    def in_order(self, texts: Sequence[str], anchor: int = 0, depth: float | None = None) -> list[Planted]:
        """The texts in their order, with number `anchor` at this row's depth."""
        depth = self.depth if depth is None else depth
        before = sorted(self.rng.uniform(0, depth, anchor))
        after = sorted(self.rng.uniform(depth, 100, len(texts) - anchor - 1))
        # The small steps keep the order even at depths 0 and 100, where the draws coincide.
        depths = [float(d) + i * 1e-9 for i, d in enumerate([*before, depth, *after])]
        return [Planted(text, d) for text, d in zip(texts, depths, strict=True)]


@dataclass(frozen=True, slots=True, kw_only=True)
class Task:
    name: str
    summary: str
    build: Callable[[Draw], Puzzle]
    solve: Callable[[str, str], list[str]] | None
    """Takes the context and the question. `None` if no program can answer, as for real questions."""
    instruction: str = "Read the notes below. A question about them follows."
    directions: str = f"{FINAL_LINE} the answer."
    """How to reply. It stands between the context and the question."""
    haystack: str | Callable[[HaystackSpec], Haystack] = "notes"
    """`notes` or `noise`, which `--haystack` replaces, or a function that makes the task's own."""
    scorer: str = "all"
    reply_tokens: int = 256
    knobs: Mapping[str, Dial] = field(default_factory=dict)
    suites: tuple[str, ...] = ()
    version: int = 1
    """Raise it whenever the same settings would give other rows."""
    unique_answers: bool = False
    """True if each answer occurs just once in the context, which `verify` then checks."""
    can_share: bool = False
    """True if several puzzles can sit in one context without changing each other's answers."""
    questions_per_context: int = 1
    takes_needle: bool = False
    """True if `--needle`, `--question` and `--answer` reword it."""
    needs_questions: bool = False
    """True if it asks real questions, from the Hub or `--qa-source`."""
