"""`--config FILE`: flags kept in an experiment file. They become defaults, so the command line wins."""

import argparse
import json
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..options.table import OPTIONS
from ..options.values import switch
from ..util.errors import InputError, unknown_name
from .config_file import read_experiment

_KEYS = {entry.name: entry.key for entry in OPTIONS.values() if entry.repeats}  # as Python names them
_NOT_SETTINGS = {"help", "config", "debug"}


@dataclass(frozen=True, slots=True)
class _ConfigFile:
    path: Path
    text: str

    def where(self, key: str) -> str:
        starts = re.finditer(rf"""(?m)^[ \t]*\[?["']?{re.escape(key)}["']?[ \t]*[]:=.]""", self.text)
        lines = [self.text.count("\n", 0, match.start()) + 1 for match in starts]
        return f"{self.path}, line {' or '.join(map(str, lines))}" if lines else str(self.path)


def apply_config(
    path: Path,
    command: str,
    words: Sequence[str],
    parser: argparse.ArgumentParser,
    commands: Collection[str],
    parser_of: Callable[[str], argparse.ArgumentParser],
) -> None:
    """Keys at the top apply to every command that has such a flag, and those under its name to one."""
    settings, text = read_experiment(path)
    file = _ConfigFile(path, text)
    sections = {key: value for key, value in settings.items() if key in commands and isinstance(value, dict)}
    shared = {key: value for key, value in settings.items() if key not in sections}
    # A slip must show now, not at a later command or never.
    for name, section in sections.items():
        _check_keys(file, section, _flags(parser_of(name)), f"setting of {name},")
    flags = _flags(parser)
    own_only = {_spelling(key) for key in shared} <= flags.keys()  # then no other command is imported
    known = flags.keys() if own_only else {flag for name in commands for flag in _flags(parser_of(name))}
    _check_keys(file, shared, known, "setting")

    typed = {flag for flag, action in flags.items() if _typed(action, words)}
    own = sections.get(command, {})
    chosen: dict[str, Any] = {}
    for layer in (own, shared):
        keys = {_spelling(key): key for key, value in layer.items() if value is not None}
        taken = typed | chosen.keys()
        for name in [name for name in keys if name in flags and name not in chosen]:
            rivals = _rivals(parser, flags[name])
            if clash := rivals & keys.keys():
                raise InputError(f"{file.where(keys[name])}: give either {name} or {min(clash)}, not both")
            if not rivals & taken:
                try:
                    value = layer[keys[name]]
                    chosen[name] = _models(value, flags) if name == "models" else _value(flags[name], value)
                except (ValueError, TypeError, argparse.ArgumentTypeError) as error:
                    raise InputError(f"{file.where(str(keys[name]))}: {name}: {error}") from error
    for name, value in chosen.items():
        _set_default(parser, flags[name], value)


def _spelling(key: object) -> str:
    name = str(key).strip().lstrip("-").lower().replace("-", "_")
    return _KEYS.get(name, name)


def _flags(parser: argparse.ArgumentParser) -> dict[str, argparse.Action]:
    return {action.dest: action for action in parser._actions if action.dest not in _NOT_SETTINGS}


def _check_keys(file: _ConfigFile, layer: Mapping[Any, Any], known: Collection[str], kind: str) -> None:
    seen = set()
    for key in layer:
        if (name := _spelling(key)) not in known:
            raise InputError(f"{file.where(str(key))}: {unknown_name(kind, name[:60], sorted(known))}")
        if name in seen:
            raise InputError(f"{file.where(str(key))}: {name} is set twice; mend it")
        seen.add(name)


def _typed(action: argparse.Action, words: Sequence[str]) -> bool:
    return any(word.partition("=")[0] in action.option_strings for word in words)


def _rivals(parser: argparse.ArgumentParser, action: argparse.Action) -> set[str]:
    groups = (group._group_actions for group in parser._mutually_exclusive_groups)
    return {other.dest for group in groups if action in group for other in group if other is not action}


def _models(value: Any, flags: Mapping[str, argparse.Action]) -> list[Any]:
    """Each a name, or a mapping of flags, which become keywords."""
    names = {entry.key: entry.name for entry in OPTIONS.values()} | {"model": "model"}

    def keywords(entry: Mapping[Any, Any]) -> Iterator[tuple[str, Any]]:
        for key, own in entry.items():
            if (name := _spelling(key)) not in names.keys() & flags.keys():
                raise unknown_name("setting of a model,", name[:60], names.keys() & flags.keys())
            if own is not None:
                yield names[name], _value(flags[name], own)

    entries = value if isinstance(value, list) else [value]
    return [dict(keywords(entry)) if isinstance(entry, dict) else _text(entry) for entry in entries]


def _value(action: argparse.Action, value: Any) -> Any:
    """What the same words on the command line would give."""
    if action.nargs == 0:
        return action.const if switch(str(value)) else action.default
    if isinstance(action, argparse._AppendAction) or action.nargs in ("+", "*"):
        items = value if isinstance(value, list) else [value]
        if isinstance(value, dict) and action.dest in _KEYS.values():
            items = list(_assignments(value, nested=action.dest == "knob"))
        return [_converted(action, _text(item)) for item in items]
    return _converted(action, ",".join(map(_text, value)) if isinstance(value, list) else _text(value))


def _assignments(values: Mapping[Any, Any], *, nested: bool) -> Iterator[str]:
    for name, value in values.items():
        if nested and isinstance(value, dict):
            yield from (f"{name}.{rest}" for rest in _assignments(value, nested=True))
        else:
            yield f"{name}={value if nested and isinstance(value, str) else json.dumps(value)}"


def _text(value: object) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int | float) or "\0" in str(value):
        raise ValueError("write text or a number, in quotes if it has { or :")
    return str(value)


def _converted(action: argparse.Action, text: str) -> Any:
    try:
        value = action.type(text) if callable(action.type) else text
    except ValueError:  # int's and float's: the table's readers raise argparse's own error
        raise ValueError(f"{text[:40]!r} is not a {'whole ' * (action.type is int)}number") from None
    if action.choices and value not in action.choices:
        raise unknown_name("choice", text[:40], map(str, action.choices))
    return value


def _set_default(parser: argparse.ArgumentParser, action: argparse.Action, value: Any) -> None:
    action.default, action.required = value, False
    if not action.option_strings:
        action.nargs = "*" if action.nargs in ("+", "*") else "?"
    for group in parser._mutually_exclusive_groups:
        group.required = group.required and action not in group._group_actions
