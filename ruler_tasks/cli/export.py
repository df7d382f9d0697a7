"""`ruler-tasks export` writes a dataset or a run for another tool."""

import argparse

from .flags import Flags

USAGE = "DATA|RUN --to TOOL --out DIR [options]"
ABOUT = """\
Write a dataset or a run in the layout that another tool reads.

example:
  ruler-tasks export data --to lm-eval --out tasks"""


def configure(flags: Flags) -> None:
    add = flags.add
    add("source", metavar="DATA|RUN", help="a dataset; or a run, with --to ruler or every-eval-ever")
    add(
        "--to",
        required=True,
        choices=("lm-eval", "ruler", "kvpress", "every-eval-ever", "chat"),
        help="the tool; chat is for training",
    )
    add("--out", required=True, metavar="DIR", help="a new folder")
    add(
        "--include-own-text",
        action="store_true",
        help="allow your own text and the replies to it, file names, addresses and errors in the export",
    )


def execute(args: argparse.Namespace) -> int:
    import shlex

    from ..exporters.chat import NAME
    from ..exporters.exporting import export
    from ..exporters.lm_eval import GROUP

    folder = export(args.source, args.out, to=args.to, include_own_text=args.include_own_text)
    if args.to == "ruler":
        print(f"{folder}: give RULER's --data_dir each LENGTH/data or LENGTH/pred in it")
    elif args.to == "kvpress":
        print(f"{folder}: a dataset with a config for each length, and the split test")
    elif args.to == "chat":
        print(f"{folder / NAME}: prompt and completion messages, with the key that ruler_tasks.reward needs")
    elif args.to == "every-eval-ever":
        print(f"{next(folder.rglob('*.json'))}: fill in its source_metadata before you submit it")
    else:
        print(
            f"{folder}. Next: lm_eval --include_path {shlex.quote(str(folder))} --tasks {GROUP} --model ..."
        )
    return 0
