"""Simulate the regression gate's false alarms, and the drops that it catches. No model is involved.

python benchmarks/gate.py [--trials 1000]

A made-up model scores 90% at each of six lengths. Between two runs some rows are answered afresh (the noise),
and then right answers turn wrong until the score has fallen by the drop.
"""

import argparse
from statistics import median

import numpy as np

from ruler_tasks.scorers.signs import drop_tests
from ruler_tasks.util.text import aligned

LENGTHS, SCORE = 6, 0.9


def check(random, rows, noise, parts, drops):
    """Simulate one pair of runs. A row has so many `parts`, each right or wrong."""
    shape = (LENGTHS, rows, parts)
    old = random.random(shape) < SCORE
    new = np.where(random.random((LENGTHS, rows, 1)) < noise, random.random(shape) < SCORE, old)
    new &= random.random((LENGTHS, rows, 1)) >= np.reshape(drops, (-1, 1, 1)) / SCORE
    overall, by_length = drop_tests(dict(enumerate((new.mean(axis=2) - old.mean(axis=2)).tolist())))
    alarm = overall.significant or any(test.significant for test in by_length.values())
    return alarm, overall.visible or SCORE, by_length[0].visible or SCORE


def measure(random, trials, *design):
    def caught(drops):
        return f"{sum(check(random, *design, drops)[0] for _ in range(trials)) / trials:.1%}"

    alarms, overall, at_one = zip(*(check(random, *design, 0) for _ in range(trials)), strict=True)
    stated, at_a_length = median(overall), median(at_one)
    drops_caught = [
        f"{100 * stated:.1f}",
        caught(stated),
        f"{100 * at_a_length:.1f}",
        caught([at_a_length] + [0] * (LENGTHS - 1)),
    ]
    return [f"{sum(alarms) / trials:.1%}", *drops_caught, caught(0.07)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000)
    trials, random = parser.parse_args().trials, np.random.default_rng(0)
    head = ["false alarms", "stated drop", "caught", "stated at one length", "caught", "7 points caught"]
    table = [["rows a length", "noise", "parts", *head]]
    for design in [(20, 1, 1), (100, 0.1, 1), (100, 1, 1), (100, 1, 4), (500, 1, 1)]:
        table.append([*map(str, design), *measure(random, trials, *design)])
    print(aligned(table))


if __name__ == "__main__":
    main()
