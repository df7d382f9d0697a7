"""Answer a row from its text."""

from ..scorers.meta import read_meta
from .registry import get_task
from .row import Row
from .solvers.needles import solve_worded


def solve_row(row: Row, context: str) -> list[str] | None:
    """The answers that `context` (the row's, or part of it) gives. `None` if the task has no solver."""
    if row.imported:  # in words that our solvers do not know
        return None
    task = get_task(row.task)
    if task.takes_needle and (needle := read_meta(row.meta).needle) is not None:
        return solve_worded(context, row.question, needle) if needle else None
    return task.solve(context, row.question) if task.solve else None
