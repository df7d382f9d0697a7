"""The choices that turn scores into a verdict."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal, TypedDict, get_args

from ..scorers.rules import FLOOR, MARGIN, RULER_THRESHOLD
from ..util.errors import InputError, unknown_name

Metric = Literal["recall", "strict"]
Rule = Literal["threshold", "margin"]

RULER_TASKS = frozenset(
    [f"niah_{kind}_{number}" for kind in ("single", "multikey") for number in (1, 2, 3)]
    + ["niah_multivalue", "niah_multiquery", "vt", "cwe", "fwe", "qa_1", "qa_2"]
)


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
    """By default recall for RULER's 13 tasks, and strict for all others."""
    rule: Rule = "threshold"
    threshold: float = RULER_THRESHOLD
    margin: float = MARGIN
    floor: float = FLOOR

    def metric_of(self, task: str) -> Metric:
        return self.metric or ("recall" if task in RULER_TASKS else "strict")


def usual_criteria(dataset: Mapping[str, Any]) -> Criteria:
    """By a dataset's settings. RULER's own files go by recall, whatever their tasks are called."""
    return Criteria(metric="recall" if dataset.get("source") == "RULER" else None)


def criteria_from(options: ScoreOptions, usual: Criteria | None = None) -> Criteria:
    """Check the options. Those not given are as in `usual`."""
    given = {name: value for name, value in options.items() if value is not None}
    for name, value in given.items():
        if name not in ScoreOptions.__annotations__:
            raise unknown_name("option", name, ScoreOptions.__annotations__)
        if name in ("metric", "rule"):
            choices = get_args(Metric if name == "metric" else Rule)
            if value not in choices:
                raise unknown_name(name, str(value), choices)
        elif not (isinstance(value, int | float) and 0 <= value <= 1):
            raise InputError(f"--{name} is a score from 0 to 1, not {value}: write it like 0.85 or 85%")
    criteria = replace(usual or Criteria(), **given)  # type: ignore[arg-type]
    for name in given.keys() & ({"threshold"} if criteria.rule == "margin" else {"margin", "floor"}):
        fix = "give --margin and --floor" if name == "threshold" else "add --rule margin"
        raise InputError(f"--{name} is no part of the {criteria.rule} rule: {fix}")
    return criteria


def listed_window(model: str) -> int | None:
    """The window in litellm's table, read from its file because importing litellm takes seconds."""
    spec = find_spec("litellm")
    path = Path(spec.origin if spec and spec.origin else "").with_name(
        "model_prices_and_context_window_backup.json"
    )
    table = json.loads(path.read_bytes()) if path.is_file() else {}
    provider, _, name = model.partition("/")
    entry = table.get(model) or table.get(name, {})
    if model not in table and entry.get("litellm_provider") != provider:
        return None
    window = entry.get("max_input_tokens")
    return window if isinstance(window, int) and window > 0 else None
