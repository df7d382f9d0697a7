"""Make a plan for each model of a command. All are checked before any request is sent."""

import math
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..formats.runs import HEADER
from ..models.choosing import ModelLike
from ..options.table import DEFAULT_CAP, MEASURING, RUN_GROUPS, Options, options_from
from ..reporting.pairs import SAME_PUZZLES, same_text_in
from ..util.errors import InputError
from ..util.files import StrPath, local_path
from ..util.logs import speaking_of
from .naming import Entry, refuse_twins, subfolder_of, warn_of_other_runs, with_labels
from .plans.plan import Plan

if TYPE_CHECKING:
    from typing_extensions import TypeIs


Models = list[Any] | tuple[Any, ...]
"""Each entry is a model, or a mapping with `model` and the options that apply to it alone."""

_MAX_MODELS = 64


@dataclass(frozen=True, slots=True)
class Plans:
    by_label: dict[str, Plan]
    cap: float
    """The dollars for all the models together. An entry's `max_cost` is a further cap."""
    require: int | None
    basis: str
    """A sentence on whether the models get the same text."""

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
    kind: Callable[[ModelLike, Path | None, Options], Plan],
    model: ModelLike | Models,
    out: StrPath | None,
    options: Options,
) -> Plans:
    """Return the plans. A model that is not in a list is a list of one, whose run is `out` itself."""
    models, home = model if is_list(model) else [model], None if out is None else local_path(out)
    parent = home if is_list(model) else None
    _check_models(models, options.label, parent)
    basis = f"{SAME_PUZZLES} For the same text, give --same-text."
    if options.same_text:
        options = options.choosing({"tokenizer": options.tokenizer, "calibrate": False}, *MEASURING)
        basis = same_text_in(options.tokenizer)

    entries = with_labels([_entry(each, options) for each in models])
    folders = [subfolder_of(parent, entry) for entry in entries]
    refuse_twins([entry.label for entry in entries], folders)
    plans, several = {}, len(models) > 1
    for entry, folder in zip(entries, folders, strict=True):
        try:
            with speaking_of(entry.label if several else None):
                plans[entry.label] = kind(entry.model, parent / folder if parent else home, entry.options)
        except InputError as error:
            raise InputError(f"{entry.label}: {error}" if several else str(error)) from error
    if parent:
        warn_of_other_runs(parent, folders)
    cap = math.inf if options.max_cost is None else options.max_cost
    if any(plan.model.has_default_cap for plan in plans.values()):  # one for all that have none of their own
        cap = DEFAULT_CAP + sum(plan.options.max_cost or 0 for plan in plans.values() if plan.model.price)
    return Plans(plans, cap, options.require, basis)


def _check_models(models: Models, label: str | None, parent: Path | None) -> None:
    if not 0 < len(models) <= _MAX_MODELS:
        raise InputError(f"give from 1 to {_MAX_MODELS} models")
    if len(models) > 1 and label:
        raise InputError("--label names one run: give each model its own, under `models:` in a --config file")
    if parent and (parent.is_file() or (parent / HEADER).exists()):
        raise InputError(f"{parent} holds other work: several models need a folder of their own for --out")


def _entry(model: ModelLike | Mapping[str, Any], shared: Options) -> Entry:
    """Return a model with its own options on top of those for all."""
    given = model if isinstance(model, Mapping) else {"model": model}
    given = {str(name).replace("-", "_"): value for name, value in given.items()}
    if (name := given.pop("model", None)) is None:
        raise InputError("each of the models needs `model`, such as openai/gpt-6-luna")
    allowed = (*RUN_GROUPS, *(() if shared.same_text else ("tokenizer", "calibrate")))
    own, options = options_from(given, *allowed), shared.choosing(given, *allowed)
    caps = (cap for cap in (shared.max_cost, own.max_cost) if cap is not None)
    options = replace(options, params={**shared.params, **own.params}, max_cost=min(caps, default=None))
    return Entry(name, options, own)
