"""Check keywords against the table, make records of them, and compare recorded ones."""

import json
from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

from ..generators.settings import OWN_DIGEST, Settings
from ..util.errors import unknown_name
from ..util.text import format_setting
from .option import Option
from .table import OPTIONS, RUN_GROUPS, RunOptions


def options_in(*wanted: str) -> list[Option]:
    """Return the options that `wanted` names, either directly or by their group."""
    return [entry for entry in OPTIONS.values() if entry.group in wanted or entry.name in wanted]


def checked(given: Mapping[str, Any], *wanted: str) -> dict[str, Any]:
    """Return the checked values that are not `None`. A name that is not `wanted` is refused."""
    known = [entry.name for entry in options_in(*wanted)]
    if unknown := given.keys() - known:
        raise unknown_name("option", min(unknown), known)
    return {name: OPTIONS[name].checked(value) for name, value in given.items() if value is not None}


def only(given: Mapping[str, Any], *wanted: str) -> dict[str, Any]:
    return {entry.name: given[entry.name] for entry in options_in(*wanted) if entry.name in given}


def run_options(options: RunOptions | None, given: Mapping[str, Any]) -> RunOptions:
    checked(given, *RUN_GROUPS, "shard")
    return replace(options or RunOptions(), **given)


def row_settings(settings: Settings | None, given: Mapping[str, Any]) -> Settings:
    return Settings(**checked({**vars(settings or Settings()), **given}, "rows"))


def changes(old: Mapping[str, Any], new: Mapping[str, Any]) -> dict[str, tuple[Any, Any]]:
    """Return the old and new value of each setting that differs.

    One that a record lacks is at its default. The digest of the user's files is no setting.
    """
    usual = asdict(Settings()) | asdict(RunOptions())
    usual, old, new = json.loads(json.dumps([usual, old, new]))  # tuples and keys as a file has them
    pairs = {
        name: (old.get(name, usual.get(name)), new.get(name, usual.get(name))) for name in {**old, **new}
    }
    return {name: pair for name, pair in pairs.items() if pair[0] != pair[1] and name != OWN_DIGEST}


def describe_changes(old: Mapping[str, Any], new: Mapping[str, Any]) -> str:
    return ", ".join(
        f"{name} was {format_setting(was)} and is now {format_setting(now)}"
        for name, (was, now) in list(changes(old, new).items())[:3]
    )
