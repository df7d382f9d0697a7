"""`ruler-tasks eval`: generate, run, score and report in one go."""

import argparse
import logging
import re
from typing import Any

from ..util.errors import WorkError
from .data_flags import add_data_flags, settings_given
from .run_flags import add_run_flags, options_given
from .score_flags import add_score_flags, print_score, score_options

log = logging.getLogger(__name__)


def configure(parser: argparse.ArgumentParser) -> None:
    add_evaluation_flags(parser)
    parser.add_argument("--workers", type=int, metavar="N", help="processes that generate the rows")


def execute(args: argparse.Namespace) -> int:
    from ..api.evaluation import estimate_evaluation, evaluate
    from ..runner.summary import shortfall

    args.out = output_folder(args)
    arguments = evaluation_arguments(args)
    if args.dry_run:
        print(estimate_evaluation(args.model, args.out, **arguments))
        return 0
    result = evaluate(args.model, args.out, workers=args.workers, **arguments)
    log.info("the report is in %s", result.report)
    code = print_score(result.score, args)
    if reason := shortfall(result.run):
        raise WorkError(reason)
    return code


def add_evaluation_flags(parser: argparse.ArgumentParser) -> None:
    add_run_flags(parser)
    add_data_flags(parser)
    add_score_flags(parser)
    parser.add_argument(
        "--no-calibrate", action="store_true", help="size rows by --tokenizer, not by the provider's counts"
    )


def output_folder(args: argparse.Namespace) -> str:
    return str(args.out or "runs/" + re.sub(r"[^\w.-]+", "-", args.model).strip("-."))


def evaluation_arguments(args: argparse.Namespace) -> dict[str, Any]:
    return {
        "tasks": args.tasks,
        "suite": args.suite,
        "lengths": args.lengths,
        "samples": args.samples,
        "calibrate": not args.no_calibrate,
        "options": options_given(args),
        **settings_given(args),
        **score_options(args),
    }
