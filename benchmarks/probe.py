"""How often `probe` is right and what it costs, by simulation: no model is involved.

python benchmarks/probe.py [--leaderboard ruler-leaderboard.csv] [--trials N]

An answer is right if it is the effective length for some threshold within 3 points of 0.856.
"""

import argparse
from random import Random
from statistics import fmean

from estimate import equal_tasks, simulate, unequal_tasks

from ruler_tasks.formats.score_tables import read_published
from ruler_tasks.scorers.rules import RULER_THRESHOLD
from ruler_tasks.scorers.sequential import Design
from ruler_tasks.util.text import aligned

TASKS = 11
K = 1024
MADE_UP = {
    "perfect": [1, 1, 1, 1, 1, 1],
    "flat at 90%": [0.9] * 6,
    "flat at 80%": [0.8] * 6,
    "cliff after 16K": [0.98, 0.98, 0.98, 0.1, 0.05, 0],
    "cliff after 64K": [0.99, 0.99, 0.99, 0.99, 0.99, 0.3],
    "dip at 16K": [0.97, 0.97, 0.75, 0.97, 0.97, 0.97],
    "shallow dip at 64K": [0.97, 0.97, 0.97, 0.97, 0.8, 0.97],
    "rising": [0.9, 0.92, 0.94, 0.96, 0.98, 0.99],
    "slow slope": [0.95, 0.92, 0.89, 0.86, 0.83, 0.8],
    "on the bar at 128K": [0.97, 0.97, 0.96, 0.95, 0.93, 0.856],
    "edge of the tolerance at 64K": [0.99, 0.99, 0.99, 0.99, 0.825, 0.5],
}


def true_length(curve, threshold):
    passed = next((n for n, score in enumerate(curve) if score < threshold - 1e-9), len(curve))
    return 4 * K << passed - 1 if passed else None


def probes(curve, trials, split=equal_tasks):
    random = Random(str(curve))
    chances = {4 * K << n: split(mean) for n, mean in enumerate(curve)}

    def draw(length):
        return [float(random.random() < chance) for chance in chances[length]]

    return [simulate(Design(lengths=tuple(chances)), draw, TASKS) for _ in range(trials)]


def tokens(length):
    return TASKS * length


def measure(curve, outcomes):
    """The share right, the share whose range covers the truth, and millions of tokens."""
    right = {true_length(curve, RULER_THRESHOLD + step / 1000) for step in range(-30, 31)}
    truth = true_length(curve, RULER_THRESHOLD) or 0
    return (
        fmean(o.planner.decided and o.planner.verdict.rule_length.length in right for o in outcomes),
        fmean(
            (o.planner.verdict.rule_length.low or 0) <= truth <= (o.planner.verdict.rule_length.high or 0)
            for o in outcomes
        ),
        fmean(o.total(tokens) for o in outcomes) / 1e6,
    )


def row(name, results):
    right, covered, spent = zip(*results, strict=True)
    shares = (fmean(right), min(right), fmean(covered), min(covered))
    return [name, *(f"{share:.1%}" for share in shares), f"{fmean(spent):.1f}M"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--leaderboard", help="a CSV of scores from 4K to 128K, such as RULER's")
    parser.add_argument("--trials", type=int, default=300)
    args = parser.parse_args()
    rows = [["curves", "right", "worst", "range covers", "worst", "tokens"]]
    if args.leaderboard:
        published = [list(entry.scores.values()) for entry in read_published(args.leaderboard)]
        curves = [curve for curve in published if len(curve) == 6]
        for name, split in (("equal tasks", equal_tasks), ("unequal tasks", unequal_tasks)):
            results = [measure(curve, probes(curve, args.trials, split)) for curve in curves]
            rows.append(row(f"{len(curves)} published, {name}", results))
    rows += [row(name, [measure(curve, probes(curve, args.trials))]) for name, curve in MADE_UP.items()]
    print(aligned(rows))


if __name__ == "__main__":
    main()
