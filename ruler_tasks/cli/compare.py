"""`ruler-tasks compare` puts runs or published scores in one leaderboard."""

import argparse
import json
import logging
from collections.abc import Callable
from functools import partial

from ..util.errors import InputError, WorkError
from .flags import Flags, add_details_flag, given
from .verdict import add_strictness_flag, is_strict

log = logging.getLogger(__name__)

_FORMATS = {
    "json": "JSON",
    "csv": "CSV",
    "markdown": "Markdown",
    "latex": "LaTeX (booktabs)",
    "tidy": "CSV of plain numbers by model, task and length",
}

USAGE = "RUN [RUN ...] [options]"
ABOUT = """\
Rank runs (the folders that `eval`, `probe` and `run` write) or published
scores by effective length, or test whether a model has got worse. Nothing is
sent.

examples:
  ruler-tasks compare mini other --at 100k
  ruler-tasks compare this-week --baseline last-week --fail-on-regression"""


def configure(flags: Flags) -> None:
    add: Callable[..., object] = flags.add
    add("sources", nargs="+", metavar="RUN|TABLE.csv", help="runs, or published scores by length")
    for name, title in _FORMATS.items():
        add(f"--{name}", one_of="format", action="store_true", help=f"print {title}")
    add(
        "--columns",
        metavar="A,B",
        help="default claimed,safe,effective,range,scores,avg. Others are a length such as 32k, wavg_inc, "
        "wavg_dec, auc, rule, rule_range, estimate, estimate_range and bar",
    )
    add_details_flag(flags)
    add = partial(flags.add, topic="tables and charts")
    add("--by-task", action="store_true", help="a column for each task")
    add(
        "--chart",
        metavar="FILE",
        help="draw claimed against effective length, or the KL from --baseline: .png, .svg or .pdf",
    )
    add("--curves", metavar="FILE", help="draw every model's score by length: .png, .svg or .pdf")
    add_strictness_flag(flags)
    flags.add_options("verdict", "comparison", "baseline")


def execute(args: argparse.Namespace) -> int:
    from ..reporting.leaderboard import compare

    if args.fail_on_regression and args.baseline is None:
        raise InputError("--fail-on-regression needs the earlier run: add --baseline RUN")
    if args.columns and (args.json or args.tidy or args.by_task):
        raise InputError("--columns chooses from the table by length: drop --json, --tidy or --by-task")
    board = compare(args.sources, **given(args))
    gate = board.gate
    if args.chart:
        board.save_chart(args.chart)
    if args.curves:
        board.save_chart(args.curves, curves=True)
    if args.json:
        rows = board.to_json()
        print(json.dumps(gate.to_json() | {"leaderboard": rows} if gate else rows, indent=2))
    elif args.tidy:
        print(board.to_tidy(), end="")
    elif args.csv:
        print(board.to_csv(by_task=args.by_task, columns=args.columns), end="")
    else:
        write = board.to_markdown if args.markdown else board.to_latex if args.latex else board.to_text
        print(write(by_task=args.by_task, columns=args.columns, details=args.details).rstrip("\n"))
    if args.json or args.csv or args.tidy:
        choice = board.decision and board.decision.sentence
        for note in filter(None, [choice, *board.lines(details=args.details), gate]):
            log.info("%s", note)
    if is_strict(args) and gate and gate.outcome != "pass":
        raise WorkError(gate.verdict)
    return 0
