"""`ruler-tasks probe`: find the effective length with the fewest tokens."""

import argparse
import json
import logging
from typing import TYPE_CHECKING

from ..util.files import local_path
from .eval import add_evaluation_flags, models_and_folder
from .flags import add_options, given
from .verdict import json_on_failure, print_comparison, print_score

if TYPE_CHECKING:
    from ..results.result import Score

log = logging.getLogger(__name__)


def configure(parser: argparse.ArgumentParser) -> None:
    add_evaluation_flags(parser)
    add_options(parser, "probe")
    parser.epilog = "Here --samples is the most rows for a task and length."


def execute(args: argparse.Namespace) -> int:
    from ..api.probing import estimate_probe, probe
    from ..formats.run_folder import REPORT

    model, out = models_and_folder(args)
    if args.dry_run:
        forecast = estimate_probe(model, **given(args))
        print(json.dumps(forecast.to_json(), indent=2) if args.json else forecast)
        return 0
    with json_on_failure(args):
        result = probe(model, out, **given(args))
    log.info("the report is in %s", local_path(out) / REPORT)
    if isinstance(model, list):
        return print_comparison(result, args, _undecided)
    return print_score(result, args, _undecided(result))


def _undecided(score: "Score") -> str | None:
    from ..runner.summary import shortfall

    if not score.undecided:
        return None
    if score.effective.limited_by == "budget":
        return "undecided: --max-cost ended first: raise it, and the same command continues"
    return f"undecided: {shortfall(score.run) or 'a length reached its most rows (--samples)'}"
