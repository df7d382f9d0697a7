"""`ruler-tasks probe`: find the effective length with the fewest tokens."""

import argparse
import json
import logging

from ..util.errors import WorkError
from .eval import add_evaluation_flags, output_folder
from .flags import add_options, given
from .verdict import print_score

log = logging.getLogger(__name__)


def configure(parser: argparse.ArgumentParser) -> None:
    add_evaluation_flags(parser)
    add_options(parser, "probe")
    parser.epilog = "Here --samples is the most rows for a task and length."


def execute(args: argparse.Namespace) -> int:
    from ..api.probing import estimate_probe, probe
    from ..reporting.page import REPORT
    from ..runner.summary import shortfall

    if args.dry_run:
        forecast = estimate_probe(args.model, require=args.require, **given(args))
        print(json.dumps(forecast.to_json(), indent=2) if args.json else forecast)
        return 0
    result = probe(args.model, output_folder(args), require=args.require, **given(args))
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
