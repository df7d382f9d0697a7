"""Audit a dataset for shortcuts, by scoring programs that do not really read."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from itertools import islice
from statistics import median
from typing import Any

from tqdm import tqdm

from ..formats.dataset import open_dataset
from ..generators.checks import check_whole
from ..generators.row import Row
from ..generators.solving import check_scorer, score_row
from ..models.filters import RANKINGS, passages_of
from ..models.readers import FILTER_TOKENS, PREFIX, filtered, get_reader, solver_reply
from ..results.received import as_counted
from ..scorers.meta import read_meta
from ..util.files import StrPath
from ..util.lengths import format_length, parse_length
from ..util.text import aligned, items_of

READERS = (
    "solver",
    "grep",
    "bm25",
    "odd-one-out",
    "window-4k",
    "echo",
    "no-context",
    "vocabulary",
    "search",
    "ignore-reverts",
    "form",
)
MARGIN = 0.1


@dataclass(frozen=True, slots=True)
class AuditCell:
    task: str
    length: int
    n: int
    chance: float
    """The score of picking blindly among the planted candidates."""
    score: dict[str, float]
    """Each reader's score: by the scorer's own graded rule if it has one, and else strict."""
    strict: dict[str, float]
    recall: dict[str, float]
    allowed: dict[str, float]
    """What each shortcut may fairly score: chance, plus the rows that a window or filter sees enough of."""
    needed: float | None = None
    """The median share of the context that `search` needed, in the rows that it solves."""

    @property
    def shortcuts(self) -> list[str]:
        return [name for name, bar in self.allowed.items() if self.score[name] > bar + MARGIN + 1e-9]


@dataclass(frozen=True, slots=True)
class Audit:
    cells: list[AuditCell]

    def to_json(self) -> dict[str, Any]:
        cells = [{**asdict(cell), "shortcuts": cell.shortcuts} for cell in self.cells]
        return {"reference": True, "cells": cells}

    def __str__(self) -> str:
        names = list(self.cells[0].strict) if self.cells else []
        rows = [["task", "length", "rows", "chance", *(f"{name} " for name in names), "needed"]]
        for cell in self.cells:
            scores = [f"{cell.score[name]:.0%}{'*' if name in cell.shortcuts else ' '}" for name in names]
            first = [cell.task, format_length(cell.length), str(cell.n), f"{cell.chance:.0%}"]
            rows.append([*first, *scores, format_share(cell.needed) if "search" in cell.shortcuts else "-"])
        return "\n".join(
            [
                "Scores of reference readers, strict or by a task's own rule. They are programs, not models.",
                aligned(rows),
                f"* over {MARGIN * 100:.0f} points above chance (for a window or filter, above the rows it "
                "can see). With few rows, luck alone can do that.",
                "needed: the share of the context from which search gave its right answers.",
            ]
        )


def format_share(share: float | None) -> str:
    return "-" if share is None else f"{100 * share:.2g}%" if share < 0.1 else f"{share:.0%}"


def audit(data: StrPath, *, readers: str | Sequence[str] = READERS, samples: int | None = None) -> Audit:
    """Score reference readers on a dataset, or on the first `samples` rows of each task and length."""
    names = [name.lower().removeprefix(PREFIX) for name in items_of(readers)]
    for name in names:
        get_reader(name)
    if samples is not None:
        check_whole("--samples", samples, 1, 10**9)
    cells = tqdm(as_counted(open_dataset(data)).cells, desc="auditing", unit="cell", delay=1, disable=None)
    return Audit([audit_rows(islice(cell.read(), samples), names) for cell in cells if cell.rows])


def audit_rows(rows: Iterable[Row], names: Sequence[str] = READERS) -> AuditCell:
    """Score the named readers on rows of one task and length."""
    readers = {name: get_reader(name) for name in names}
    scores, strict, recall = (dict.fromkeys(names, 0.0) for _ in range(3))
    needed = []
    allowed = {name: 0.0 for name in names if name != "solver"}
    task, length, n, chance = "", 0, 0, 0.0
    for row in rows:
        check_scorer(row)
        luck = read_meta(row.meta).chance
        task, length, n, chance = row.task, row.length, n + 1, chance + luck
        for name, reader in readers.items():
            score = score_row(row, reader(row))
            if name == "search" and score.strict:
                needed.append(_share_needed(row))
            scores[name] += score.strict if score.graded is None else score.graded
            strict[name] += score.strict
            recall[name] += score.recall
            if name in allowed:
                allowed[name] += 1 if _sees_evidence(name, row) else luck

    def means(totals: dict[str, float]) -> dict[str, float]:
        return {name: total / n for name, total in totals.items()}

    share = median(needed) if needed else None
    return AuditCell(
        task, length, n, chance / n, means(scores), means(strict), means(recall), means(allowed), share
    )


def _share_needed(row: Row) -> float:
    """Drop what search found last, a fifth at a time, for as long as the answer stays right."""
    passages, kept = passages_of(row.context), list(filtered(row, "search").items())
    while fewer := kept[: len(kept) * 4 // 5]:
        if not score_row(row, solver_reply(row, passages.joined(dict(fewer)))).strict:
            break
        kept = fewer
    return min(1, sum(tokens for _, tokens in kept) / max(1, row.input_tokens))


def _sees_evidence(name: str, row: Row) -> bool:
    if name in RANKINGS:
        return row.input_tokens <= FILTER_TOKENS
    if not name.startswith("window-"):
        return False
    unseen = 1 - parse_length(name.removeprefix("window-")) / max(1, row.input_tokens)
    return unseen <= 0 or min(row.depths, default=-1) >= 100 * unseen
