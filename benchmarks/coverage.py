"""Simulate how often the 95% range of an effective length covers the truth. No model is involved.

python benchmarks/coverage.py [--trials N]

The curves hug the bar, since that is where a range can miss.
"""

import argparse
from functools import partial
from pathlib import Path
from random import Random

from estimate import simulate

from ruler_tasks import score
from ruler_tasks.formats.runs import Prediction, Run, RunHeader
from ruler_tasks.scorers.sequential import Design
from ruler_tasks.util.text import aligned

LENGTHS = tuple(4096 << n for n in range(6))
CURVES = {  # and the length that is truly effective
    "on the bar throughout": ([0.856] * 6, LENGTHS[-1]),
    "just under throughout": ([0.855] * 6, 0),
    "on it, then just under": ([0.856] * 3 + [0.855] * 3, LENGTHS[2]),
    "slope": ([0.95, 0.92, 0.89, 0.86, 0.83, 0.8], LENGTHS[3]),
}
PARTS = ["1000001", "2000002", "3000003", "4000004"]


def pass_or_fail(random, mean, task):
    return float(random.random() < mean)


def partial_credit(random, mean, task):
    return sum(random.random() < mean for _ in PARTS) / len(PARTS)


def unequal(random, mean, task):
    """Every other task is perfect, and the rest give partial credit."""
    return 1.0 if task % 2 else partial_credit(random, 2 * mean - 1, task)


def scored(curve, random, draw, tasks, rows, shared=1):
    """Rows that share a context share their score six times in ten."""
    predictions = []
    for length, mean in zip(LENGTHS, curve, strict=True):
        for task in range(tasks):
            for index in range(rows):
                if index % shared == 0:
                    common = draw(random, mean, task)
                value = common if random.random() < 0.6 else draw(random, mean, task)
                cell = f"{task}-{length}"
                fields = {"id": f"{cell}-{index}", "context_id": f"{cell}-{index // shared}", "status": "ok"}
                reply = " ".join(PARTS[: round(value * len(PARTS))])
                predictions.append(
                    Prediction(task=str(task), length=length, pred=reply, outputs=PARTS, **fields)
                )
    return score(
        Run(Path(), RunHeader(model="simulated", claimed=LENGTHS[-1]), predictions), metric="recall"
    ).rule_length


def probed(curve, random, draw, tasks):
    def one_round(length):
        return [draw(random, curve[LENGTHS.index(length)], task) for task in range(tasks)]

    return simulate(Design(lengths=LENGTHS), one_round, tasks).planner.verdict.rule_length


CASES = {
    "score, 1 task, 20 rows": partial(scored, draw=pass_or_fail, tasks=1, rows=20),
    "score, 4 tasks, 20 rows": partial(scored, draw=pass_or_fail, tasks=4, rows=20),
    "score, partial credit": partial(scored, draw=partial_credit, tasks=2, rows=20),
    "score, unequal tasks": partial(scored, draw=unequal, tasks=2, rows=20),
    "score, shared contexts": partial(scored, draw=pass_or_fail, tasks=1, rows=60, shared=5),
    "probe": partial(probed, draw=pass_or_fail, tasks=11),
    "probe, partial credit": partial(probed, draw=partial_credit, tasks=11),
    "probe, unequal tasks": partial(probed, draw=unequal, tasks=12),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=200)
    trials, random = parser.parse_args().trials, Random(0)
    rows = [["", *CURVES]]
    for name, case in CASES.items():
        rows.append([name])
        for curve, truth in CURVES.values():
            ranges = (case(curve, random) for _ in range(trials))
            rows[-1].append(f"{sum((r.low or 0) <= truth <= (r.high or 0) for r in ranges) / trials:.1%}")
    print(aligned(rows))


if __name__ == "__main__":
    main()
