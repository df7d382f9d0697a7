"""`ruler-tasks compare`: put runs or published scores in one leaderboard."""

import argparse
import json
import logging

from .flags import add_options, given

log = logging.getLogger(__name__)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "sources", nargs="+", metavar="RUN|TABLE.csv", help="runs, or published scores by length"
    )
    formats = parser.add_mutually_exclusive_group()
    for name, title in (("json", "JSON"), ("csv", "CSV"), ("markdown", "Markdown")):
        formats.add_argument(f"--{name}", action="store_true", help=f"print {title} instead of the table")
    parser.add_argument("--chart", metavar="FILE", help="draw claimed against effective: .png, .svg or .pdf")
    add_options(parser, "verdict")


def execute(args: argparse.Namespace) -> int:
    from ..reporting.leaderboard import compare

    board = compare(args.sources, **given(args))
    if args.chart:
        board.save_chart(args.chart)
    if args.json or args.csv:
        print(json.dumps(board.to_json(), indent=2) if args.json else board.to_csv().rstrip("\n"))
        for note in board.notes:
            log.info("%s", note)
    else:
        print(board.to_markdown().rstrip("\n") if args.markdown else board)
    return 0
