"""Simulate how narrow the estimate's range is, and how often it covers the truth. No model is involved.

python benchmarks/estimate.py [--leaderboard ruler-leaderboard.csv] [--babilong babilong-scores.jsonl]

With neither file it runs the made-up curves, on which the prior was chosen. The truth is where a curve,
interpolated in log length, first falls under the bar. A range with no low end counts as starting at half the
shortest length. "No estimate" covers the truth only for a dip.
"""

import argparse
import math
import sys
from collections import defaultdict
from itertools import cycle
from pathlib import Path
from random import Random
from statistics import fmean, median

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from probing_helpers import simulate

from ruler_tasks.formats.score_tables import read_published
from ruler_tasks.scorers.crossing import Bar, crossing
from ruler_tasks.scorers.evidence import find_dip, observe
from ruler_tasks.scorers.intervals import sample_of
from ruler_tasks.scorers.rules import RULER_THRESHOLD as BAR
from ruler_tasks.scorers.sequential import Design
from ruler_tasks.util.files import read_jsonl
from ruler_tasks.util.text import aligned

TASKS = 11
LENGTHS = tuple(4096 << n for n in range(6))


# A curve takes the doublings of length past the shortest.
def through(doublings, scores):
    return lambda x: float(np.interp(x, doublings, scores))


def logistic(random):
    top, middle, slope = random.uniform(0.92, 1), random.uniform(2, 8), random.uniform(0.5, 2)
    return lambda x: top / (1 + math.exp(slope * (x - middle)))


def growing_loss(random):
    loss, growth = random.uniform(0.01, 0.1), random.uniform(1.15, 2.2)
    return lambda x: max(1 - loss * growth**x, 0.02)


def uneven(random):
    falls = [random.expovariate(1 / 0.015) * 1.6**n for n in range(5)]
    return through(range(6), np.maximum(random.uniform(0.88, 0.99) - np.cumsum([0, *falls]), 0))


def cliff(random):
    """Draw a curve with a cliff. Half of them have it right at a power of two, as a window does."""
    at = random.choice([random.uniform(0.2, 4.8), random.randint(1, 4)])
    return through([at, at + 1e-6], [random.uniform(0.92, 1), random.uniform(0, 0.7)])


def plateau(random):
    start, level = random.uniform(0.5, 2), BAR + random.choice([-0.01, -0.002, 0, 0.002, 0.01])
    end = start + random.uniform(1, 3)
    return through([start - 1, start, end, end + 1], [0.96, level, level, random.uniform(0.5, 0.8)])


def on_the_bar(random):
    start = random.randint(0, 2)
    end = start + random.randint(1, 3)
    return through([start - 1, start, end, end + 1], [0.96, BAR, BAR, 0.6])


def dip(random):
    at, usual = random.randint(1, 4), random.uniform(0.93, 0.99)
    return through([at - 1, at, at + 1], [usual, random.uniform(0.5, 0.8), usual])


MADE_UP = [logistic, growing_loss, uneven, cliff, plateau, on_the_bar, dip]


def true_length(curve, lengths, bar):
    """Return the true effective length: 0 if the shortest length fails, and the longest if none does."""
    steps = np.arange(0, math.log2(lengths[-1] / lengths[0]) + 1e-9, 1 / 256)
    failing = next((x for x in steps if curve(x) < bar - 1e-9), None)
    return lengths[-1] if failing is None else round(lengths[0] * 2 ** (failing - 1 / 256)) if failing else 0


def equal_tasks(mean):
    return [mean] * TASKS


def unequal_tasks(mean):
    """Split a mean over tasks as real models reach it: most near 100%, and the losses in a few."""
    chances, loss = [], (1 - mean) * TASKS
    for left in range(TASKS, 0, -1):
        share = min(max(0.6 * loss, loss / left), 1)
        chances.append(1 - share)
        loss -= share
    return chances


def drawn(curve, random, split):
    return lambda length: [float(random.random() < p) for p in split(curve(math.log2(length / LENGTHS[0])))]


def probed(draw, budget, lengths=LENGTHS, bar=BAR, tasks=TASKS):
    return simulate(Design(lengths=lengths, bar=bar), draw, tasks, budget).planner.estimate


def evaluated(draw, rows):
    rounds = {length: [draw(length) for _ in range(rows)] for length in LENGTHS}
    seen = observe({n: [sample_of(task) for task in zip(*own, strict=True)] for n, own in rounds.items()})
    return None if find_dip(seen) else crossing(seen, Bar(BAR))


def row(name, trials, shortest=LENGTHS[0], dips=False):
    """Sum up trials as one row of the table. Each trial is an estimate and the truth."""
    given = [(found, truth) for found, truth in trials if found]
    covered = sum((f.low or 0) <= truth <= (f.high or 0) for f, truth in given) + dips * (
        len(trials) - len(given)
    )
    widths = [(f.high or shortest) / (f.low or shortest / 2) for f, _ in given]
    errors = [max(f.length / t, t / f.length) - 1 for f, t in given if f.length and t and not f.at_least]
    shares = (covered / len(trials), 1 - len(given) / len(trials), median(errors or [math.nan]))
    return [name, str(len(trials)), f"{median(widths or [math.nan]):.2f}", *(f"{s:.1%}" for s in shares)]


def made_up(trials, random):
    ways = {
        "probe, 20M": lambda draw: probed(draw, 20e6),
        "probe, 5M": lambda draw: probed(draw, 5e6),
        "20 rows a cell": lambda draw: evaluated(draw, 20),
    }
    for way, measure in ways.items():
        for kind in MADE_UP:
            curves = zip([kind(random) for _ in range(trials)], cycle([equal_tasks, unequal_tasks]))
            found = [(measure(drawn(c, random, split)), true_length(c, LENGTHS, BAR)) for c, split in curves]
            yield row(f"{kind.__name__}, {way}", found, dips=kind is dip)


def published(path, trials, random):
    curves = [through(range(6), list(e.scores.values())) for e in read_published(path) if len(e.scores) == 6]
    for budget in (20, 5):
        for split in (equal_tasks, unequal_tasks):
            found = [
                (probed(drawn(curve, random, split), budget * 1e6), true_length(curve, LENGTHS, BAR))
                for curve in curves * math.ceil(trials / len(curves))
            ]
            yield row(f"{len(curves)} published, {budget}M, {split.__name__}", found)


def babilong(path, trials, random):
    """Replay real outcomes of one model, prompt and task. Between two lengths a row comes from either."""
    cells = defaultdict(dict)
    for _, line in read_jsonl(path):
        if 1000 <= line["length"] <= 32768:
            cells[line["model"], line["prompt"], line["task"]][line["length"]] = list(
                map(int, line["scores"])
            )
    lengths = tuple(1024 << n for n in range(6))
    whole = [[own[n] for n in lengths] for own in cells.values() if own.keys() >= set(lengths)]
    crossing = [own for own in whole if fmean(own[0]) >= 0.5 > min(map(fmean, own))]

    def replay(outcomes):
        decks = [cycle(random.sample(cell, len(cell))) for cell in outcomes]

        def draw(length):
            return [
                float(next(decks[int(math.log2(length / lengths[0]) + random.random())])) for _ in range(8)
            ]

        truth = true_length(through(range(6), list(map(fmean, outcomes))), lengths, 0.5)
        return probed(draw, 5e6, lengths, 0.5, 8), truth

    found = [replay(outcomes) for outcomes in crossing * math.ceil(trials / len(crossing))]
    yield row(f"{len(crossing)} of BABILong, 5M", found, lengths[0])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--leaderboard", help="a CSV of scores from 4K to 128K, such as RULER's")
    parser.add_argument("--babilong", type=Path, help="lines of model, prompt, task, length and scores")
    parser.add_argument("--trials", type=int, default=200, help="at least, for each row")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    random, rows = Random(args.seed), []
    rows += published(args.leaderboard, args.trials, random) if args.leaderboard else []
    rows += babilong(args.babilong, args.trials, random) if args.babilong else []
    head = ["curves", "trials", "median range", "covers", "no estimate", "median error"]
    print(aligned([head, *(rows or made_up(args.trials, random))]))


if __name__ == "__main__":
    main()
