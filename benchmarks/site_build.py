"""Time the build of a leaderboard site, and the adding of one more model. The runs are made up.

python benchmarks/site_build.py [--models 100]
"""

import argparse
import sys
import tempfile
from pathlib import Path
from random import Random

from measuring import command

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from made_up_runs import ANSWER, DISTRACTOR, prediction, write_run

from ruler_tasks.generators.registry import select_tasks


def made_up(folder, random):
    """Write a run of the core suite's 11 tasks, with 20 rows at each of six lengths."""
    loss, growth = random.uniform(0.005, 0.08), random.uniform(1.2, 2)
    rows = [
        prediction(
            task, 4096 << n, index, ANSWER if random.random() > loss * growth**n else DISTRACTOR, **more
        )
        for n in range(6)
        for more in [
            {"prompt_tokens": (4096 << n) - 190, "time": "2026-01-01T00:00:00", "endpoint": "made-up"}
        ]
        for task in select_tasks()
        for index in range(20)
    ]
    return write_run(folder, rows, model=f"made-up/{folder.name}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=int, default=100)
    count, random = parser.parse_args().models, Random(0)
    with tempfile.TemporaryDirectory() as folder:
        runs = [made_up(Path(folder, f"model-{n}"), random) for n in range(count + 1)]
        for name, chosen in ((f"{count} models", runs[:-1]), ("one more", runs)):
            seconds, megabytes = command("report", *chosen, "--site", Path(folder, "site"))
            print(f"{name}: {seconds:.1f} s, {megabytes:.0f} MB")


if __name__ == "__main__":
    main()
