"""`ruler-tasks eval` generates, runs, scores and reports in one go."""

import argparse
import json
import logging
from typing import TYPE_CHECKING, Any

from ..options.table import OPTIONS
from ..util.errors import InputError, WorkError
from .flags import Flags, add_model_flags, given
from .verdict import (
    add_strictness_flag,
    add_verdict_flags,
    check_verdict_flags,
    hold_to_completion,
    hold_to_requirement,
    is_strict,
    print_verdict,
)

if TYPE_CHECKING:
    from ..api.measuring import Comparison
    from ..api.plans.plan import Plan
    from ..reporting.gate import Gate

log = logging.getLogger(__name__)

USAGE = "--model M [options]"
ABOUT = """\
Measure how long a context a model can use, and compare that with the window
that it claims. This writes rows (prompts with known answers) at several
lengths, sends them, prints a verdict and writes report.html.

examples:
  ruler-tasks eval --model openai/gpt-6-luna --dry-run
  ruler-tasks eval --model openai/gpt-6-luna --lengths 8k,32k,128k --max-cost 10 --out luna
  ruler-tasks eval --model openai/gpt-6-luna --like luna --out this-week"""


def configure(flags: Flags) -> None:
    add_evaluation_flags(flags)
    flags.add_options(workers="processes that generate the rows")
    flags.add_options("like", "detect", "max_kl")
    add_strictness_flag(flags)


def execute(args: argparse.Namespace) -> int:
    from ..api.plans.full_run import FullRun

    if args.fail_on_regression and not args.like:
        raise InputError("--fail-on-regression needs the earlier run: add --like RUN")
    return measure_and_print(FullRun, args)


def add_evaluation_flags(flags: Flags, **helps: str) -> None:
    add_model_flags(flags, several=True)
    flags.add_options("selection", "rows", "several", "calibrate", **helps)
    add_verdict_flags(flags)


def measure_and_print(kind: "type[Plan]", args: argparse.Namespace) -> int:
    from ..api.measuring import dry_run, measure
    from ..api.naming import default_folder

    check_verdict_flags(args)
    if args.models:
        model, out = [_under_typed_flags(entry, args) for entry in args.models], args.out or "runs/comparison"
    else:
        model, out = args.model, args.out or default_folder(args.label or args.model, args.api_base)
    if args.dry_run:
        bill = dry_run(kind, model, out, None, given(args))
        print(json.dumps(bill.to_json(), indent=2) if args.json else bill)
        return 0
    result = measure(kind, model, out, None, given(args))
    log.info("the report is in %s", result.report)
    if gate := result.leaderboard.gate:
        return _print_comparison(result, gate, args)
    alone = not args.models or (len(args.models) == 1 and not args.json)  # a list stays a list for scripts
    print_verdict(next(iter(result.scores.values())) if alone else result.leaderboard, args)
    if args.require:
        hold_to_requirement(result.leaderboard, args)
    else:
        hold_to_completion(result.scores, result.errors)
    return 0


def _print_comparison(result: "Comparison", gate: "Gate", args: argparse.Namespace) -> int:
    from ..reporting.leaderboard import compare

    [score] = result.scores.values()
    if args.json:
        print(json.dumps(score.to_json() | {"comparison": gate.to_json()}, indent=2))
    else:
        print(score.to_text(details=args.details), gate, sep="\n\n")
    if gate.regressed or (is_strict(args) and gate.outcome != "pass"):
        raise WorkError(gate.verdict)
    if args.require:
        hold_to_requirement(compare(score, at=args.require), args)
    elif gate.incomplete or result.errors:
        hold_to_completion(result.scores, result.errors)
    return 0


def _under_typed_flags(entry: Any, args: argparse.Namespace) -> Any:
    """Return an entry of `models` without the options that the command line sets, since that wins."""
    if not isinstance(entry, dict):
        return entry
    typed = {name for name in entry.keys() & OPTIONS.keys() if OPTIONS[name].flag in args.typed}
    if clashes := typed & {"api_base", "reasoning_effort", "label"}:
        raise InputError(
            f"{OPTIONS[min(clashes)].flag} is on the command line, and {entry['model']} has its own under "
            "`models:`. It tells the models apart, so remove one of the two"
        )
    # An entry's own cap is a further one, and its parameters give way one by one.
    kept = {name: value for name, value in entry.items() if name not in typed - {"max_cost"}}
    if "params" in typed:
        kept["params"] = [*entry["params"], *args.param[-args.typed.count("--param") :]]
    return kept
