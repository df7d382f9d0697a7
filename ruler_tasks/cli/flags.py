"""Flags from the table of options, and their values as keywords."""

import argparse
from collections.abc import Callable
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
    "replay": "baseline",
}
# What most people need. These open each command's help, and the rest follow by topic.
_COMMON = {
    *("--model", "--models", "--api-base", "--claimed", "--out", "--dry-run", "--max-cost"),
    *("--suite", "--tasks", "--lengths", "--require", "--at", "--details"),
}


def add_flag(parser: argparse.ArgumentParser, topic: str, flag: str, **form: Any) -> None:
    _group(parser, topic, flag).add_argument(flag, **form)


def add_details_flag(parser: argparse.ArgumentParser) -> None:
    add_flag(
        parser, "verdict", "--details", action="store_true", help="also print every other figure and note"
    )


def add_options(parser: argparse.ArgumentParser, *wanted: str, **helps: str) -> None:
    """By the names of groups or options. A keyword adds one option with the help that this command needs."""
    rivals = None
    for entry in (entry for entry in options_in(*wanted, *helps) if entry.help):
        group: Any = _group(parser, entry.group, entry.flag)
        if entry.name in ("tasks", "suite"):
            group = rivals = rivals or group.add_mutually_exclusive_group()
        form: dict[str, Any] = {"metavar": entry.metavar, "type": _reader(entry)}
        if entry.metavar is None:
            form = {"action": "store_const", "const": not entry.flag.startswith("--no-")}
        elif entry.repeats:
            form = {"metavar": entry.metavar, "action": "append"}
        elif entry.metavar.startswith("["):
            form |= {"metavar": entry.metavar.strip("[]"), "nargs": "?", "const": 2}
        group.add_argument(entry.flag, help=helps.get(entry.name, entry.help), **form)


class _OneMoreModel(argparse.Action):
    """The first is `model`, and from the second on all are `models`."""

    def __call__(self, parser: Any, args: Any, value: Any, option_string: str | None = None) -> None:
        args.typed_models = [*getattr(args, "typed_models", []), value]
        args.model, args.models = value, args.typed_models if args.typed_models[1:] else None


def add_model_flags(parser: argparse.ArgumentParser, *, several: bool = False) -> None:
    names = "a litellm name such as openai/gpt-4o-mini, or local/NAME for a Hugging Face model"
    if several:
        one_of = parser.add_mutually_exclusive_group(required=True).add_argument
        one_of("--model", action=_OneMoreModel, metavar="M", help=f"{names}; repeat it to compare several")
        one_of(
            "--models",
            nargs="+",
            metavar="M",
            help="several models; in a --config file, with options of their own",
        )
    else:
        parser.add_argument("--model", required=True, metavar="M", help=names)
    default = " (default: under runs/)" if several else ""
    parser.add_argument(
        "--out", metavar="DIR", help=f"the folder for the replies; the same command resumes there{default}"
    )
    parser.add_argument(
        "--dry-run", action="store_true", help="show requests, tokens and dollars, and send nothing"
    )
    add_options(parser, *RUN_GROUPS)


def given(args: argparse.Namespace, *wanted: str) -> dict[str, Any]:
    """The options that the user set, as keywords: those `wanted`, or else all."""
    entries = options_in(*wanted) if wanted else OPTIONS.values()
    return {e.name: value for e in entries if (value := getattr(args, e.key, None)) is not None}


def _group(parser: argparse.ArgumentParser, topic: str, flag: str) -> Any:
    if flag in _COMMON:
        return parser
    title = _TITLES.get(topic, topic)
    return next((g for g in parser._action_groups if g.title == title), None) or parser.add_argument_group(
        title
    )


def _reader(entry: Option) -> Callable[[str], Any]:
    def read(text: str) -> Any:
        try:
            return entry.read(text)
        except ValueError as error:  # argparse would print its own words, and the value
            raise argparse.ArgumentTypeError(str(error)) from error

    return read
