"""What `score` returns."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any

from ..formats.runs import Run
from ..scorers.crossing import SETTLED, Crossing
from ..scorers.rules import Effective
from .cells import CellScore, Replies
from .criteria import Criteria, Headline
from .cuts import Cut
from .estimating import FittedCurve
from .judging import Level
from .notes import notes
from .outcome import outcome_json, safe_length
from .provenance import provenance
from .rounds import ProbeRecord
from .table import notebook_summary, summary
from .tidy import frame_of, tidy_records

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass(frozen=True, slots=True, kw_only=True)
class TaskScore:
    effective: Effective
    estimate: Crossing | None
    metric: Headline


@dataclass(frozen=True, slots=True, kw_only=True)
class LengthScore:
    """The mean over all tasks, equally weighted. `None` if one of them has no scored row."""

    length: int
    n: int
    score: float | None
    """Of each task's headline metric."""
    low: float
    high: float
    recall: float | None
    strict: float | None
    passes: bool | None
    """`None` is undecided."""
    missing: int


@dataclass(frozen=True, kw_only=True)
class Score:
    """A run's verdict. It prints as the table, and `to_json` gives what `--json` prints."""

    model: str
    claimed: int | None
    threshold: float | None
    """The bar. Under the margin rule it is the shortest length's score less the margin."""
    effective: Effective
    """By RULER's rule: the longest length at which it and every shorter one pass."""
    curve: FittedCurve = field(repr=False)
    if_doubts_right: Effective | None = field(repr=False)
    """The verdict if unclear replies and refusals were right answers, where that is another one."""
    cut: Cut | None = field(repr=False)
    tasks: dict[str, TaskScore] = field(repr=False)
    lengths: list[LengthScore] = field(repr=False)
    between: list[LengthScore] = field(repr=False)
    """Lengths that a probe sampled only for the estimate."""
    cells: list[CellScore] = field(repr=False)
    weakest_task: str | None
    criteria: Criteria
    run: Run = field(repr=False)
    probe: ProbeRecord | None = field(repr=False)
    levels: Mapping[int, Level] = field(repr=False)
    replies: Mapping[tuple[str, int], Replies] = field(repr=False)

    @property
    def metric(self) -> str:
        """`recall`, `strict`, `graded`, or `mixed` where each task has its own headline."""
        metrics = {task.metric for task in self.tasks.values()}
        return metrics.pop() if len(metrics) == 1 else "mixed"

    @property
    def metric_name(self) -> str:
        return self.metric if self.metric in ("recall", "strict") else "score"

    @property
    def label(self) -> str:
        """The name to show, which for a reference reader says that it is not a model."""
        header = self.run.header
        return (header.label or self.model) + " (a reference reader, not a model)" * header.reference

    @property
    def estimate(self) -> Crossing | None:
        """Where the fitted curve crosses the bar. `None` if a dip contradicts it, or nothing is scored."""
        return self.curve.estimate

    @property
    def auc(self) -> float | None:
        """The area under the scores in log length, from 0 to 1."""
        return self.curve.auc

    @property
    def waiting_for(self) -> int | None:
        """The length after the effective one, if it has neither passed nor failed."""
        if self.effective.at_least or self.effective.limited_by in ("score", "window"):
            return None
        return next(length for length in self.levels if length > (self.effective.length or 0))

    @property
    def undecided(self) -> bool:
        """Whether a length is waiting for its verdict, unless a probe has answered what it was asked."""
        probe, waiting = self.probe, self.waiting_for
        if waiting is None or probe is None:
            return waiting is not None
        if probe.require is not None:
            return waiting <= probe.require
        return not ((probe.precision or probe.budgeted) and self.is_narrow(probe.precision or SETTLED))

    def is_narrow(self, factor: float = SETTLED) -> bool:
        """Whether the estimate's range is within this factor."""
        longest = max((n for n, level in self.levels.items() if not level.past_window), default=0)
        return self.estimate is not None and self.estimate.is_narrow(factor, self.curve.seen, longest)

    def is_cut(self, length: int) -> bool:
        """Whether the server is known to cut prompts of this length, so that its scores mean nothing."""
        return self.cut is not None and self.cut.certainty == "proven" and length >= self.cut.length

    def lengths_of(self, task: str) -> list[int]:
        """Those at which this task was judged."""
        return list(self.levels) if self.probe else [cell.length for cell in self.cells if cell.task == task]

    def to_json(self) -> dict[str, Any]:
        criteria, probe = self.criteria, self.probe
        return {
            "model": self.model,
            "label": self.label,
            "reference": self.run.header.reference,
            "claimed": self.claimed,
            "rule": criteria.rule,
            "threshold": self.threshold,
            **({"margin": criteria.margin, "floor": criteria.floor} if criteria.rule == "margin" else {}),
            "metric": self.metric,
            "effective": asdict(self.effective),
            "estimate": self.estimate and asdict(self.estimate),
            "estimate_at": {f"{bar:g}": asdict(found) for bar, found in self.curve.at_bars.items()},
            "safe": safe_length(self),
            "auc": self.auc,
            "dip": self.curve.dip and self.curve.dip._asdict(),
            "undecided": self.undecided,
            **outcome_json(self, None),
            "if_doubts_right": self.if_doubts_right and asdict(self.if_doubts_right),
            "weakest_task": self.weakest_task,
            "cut": self.cut and {"certainty": self.cut.certainty, "length": self.cut.length},
            "cut_at": self.cut.tokens if self.cut and self.cut.certainty == "proven" else None,
            "provenance": provenance(self.run),
            **({"error_rate": probe.error_rate} if probe else {}),
            **({"imported": imported.to_json()} if (imported := self.run.header.imported) else {}),
            "tasks": {name: asdict(task) for name, task in self.tasks.items()},
            "lengths": [asdict(n) for n in sorted([*self.lengths, *self.between], key=lambda n: n.length)],
            "cells": [asdict(cell) for cell in self.cells],
            "notes": list(notes(self)),
        }

    def to_pandas(self) -> "DataFrame":
        """One row for each task and length, with scores from 0 to 1."""
        return frame_of(tidy_records(self))

    def _repr_html_(self) -> str:
        return notebook_summary(self)

    def __str__(self) -> str:
        return summary(self)
