import argparse

from .flags import Flags, given

USAGE = "DATA|RUN [options]"
ABOUT = """\
Check a dataset: count each prompt's tokens again, and solve it again from its
text. Or check a run: make its rows again, and hold every stored key, length
and count to them. It exits 1 if anything differs.

examples:
  ruler-tasks verify data
  ruler-tasks verify luna"""


def configure(flags: Flags) -> None:
    flags.add("data", metavar="DATA", help="a dataset folder, a run, or a receipt of `memory` or its folder")
    flags.add(
        "--data",
        dest="dataset",
        metavar="DATA",
        help="the dataset of a run whose rows cannot be made again here",
    )
    flags.add_options(
        "workers",
        "scheduler",
        tokenizer="check only this tokenizer's dataset, if the repository has several",
    )


def execute(args: argparse.Namespace) -> int:
    from ..api.verifying import verify

    result = verify(args.data, dataset=args.dataset, **given(args))
    print(result)
    return 0 if result.ok else 1
