import argparse

from ..util.lengths import format_length
from ..util.text import plural
from .flags import add_options, given

USAGE = "--out DATA [options]"
ABOUT = """\
Write a dataset of rows (prompts with known answers) at exact token lengths,
to run or to publish.

example:
  ruler-tasks generate --suite core --lengths 4k,32k --samples 20 --out data"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out", required=True, metavar="DATA", help="a new folder, or a location such as s3://bucket/data"
    )
    add_options(parser, "selection", "rows", "shard", "workers", "scheduler")
    add_options(parser, claimed="the context window up to which --lengths auto goes")


def execute(args: argparse.Namespace) -> int:
    from ..data.generate import generate

    dataset = generate(args.out, **{"lengths": "auto", **given(args)})
    tasks, lengths = dataset.settings["tasks"], ", ".join(map(format_length, dataset.settings["lengths"]))
    print(f"{args.out}: {len(dataset):,} rows of {plural(len(tasks), 'task')} at {lengths}")
    return 0
