"""From a list of models to one plan for each, all checked before any request."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..formats.run_folder import REPORT
from ..formats.runs import HEADER
from ..generators.settings import Settings
from ..models.choosing import ModelLike, name_of
from ..models.secrets import public_url
from ..options.keywords import checked, only
from ..options.table import OPTIONS, RUN_GROUPS, RunOptions
from ..reporting.pairs import SAME_PUZZLES, same_text_in
from ..runner.naming import folder_name
from ..util.errors import InputError
from ..util.logs import speaking_of
from .plan import Plan, make_plan

if TYPE_CHECKING:
    from typing_extensions import TypeIs

Models = list[Any] | tuple[Any, ...]
"""Each a model, or a mapping with `model` and the options that are its own."""

_MOST = 64


@dataclass(frozen=True, slots=True)
class Plans:
    by_label: dict[str, Plan]
    cap: float | None
    """On all of them. A model's own `max_cost` is a further one."""
    require: int | None
    basis: str
    """Whether they get the same text, in words."""


def are_several(model: object) -> "TypeIs[Models]":
    return isinstance(model, list | tuple)


def make_plans(
    models: Models,
    out: Path | None,
    options: RunOptions | None,
    keywords: Mapping[str, Any],
    *,
    probing: bool,
) -> Plans:
    usual = vars(options or RunOptions())
    shared = {name: value for name, value in keywords.items() if value is not None}
    common = ("max_cost", "require", "same_text")
    given = checked(only(usual | shared, *common), *common)
    cap, require = given.get("max_cost"), given.get("require")
    shared.pop("same_text", None)
    if not 0 < len(models) <= _MOST:
        raise InputError(f"give from 1 to {_MOST} models")
    if len(models) > 1 and shared.get("label", usual["label"]):
        raise InputError("--label names one run: give each model its own, under `models:` in a --config file")
    if out and (out.is_file() or (out / HEADER).exists()):
        raise InputError(f"{out} holds other work: several models need a folder of their own for --out")
    own_rows: tuple[str, ...] = ("tokenizer", "calibrate")
    basis = f"{SAME_PUZZLES} For the same text, give --same-text."
    if given.get("same_text"):
        tokenizer = shared.get("tokenizer") or (shared.get("settings") or Settings()).tokenizer
        shared |= {"tokenizer": tokenizer, "calibrate": False, "extra_reserve": {}}
        own_rows, basis = (), same_text_in(tokenizer)
    entries = [shared | _entry(model, own_rows) for model in models]
    # They are compared at the required length, so each needs rows there. A probe adds it by itself.
    plan_of = partial(make_plan, probing=probing, also_length=0 if probing else require or 0)
    plans = {}
    for (label, folder), entry in zip(_labels(entries), entries, strict=True):
        if cap is not None:
            entry["max_cost"] = min(cap, OPTIONS["max_cost"].checked(entry.get("max_cost", cap)))
        try:
            with speaking_of(label):
                plans[label] = plan_of(entry.pop("model"), out and out / folder, options, entry)
        except InputError as error:
            raise InputError(f"{label}: {error}") from error
    return Plans(plans, cap, require, basis)


def _entry(model: ModelLike | Mapping[str, Any], own_rows: tuple[str, ...]) -> dict[str, Any]:
    if not isinstance(model, Mapping):
        return {"model": model}
    given = {str(name).replace("-", "_"): value for name, value in model.items()}
    if (name := given.pop("model", None)) is None:
        raise InputError("each of the models needs `model`, such as openai/gpt-4o-mini")
    return {"model": name, **checked(given, *RUN_GROUPS, *own_rows)}


def _labels(entries: list[dict[str, Any]]) -> list[tuple[str, str]]:
    """Each entry's name and folder. Entries of one model with no label get one from what tells them apart."""
    names = [name_of(entry["model"]) for entry in entries]
    for name, entry in zip(names, entries, strict=True):
        twins = [other for each, other in zip(names, entries, strict=True) if each == name]
        if len(twins) > 1 and not entry.get("label"):
            marks = [_marks(other) for other in twins]
            own = [mark for n, mark in enumerate(_marks(entry)) if len({each[n] for each in marks}) > 1]
            entry["label"] = folder_name("-".join([name, *filter(None, own)]))[-80:].strip("-.")
    found = [
        (e.get("label") or name, e.get("label") or folder_name(name))
        for name, e in zip(names, entries, strict=True)
    ]
    folders = Counter([REPORT, *(folder.casefold() for _, folder in found)])
    for label, folder in found:
        if folders[folder.casefold()] > 1:
            raise InputError(f"two of the models would be called {label}: give each a `label` of its own")
    return found


def _marks(entry: Mapping[str, Any]) -> tuple[str, str]:
    return entry.get("reasoning_effort", ""), public_url(entry.get("api_base", "")).rpartition("://")[2]
