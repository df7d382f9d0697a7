"""Time an `evaluate` of four rows with its page, in a new process and in a warm one.

python benchmarks/tiny_evaluate.py [--against PYTHON]

PYTHON is the interpreter of another install, such as an earlier release. The two take turns, so that their
ratio holds on a busy machine.
"""

import argparse
import json
import subprocess
import sys
from statistics import median

ROUNDS = 3
SCRIPT = """
import json, tempfile, time
seconds = []
for _ in range(8):
    start = time.perf_counter()
    import ruler_tasks
    with tempfile.TemporaryDirectory() as folder:
        ruler_tasks.evaluate(lambda prompt: "x", folder, tasks="vt", lengths="4k,8k", samples=2)
    seconds.append(time.perf_counter() - start)
print(json.dumps(seconds))
"""


def seconds_with(python):
    """Return the seconds of the first call, with its imports, and the median of the later ones."""
    printed = subprocess.run([python, "-P", "-c", SCRIPT], check=True, capture_output=True).stdout
    first, *later = json.loads(printed)
    return first, median(later)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against", metavar="PYTHON")
    pythons = [sys.executable, *filter(None, [parser.parse_args().against])]
    rounds = [[seconds_with(python) for python in pythons] for _ in range(ROUNDS)]
    for column, name in enumerate(["first call", "warm"]):
        ours, *others = (median(each[column] for each in side) for side in zip(*rounds, strict=True))
        against = "".join(f", against {other:.3f} s: {ours / other:.2f} of it" for other in others)
        print(f"{name}: {ours:.3f} s{against}")


if __name__ == "__main__":
    main()
