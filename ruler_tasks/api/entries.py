"""Make a plan for each model of a command. All are checked before any request is sent."""

import math
from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..formats.runs import HEADER
from ..generators.settings import Settings
from ..models.choosing import ModelLike
from ..options.keywords import checked, only
from ..options.table import DEFAULT_CAP, OPTIONS, RUN_GROUPS, RunOptions
from ..reporting.pairs import SAME_PUZZLES, same_text_in
from ..util.errors import InputError
from ..util.logs import speaking_of
from .naming import assign_labels, refuse_twins, subfolder_of, warn_of_other_runs
from .plans.plan import Plan

if TYPE_CHECKING:
    from typing_extensions import TypeIs


Models = list[Any] | tuple[Any, ...]
"""Each entry is a model, or a mapping with `model` and the options that apply to it alone."""

_MAX_MODELS = 64
_FOR_ALL = ("max_cost", "require", "same_text", "params")


@dataclass(frozen=True, slots=True)
class Plans:
    by_label: dict[str, Plan]
    cap: float
    """All the models together may spend this many dollars. An entry's `max_cost` is a further cap."""
    require: int | None
    basis: str
    """This sentence says whether the models get the same text."""

    @property
    def several(self) -> bool:
        return len(self.by_label) > 1

    @property
    def by_default(self) -> list[Plan]:
        """Return the plans that share the default cap."""
        return [plan for plan in self.by_label.values() if plan.model.has_default_cap]

    def speaking_of(self, label: str) -> AbstractContextManager[None]:
        return speaking_of(label if self.several else None)


def is_list(model: object) -> "TypeIs[Models]":
    return isinstance(model, list | tuple)


def make_plans(
    kind: type[Plan],
    model: ModelLike | Models,
    out: Path | None,
    options: RunOptions | None,
    keywords: Mapping[str, Any],
) -> Plans:
    """Return the plans. A model that is not in a list is a list of one, whose run is `out` itself."""
    models = model if is_list(model) else [model]
    shared = {name: value for name, value in keywords.items() if value is not None}
    with_options = vars(options or RunOptions()) | shared
    for_all = checked(only(with_options, *_FOR_ALL), *_FOR_ALL)
    _check_models(models, with_options["label"], out if is_list(model) else None)

    shared.pop("same_text", None)
    row_options: tuple[str, ...] = ("tokenizer", "calibrate")
    basis = f"{SAME_PUZZLES} For the same text, give --same-text."
    if for_all.get("same_text"):
        tokenizer = shared.get("tokenizer") or (shared.get("settings") or Settings()).tokenizer
        shared |= {"tokenizer": tokenizer, "calibrate": False, "extra_reserve": {}}
        row_options, basis = (), same_text_in(tokenizer)

    overrides = [_overrides_of(each, row_options) for each in models]
    entries: list[dict[str, Any]] = [
        shared | each | {"params": {**for_all["params"], **each.get("params", {})}} for each in overrides
    ]
    folders = [subfolder_of(out, *pair) for pair in zip(overrides, entries, strict=True)]
    labels = assign_labels(entries)
    refuse_twins(labels, folders)

    cap, several, plans = for_all.get("max_cost", math.inf), len(models) > 1, {}
    for label, folder, entry in zip(labels, folders, entries, strict=True):
        if "max_cost" in for_all:
            entry["max_cost"] = min(cap, OPTIONS["max_cost"].checked(entry.get("max_cost", cap)))
        try:
            with speaking_of(label if several else None):
                run_folder = out / folder if out and is_list(model) else out
                plans[label] = kind(entry.pop("model"), run_folder, options, entry)
        except InputError as error:
            raise InputError(f"{label}: {error}" if several else str(error)) from error
    if out and is_list(model):
        warn_of_other_runs(out, folders)
    if any(plan.model.has_default_cap for plan in plans.values()):  # one for all that have none of their own
        own = (plan.model.options.max_cost or 0 for plan in plans.values() if plan.model.price)
        cap = DEFAULT_CAP + sum(own)
    return Plans(plans, cap, for_all.get("require"), basis)


def _check_models(models: Models, label: str | None, parent: Path | None) -> None:
    if not 0 < len(models) <= _MAX_MODELS:
        raise InputError(f"give from 1 to {_MAX_MODELS} models")
    if len(models) > 1 and label:
        raise InputError("--label names one run: give each model its own, under `models:` in a --config file")
    if parent and (parent.is_file() or (parent / HEADER).exists()):
        raise InputError(f"{parent} holds other work: several models need a folder of their own for --out")


def _overrides_of(model: ModelLike | Mapping[str, Any], row_options: tuple[str, ...]) -> dict[str, Any]:
    """Return an entry's model, and the options that it sets for that model alone."""
    if not isinstance(model, Mapping):
        return {"model": model}
    given = {str(name).replace("-", "_"): value for name, value in model.items()}
    if (name := given.pop("model", None)) is None:
        raise InputError("each of the models needs `model`, such as openai/gpt-6-luna")
    return {"model": name, **checked(given, *RUN_GROUPS, *row_options)}
