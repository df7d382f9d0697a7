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

USAGE = "--model M [options]"
ABOUT = """\
Measure what `eval` does, for fewer tokens. This makes rows (prompts with
known answers) as it goes, and sends them only at the lengths that are still
in doubt.

examples:
  ruler-tasks probe --model openai/gpt-4o-mini --max-cost 5 --dry-run
  ruler-tasks probe --model openai/gpt-4o --model openai/gpt-4.1 --require 100k --max-cost 50"""


def configure(parser: argparse.ArgumentParser) -> None:
    add_evaluation_flags(
        parser, samples="the most rows for one task and length (default: as many as it takes)"
    )
    add_options(parser, "probe")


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
        return "undecided when --max-cost ran out. Raise it, and the same command continues"
    return f"undecided: {shortfall(score.run) or 'a length reached its most rows (--samples)'}"
