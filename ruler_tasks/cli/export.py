"""`ruler-tasks export`: write a dataset or a run for another tool."""

import argparse


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("source", metavar="DATA|RUN", help="a dataset, or for RULER's scorer a run")
    add("--to", required=True, choices=("lm-eval", "ruler"), help="lm-evaluation-harness, or NVIDIA's RULER")
    add("--out", required=True, metavar="DIR", help="a new folder")


def execute(args: argparse.Namespace) -> int:
    import shlex

    from ..exporters.exporting import export
    from ..exporters.lm_eval import GROUP

    folder = export(args.source, args.out, to=args.to)
    if args.to == "ruler":
        print(f"{folder}: give RULER's --data_dir each LENGTH/data or LENGTH/pred in it")
    else:
        print(
            f"{folder}. Next: lm_eval --include_path {shlex.quote(str(folder))} --tasks {GROUP} --model ..."
        )
    return 0
