"""`ruler-tasks run` sends a dataset to a model."""

import argparse

from ..util.errors import InputError, WorkError
from .flags import Flags, add_model_flags, given

USAGE = "DATA --model M --out DIR [options]"
ABOUT = """\
Send a dataset's rows (prompts with known answers) to a model, and store the
replies. The folder of replies is called a run, and `score` reads it.

example:
  ruler-tasks run data --model openai/gpt-6-luna --max-cost 10 --out luna"""


def configure(flags: Flags) -> None:
    flags.add(
        "data", metavar="DATA", help="a dataset folder, hf:USER/NAME, or RULER's, MRCR's or GraphWalks' files"
    )
    add_model_flags(flags)
    flags.add_options(
        "shard",
        "needles",
        tokenizer="picks the dataset, if the repository has one for each tokenizer (default: the model's "
        "own)",
        tasks="only these tasks of the dataset",
        lengths="only these lengths of the dataset",
        samples="only the first N rows of each task and length",
    )


def execute(args: argparse.Namespace) -> int:
    from ..api.running import estimate, run
    from ..runner.summary import shortfall

    if args.dry_run:
        print(estimate(args.data, args.model, args.out, **given(args)))
        return 0
    if args.out is None:
        raise InputError("--out is required: name a folder for the replies")
    result = run(args.data, args.model, args.out, **given(args))
    if reason := shortfall(result):
        raise WorkError(reason)
    print(f"{len(result.predictions):,} rows are in {result.path}. Next: ruler-tasks score {result.path}")
    return 0
