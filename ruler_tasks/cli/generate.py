import argparse

from ..util.lengths import format_length
from ..util.text import plural
from .flags import add_options, given


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", required=True, metavar="DATA", help="a new folder, or any fsspec location")
    add_options(parser, "selection", "rows", "shard", "workers", "scheduler")
    add_options(parser, claimed="the window, for --lengths auto")


def execute(args: argparse.Namespace) -> int:
    from ..data.generate import generate

    dataset = generate(args.out, **{"lengths": "auto", **given(args)})
    tasks, lengths = dataset.settings["tasks"], ", ".join(map(format_length, dataset.settings["lengths"]))
    print(f"{args.out}: {len(dataset):,} rows of {plural(len(tasks), 'task')} at {lengths}")
    return 0
