"""What shared contexts and a shared cap buy, by simulation: no model is involved.

python benchmarks/sharing.py [--leaderboard ruler-leaderboard.csv] [--trials N] [--correlations 0.02,0.3]

Every probe has three dense tasks, as the quick suite has. Writing the cache costs 1.25 times the price, and
reading it 0.1 times. Each context has a chance of its own, drawn from a beta distribution with the given
correlation. A row whose correlation is "no cache" is the same probe where the cache has no discount.
"""

import argparse
import math
from itertools import product
from random import Random
from statistics import fmean

from estimate import BAR, LENGTHS, row, through, true_length

from ruler_tasks.formats.score_tables import read_published
from ruler_tasks.models.prices import parse_price
from ruler_tasks.probing.forecast import MadeUpProbe
from ruler_tasks.probing.funding import Bid, grants
from ruler_tasks.probing.questions import CacheHits, round_costs
from ruler_tasks.probing.state import Goal
from ruler_tasks.scorers.sequential import Design
from ruler_tasks.util.text import aligned
from ruler_tasks.util.workers import run_jobs

TASKS, REPLY_TOKENS, REQUIRED = 3, 30, 300 * 1024
STEADY_FALL = [0.98, 0.97, 0.96, 0.95, 0.93, 0.9, 0.82, 0.7, 0.55]
TO_A_MILLION = tuple(4096 << n for n in range(9))


def made_up(curve, lengths, random, correlation, dollars, goal):
    """`correlation` is `None` for a provider with no cache."""
    cache = "" if correlation is None else f",cached={0.1 * dollars},cache_write={1.25 * dollars}"
    price = parse_price(f"{dollars},{4 * dollars}{cache}", batch=False)

    def of_a_context(mean):
        if not correlation or not 0 < mean < 1:
            return mean
        return random.betavariate(mean * (1 / correlation - 1), (1 - mean) * (1 / correlation - 1))

    def draw(length, questions):
        chances = [of_a_context(curve(math.log2(length / lengths[0]))) for _ in range(TASKS)]
        return [[float(random.random() < chance) for chance in chances] for _ in range(questions)]

    def costs(length):
        return round_costs(price, length, REPLY_TOKENS, [32 if length >= 32_768 else 16] * TASKS, CacheHits())

    return MadeUpProbe(Design(lengths=lengths), draw, costs, TASKS, goal)


def width(job):
    scores, lengths, seed, correlation, dollars, budget = job
    curve = through(range(len(scores)), scores)
    found = made_up(curve, lengths, Random(seed), correlation, dollars, Goal(budget=budget)).run().planner
    return found.estimate and found.verdict.effective, true_length(curve, lengths, BAR)


def choose(job):
    """Five endpoints from $0.10 to $3 a million, of which at least one scores 3 points over the bar."""
    seed, correlation, cap = job
    random, truths = Random(seed), [0]
    while max(truths) < BAR + 0.03:
        truths = [1 - 0.01 * 60 ** random.random() for _ in range(5)]
    prices = [0.1 * 30 ** random.random() for _ in truths]
    lengths, goal, probes = (*TO_A_MILLION[:7], REQUIRED), Goal(budget=cap, require=REQUIRED), {}
    for n, (truth, price) in enumerate(zip(truths, prices, strict=True)):

        def curve(doublings, truth=truth):
            return 1 - (1 - truth) * 2**doublings * lengths[0] / REQUIRED

        probes[n] = made_up(curve, lengths, random, correlation, price, goal)
    while True:
        passing = [n for n, probe in probes.items() if probe.planner.verdict.grade(REQUIRED) == "passes"]
        chosen, left = (
            min(passing, key=prices.__getitem__, default=None),
            cap - sum(p.spent for p in probes.values()),
        )
        rivals = [n for n in probes if chosen is None or prices[n] <= prices[chosen]]
        steps = {n: step for n in rivals if (step := probes[n].planner.next_step(left))}
        bids = {n: Bid(step.cost, probes[n].spent, step, price=prices[n]) for n, step in steps.items()}
        if not (granted := grants(bids, (), left, cap / 5)):
            break
        for n in granted:
            probes[n].take(steps[n])
    there = sum(p.planner.spent(REQUIRED) for p in probes.values())
    works = chosen is not None and truths[chosen] >= BAR
    return works, chosen is not None and not works, cap - left, there / (cap - left)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--leaderboard", help="a CSV of scores from 4K to 128K, such as RULER's")
    parser.add_argument("--trials", type=int, default=86, help="at least, for each row")
    parser.add_argument("--correlations", default="0,0.02,0.1,0.3,none")
    parser.add_argument("--only", default="published,million,choice")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--workers", type=int, default=1)
    args = parser.parse_args()
    cases = {name: None if name == "none" else float(name) for name in args.correlations.split(",")}
    seeds = [f"{args.seed} {n}" for n in range(args.trials)]
    sets = {"million": ("a steady fall to 1M, $200 at $3", [STEADY_FALL], TO_A_MILLION, 3, 200)}
    if args.leaderboard:
        curves = [list(e.scores.values()) for e in read_published(args.leaderboard) if len(e.scores) == 6]
        sets["published"] = (f"{len(curves)} published, the price of 20M", curves, LENGTHS, 1, 20)
    rows = [["curves", "correlation", "trials", "median width", "covers", "no estimate", "median error"]]
    for key, (name, correlation) in product(sets.keys() & args.only.split(","), cases.items()):
        title, curves, lengths, dollars, budget = sets[key]
        each = curves * math.ceil(args.trials / len(curves))
        jobs = [
            (curve, lengths, f"{args.seed} {n}", correlation, dollars, budget) for n, curve in enumerate(each)
        ]
        rows.append(
            [title, *row(name.replace("none", "no cache"), list(run_jobs(width, jobs, args.workers)))]
        )
    print(aligned(rows), end="\n\n", flush=True)
    rows = [["five endpoints, $150", "one that works is chosen", "one that does not", "spent", "at 300K"]]
    for name, correlation in cases.items() if "choice" in args.only else ():
        found = run_jobs(choose, [(seed, correlation, 150) for seed in seeds], args.workers)
        works, wrong, spent, there = map(fmean, zip(*found, strict=True))
        rows.append(
            [
                name.replace("none", "no cache"),
                f"{works:.1%}",
                f"{wrong:.1%}",
                f"${spent:.0f}",
                f"{there:.0%}",
            ]
        )
    print(aligned(rows))


if __name__ == "__main__":
    main()
