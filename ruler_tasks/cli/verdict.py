"""Print a verdict, and turn it into the exit code."""

import argparse
import json
from collections.abc import Mapping
from typing import TYPE_CHECKING

from ..util.errors import InputError, WorkError
from ..util.lengths import format_length
from .flags import Flags, add_details_flag

if TYPE_CHECKING:
    from ..reporting.leaderboard import Leaderboard
    from ..results.score import Score


def add_verdict_flags(flags: Flags) -> None:
    flags.add_options("verdict", "require")
    sure = "with --require: exit 1 on `probably` too, so that only 95%% confidence passes"
    flags.add("--sure", "verdict", action="store_true", help=sure)
    flags.add("--json", "verdict", action="store_true", help="print every figure as JSON")
    add_details_flag(flags)


def check_verdict_flags(args: argparse.Namespace) -> None:
    if args.sure and args.require is None:
        raise InputError("--sure says how strictly a length is required: add --require LENGTH")


def print_verdict(result: "Score | Leaderboard", args: argparse.Namespace) -> None:
    print(json.dumps(result.to_json(), indent=2) if args.json else result.to_text(details=args.details))


def hold_to_requirement(board: "Leaderboard", args: argparse.Namespace) -> None:
    """Raise unless the grades meet `--require`. Nothing else about a run changes that exit code."""
    if (decision := board.decision) and not decision.is_met(sure=args.sure):
        grades = (f"{each.name}: {each.grade}" for each in decision.standings)
        errors = (f"{run.label}: {run.error}" for run in board.runs if run.error)
        how = " with 95% confidence" if args.sure else ""
        reasons = "; ".join([*grades, *errors])
        raise WorkError(f"the required {format_length(args.require)} is not met{how} ({reasons})")


def hold_to_completion(scores: Mapping[str, "Score"], errors: Mapping[str, str]) -> None:
    """Raise if any run ended before it had its answer."""
    problems = {label: errors.get(label) or _shortfall(score) for label, score in scores.items()}
    if reasons := [
        f"{label}: {text}" if len(scores) > 1 else text for label, text in problems.items() if text
    ]:
        raise WorkError("; ".join(reasons))


def _shortfall(score: "Score") -> str | None:
    from ..runner.summary import shortfall

    if not score.probe:
        return shortfall(score.run)
    if not score.undecided:
        return None
    if score.rule_length.limited_by == "budget":
        return f"undecided when {score.run.header.cap_name} ran out. Raise it, and the same command continues"
    return f"undecided: {shortfall(score.run) or 'a length reached its most rows (--samples)'}"


def add_strictness_flag(flags: Flags) -> None:
    text = "exit 1 if the run is worse than the earlier one, or has too few replies to tell"
    flags.add("--fail-on-regression", "baseline", action="store_true", help=text)


def is_strict(args: argparse.Namespace) -> bool:
    """Return whether anything but a pass against the baseline exits 1. A limit implies that."""
    return args.fail_on_regression or args.detect is not None or args.max_kl is not None
