"""From one model, or a list of them, to a plan for each. All are checked before any request."""

import logging
import math
from collections import Counter
from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..formats.run_folder import REPORT, read_stored, runs_under, same_server
from ..formats.runs import HEADER, read_header
from ..generators.settings import Settings
from ..models.choosing import ModelLike, name_of
from ..models.secrets import public_url
from ..options.keywords import checked, only
from ..options.table import OPTIONS, RUN_GROUPS, RunOptions
from ..reporting.pairs import SAME_PUZZLES, same_text_in
from ..runner.naming import folder_name
from ..util.errors import InputError
from ..util.logs import speaking_of
from ..util.text import format_dollars, printable
from .plan import Plan

if TYPE_CHECKING:
    from typing_extensions import TypeIs

log = logging.getLogger(__name__)

Models = list[Any] | tuple[Any, ...]
"""Each is a model, or a mapping with `model` and the options that are its own."""

_MOST = 64


@dataclass(frozen=True, slots=True)
class Plans:
    by_label: dict[str, Plan]
    cap: float
    """The dollars for all of them, or infinity. A model's own `max_cost` is a further cap."""
    require: int | None
    basis: str
    """Whether they get the same text, in words."""

    @property
    def several(self) -> bool:
        return len(self.by_label) > 1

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
    """A model that is not in a list is a list of one, whose run is `out` itself."""
    models = model if is_list(model) else [model]
    usual = vars(options or RunOptions())
    shared = {name: value for name, value in keywords.items() if value is not None}
    common = ("max_cost", "require", "same_text", "params")
    given = checked(only(usual | shared, *common), *common)
    shared.pop("same_text", None)
    if not 0 < len(models) <= _MOST:
        raise InputError(f"give from 1 to {_MOST} models")
    if len(models) > 1 and shared.get("label", usual["label"]):
        raise InputError("--label names one run: give each model its own, under `models:` in a --config file")
    if is_list(model) and out and (out.is_file() or (out / HEADER).exists()):
        raise InputError(f"{out} holds other work: several models need a folder of their own for --out")
    own_rows: tuple[str, ...] = ("tokenizer", "calibrate")
    basis = f"{SAME_PUZZLES} For the same text, give --same-text."
    if given.get("same_text"):
        tokenizer = shared.get("tokenizer") or (shared.get("settings") or Settings()).tokenizer
        shared |= {"tokenizer": tokenizer, "calibrate": False, "extra_reserve": {}}
        own_rows, basis = (), same_text_in(tokenizer)
    owns = [_own_options(each, own_rows) for each in models]
    entries: list[dict[str, Any]] = [
        shared | own | {"params": {**given["params"], **own.get("params", {})}} for own in owns
    ]
    folders = [_folder(out, own, entry) for own, entry in zip(owns, entries, strict=True)]
    labels = _labels(entries)
    _refuse_twins(labels, folders)
    plans = Plans({}, given.get("max_cost", math.inf), given.get("require"), basis)
    for label, folder, entry in zip(labels, folders, entries, strict=True):
        if plans.cap < math.inf:
            entry["max_cost"] = min(plans.cap, OPTIONS["max_cost"].checked(entry.get("max_cost", plans.cap)))
        try:
            with speaking_of(label if models[1:] else None):
                place = out / folder if out and is_list(model) else out
                plans.by_label[label] = kind(entry.pop("model"), place, options, entry)
        except InputError as error:
            raise InputError(f"{label}: {error}" if models[1:] else str(error)) from error
    if out and is_list(model):
        _name_those_left_out(out, folders)
    return plans


def _own_options(model: ModelLike | Mapping[str, Any], own_rows: tuple[str, ...]) -> dict[str, Any]:
    if not isinstance(model, Mapping):
        return {"model": model}
    given = {str(name).replace("-", "_"): value for name, value in model.items()}
    if (name := given.pop("model", None)) is None:
        raise InputError("each of the models needs `model`, such as openai/gpt-4o-mini")
    return {"model": name, **checked(given, *RUN_GROUPS, *own_rows)}


def _folder(out: Path | None, own: Mapping[str, Any], entry: Mapping[str, Any]) -> str:
    """Name an entry's folder from the entry alone, so that adding another never moves it.

    Release 0.2 put only what told the entries apart into the name, and its folders are still found.
    """
    if label := entry.get("label"):
        return str(OPTIONS["label"].checked(label))
    name, (effort, server) = name_of(entry["model"]), _marks(entry)
    usual = _joined(name, *_marks(own))
    base = entry.get("api_base") and public_url(entry["api_base"])
    for folder in (
        usual,
        _joined(name, effort, server),
        _joined(name, effort),
        _joined(name, server),
        _joined(name),
    ):
        if out and (out / folder / HEADER).is_file():
            header = read_header(out / folder)
            if (header.model, header.settings.get("reasoning_effort") or "") == (
                name,
                effort,
            ) and same_server(header, base):
                return folder
    return usual


def _labels(entries: list[dict[str, Any]]) -> list[str]:
    """Return the names to show. Entries of one model with no label get one from what tells them apart."""
    names = [name_of(entry["model"]) for entry in entries]
    for name, entry in zip(names, entries, strict=True):
        twins = [_marks(other) for each, other in zip(names, entries, strict=True) if each == name]
        if len(twins) > 1 and not entry.get("label"):
            own = [mark for n, mark in enumerate(_marks(entry)) if len({each[n] for each in twins}) > 1]
            entry["label"] = _joined(name, *own)
    return [entry.get("label") or name for name, entry in zip(names, entries, strict=True)]


def _marks(entry: Mapping[str, Any]) -> tuple[str, str]:
    return entry.get("reasoning_effort", ""), public_url(entry.get("api_base", "")).rpartition("://")[2]


def _joined(name: str, *marks: str) -> str:
    whole = folder_name("-".join([name, *filter(None, marks)]))
    return whole[-80:].strip("-.") if any(marks) else whole


def _refuse_twins(labels: list[str], folders: list[str]) -> None:
    names, places = Counter(labels), Counter([REPORT, *(folder.casefold() for folder in folders)])
    for label, folder in zip(labels, folders, strict=True):
        if names[label] > 1 or places[folder.casefold()] > 1:
            raise InputError(f"two of the models would be called {label}: give each a `label` of its own")


def _name_those_left_out(out: Path, folders: list[str]) -> None:
    for path in (path for path in runs_under(out) if path.name not in folders):
        stored = read_stored(path)
        costs = [attempt.cost for attempt in (*stored.attempts, *stored.calibration.attempts) if attempt.cost]
        log.warning(
            "warning: %s is none of these models' runs, so it is left out of the choice and of --max-cost%s",
            *(printable(str(path)), f" (it cost {format_dollars(sum(costs))})" if costs else ""),
        )
