"""`ruler-tasks run`: send a dataset to a model."""

import argparse

from ..util.errors import InputError, WorkError
from .data_flags import parse_shard
from .run_flags import add_run_flags, options_given


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", metavar="DATA", help="a dataset, as `generate` writes it")
    add_run_flags(parser)
    parser.add_argument("--shard", type=parse_shard, metavar="I/N", help="send every Nth row, from row I")


def execute(args: argparse.Namespace) -> int:
    from ..runner.estimates import estimate
    from ..runner.running import run
    from ..runner.summary import shortfall

    options = options_given(args)
    if args.dry_run:
        print(estimate(args.data, args.model, args.out, options))
        return 0
    if args.out is None:
        raise InputError("--out is required: name a folder for the replies")
    result = run(args.data, args.model, args.out, options)
    if reason := shortfall(result):
        raise WorkError(reason)
    print(f"{len(result.predictions):,} rows are in {result.path}. Next: ruler-tasks score {result.path}")
    return 0
