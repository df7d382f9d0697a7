import argparse
import json

from .flags import Flags

USAGE = "DATA [options]"
ABOUT = """\
Find out whether a dataset can be answered without reading it. This scores
reference readers: simple programs that each take one shortcut, such as a
keyword search.

example:
  ruler-tasks audit data --samples 2"""


def configure(flags: Flags) -> None:
    flags.add("data", metavar="DATA", help="a dataset folder, or hf:USER/NAME")
    flags.add(
        "--readers",
        metavar="A,B",
        help="some of solver, grep, bm25, odd-one-out, window-4k, echo, no-context, vocabulary and search "
        "(default: all)",
    )
    flags.add("--samples", type=int, metavar="N", help="only the first N rows of each task and length")
    flags.add("--json", action="store_true", help="print JSON, with recall too")


def execute(args: argparse.Namespace) -> int:
    from ..data.audit import READERS, audit

    result = audit(args.data, readers=args.readers or READERS, samples=args.samples)
    print(json.dumps(result.to_json(), indent=2) if args.json else result)
    return 0
