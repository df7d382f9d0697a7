"""How many of five models one shared cap decides, against an equal split. A simulation: no model is involved.

python benchmarks/sharing.py [--fields 40]

Each field has five made-up models, with prices from $0.10 to $3 for a million tokens and scores that fade in
log length. The question is whether each surely works at 300K tokens.
"""

import argparse
import math
from random import Random
from statistics import fmean, stdev

from ruler_tasks.probing.planner import Goal, Planner
from ruler_tasks.probing.sharing import Bid, grants
from ruler_tasks.scorers.rules import RULER_THRESHOLD
from ruler_tasks.scorers.sequential import Design, Ladder
from ruler_tasks.util.text import aligned

TASKS, REQUIRED = 11, 300 * 1024
LENGTHS = (*(4096 << n for n in range(7)), REQUIRED)


class MadeUp:
    def __init__(self, seed, budget):
        self.random = random = Random(seed)
        price, self.last = 0.1 * 30 ** random.random() / 1e6, 1 - 0.01 * 60 ** random.random()
        goal = Goal(budget=budget, require=REQUIRED)
        self.planner = Planner(Ladder(Design(lengths=LENGTHS)), lambda n: TASKS * n * price, TASKS, goal)
        self.spent = 0.0

    def take(self, step):
        wrong = (1 - self.last) * 0.5 ** math.log2(REQUIRED / step.length)
        rounds = [
            [float(self.random.random() > wrong) for _ in range(TASKS)] for _ in range(step.rounds or 1)
        ]
        if step.look:
            self.planner.glimpse = sum(rounds[0][: step.look]), step.look
        for scores in rounds[: step.rounds]:
            self.planner.tally(step.length).add(scores)
        self.spent += step.cost


def share(models, cap):
    while True:
        left = cap - sum(model.spent for model in models)
        steps = {model: step for model in models if (step := model.planner.next_step(left))}
        bids = {m: Bid(step.cost, m.spent, step, decided=m.planner.decided) for m, step in steps.items()}
        if not (chosen := grants(bids, (), left, cap / len(models))):
            return
        for model in chosen:
            if steps[model].cost <= cap - sum(each.spent for each in models):
                model.take(steps[model])


def field(seed, cap, shared):
    models = [MadeUp(f"{seed} {n}", cap if shared else cap / 5) for n in range(5)]
    for group in [models] if shared else [[model] for model in models]:
        share(group, cap * len(group) / 5)
    decided = [model for model in models if model.planner.decided]
    wrong = sum((m.planner.effective.length == REQUIRED) != (m.last >= RULER_THRESHOLD) for m in decided)
    return len(decided), wrong, sum(model.spent for model in models)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fields", type=int, default=40)
    seeds = range(parser.parse_args().fields)
    rows = [
        ["cap", "decided: equal", "shared", "gain (95%)", "wrong: equal", "shared", "spent: equal", "shared"]
    ]
    for cap in (50, 150, 450):
        equal, shared = ([field(seed, cap, how) for seed in seeds] for how in (False, True))
        gains = [b[0] - a[0] for a, b in zip(equal, shared, strict=True)]
        gain = f"{fmean(gains):.2f} ± {1.96 * stdev(gains) / math.sqrt(len(gains)):.2f}"
        decided, wrong, spent = ([[f[n] for f in each] for each in (equal, shared)] for n in range(3))
        rows.append(
            [
                f"${cap}",
                *(f"{fmean(each):.2f}" for each in decided),
                gain,
                *(f"{sum(w)} of {sum(d)}" for w, d in zip(wrong, decided, strict=True)),
                *(f"${fmean(each):.0f}" for each in spent),
            ]
        )
    print(aligned(rows))


if __name__ == "__main__":
    main()
