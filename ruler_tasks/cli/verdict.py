"""Print a verdict, and hold it to --require."""

import argparse
import json
from collections.abc import Mapping
from typing import TYPE_CHECKING

from ..util.errors import WorkError
from ..util.lengths import format_length
from .flags import add_options

if TYPE_CHECKING:
    from ..results.result import Score


def add_verdict_flags(parser: argparse.ArgumentParser) -> None:
    add_options(parser, "verdict", "require")
    parser.add_argument("--json", action="store_true", help="print JSON instead of the table")


def print_verdict(
    scores: Mapping[str, "Score"],
    args: argparse.Namespace,
    *,
    as_list: bool = False,
    errors: Mapping[str, str] | None = None,
) -> int:
    from ..reporting.leaderboard import compare
    from ..results.outcome import outcome_json

    board, first = compare(scores.values(), at=args.require), next(iter(scores.values()))
    if as_list:
        print(json.dumps(board.to_json(), indent=2) if args.json else board)
    else:
        if args.require and not args.json and (decision := board.decision):
            print(" ".join(decision.alone).strip(), end="\n\n")
        print(
            json.dumps(first.to_json() | outcome_json(first, args.require), indent=2) if args.json else first
        )
    problems = {
        label: (errors or {}).get(label)
        or _unmet(score, args.require)
        or (errors is not None and _shortfall(score))
        for label, score in scores.items()
    }
    if found := [
        f"{label}: {problem}" if as_list else problem for label, problem in problems.items() if problem
    ]:
        raise WorkError("; ".join(found))
    return 0


def _shortfall(score: "Score") -> str | None:
    from ..runner.summary import shortfall

    if not score.probe:
        return shortfall(score.run)
    if not score.undecided:
        return None
    if score.effective.limited_by == "budget":
        return f"undecided when {score.run.header.cap_name} ran out. Raise it, and the same command continues"
    return f"undecided: {shortfall(score.run) or 'a length reached its most rows (--samples)'}"


def _unmet(score: "Score", required: int | None) -> str | None:
    from ..results.wording import bracket

    if required is None or score.effective.outcome_at(required) == "pass":
        return None
    return f"the required {format_length(required)} is not met: {bracket(score)}"
