"""Print a verdict, and hold it to --require."""

import argparse
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from ..util.errors import OverBudgetError, WorkError
from ..util.lengths import format_length
from .flags import add_options

if TYPE_CHECKING:
    from ..api.side_by_side import Comparison
    from ..results.result import Score


def add_verdict_flags(parser: argparse.ArgumentParser) -> None:
    add_options(parser, "verdict", "require")
    parser.add_argument("--json", action="store_true", help="print JSON instead of the table")


def print_score(score: "Score", args: argparse.Namespace, shortfall: str | None = None) -> int:
    from ..results.outcome import outcome_json

    if args.require and not args.json:
        from ..reporting.leaderboard import compare

        if decision := compare(score, at=args.require).decision:
            print(" ".join(decision.alone).strip(), end="\n\n")
    print(json.dumps(score.to_json() | outcome_json(score, args.require), indent=2) if args.json else score)
    if problem := _unmet(score, args.require) or shortfall:
        raise WorkError(problem)
    return 0


def print_comparison(
    result: "Comparison", args: argparse.Namespace, shortfall: Callable[["Score"], str | None]
) -> int:
    """It fails if the same command for any one of the models would."""
    print(json.dumps(result.to_json(), indent=2) if args.json else result)
    problems = (
        (label, result.errors.get(label) or _unmet(score, args.require) or shortfall(score))
        for label, score in result.scores.items()
    )
    if found := [f"{label}: {problem}" for label, problem in problems if problem]:
        raise WorkError("; ".join(found))
    return 0


@contextmanager
def json_on_failure(args: argparse.Namespace) -> Iterator[None]:
    """A script that asked for JSON gets some even from a run that stopped with no score."""
    try:
        yield
    except WorkError as error:
        if args.json:
            outcome = "undecided" if isinstance(error, OverBudgetError) else "error"
            print(json.dumps({"model": args.model, "outcome": outcome, "error": str(error)}, indent=2))
        raise


def _unmet(score: "Score", required: int | None) -> str | None:
    from ..results.wording import bracket

    if required is None or score.effective.outcome_at(required) == "pass":
        return None
    return f"the required {format_length(required)} is not met: {bracket(score)}"
