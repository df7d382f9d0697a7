"""`ruler-tasks report` writes one self-contained HTML page, or a site."""

import argparse
from functools import partial
from pathlib import Path

from .flags import Flags, given

USAGE = "RUN [RUN ...] [options]"
ABOUT = """\
Write one web page, which needs no network, from runs (the folders that
`eval`, `probe` and `run` write). Nothing is sent.

examples:
  ruler-tasks report mini other --at 100k --out report.html
  ruler-tasks report submitted/* --site site --verify"""


def configure(flags: Flags) -> None:
    add = flags.add
    add("runs", nargs="+", metavar="RUN", help="runs, folders of `memory` or `diagnose`, or a CSV of scores")
    where = partial(add, one_of="destination")
    where("--out", metavar="FILE.html", help="default report.html")
    where("--site", metavar="DIR", help="write a leaderboard for any web host there, in place of one page")
    add("--verify", action="store_true", help="with --site: first verify each run that has not been")
    add(
        "--include-own-text",
        action="store_true",
        help="with --site: also show your own text and the replies to it, file names, addresses and errors",
    )
    add("--figures", metavar="DIR", help="also write each figure there as a file")
    add("--figure-format", choices=("png", "svg", "pdf"), default="png", help="default png")
    flags.add_options(claimed="the claimed window (default: as the run recorded it)")
    flags.add_options("verdict", "comparison")


def execute(args: argparse.Namespace) -> int:
    from ..api.reporting import report
    from ..reporting.page import refuse_others_file

    flags = {name: getattr(args, name) for name in ("verify", "include_own_text", "figures", "figure_format")}
    if not (out := args.site or args.out):
        refuse_others_file(out := Path("report.html"), "--out")
    print(report(args.runs, out, site=bool(args.site), **flags, **given(args)))
    return 0
