"""The flags that choose rows, shared by `generate`, `eval` and `probe`."""

import argparse
import json
import os
import re
from dataclasses import fields
from pathlib import Path
from typing import Any

from ..generators.settings import Knob, Settings
from ..util.errors import InputError
from ..util.files import read_text


def add_data_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("rows")
    which = group.add_mutually_exclusive_group()
    which.add_argument("--tasks", metavar="A,B", help="task names (see `ruler-tasks tasks`)")
    which.add_argument("--suite", metavar="S", help="core (default), ruler, hard or memory")
    add = group.add_argument
    add("--lengths", metavar="4k,128k", help="4k is 4,096 and 128000 is exact; auto follows --claimed")
    add("--samples", type=int, metavar="N", help="rows for each task and length (and depth, with --depths)")
    add("--tokenizer", metavar="T", help="tiktoken encoding, Hugging Face name or tokenizer.json")
    add("--seed", type=int, metavar="N", help="default 0")
    add("--depths", type=_depths, metavar="0,50,100", help="a grid of depths (default: evenly spread)")
    add("--reserve", type=int, metavar="N", help="tokens kept free for the reply and the chat template")
    add("--haystack", metavar="PATH|hf:ID", help="your own text (file, folder or dataset), notes or noise")
    add("--repeat-haystack", action="store_true", default=None, help="repeat text that is too short")
    add("--needle", metavar="TEXT", help="your own needle sentence, with {value} and optionally {key}")
    add("--question", metavar="TEXT", help="the question that goes with --needle")
    add("--answer", metavar="TEXT", help="the right answer, for a --needle without {value}")
    add("--template", type=_template, metavar="TEXT|FILE", help="the prompt, with {context} and {question}")
    add(
        "--qa-source",
        metavar="PATH",
        help="questions in SQuAD's or HotpotQA's JSON format (or one of each: A,B)",
    )
    add("--questions-per-context", type=int, metavar="N", help="share contexts, so prompt caching applies")
    add("--knob", action="append", default=[], metavar="TASK.NAME=VALUE", help="such as vt.hops=8")


def settings_given(args: argparse.Namespace) -> dict[str, Any]:
    """The fields of `Settings` that the user set."""
    flags = {field.name: getattr(args, field.name, None) for field in fields(Settings)}
    given = {name: value for name, value in flags.items() if value is not None}
    knobs: dict[str, dict[str, Knob]] = {}
    for text in args.knob:
        match = re.fullmatch(r"([\w-]+)\.(\w+)=(.+)", text)
        if not match:
            raise InputError(f"--knob {text!r} is not TASK.NAME=VALUE: write it like vt.hops=8")
        knobs.setdefault(match[1], {})[match[2]] = _knob_value(match[3])
    return {**given, "knobs": knobs} if knobs else given


def _knob_value(text: str) -> Knob:
    try:
        value = json.loads(text)
    except ValueError:
        return text
    return value if isinstance(value, int | float) else text


def _depths(text: str) -> tuple[float, ...]:
    try:
        return tuple(float(part.strip().rstrip("%")) for part in text.split(",") if part.strip())
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a list of numbers such as 0,50,100") from None


def _template(text: str) -> str:
    return read_text(Path(text)).strip() if "{" not in text and os.path.isfile(text) else text  # noqa: PTH113


def add_worker_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--workers", type=int, metavar="N", help="processes (default: all cores for big jobs)"
    )
    parser.add_argument("--scheduler", metavar="ADDRESS", help="do the work on this Dask cluster")


def parse_shard(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d{1,9})/(\d{1,9})", text.strip())
    if not match or int(match[1]) >= int(match[2]):
        raise argparse.ArgumentTypeError(f"{text!r} is not a shard: they count from 0, so write 0/4 to 3/4")
    return int(match[1]), int(match[2])
