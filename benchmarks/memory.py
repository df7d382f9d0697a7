"""Measure the scores, time and memory of the two memory experiments, with the solver as the reader.

python benchmarks/memory.py [--seeds 1,2,3] [--system S]
"""

import argparse
import tempfile
from pathlib import Path

from measuring import command

from ruler_tasks.memory import tables
from ruler_tasks.memory.receipt import EXPERIMENTS, read_receipt, receipt_path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "--seeds", default="1,2,3", help="tie-break was developed on seeds up to 9, and the rest on 0"
    )
    parser.add_argument("--system", default="recent,bm25,ranked-window")
    parser.add_argument("--experiments", default=",".join(EXPERIMENTS))
    args = parser.parse_args()
    for experiment in args.experiments.split(","):
        for seed in args.seeds.split(","):
            with tempfile.TemporaryDirectory() as out:
                flags = ["--seed", seed, "--system", args.system, "--out", out]
                seconds, peak = command("memory", experiment, *flags)
                receipt, _ = read_receipt(receipt_path(Path(out), experiment))
            print(f"{tables.text(receipt)}\nIn all: {seconds:.1f} s, {peak:.0f} MB\n", flush=True)


if __name__ == "__main__":
    main()
