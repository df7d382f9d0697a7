"""Print a verdict, and hold it to --require."""

import argparse
import json
from typing import TYPE_CHECKING

from ..util.errors import InputError, WorkError
from ..util.lengths import format_length, parse_length
from .flags import add_options

if TYPE_CHECKING:
    from ..results.result import Score


def add_verdict_flags(parser: argparse.ArgumentParser) -> None:
    add_options(parser, "verdict")
    add = parser.add_argument
    add("--require", type=_length, metavar="64k", help="exit 1 unless the effective length is at least this")
    add("--json", action="store_true", help="print JSON instead of the table")


def print_score(score: "Score", args: argparse.Namespace) -> int:
    from ..results.wording import bracket

    print(json.dumps(score.to_json(), indent=2) if args.json else score)
    if args.require is not None and (score.effective.length or 0) < args.require:
        raise WorkError(f"the required {format_length(args.require)} is not met: {bracket(score)}")
    return 0


def _length(text: str) -> int:
    try:
        return parse_length(text)
    except InputError as error:
        raise argparse.ArgumentTypeError(str(error)) from error
