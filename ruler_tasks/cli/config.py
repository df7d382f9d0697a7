"""Read flags from a `--config` file. They become defaults, so the command line wins."""

import argparse
import json
import re
import tomllib
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from ..options.table import OPTIONS
from ..options.values import switch
from ..util.errors import InputError, unknown_name
from ..util.textfiles import read_text
from .flags import COMMANDS, Flag

_MAX_BYTES = 200_000
_KEYS = {entry.flag[2:].replace("-", "_"): entry.name for entry in OPTIONS.values() if entry.repeats}
"""A flag that repeats also goes by its plural, as in Python."""


@dataclass(frozen=True, slots=True)
class _ConfigFile:
    path: Path
    text: str

    def where(self, key: str) -> str:
        starts = re.finditer(rf"""(?m)^[ \t]*\[?["']?{re.escape(key)}["']?[ \t]*[]:=.]""", self.text)
        lines = [self.text.count("\n", 0, match.start()) + 1 for match in starts]
        return f"{self.path}, line {' or '.join(map(str, lines))}" if lines else str(self.path)

    def settings(self) -> dict[str, Any]:
        path, is_toml = self.path, self.path.suffix.lower() == ".toml"
        try:
            settings = tomllib.loads(self.text) if is_toml else _as_written(yaml.compose(self.text), set())
        except yaml.MarkedYAMLError as error:
            # Not the library's message, which quotes the line: it may hold a key.
            line = getattr(error.problem_mark or error.context_mark, "line", 0) + 1
            raise InputError(f"{path}, line {line}: {error.problem}; mend it") from error
        except tomllib.TOMLDecodeError as error:
            raise InputError(f"{path} is not valid TOML: {error}; mend it") from error
        except (yaml.YAMLError, ValueError, RecursionError) as error:
            raise InputError(f"{path} cannot be read ({type(error).__name__}): mend it") from error
        if not isinstance(settings, dict) or not settings:
            example = 'lengths = "4k,16k"' if is_toml else "lengths: 4k,16k"
            raise InputError(f"{path} holds no settings: write one a line, such as {example}")
        return settings


def _as_written(node: Any, seen: set[int], in_params: bool = False) -> Any:
    """Return YAML with its values as text, as flags have them: `safe_load` would make 7 of `007`."""

    def refuse(problem: str, at: Any) -> Exception:
        return yaml.MarkedYAMLError(problem=problem, problem_mark=at.start_mark)

    if id(node) in seen or (node and "python" in node.tag):  # a few aliases can stand for gigabytes
        raise refuse("an alias or a tag; write the value out", node)
    seen.add(id(node))
    if isinstance(node, yaml.SequenceNode):
        return [_as_written(item, seen, in_params) for item in node.value]
    if isinstance(node, yaml.MappingNode):
        mapping = {}
        for key, value in node.value:
            if (name := str(key.value)) in mapping:
                raise refuse(f"{name} is set twice", key)
            if value.value == "" and not value.style:  # as a script leaves it when a variable is not set
                raise refuse(f"{name} has no value (text with {{ goes in quotes)", key)
            mapping[name] = _as_written(value, seen, in_params or _spelling(name) == "params")
        return mapping
    if node is None or node.tag.endswith(":null"):
        return None
    with suppress(ValueError):
        if in_params and not node.style:
            return json.loads(node.value.lower() if node.tag.endswith(":bool") else node.value)
    return node.value


def read_config(path: Path, command: str, words: Sequence[str]) -> dict[str, Any]:
    """Return the values that a file gives to the flags of a command, whose command line is `words`.

    Keys at the top apply to every command that has such a flag, and those under its name to one.
    """
    if path.suffix.lower() not in (".yaml", ".yml", ".toml"):
        raise InputError(f"{path} is not an experiment file: its name must end in .yaml or .toml")
    if path.is_file() and path.stat().st_size > _MAX_BYTES:
        raise InputError(f"{path} is over {_MAX_BYTES:,} bytes: keep long text in a file of its own")
    file = _ConfigFile(path, read_text(path))
    settings = file.settings()
    sections = {key: value for key, value in settings.items() if key in COMMANDS and isinstance(value, dict)}
    shared = {key: value for key, value in settings.items() if key not in sections}
    flags = _flags(command)
    # A slip must show now, not at a later command or never.
    for name, section in sections.items():
        _check_keys(file, section, _flags(name), f"setting of {name},")
    _check_keys(file, shared, {flag for name in COMMANDS for flag in _flags(name)}, "setting")

    on_the_line = {word.partition("=")[0] for word in words if word.startswith("--")}
    typed = {key for key, flag in flags.items() if flag.name in on_the_line}
    for_command = dict(_values_in(file, sections.get(command, {}), flags, typed))
    others = {key: value for key, value in shared.items() if _spelling(key) not in for_command}
    values = for_command | dict(_values_in(file, others, flags, typed | for_command.keys()))
    return {flags[name].key: value for name, value in values.items()}


def _values_in(
    file: _ConfigFile, layer: Mapping[Any, Any], flags: Mapping[str, Flag], taken: set[str]
) -> Iterator[tuple[str, Any]]:
    """Yield each flag that one part of the file sets, unless a flag that excludes it is already `taken`."""
    keys = {_spelling(key): key for key, value in layer.items() if value is not None}
    for name in (name for name in keys if name in flags):
        one_of, value = flags[name].one_of, layer[keys[name]]
        rivals = {key for key, flag in flags.items() if one_of and flag.one_of == one_of} - {name}
        if clash := rivals & keys.keys():
            raise InputError(f"{file.where(keys[name])}: give either {name} or {min(clash)}, not both")
        if rivals & taken:
            continue
        try:
            yield name, _models(value, flags) if name == "models" else _value(flags[name], value)
        except (ValueError, TypeError, argparse.ArgumentTypeError) as error:
            raise InputError(f"{file.where(str(keys[name]))}: {name}: {error}") from error


def _spelling(key: object) -> str:
    name = str(key).strip().lstrip("-").lower().replace("-", "_")
    return _KEYS.get(name, name)


def _flags(command: str) -> dict[str, Flag]:
    return {_name_of(flag): flag for flag in COMMANDS[command].flags}


def _name_of(flag: Flag) -> str:
    return "no_calibrate" if flag.key == "calibrate" else flag.key


def _check_keys(file: _ConfigFile, layer: Mapping[Any, Any], known: Collection[str], kind: str) -> None:
    seen = set()
    for key in layer:
        if (name := _spelling(key)) not in known:
            raise InputError(f"{file.where(str(key))}: {unknown_name(kind, name[:60], sorted(known))}")
        if name in seen:
            raise InputError(f"{file.where(str(key))}: {name} is set twice; mend it")
        seen.add(name)


def _models(value: Any, flags: Mapping[str, Flag]) -> list[Any]:
    """Return each model as its name, or as a mapping whose flags have become keywords."""
    names = {name: flag.key for name, flag in flags.items() if flag.key in (*OPTIONS, "model")}

    def keywords(entry: Mapping[Any, Any]) -> Iterator[tuple[str, Any]]:
        for key, setting in entry.items():
            if (name := _spelling(key)) not in names:
                raise unknown_name("setting of a model,", name[:60], names)
            if setting is not None:
                yield names[name], _value(flags[name], setting)

    entries = value if isinstance(value, list) else [value]
    return [dict(keywords(entry)) if isinstance(entry, dict) else _text(entry) for entry in entries]


def _value(flag: Flag, value: Any) -> Any:
    """Return what the same words on the command line would give."""
    action = flag.form.get("action")
    if action == "store_true":
        return switch(str(value))
    if action == "store_const":
        return flag.form["const"] if switch(str(value)) else None
    if action == "append" or flag.form.get("nargs") in ("+", "*"):
        items = value if isinstance(value, list) else [value]
        if isinstance(value, dict) and flag.key in _KEYS.values():
            items = list(_assignments(value, nested=flag.key == "knobs"))
        return [_converted(flag, _text(item)) for item in items]
    return _converted(flag, ",".join(map(_text, value)) if isinstance(value, list) else _text(value))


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


def _converted(flag: Flag, text: str) -> Any:
    read, choices = flag.form.get("type", str), flag.form.get("choices")
    try:
        value = read(text)
    except ValueError:  # int's and float's: the table's readers raise argparse's own error
        raise ValueError(f"{text[:40]!r} is not a {'whole number' if read is int else 'number'}") from None
    if choices and value not in choices:
        raise unknown_name("choice", text[:40], map(str, choices))
    return value
