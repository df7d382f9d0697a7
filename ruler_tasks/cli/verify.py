import argparse

from .flags import add_options, given


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "data", metavar="DATA", help="a dataset folder, or a receipt of `memory` or its folder"
    )
    add_options(
        parser, "workers", "scheduler", tokenizer="of several datasets in a repository, only this one's"
    )


def execute(args: argparse.Namespace) -> int:
    from ..api.verifying import verify

    result = verify(args.data, **given(args))
    print(result)
    return 0 if result.ok else 1
