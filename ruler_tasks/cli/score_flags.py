"""The flags that turn scores into a verdict, shared by every command that gives one."""

import argparse
import json
from typing import TYPE_CHECKING

from ..util.errors import WorkError
from ..util.lengths import format_length, parse_length

if TYPE_CHECKING:
    from ..results.criteria import ScoreOptions
    from ..results.result import Score


def add_rule_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("verdict").add_argument
    add("--metric", choices=("recall", "strict"), help="default: recall for RULER's tasks, strict for others")
    add("--rule", choices=("threshold", "margin"), help="a fixed bar (default), or the model's own start")
    add("--threshold", type=_share, metavar="X", help="the fixed bar (default 0.856, RULER's)")
    add("--margin", type=_share, metavar="X", help="the drop that the margin rule allows (default 0.05)")
    add("--floor", type=_share, metavar="X", help="the margin rule's least starting score (default 0.5)")


def add_score_flags(parser: argparse.ArgumentParser) -> None:
    add_rule_flags(parser)
    parser.add_argument(
        "--require", metavar="64k", help="exit 1 unless the effective length is at least this"
    )
    parser.add_argument("--json", action="store_true", help="print JSON instead of the table")


def add_claimed_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--claimed", metavar="N", help="the claimed window (default: as the run recorded it)")


def score_options(args: argparse.Namespace) -> "ScoreOptions":
    from ..results.criteria import ScoreOptions

    if getattr(args, "require", None) is not None:
        parse_length(args.require)
    return ScoreOptions(
        metric=args.metric, rule=args.rule, threshold=args.threshold, margin=args.margin, floor=args.floor
    )


def print_score(score: "Score", args: argparse.Namespace) -> int:
    from ..results.wording import bracket

    print(json.dumps(score.to_json(), indent=2) if args.json else score)
    if args.require is not None and (score.effective.length or 0) < (required := parse_length(args.require)):
        raise WorkError(f"the required {format_length(required)} is not met: {bracket(score)}")
    return 0


def _share(text: str) -> float:
    try:
        return round(float(text.rstrip("% ")) / 100, 12) if text.rstrip().endswith("%") else float(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a score such as 0.85 or 85%") from None
