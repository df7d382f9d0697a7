"""Hold a command's flags as records, which argparse and the config file both read."""

import argparse
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from ..options.keywords import options_in
from ..options.option import Option
from ..options.table import OPTIONS, RUN_GROUPS

_TITLES = {
    "selection": "how rows are made",
    "part": "how rows are made",
    "prompt": "prompt and sampling",
    "rows": "how rows are made",
    "shard": "work",
    "several": "model",
    "gate": "verdict",
    "memory": None,
    "diagnosis": None,
    "replay": "baseline",
}
# What most people need. These open each command's help, and the rest follow by topic.
_COMMON = {
    *("--model", "--models", "--api-base", "--claimed", "--out", "--dry-run", "--max-cost"),
    *("--suite", "--tasks", "--lengths", "--require", "--at", "--details"),
}


@dataclass(frozen=True, slots=True)
class Flag:
    name: str
    """It is spelt as it is typed, or is a bare word for a positional argument."""
    topic: str | None
    one_of: str | None
    """Flags that have this in common exclude each other. If they are `required`, one of them is."""
    form: Mapping[str, Any]
    """These are the keywords of argparse's `add_argument`."""

    @property
    def key(self) -> str:
        """Return its name in a config file, and among the parsed arguments."""
        return str(self.form.get("dest") or self.name.lstrip("-").replace("-", "_"))


class Flags:
    def __init__(self) -> None:
        self._by_name: dict[str, Flag] = {}

    def __iter__(self) -> Iterator[Flag]:
        return iter(self._by_name.values())

    def add(self, name: str, topic: str | None = None, *, one_of: str | None = None, **form: Any) -> None:
        """Add a flag, or replace the one of that name."""
        self._by_name[name] = Flag(name, topic, one_of, form)

    def add_options(self, *wanted: str, **helps: str) -> None:
        """Add the table's options by group or by name. A keyword adds one with this command's own help."""
        for entry in (entry for entry in options_in(*wanted, *helps) if entry.help):
            form: dict[str, Any] = {"metavar": entry.metavar, "type": _reader(entry)}
            if entry.metavar is None:
                form = {"action": "store_const", "const": not entry.flag.startswith("--no-")}
            elif entry.repeats:
                form = {"metavar": entry.metavar, "action": "append"}
            elif entry.metavar.startswith("["):
                form |= {"metavar": entry.metavar.strip("[]"), "nargs": "?", "const": 2}
            one_of = "tasks" if entry.name in ("tasks", "suite") else None
            self.add(entry.flag, entry.group, one_of=one_of, help=helps.get(entry.name, entry.help), **form)

    def add_to(self, parser: argparse.ArgumentParser, configured: Mapping[str, Any]) -> None:
        """Give the flags to argparse. Those that a config file has `configured` are no longer required."""
        topics: dict[str, Any] = {}
        exclusive: dict[str, Any] = {}
        for flag in self:
            form = dict(flag.form)
            group: Any = parser
            if flag.name not in _COMMON and (title := flag.topic and _TITLES.get(flag.topic, flag.topic)):
                group = topics[title] = topics.get(title) or parser.add_argument_group(title)
            if flag.key in configured:
                form["default"] = configured[flag.key]
                form.pop("required", None)
                if not flag.name.startswith("-"):
                    form["nargs"] = "*" if form.get("nargs") in ("+", "*") else "?"
            if flag.one_of:
                is_set = any(other.key in configured for other in self if other.one_of == flag.one_of)
                required = form.pop("required", False) and not is_set
                if flag.one_of not in exclusive:
                    exclusive[flag.one_of] = group.add_mutually_exclusive_group(required=required)
                group = exclusive[flag.one_of]
            group.add_argument(flag.name, **form)


def add_details_flag(flags: Flags) -> None:
    flags.add("--details", "verdict", action="store_true", help="also print every other figure and note")


class _OneMoreModel(argparse.Action):
    """Store the first `--model` as `model`, and from the second on store them all as `models`."""

    def __call__(self, parser: Any, args: Any, value: Any, option_string: str | None = None) -> None:
        args.typed_models = [*getattr(args, "typed_models", []), value]
        args.model, args.models = value, args.typed_models if len(args.typed_models) > 1 else None


def add_model_flags(flags: Flags, *, several: bool = False) -> None:
    names = "a litellm name such as openai/gpt-6-luna, or local/NAME for a Hugging Face model"
    if several:
        add = partial(flags.add, one_of="models", required=True, metavar="M")
        add("--model", action=_OneMoreModel, help=f"{names}; repeat it to compare several")
        add("--models", nargs="+", help="several models; in a --config file, with options of their own")
    else:
        flags.add("--model", required=True, metavar="M", help=names)
    default = " (default: under runs/)" if several else ""
    flags.add(
        "--out", metavar="DIR", help=f"the folder for the replies; the same command resumes there{default}"
    )
    flags.add("--dry-run", action="store_true", help="show requests, tokens and dollars, and send nothing")
    flags.add_options(*RUN_GROUPS)


def given(args: argparse.Namespace, *wanted: str) -> dict[str, Any]:
    """Return the options that the user set, as keywords: those `wanted`, or else all."""
    entries = options_in(*wanted) if wanted else OPTIONS.values()
    return {e.name: value for e in entries if (value := getattr(args, e.key, None)) is not None}


def _reader(entry: Option) -> Callable[[str], Any]:
    def read(text: str) -> Any:
        try:
            return entry.read(text)
        except ValueError as error:  # argparse would print its own words, and the value
            raise argparse.ArgumentTypeError(str(error)) from error

    return read
