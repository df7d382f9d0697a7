"""From a list of models to one plan for each, all checked before any request."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..formats.run_folder import REPORT
from ..formats.runs import HEADER
from ..generators.settings import Settings
from ..models.choosing import ModelLike, name_of
from ..models.secrets import public_url
from ..options.keywords import checked
from ..options.table import RUN_GROUPS, RunOptions
from ..runner.naming import folder_name
from ..util.errors import InputError
from ..util.logs import speaking_of
from .plan import Plan, make_plan

if TYPE_CHECKING:
    from typing_extensions import TypeIs

Models = list[Any] | tuple[Any, ...]
"""Each a model, or a mapping with `model` and the options that are its own."""

_MOST = 64


def are_several(model: object) -> "TypeIs[Models]":
    return isinstance(model, list | tuple)


def make_plans(
    models: Models,
    out: Path | None,
    options: RunOptions | None,
    keywords: Mapping[str, Any],
    *,
    probing: bool,
) -> tuple[dict[str, Plan], float | None]:
    """By label, and the cap on all. A model's own `max_cost` is a further one."""
    usual = vars(options or RunOptions())
    shared = {name: value for name, value in keywords.items() if value is not None}
    cap = checked({"max_cost": shared.get("max_cost", usual["max_cost"])}, "cost").get("max_cost")
    if not 0 < len(models) <= _MOST:
        raise InputError(f"give from 1 to {_MOST} models")
    if len(models) > 1 and shared.get("label", usual["label"]):
        raise InputError("--label names one run: give each model its own, under `models:` in a --config file")
    if out and (out.is_file() or (out / HEADER).exists()):
        raise InputError(f"{out} holds other work: several models need a folder of their own for --out")
    if checked({"same_text": shared.pop("same_text", None)}, "same_text").get("same_text"):
        tokenizer = shared.get("tokenizer") or (shared.get("settings") or Settings()).tokenizer
        shared |= {"tokenizer": tokenizer, "calibrate": False, "extra_reserve": {}}
        own_rows: tuple[str, ...] = ()
    else:
        own_rows = ("tokenizer", "calibrate")
    entries = [shared | _entry(model, own_rows) for model in models]
    plans = {}
    for (label, folder), entry in zip(_labels(entries), entries, strict=True):
        if cap is not None:
            entry["max_cost"] = min(cap, float(entry.get("max_cost", cap)))
        try:
            with speaking_of(label):
                plans[label] = make_plan(
                    entry.pop("model"), out and out / folder, options, entry, probing=probing
                )
        except InputError as error:
            raise InputError(f"{label}: {error}") from error
    return plans, cap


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
