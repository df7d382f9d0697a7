import argparse

from .flags import add_options, given

USAGE = "DATA [options]"
ABOUT = """\
Check a dataset: count each prompt's tokens again, and solve it again from its
text. It exits 1 if any row is wrong.

example:
  ruler-tasks verify data"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "data", metavar="DATA", help="a dataset folder, or a receipt of `memory` or its folder"
    )
    add_options(
        parser,
        "workers",
        "scheduler",
        tokenizer="check only this tokenizer's dataset, if the repository has several",
    )


def execute(args: argparse.Namespace) -> int:
    from ..api.verifying import verify

    result = verify(args.data, **given(args))
    print(result)
    return 0 if result.ok else 1
