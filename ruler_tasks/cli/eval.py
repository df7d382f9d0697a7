"""`ruler-tasks eval`: generate, run, score and report in one go."""

import argparse
import logging
from typing import Any

from .flags import add_model_flags, add_options, given
from .verdict import add_verdict_flags, json_on_failure, print_comparison, print_score

log = logging.getLogger(__name__)

USAGE = "--model M [options]"
ABOUT = """\
Measure how long a context a model can use, and compare that with the window
that it claims. This writes rows (prompts with known answers) at several
lengths, sends them, prints a verdict and writes report.html.

examples:
  ruler-tasks eval --model openai/gpt-4o-mini --dry-run
  ruler-tasks eval --model openai/gpt-4o-mini --max-cost 10 --out mini"""


def configure(parser: argparse.ArgumentParser) -> None:
    add_evaluation_flags(parser)
    add_options(parser, workers="processes that generate the rows")


def execute(args: argparse.Namespace) -> int:
    from ..api.evaluation import estimate_evaluation, evaluate
    from ..runner.summary import shortfall

    model, out = models_and_folder(args)
    if args.dry_run:
        print(estimate_evaluation(model, out, **given(args)))
        return 0
    with json_on_failure(args):
        result = evaluate(model, out, **given(args))
    log.info("the report is in %s", result.report)
    if isinstance(model, list):
        return print_comparison(result, args, lambda score: shortfall(score.run))
    return print_score(result.score, args, shortfall(result.run))


def add_evaluation_flags(parser: argparse.ArgumentParser, **helps: str) -> None:
    add_model_flags(parser, several=True)
    add_options(parser, "selection", "rows", "several", "calibrate", **helps)
    add_verdict_flags(parser)


def models_and_folder(args: argparse.Namespace) -> tuple[Any, str]:
    """One model, or a list of them."""
    from ..runner.naming import usual_folder

    if args.models:
        return args.models, args.out or "runs/comparison"
    return args.model, args.out or str(usual_folder(args.label or args.model, args.api_base))
