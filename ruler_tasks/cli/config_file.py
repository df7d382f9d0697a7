"""Read an experiment file, YAML or TOML, into plain values."""

import re
import tomllib
from pathlib import Path
from typing import Any

import yaml

from ..util.errors import InputError
from ..util.files import read_text

_MAX_BYTES = 200_000
# tomllib needs memory for the square of the number of a key's parts.
_DEEP_KEY = re.compile(r"""(?<![\w-])(?:(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+\.[ \t]*+){32}""")


class _Number(float):
    """It prints as it was written, since `1.10` may be an answer."""

    text: str

    def __str__(self) -> str:
        return self.text


class _Loader(yaml.SafeLoader):
    """Only what JSON would read as a number is one: `007`, `no` and `2024-01-05` stay text."""

    yaml_implicit_resolvers: dict[Any, Any] = {}  # noqa: RUF012

    def compose_node(self, parent: Any, index: Any) -> Any:
        if self.check_event(yaml.AliasEvent):  # a few lines of them can stand for gigabytes
            raise _fault("an alias; write the value out", self.peek_event().start_mark)
        return super().compose_node(parent, index)

    def construct_number(self, node: Any) -> _Number:
        number = _Number(self.construct_yaml_float(node))
        number.text = node.value
        return number

    def construct_mapping(self, node: Any, deep: bool = False) -> dict[Any, Any]:
        mapping = super().construct_mapping(node, deep)
        names = [str(key.value) for key, _ in node.value]
        if len(mapping) < len(names):
            key = next((k for n, (k, _) in enumerate(node.value) if names[n] in names[:n]), node.value[0][0])
            raise _fault(f"{key.value} is set twice", key.start_mark)
        for key, value in node.value:
            if value.value == "" and value.style is None:  # as a script leaves it when a variable is not set
                raise _fault(f"{key.value} has no value (text with {{ goes in quotes)", key.start_mark)
        return mapping


_Loader.add_constructor("tag:yaml.org,2002:float", _Loader.construct_number)
for _tag, _pattern in {
    "null": "|~|null|Null|NULL",
    "bool": "true|True|TRUE|false|False|FALSE",
    "int": r"-?(0|[1-9][0-9]*)",
    "float": r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?",
}.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(f"^({_pattern})$"), None)


def _fault(problem: str, mark: Any) -> Exception:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=mark)


def read_experiment(path: Path) -> tuple[dict[str, Any], str]:
    """Return the settings and the file's text."""
    kind = {".yaml": "YAML", ".yml": "YAML", ".toml": "TOML"}.get(path.suffix.lower())
    if not kind:
        raise InputError(f"{path} is not an experiment file: its name must end in .yaml or .toml")
    if path.is_file() and path.stat().st_size > _MAX_BYTES:
        raise InputError(f"{path} is over {_MAX_BYTES:,} bytes: keep long text in a file of its own")
    text = read_text(path)
    if kind == "TOML" and _DEEP_KEY.search(text):
        raise InputError(f"{path} has a key of over 32 parts: no setting has more than four")
    try:
        settings = tomllib.loads(text) if kind == "TOML" else yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        # Not the library's message, which quotes the line: it may hold a key.
        mark = error.problem_mark or error.context_mark
        raise InputError(f"{path}, line {mark.line + 1 if mark else 1}: {error.problem}; mend it") from error
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}; mend it") from error
    except (yaml.YAMLError, ValueError, LookupError, AttributeError, RecursionError) as error:
        raise InputError(f"{path} is not valid {kind} ({type(error).__name__}): mend it") from error
    if not isinstance(settings, dict) or not settings:
        example = 'lengths = "4k,16k"' if kind == "TOML" else "lengths: 4k,16k"
        raise InputError(f"{path} holds no settings: write one a line, such as {example}")
    return settings, text
