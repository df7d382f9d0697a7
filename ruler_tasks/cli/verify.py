import argparse

from .data_flags import add_worker_flags


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "data", metavar="DATA", help="a dataset folder, or a receipt of `memory` or its folder"
    )
    add_worker_flags(parser)


def execute(args: argparse.Namespace) -> int:
    from ..api.verifying import verify

    result = verify(args.data, workers=args.workers, scheduler=args.scheduler)
    print(result)
    return 0 if result.ok else 1
