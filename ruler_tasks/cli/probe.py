"""`ruler-tasks probe`: find the effective length with the fewest tokens."""

import argparse
import json
import logging
from typing import Any

from ..util.errors import WorkError
from .eval import add_evaluation_flags, evaluation_arguments, output_folder
from .score_flags import print_score

log = logging.getLogger(__name__)


def configure(parser: argparse.ArgumentParser) -> None:
    add_evaluation_flags(parser)
    group = parser.add_argument_group(
        "sequential test", "Here --samples is the most rows for a task and length."
    )
    add = group.add_argument
    add(
        "--refine",
        type=int,
        nargs="?",
        const=2,
        default=0,
        metavar="N",
        help="halve the last gap N times (2)",
    )
    add("--error-rate", type=float, metavar="X", help="for a length 3 points from the bar (default 0.15)")


def execute(args: argparse.Namespace) -> int:
    from ..api.probing import estimate_probe, probe
    from ..reporting.page import REPORT
    from ..runner.summary import shortfall

    arguments: dict[str, Any] = {**evaluation_arguments(args), "refine": args.refine}
    if args.error_rate is not None:
        arguments["error_rate"] = args.error_rate
    if args.dry_run:
        forecast = estimate_probe(args.model, **arguments)
        print(json.dumps(forecast.to_json(), indent=2) if args.json else forecast)
        return 0
    result = probe(args.model, output_folder(args), **arguments)
    log.info("the report is in %s", result.run.path / REPORT)
    code = print_score(result, args)
    if result.undecided:
        limit = result.effective.limited_by
        reason = (
            "--max-cost ended first: raise it, and the same command continues" if limit == "budget" else None
        )
        raise WorkError(
            f"undecided: {reason or shortfall(result.run) or 'a length reached its most rows (--samples)'}"
        )
    return code
