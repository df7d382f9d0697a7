"""Scores as plain records, one for each task and length: for CSV files and data frames."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from .cautions import cautions

if TYPE_CHECKING:
    from pandas import DataFrame

    from .result import Score

_OF_A_CELL = ("score", "low", "high", "recall", "strict", "n", "missing", "unclear", "refusals")
COLUMNS = ("model", "label", "task", "length", "metric", *_OF_A_CELL, "claimed", "cautions")


def tidy_records(score: Score) -> list[dict[str, Any]]:
    marks = "; ".join(caution.mark for caution in cautions(score))
    return [
        {
            "model": score.model,
            "label": score.label,
            "task": cell.task,
            "length": cell.length,
            "metric": score.tasks[cell.task].metric,
            **{name: getattr(cell, name) for name in _OF_A_CELL},
            **({} if cell.n and not score.is_cut(cell.length) else dict.fromkeys(_OF_A_CELL[:5])),
            "claimed": score.claimed,
            "cautions": marks,
        }
        for cell in score.cells
    ]


def frame_of(records: Sequence[dict[str, Any]]) -> DataFrame:
    from pandas import DataFrame  # it takes half a second

    return DataFrame(records)
