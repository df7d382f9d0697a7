import argparse

from ..util.errors import InputError
from ..util.lengths import auto_lengths, format_length, parse_length, parse_lengths
from .data_flags import add_data_flags, add_worker_flags, parse_shard, settings_given


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", required=True, metavar="DATA", help="a new folder, or any fsspec location")
    parser.add_argument("--claimed", metavar="N", help="the window, for --lengths auto")
    parser.add_argument(
        "--shard", type=parse_shard, metavar="I/N", help="write one part of N, counted from 0"
    )
    add_worker_flags(parser)
    add_data_flags(parser)


def execute(args: argparse.Namespace) -> int:
    if (args.lengths or "auto").lower() != "auto":
        lengths = parse_lengths(args.lengths)
    elif args.claimed:
        lengths = auto_lengths(parse_length(args.claimed))
    else:
        raise InputError("say which lengths to write: --lengths 4k,128k, or --lengths auto with --claimed")

    from ..data.generate import generate

    dataset = generate(
        args.out,
        tasks=args.tasks,
        suite=args.suite,
        lengths=lengths,
        samples=args.samples,
        workers=args.workers,
        shard=args.shard,
        scheduler=args.scheduler,
        **settings_given(args),
    )
    tasks, named = len(dataset.settings["tasks"]), ", ".join(map(format_length, lengths))
    print(f"{args.out}: {len(dataset):,} rows of {tasks} task{'s' * (tasks > 1)} at {named}")
    return 0
