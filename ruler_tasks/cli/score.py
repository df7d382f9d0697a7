"""`ruler-tasks score` prints the effective length beside the claimed one."""

import argparse
from dataclasses import replace
from functools import partial

from .flags import Flags, given
from .verdict import add_verdict_flags, check_verdict_flags, hold_to_requirement, print_verdict

USAGE = "RUN [options]"
ABOUT = """\
Score stored replies, and print the effective length (how long a context the
model can use) beside the claimed one. Nothing is sent.

example:
  ruler-tasks score luna --require 64k"""


def configure(flags: Flags) -> None:
    flags.add(
        "run", metavar="RUN", help="a run, RULER's predictions, or JSONL, CSV or Parquet with id and pred"
    )
    flags.add_options(claimed="the claimed window (default: as the run recorded it)")
    add_verdict_flags(flags)
    add = partial(flags.add, topic="replies produced elsewhere")
    add("--data", metavar="DATA", help="the dataset that they answer (default: the one beside them)")
    add("--model", metavar="NAME", help="the model that gave them (default: the file's name)")
    add("--save", metavar="RUN", help="also keep them as a run, for `report` and `compare`")


def execute(args: argparse.Namespace) -> int:
    from ..results.scoring import collector_paused

    with collector_paused():  # until the run is printed and freed
        return _score(args)


def _score(args: argparse.Namespace) -> int:
    from ..formats.importing import any_run, import_replies
    from ..results.scoring import score

    check_verdict_flags(args)
    if args.save:
        run = import_replies(args.run, args.data, model=args.model, out=args.save)
    else:
        run = any_run(args.run, args.data, args.model)
    result = replace(score(run, **given(args, "claimed", "verdict")), required=args.require)
    print_verdict(result, args)
    if args.require:
        from ..reporting.leaderboard import compare

        hold_to_requirement(compare(result, at=args.require), args)
    return 0
