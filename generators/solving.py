"""Answer a row from its text, and score an answer to it."""

from typing import Any

from ..scorers.echo import echo_share
from ..scorers.meta import read_meta
from ..scorers.registry import get_scorer
from ..scorers.reply_score import ReplyScore, score_reply
from ..util.errors import InputError
from .registry import get_task
from .row import Row
from .solvers.unworded import solve_own_needle


def solve_row(row: Row, context: str) -> list[str] | None:
    """Return the answers that `context` (the row's, or part of it) gives, or `None` with no solver."""
    if row.imported:  # in words that our solvers do not know
        return None
    latest = get_task(row.task)
    task = next((task for task in latest.earlier if task.version == row.task_version), latest)
    meta = read_meta(row.meta)
    if task.takes_needle and meta.needle is not None:
        return solve_own_needle(context, row.question, meta) if meta.needle else None
    if (meta.language or (meta.form and task.takes_needle)) and task.solve_unworded:
        return task.solve_unworded(context, row.question, meta)
    return task.solve(context, row.question) if task.solve else None


def score_row(row: Row, reply: str, *, cut_off: bool = False) -> ReplyScore:
    key: dict[str, Any] = {"scorer": row.scorer, "distractors": row.distractors, "meta": row.meta}
    return score_reply(reply, row.outputs, **key, echo=echo_share(reply, row.input), cut_off=cut_off)


def check_scorer(row: Row) -> None:
    try:
        get_scorer(row.scorer)
    except ValueError as error:
        raise InputError(f"row {row.id} could not be scored: {error}") from error
