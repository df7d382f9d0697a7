"""Name the models of a command, and the folders of their runs."""

import logging
import re
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ..formats.run_folder import REPORT, read_stored, runs_under, same_server
from ..formats.runs import HEADER, read_header
from ..models.choosing import ModelLike, name_of
from ..models.secrets import public_url
from ..options.table import Options
from ..util.errors import InputError
from ..util.text import format_dollars, printable

log = logging.getLogger(__name__)


class Entry(NamedTuple):
    """One model of a command."""

    model: ModelLike
    options: Options
    own: Options
    """The options that were given for it alone."""

    @property
    def label(self) -> str:
        return self.options.label or name_of(self.model)


def default_folder(name: str, api_base: str | None) -> Path:
    """Return `runs/NAME`, unless that holds a run of another server."""
    base = api_base and public_url(api_base)
    plain = Path("runs", _folder_name(name))
    by_server = plain.with_name(f"{plain.name}-at-{_folder_name((base or 'provider').rpartition('://')[2])}")
    header = read_stored(plain).header
    if not by_server.exists() and (header is None or same_server(header, base)):
        return plain
    log.info("%s is another server's run, so this one is in %s. --out names either", plain, by_server)
    return by_server


def subfolder_of(out: Path | None, entry: Entry) -> str:
    """Name the folder of one of several models from its entry alone, so that adding another never moves it.

    Release 0.2 put only what told the entries apart into the name, and its folders are still found.
    """
    if "label" in entry.options.chosen:
        return entry.label
    name, (effort, server) = name_of(entry.model), _effort_and_server(entry.options)
    wanted = _joined(name, *_effort_and_server(entry.own))
    older = (_joined(name, effort, server), _joined(name, effort), _joined(name, server), _joined(name))
    base = entry.options.api_base and public_url(entry.options.api_base)
    for folder in (wanted, *older):
        if out and (out / folder / HEADER).is_file():
            header = read_header(out / folder)
            same_effort = (header.settings.get("reasoning_effort") or "") == effort
            if header.model == name and same_effort and same_server(header, base):
                return folder
    return wanted


def with_labels(entries: list[Entry]) -> list[Entry]:
    """Give entries of one model that have no label one, made of what tells them apart."""

    def labelled(entry: Entry) -> Entry:
        name = name_of(entry.model)
        twins = [_effort_and_server(other.options) for other in entries if name_of(other.model) == name]
        if len(twins) == 1 or entry.options.label:
            return entry
        parts = enumerate(_effort_and_server(entry.options))
        label = _joined(name, *(part for n, part in parts if len({twin[n] for twin in twins}) > 1))
        return entry._replace(options=replace(entry.options, label=label))

    return list(map(labelled, entries))


def refuse_twins(labels: list[str], folders: list[str]) -> None:
    names, places = Counter(labels), Counter([REPORT, *(folder.casefold() for folder in folders)])
    for label, folder in zip(labels, folders, strict=True):
        if names[label] > 1 or places[folder.casefold()] > 1:
            raise InputError(f"two of the models would be called {label}: give each a `label` of its own")


def warn_of_other_runs(out: Path, folders: list[str]) -> None:
    for path in (path for path in runs_under(out) if path.name not in folders):
        stored = read_stored(path)
        costs = [attempt.cost for attempt in (*stored.attempts, *stored.calibration.attempts) if attempt.cost]
        log.warning(
            "warning: %s is none of these models' runs, so it is left out of the choice and of --max-cost%s",
            *(printable(str(path)), f" (it cost {format_dollars(sum(costs))})" if costs else ""),
        )


def _effort_and_server(options: Options) -> tuple[str, str]:
    return options.reasoning_effort or "", public_url(options.api_base or "").rpartition("://")[2]


def _joined(name: str, *parts: str) -> str:
    whole = _folder_name("-".join([name, *filter(None, parts)]))
    return whole[-80:].strip("-.") if any(parts) else whole


def _folder_name(name: str) -> str:
    return re.sub(r"[^\w.-]+", "-", name).strip("-.")
