"""How often `probe` is right and what it costs, by simulation: no model is involved.

python benchmarks/probe.py [--leaderboard ruler-leaderboard.csv] [--million] [--trials N]

An answer is right if it is the effective length for some threshold within 3 points of 0.856.
"""

import argparse
import math
from random import Random
from statistics import fmean, median

from estimate import equal_tasks, through, unequal_tasks
from estimate import true_length as true_crossing

from ruler_tasks.formats.score_tables import read_published
from ruler_tasks.probing.simulation import simulate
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
MILLION = {
    "perfect": [1] * 9,
    "97% throughout": [0.97] * 9,
    "cliff after 128K": [0.97] * 6 + [0.5, 0.3, 0.1],
    "cliff after 512K": [0.97] * 8 + [0.4],
    "slope": [0.98, 0.97, 0.96, 0.95, 0.93, 0.9, 0.82, 0.7, 0.55],
    "dip at 64K": [0.97] * 4 + [0.7] + [0.97] * 4,
}


def true_length(curve, threshold):
    passed = next((n for n, score in enumerate(curve) if score < threshold - 1e-9), len(curve))
    return 4 * K << passed - 1 if passed else None


def probes(curve, trials, split=equal_tasks):
    random = Random(str(curve))
    chances = {4 * K << n: split(mean) for n, mean in enumerate(curve)}

    def draw(length):
        return [float(random.random() < chance) for chance in chances[length]]

    return [simulate(Design(lengths=tuple(chances)), draw, tokens, TASKS) for _ in range(trials)]


def tokens(length):
    return TASKS * length


def measure(curve, outcomes):
    """The share right, the share whose range covers the truth, and millions of tokens."""
    right = {true_length(curve, RULER_THRESHOLD + step / 1000) for step in range(-30, 31)}
    truth = true_length(curve, RULER_THRESHOLD) or 0
    return (
        fmean(o.decided and o.effective.length in right for o in outcomes),
        fmean((o.effective.low or 0) <= truth <= (o.effective.high or 0) for o in outcomes),
        fmean(o.total(tokens) for o in outcomes) / 1e6,
    )


def row(name, results):
    right, covered, spent = zip(*results, strict=True)
    shares = (fmean(right), min(right), fmean(covered), min(covered))
    return [name, *(f"{share:.1%}" for share in shares), f"{fmean(spent):.1f}M"]


def on_a_million(name, scores, trials, questions):
    """$200 at $3 a million, and $0.30 from the cache. Nine of the 11 tasks can share a context."""
    random, curve, lengths = Random(name), through(range(9), scores), tuple(4 * K << n for n in range(9))
    sizes = [questions] * 9 + [1] * 2

    def draw(length):
        chance = curve(math.log2(length / lengths[0]))
        return [fmean(random.random() < chance for _ in range(size)) for size in sizes]

    def cost(length):
        return length * sum(3 + 0.3 * (size - 1) for size in sizes) / 1e6

    outcomes = [simulate(Design(lengths=lengths), draw, cost, TASKS, 200) for _ in range(trials)]
    truth, found = (
        true_crossing(curve, lengths, RULER_THRESHOLD),
        [o.estimate for o in outcomes if o.estimate],
    )
    shares = (
        fmean(o.decided for o in outcomes),
        fmean(
            o.effective.at_least or o.effective.first_failing == 2 * (o.effective.length or 2 * K)
            for o in outcomes
        ),
        fmean((f.low or 0) <= truth <= f.high for f in found),
    )
    width = median(f.high / (f.low or 2 * K) for f in found)
    spent = fmean(o.total(cost) for o in outcomes)
    return [name, str(questions), *(f"{share:.1%}" for share in shares), f"{width:.2f}", f"{spent:.0f}"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--leaderboard", help="a CSV of scores from 4K to 128K, such as RULER's")
    parser.add_argument("--trials", type=int, default=300)
    parser.add_argument("--million", action="store_true", help="probe a 1M window with a budget instead")
    args = parser.parse_args()
    if args.million:
        rows = [
            ["1M window, $200", "questions", "decided", "by the rule alone", "covers", "range", "dollars"]
        ]
        rows += [on_a_million(name, MILLION[name], args.trials, n) for name in MILLION for n in (1, 4)]
        print(aligned(rows))
        return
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
