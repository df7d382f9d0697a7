"""Measure what harmless and harmful changes to llama.cpp do to SmolLM2-135M's scores and KL divergence.

python benchmarks/divergence.py FOLDER [NAME ...]

It needs .ci/install-servers. Each change is a run in FOLDER, so repeating the command goes on where it was.
"""

import argparse
import subprocess
import sys
import time
from pathlib import Path

from ruler_tasks import evaluate
from ruler_tasks.reporting.divergence import format_kl

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from gguf_files import write_model
from real_servers import llama_cpp, program

ROWS = {"tasks": "niah_single_2", "lengths": "512,1k,2k", "samples": 4}
ASKING = {"prefix": "prefill", "max_tokens": 12, "logprobs": True}
# The server's flags, and ours.
CHANGES = {
    "no-flash-attention": ("-fa off", {}),
    "q4-cache": ("-ctk q4_0 -ctv q4_0", {}),
    "rope-10k": ("--rope-freq-base 10000", {}),
    "q8-cache": ("-ctk q8_0 -ctv q8_0", {}),
    "four-at-once": ("-np 4 -c 16384", {"concurrency": 4}),
    "cached": ("", {"cold": False}),
    "small-batches": ("-ub 128", {}),
    "Q4_0": ("", {}),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=list(CHANGES))
    parser.add_argument("--threads", default="2")
    parser.add_argument("--lengths", help="a part of the baseline's")
    args = parser.parse_args()
    folder = args.folder.absolute()
    folder.mkdir(exist_ok=True)
    if not (weights := folder / "F16.gguf").exists():
        write_model(weights)
    for name in ["baseline", *args.names]:
        flags, own = CHANGES.get(name, ("", {}))
        model, started = weights, time.monotonic()
        if name.startswith("Q"):
            model = folder / f"{name}.gguf"
            subprocess.run([program("llama-quantize"), weights, model, name], check=True, capture_output=True)
        with llama_cpp(folder, model, "-c", 4096, "-np", 1, "-t", args.threads, *flags.split()) as root:
            how = {"api_base": f"{root}/v1", "concurrency": 1, "cold": True, "timeout": 900} | own
            how |= (
                ROWS | ASKING
                if name == "baseline"
                else {"like": folder / "baseline", "lengths": args.lengths}
            )
            if name == "cached":  # a first pass fills the server's cache
                evaluate("openai/smollm2", folder / "filling", **how)
            result = evaluate("openai/smollm2", folder / name, **how)
        right = " ".join(f"{cell.score * cell.n:.0f}" for cell in result.score.cells)
        kl = result.gate.divergence.by_length.values() if result.gate else ()
        figures = " | ".join(f"{own} median {format_kl(own.median)}" for own in kl)
        print(f"{name}: right {right} | {figures} | {time.monotonic() - started:.0f} s", flush=True)


if __name__ == "__main__":
    main()
