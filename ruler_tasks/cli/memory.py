"""`ruler-tasks memory` tests memory systems and context strategies under a reading budget."""

import argparse
import json
import sys
from contextlib import redirect_stdout

from ..options.table import RUN_GROUPS, RunOptions
from ..util.errors import InputError, WorkError
from ..util.files import local_path
from .flags import Flags, add_model_flags, given

EPILOG = """\
A built-in system is a selection, with any of the other stages joined on by +:
  chunking     sentence (default), fixed[=TOKENS], sliding[=SENTENCES], parent, meaning[=SENTENCES]
  selection    recent, bm25, ranked-window, embeddings, rerank, cross-encoder, tie-break
  compression  extractive, abstractive, iterative (the last two need --model)
  placement    best-first (default), edges, original, summary-first
For example: --system fixed=512+bm25+edges.
meaning and the last four selections need the local extra."""

USAGE = "{drift,budget} --out DIR [options]"
ABOUT = """\
Test memory systems: programs that pick a few passages from millions of tokens
for a model to read.

example:
  ruler-tasks memory drift --system bm25 --out drift"""


def configure(flags: Flags) -> None:
    # The runner's flags, but here the model is optional and --system is the system under test.
    add_model_flags(flags)
    add = flags.add
    add(
        "experiment",
        type=str.lower,
        choices=("drift", "budget"),
        help="drift finds facts among near-copies; budget also follows references and gathers entries",
    )
    add(
        "--out",
        metavar="DIR",
        help="for the receipt (a record of every trial) and the report; the same command resumes there",
    )
    add(
        "--system",
        dest="systems",
        action="append",
        metavar="S",
        help="the systems to test: built-in ones (see below), or your own as MODULE:NAME (default "
        "recent,bm25,ranked-window)",
    )
    add("--json", action="store_true", help="print the result as JSON")
    flags.add_options(
        "memory",
        seed="another seed gives other trials (default 0)",
        lengths="of the contexts (default 2m for drift; 2m,4m,8m for budget)",
        tokenizer="for the lengths and the budget (default cl100k_base)",
    )
    add(
        "--model",
        metavar="M",
        help="the model that answers from the passages (default: a program, so that only retrieval is "
        "measured)",
    )
    add("--system-prompt", "prompt", dest="system", metavar="TEXT", help="a system prompt for the model")


def execute(args: argparse.Namespace) -> int:
    from ..api.memory import estimate_memory, evaluate_memory
    from ..memory import tables
    from ..memory.receipt import receipt_path

    chosen = given(args, "memory", "seed", "lengths", "tokenizer")
    chosen["options"] = RunOptions(**given(args, *RUN_GROUPS))
    if args.model is not None:
        chosen["model"] = args.model
    if args.dry_run:
        print(estimate_memory(args.experiment, args.systems, **chosen))
        return 0
    if args.out is None:
        raise InputError("--out is required: name a folder for the receipt")
    with redirect_stdout(sys.stderr):  # what a user's system prints is not the result
        receipt = evaluate_memory(args.experiment, args.out, args.systems, **chosen)
    print(json.dumps(receipt.summary(), indent=2) if args.json else tables.text(receipt))
    path = receipt_path(local_path(args.out), args.experiment)
    print(f"wrote {path} and {path.with_name('report.html')}", file=sys.stderr)
    if left := [result for system in receipt.systems for result in system.results if result.reply is None]:
        raise WorkError(
            f"{len(left):,} trials are unanswered ({left[0].reason}): the same command tries again"
        )
    return 0
