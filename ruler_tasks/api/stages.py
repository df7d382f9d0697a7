"""Sort the keywords of `evaluate` and `probe` by the stage that each is for."""

from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any, cast

from ..generators.settings import Settings
from ..options.table import RunOptions
from ..results.criteria import ScoreOptions, criteria_from
from ..util.errors import unknown_name

_GROUPS = (
    {field.name for field in fields(Settings)},
    {field.name for field in fields(RunOptions)} - {"shard"},
    set(ScoreOptions.__annotations__),
)


def by_stage(
    given: Mapping[str, Any], options: RunOptions | None
) -> tuple[dict[str, Any], RunOptions, ScoreOptions]:
    """Those for rows, for requests and for scoring."""
    known = sorted(name for group in _GROUPS for name in group)
    for name in given.keys() - known:
        raise unknown_name("option", name, known)
    rows, running, rest = ({name: given[name] for name in given if name in group} for group in _GROUPS)
    scoring = cast(ScoreOptions, rest)
    criteria_from(scoring)  # a slip here must not wait until the money is spent
    return rows, replace(options or RunOptions(), **running), scoring
