"""The choices that turn scores into a verdict."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, TypedDict

from ..formats.ruler import are_rulers_own
from ..generators.registry import select_tasks
from ..options.keywords import checked
from ..scorers.registry import get_scorer
from ..scorers.rules import FLOOR, MARGIN, RULER_THRESHOLD
from ..util.errors import InputError

Metric = Literal["recall", "strict"]
Headline = Metric | Literal["graded"]
Rule = Literal["threshold", "margin"]

RULER_TASKS = frozenset(select_tasks(suite="ruler"))


class ScoreOptions(TypedDict, total=False):
    """The fields of `Criteria`, as the public calls take them by keyword. `None` is the default."""

    metric: Metric | None
    rule: Rule | None
    threshold: float | None
    margin: float | None
    floor: float | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Criteria:
    metric: Metric | None = None
    """By default recall for RULER's 13 tasks, a scorer's own graded rule if it has one, and else strict."""
    rule: Rule = "threshold"
    threshold: float = RULER_THRESHOLD
    margin: float = MARGIN
    floor: float = FLOOR

    def metric_of(self, task: str, scorer: str) -> Headline:
        if self.metric:
            return self.metric
        return "graded" if get_scorer(scorer).grade else "recall" if task in RULER_TASKS else "strict"


def usual_criteria(dataset: Mapping[str, Any]) -> Criteria:
    """By a dataset's settings. RULER's own files go by recall, whatever their tasks are called."""
    return Criteria(metric="recall" if are_rulers_own(dataset) else None)


def criteria_from(options: ScoreOptions, usual: Criteria | None = None) -> Criteria:
    """Check the options. Those not given are as in `usual`."""
    given = checked(options, "verdict")
    criteria = replace(usual or Criteria(), **given)
    for name in given.keys() & ({"threshold"} if criteria.rule == "margin" else {"margin", "floor"}):
        fix = "give --margin and --floor" if name == "threshold" else "add --rule margin"
        raise InputError(f"--{name} is no part of the {criteria.rule} rule: {fix}")
    return criteria
