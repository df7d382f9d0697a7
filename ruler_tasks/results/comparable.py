"""Whether a result on RULER's own rows can stand beside its leaderboard."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from ..formats.ruler import HARNESS
from ..scorers.meta import parse_meta
from ..scorers.rules import RULER_THRESHOLD
from .criteria import RULER_TASKS

if TYPE_CHECKING:
    from .result import Score

_ROWS = 500
_LENGTHS = {4096 << n for n in range(6)}


def comparison_note(score: Score) -> str:
    if reasons := list(differences(score)):
        return f"These are RULER's rows, but not comparable with RULER's leaderboard: {'; '.join(reasons)}."
    if score.run.header.imported:
        return (
            "RULER's 13 tasks, 500 rows each. These files do not show whether its answer prefix and reply "
            "limits were used, as they were for its leaderboard."
        )
    return (
        "Comparable with RULER's leaderboard, if the rows were made for this model's tokenizer: its 13 "
        "tasks, 500 rows each, its answer prefix and its reply limits."
    )


def differences(score: Score) -> Iterator[str]:
    run, criteria = score.run, score.criteria
    if score.tasks.keys() != RULER_TASKS:
        others = " and others" if score.tasks.keys() - RULER_TASKS else ""
        yield f"the mean is over {len(RULER_TASKS & score.tasks.keys())} of 13 RULER tasks{others}"
    elif len(score.cells) < len(RULER_TASKS) * len(score.levels):
        yield "some lengths lack a task"
    if counts := {cell.n for cell in score.cells if "too_long" not in cell.statuses} - {_ROWS}:
        yield f"a task has {min(counts):,} scored rows at a length, not {_ROWS}"
    if not score.levels.keys() <= _LENGTHS:
        yield "its lengths are the powers of two from 4K to 128K"
    if (criteria.metric, criteria.rule, criteria.threshold) != ("recall", "threshold", RULER_THRESHOLD):
        yield "it holds recall to a bar of 85.6%"
    metas = [parse_meta(cell.scored[0].prediction.meta) for cell in score.replies.values() if cell.scored]
    if any(meta.get("copy") == HARNESS for meta in metas):
        yield f"{HARNESS} made these rows with its own port of RULER's scripts"
    if run.header.imported:
        return
    sent = run.header.settings
    if run.header.reference:
        yield "a reference reader is not a model"
    if sent.get("prefix") == "none" and any(meta.get("has_prefix", True) for meta in metas):
        yield "its answer prefix was not sent (give --prefix user, --prefix prefill or --completion)"
    if sent.get("max_tokens") or sent.get("thinking_tokens"):
        yield "the reply limits were not its own (drop --max-tokens, and give --thinking-tokens 0)"
    if sent.get("system") or sent.get("question_position", "after") != "after":
        yield "--system or --question-position changed its prompts"
    if sent.get("temperature"):
        yield "it decodes greedily (give --temperature 0)"
