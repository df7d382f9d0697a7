import argparse

from .flags import Flags

USAGE = "SHARD [SHARD ...] --out DIR [options]"
ABOUT = """\
Join the parts that `generate --shard` or `run --shard` wrote into one dataset
or run.

example:
  ruler-tasks merge part0 part1 --out whole"""


def configure(flags: Flags) -> None:
    flags.add("shards", nargs="+", metavar="SHARD", help="every folder written with --shard I/N")
    flags.add("--out", required=True, metavar="DIR", help="a new folder")


def execute(args: argparse.Namespace) -> int:
    from ..api.merging import merge

    print(f"{merge(args.shards, args.out).path}: merged {len(args.shards)} shards")
    return 0
