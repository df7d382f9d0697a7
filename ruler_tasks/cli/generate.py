import argparse

from ..util.lengths import format_length
from ..util.text import plural
from .flags import Flags, given

USAGE = "--out DATA [options]"
ABOUT = """\
Write a dataset of rows (prompts with known answers) at exact token lengths,
to run or to publish.

example:
  ruler-tasks generate --suite core --lengths 4k,32k --samples 20 --out data"""


def configure(flags: Flags) -> None:
    flags.add(
        "--out", required=True, metavar="DATA", help="a new folder, or a location such as s3://bucket/data"
    )
    flags.add_options("selection", "rows", "shard", "workers", "scheduler")
    flags.add_options(claimed="the context window up to which --lengths auto goes")


def execute(args: argparse.Namespace) -> int:
    from ..data.generate import generate
    from ..results.received import shorter_note, sizes_of

    dataset = generate(args.out, **{"lengths": "auto", **given(args)})
    note = shorter_note(sizes_of(dataset))
    tasks, lengths = dataset.settings["tasks"], ", ".join(map(format_length, dataset.settings["lengths"]))
    print(
        f"{args.out}: {len(dataset):,} rows of {plural(len(tasks), 'task')} at {lengths}",
        *filter(None, [note]),
        sep=". ",
    )
    return 0
