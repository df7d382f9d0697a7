"""Decide how many questions share one context, and where each one's evidence goes."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from .settings import Settings, auto_limit
from .task import Task

# The multiples of either number are evenly spread, however few of them are taken.
_GOLDEN = (math.sqrt(5) - 1) / 2
_SILVER = math.sqrt(2) - 1


class Capacity(NamedTuple):
    """This counts the puzzles of a dense task that one context can be asked about."""

    fitting: int
    unchanged: int
    """So many only take the place of puzzles that the context holds anyway."""


class Slot(NamedTuple):
    """A slot is what sets one row apart from the others of its cell."""

    number: int
    """It decides the kind of question."""
    depth: float


def rounded_up(puzzles: float, length: int) -> int:
    """Count the puzzles that a context has anyway. From 32K, a few short of 16 count as 16."""
    return 16 if length >= 32_000 and 12 <= puzzles < 16 else int(puzzles)


def sparse_questions(task: Task, settings: Settings) -> int:
    """Count the questions to a context of a task that is not dense. Each of them adds a puzzle."""
    asked = settings.questions_per_context
    return max(int(asked) if task.can_share and not auto_limit(asked) else 1, task.questions_per_context)


def dense_questions(capacity: Capacity, settings: Settings) -> int:
    """Count the questions to a context of a dense task."""
    if not (limit := auto_limit(settings.questions_per_context)):
        return max(1, min(int(settings.questions_per_context), capacity.fitting))
    # A power of two, so that models whose tokenizers differ a little get the same number.
    questions = 2 ** int(math.log2(max(1, min(capacity.unchanged, limit))))
    # Two facts at one depth of a grid would push each other off it.
    return min(questions, len(settings.depths)) if settings.depths else questions


def slot(index: int, first_depth: float, grid: Sequence[float]) -> Slot:
    """Place row `index` so that any first rows of a cell cover the depths evenly."""
    return Slot(index, grid[index % len(grid)] if grid else 100 * ((first_depth + index * _GOLDEN) % 1))


def shared_slot(index: int, first_depth: float, grid: Sequence[float], questions: int) -> Slot:
    """Place a row as `slot` does, but so that only the first few rows of each context may be taken.

    Those few cover the depths and the kinds of question, and so do the first rows of successive contexts.
    """
    if grid:
        return Slot(index, grid[(index + index // math.lcm(questions, len(grid))) % len(grid)])
    context, member = divmod(index, questions)
    return Slot(context + member, slot(member, first_depth + context * _SILVER, grid).depth)
