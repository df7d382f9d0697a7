"""`ruler-tasks score`: effective against claimed length."""

import argparse

from .score_flags import add_claimed_flag, add_score_flags, print_score, score_options


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "run", metavar="RUN", help="a run, RULER's prediction files, or JSONL or CSV with id and pred"
    )
    add_claimed_flag(parser)
    add_score_flags(parser)
    add = parser.add_argument_group("replies produced elsewhere").add_argument
    add("--data", metavar="DATA", help="the dataset that they answer (default: the one beside them)")
    add("--model", metavar="NAME", help="the model that gave them (default: the file's name)")
    add("--save", metavar="RUN", help="also keep them as a run, for `report` and `compare`")


def execute(args: argparse.Namespace) -> int:
    from ..formats.replies import any_run, import_replies
    from ..results.verdict import score

    options = score_options(args)
    if args.save:
        run = import_replies(args.run, args.data, model=args.model, out=args.save)
    else:  # `score` opens a large run faster by itself
        run = any_run(args.run, args.data, args.model) if args.data or args.model else args.run
    return print_score(score(run, claimed=args.claimed, **options), args)
