"""`ruler-tasks probe` finds the effective length with the fewest tokens."""

import argparse

from .eval import add_evaluation_flags, measure_and_print
from .flags import Flags

USAGE = "--model M [options]"
ABOUT = """\
Measure what `eval` does, for fewer tokens. This makes rows (prompts with
known answers) as it goes, and sends them only at the lengths that are still
in doubt.

examples:
  ruler-tasks probe --model openai/gpt-6-luna --suite quick --max-cost 10 --dry-run
  ruler-tasks probe --model openai/gpt-6-luna --model openai/gpt-6.2-sol --require 100k --max-cost 50"""


def configure(flags: Flags) -> None:
    add_evaluation_flags(
        flags, samples="the most rows for one task and length (default: as many as it takes)"
    )
    flags.add_options("probe")


def execute(args: argparse.Namespace) -> int:
    from ..api.plans.probe import Probe

    return measure_and_print(Probe, args)
