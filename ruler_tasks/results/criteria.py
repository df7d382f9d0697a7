"""Hold the choices that turn scores into a verdict."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

from ..formats.ruler import are_rulers_own
from ..generators.registry import select_tasks
from ..options.table import Metric, VerdictOptions, options_from
from ..scorers.crossing import Bar
from ..scorers.intervals import Estimate
from ..scorers.registry import get_scorer
from ..scorers.rules import Judgement, by_margin, by_threshold
from ..util.errors import InputError
from ..util.text import percent

Headline = Metric | Literal["graded"]

RULER_TASKS = frozenset(select_tasks(suite="ruler"))


@dataclass(frozen=True, kw_only=True)
class Criteria(VerdictOptions):
    """The verdict's options, and the bar that follows from them."""

    def metric_of(self, task: str, scorer: str) -> Headline:
        """Return the chosen metric, or else a scorer's graded rule, recall for RULER's tasks, or strict."""
        if self.metric:
            return self.metric
        return "graded" if get_scorer(scorer).grade else "recall" if task in RULER_TASKS else "strict"

    @property
    def is_relative(self) -> bool:
        """Return whether the bar follows from the score at the shortest length."""
        return self.rule == "margin"

    @property
    def bar(self) -> Bar:
        """Return the bar, whose `score` is what the shortest length must reach."""
        return Bar(self.floor, self.margin) if self.is_relative else Bar(self.threshold)

    def bar_after(self, start: float | None) -> float | None:
        """Return what the other lengths must score, given the score at the shortest."""
        if not self.is_relative:
            return self.threshold
        return None if start is None else max(start - self.margin, 0.0)

    def judge(self, scores: Mapping[int, Estimate]) -> dict[int, Judgement]:
        """Hold each length against the bar by itself."""
        first = min(scores)
        return {
            length: by_margin(score, scores[first], self.margin)
            if self.is_relative and length > first
            else by_threshold(score, self.bar.score)
            for length, score in scores.items()
        }

    @property
    def name(self) -> str:
        return "the margin rule" if self.is_relative else "RULER's rule"

    def describe(self, bar: float | None = None) -> str:
        """Word the bar, with what a relative one came to if that is known."""
        if not self.is_relative:
            return f"{100 * self.threshold:g}%"
        outcome = "" if bar is None else f"so {percent(bar)}; "
        return (
            f"within {100 * self.margin:g} points of the shortest length's score "
            f"({outcome}that score must reach {percent(self.floor)})"
        )

    def to_json(self) -> dict[str, Any]:
        return {"rule": self.rule} | (
            {"margin": self.margin, "floor": self.floor} if self.is_relative else {}
        )


def usual_criteria(dataset: Mapping[str, Any]) -> Criteria:
    """Return a dataset's default criteria.

    RULER's own files go by recall, whatever their tasks are called.
    """
    return Criteria(metric="recall" if are_rulers_own(dataset) else None)


def criteria_from(options: Mapping[str, Any], usual: Criteria | None = None) -> Criteria:
    """Check the options. Those not given are as in `usual`."""
    given = options_from(options, "verdict").given("verdict")
    criteria = replace(usual or Criteria(), **given)
    for name in given.keys() & ({"threshold"} if criteria.rule == "margin" else {"margin", "floor"}):
        fix = "give --margin and --floor" if name == "threshold" else "add --rule margin"
        raise InputError(f"--{name} is no part of the {criteria.rule} rule: {fix}")
    return criteria
