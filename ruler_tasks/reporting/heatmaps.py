"""Sort each task's rows by length and depth, and keep the replies behind every cell."""

import json
from collections import defaultdict
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from ..formats.runs import Prediction
from ..results.cells import CellRows
from ..results.row_scores import ScoredRow
from ..results.score import Score
from ..results.wording import FAULTS
from ..scorers.meta import read_meta
from ..scorers.rules import depth_band

_MAX_GRID_DEPTHS = 50
_MAX_REPLIES = 50  # in one cell
_UNSCORED = {
    "too_long": "refused as too long",
    "input_truncated": "the server cut the prompt",
    "filtered": "withheld by a content filter",
    "output_truncated": "cut off before any answer",
    "error": "request failed",
}


@dataclass(slots=True)
class Patch:
    """One cell of a map. With no rows it is untested, and with only unscored ones it failed."""

    scored: list[ScoredRow] = field(default_factory=list)
    unscored: list[Prediction] = field(default_factory=list)

    @property
    def score(self) -> float | None:
        return fmean(row.value for row in self.scored) if self.scored else None

    @property
    def rows(self) -> int:
        return len(self.scored) + len(self.unscored)

    def replies(self, room: int) -> list[dict[str, Any]]:
        """Return the worst replies first, as many as fit in so many bytes of JSON."""
        worst = sorted(self.scored, key=lambda row: (row.value, row.reply.strict))
        # Failed requests come first, but must not crowd out the replies.
        failed = self.unscored[: 3 if worst else _MAX_REPLIES]
        rows = [(p, _UNSCORED[p.status], p.error or p.pred) for p in failed]
        rows += [(m.prediction, _outcome(m), m.prediction.pred) for m in worst[: _MAX_REPLIES - len(failed)]]
        limit = min(max(room // 16, 40), 1500)
        shown = []
        for row, outcome, text in rows:
            expected = shortened(", ".join(row.outputs), limit // 2)
            reply = {
                "id": row.id[:80],
                "outcome": outcome,
                "question": shortened(row.question, limit // 2),
                "expected": expected,
                "text": shortened(text, limit),
            }
            reply = {name: words for name, words in reply.items() if words}
            encoded = json.dumps(reply)
            room -= len(encoded) + 5 * sum(map(encoded.count, "<>&'"))  # the page escapes these too
            if room < 0:
                break
            shown.append(reply)
        return shown


@dataclass(frozen=True, slots=True)
class HeatMap:
    task: str
    lengths: list[int]
    rows: dict[str, list[Patch]]
    """A row of patches for each depth, with the start of the context first."""


def heat_maps(score: Score) -> list[HeatMap]:
    cells, sizes = score.replies.values(), {length: score.size(length) for length in score.levels}
    maps = [_heat_map(task, sizes, [c for c in cells if c.task == task]) for task in score.tasks]
    return sorted(maps, key=lambda heat: len(heat.rows) == 1)  # those without depths last


def _heat_map(task: str, sizes: dict[int, int], cells: list[CellRows]) -> HeatMap:
    """Map one task. Its rows are the depths of its grid if it has one, and otherwise bands of depth."""
    rows = [row for cell in cells for row in (*(reply.prediction for reply in cell.scored), *cell.unscored)]
    depths = {row.id: _depth(row) for row in rows if row.depths}
    grid = sorted(set(depths.values()))
    bands = 10 if len(depths) >= 40 * len(cells) else 5
    if len(grid) <= min(_MAX_GRID_DEPTHS, len(depths) / 2):
        names = {depth: f"{depth:.3g}%" for depth in grid}
        if len(set(names.values())) < len(grid):
            names = {depth: f"{depth:g}%" for depth in grid}
        order = list(names.values())
    else:
        order = [f"{100 * band // bands}–{100 * (band + 1) // bands}%" for band in range(bands)]
        names = {depth: order[depth_band(depth, bands)] for depth in grid}
    if len(depths) < len(rows) or not rows:
        order.append("none" if depths else "all")

    patches: defaultdict[tuple[str, int], Patch] = defaultdict(Patch)

    def patch_of(row: Prediction) -> Patch:
        return patches[names[depths[row.id]] if row.depths else order[-1], row.length]

    for cell in cells:
        for reply in cell.scored:
            patch_of(reply.prediction).scored.append(reply)
        for row in cell.unscored:
            patch_of(row).unscored.append(row)
    return HeatMap(task, list(sizes.values()), {name: [patches[name, n] for n in sizes] for name in order})


def _depth(row: Prediction) -> float:
    """Return the depth that a grid asked for, since evidence lands on the nearest sentence boundary."""
    asked = read_meta(row.meta).depth
    return row.depths[0] if asked is None else asked


def _outcome(row: ScoredRow) -> str:
    fault = row.reply.fault
    return (
        f"{'unclear' if row.reply.unclear else FAULTS[fault].did}; recall {row.reply.recall:.0%}"
        if fault
        else "right"
    )


def shortened(text: str, limit: int) -> str:
    """Cut the middle out of a long text. Its end is kept, since the final answer comes last."""
    return text if len(text) <= limit else f"{text[: limit // 2]} […] {text[-(limit // 2) :]}"
