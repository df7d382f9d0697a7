"""`ruler-tasks eval`: generate, run, score and report in one go."""

import argparse
import logging

from ..util.errors import WorkError
from .flags import add_model_flags, add_options, given
from .verdict import add_verdict_flags, print_score

log = logging.getLogger(__name__)


def configure(parser: argparse.ArgumentParser) -> None:
    add_evaluation_flags(parser)
    add_options(parser, workers="processes that generate the rows")


def execute(args: argparse.Namespace) -> int:
    from ..api.evaluation import estimate_evaluation, evaluate
    from ..runner.summary import shortfall

    args.out = output_folder(args)
    if args.dry_run:
        print(estimate_evaluation(args.model, args.out, **given(args)))
        return 0
    result = evaluate(args.model, args.out, **given(args))
    log.info("the report is in %s", result.report)
    code = print_score(result.score, args)
    if reason := shortfall(result.run):
        raise WorkError(reason)
    return code


def add_evaluation_flags(parser: argparse.ArgumentParser) -> None:
    add_model_flags(parser)
    add_options(parser, "selection", "rows", "calibrate")
    add_verdict_flags(parser)


def output_folder(args: argparse.Namespace) -> str:
    from ..runner.naming import usual_folder

    return str(args.out or usual_folder(args.label or args.model, args.api_base))
