"""Measure false alarms: how often a run on a healthy server gets a caution, and what its controls cost.

    python benchmarks/cautions.py --trials 200
    python benchmarks/cautions.py --trials 200 --outcomes granite/scores.jsonl

The real `probe` and `eval` ask a simulated server. Its scores follow made-up curves or, with --outcomes, a
real model's rows of the same task and a like length and depth. Every request is a fresh draw, which is the
hardest case for the controls: a greedy model mostly repeats itself.
"""

import argparse
import json
import logging
import math
import random
import tempfile
from collections import Counter
from functools import cache
from pathlib import Path
from statistics import median
from unittest.mock import patch
from uuid import uuid4

from ruler_tasks import Settings
from ruler_tasks.api.entries import make_plans
from ruler_tasks.api.orchestrator import carry_out
from ruler_tasks.api.plans.fixed import FullRun
from ruler_tasks.api.plans.probe import Probe
from ruler_tasks.formats.runs import read_replies
from ruler_tasks.generators.rows import make_rows
from ruler_tasks.models.model import Model, ModelInfo, Reply
from ruler_tasks.models.prices import Usage
from ruler_tasks.options.table import MEASURING, options_from

K = 1024
TASK_SETS = (
    "niah_single_2,niah_multikey_1,vt",
    "niah_multikey_1",
    "niah_multikey_2",
    "vt",
    "niah_multikey_2,niah_multikey_3",
    "niah_single_1,niah_multivalue,niah_multiquery,cwe",
)
CURVES = {
    "level, 97%": lambda length: 0.97,
    "level, on the bar": lambda length: 0.856,
    "level, 50%": lambda length: 0.5,
    "steady fall": lambda length: 0.99 - 0.07 * math.log2(length / K),
    "cliff": lambda length: 0.99 if length <= 9 * K else 0.05,
    "perfect, then nothing": lambda length: float(length <= 5 * K),
}


class HealthyServer(Model):
    remote = True

    def __init__(self, options, draw):
        super().__init__("simulated/healthy", options, ModelInfo(tokenizer="cl100k_base"))
        self._draw, self._cached = draw, set()

    def ask(self, request):
        row = request.row
        right = round(self._draw(row) * len(row.outputs))
        text = ", ".join(row.outputs[:right] or row.distractors[:1]) or "It does not say."
        hit = request.prompt.shared and row.context_id in self._cached
        self._cached.add(row.context_id)
        usage = Usage(request.tokens + 7, 10, request.tokens - 100 if hit else None)
        return Reply(f"Answer: {text}", usage=usage, served_model="healthy", response_id=uuid4().hex)


def made_up(curve, dice):
    """A wrong reply to a row with several answers has some of them."""
    return lambda row: 1 if dice.random() < curve(row.length) else 0.7 * dice.random()


def replayed(cells, dice):
    def draw(row):
        lengths = sorted(length for task, length in cells if task == row.task)
        length = min(lengths, key=lambda n: abs(math.log2(n / row.length) + dice.uniform(-0.5, 0.5)))
        outcomes = cells[row.task, length]
        if not row.depths:
            return dice.choice(outcomes)
        depths = first_depths(row.task, len(outcomes))
        nearest = sorted(range(len(outcomes)), key=lambda n: abs(depths[n] - row.depths[0]))
        return outcomes[dice.choice(nearest[: len(outcomes) // 3])]

    return draw


@cache
def first_depths(task, count):
    """The outcomes are in the order of their rows, whose depths follow from their indices."""
    return [row.depths[0] for row in make_rows(task, 4 * K, range(count), Settings())]


def read_outcomes(path):
    lines = map(json.loads, Path(path).read_text().splitlines())
    wanted = (line for line in lines if (line["set"], line["prefix"]) == ("core", "prefill"))
    return {(line["task"], line["length"]): line["recall"] for line in wanted}


def trial(seed, outcomes):
    """Return the kind of run, its cautions, and the controls' share of its bill."""
    dice = random.Random(seed)
    name, curve = dice.choice(list(CURVES.items()))
    draw = replayed(outcomes, dice) if outcomes else made_up(curve, dice)
    kind, rate = dice.choice([Probe, Probe, FullRun]), dice.choice([3, 15])
    keywords = {
        "tasks": dice.choice(TASK_SETS),
        "seed": seed,
        "lengths": "1k,2k,4k,8k,16k,32k",
        "claimed": "32k",
    }
    keywords |= {"price": f"{rate},{5 * rate},cached={rate / 10}", "concurrency": 1}
    keywords |= {"max_cost": 10} if kind is Probe else {"max_cost": "none", "samples": 20, "workers": 1}
    with tempfile.TemporaryDirectory() as folder:
        with patch("ruler_tasks.api.plans.plan.load_model", lambda _, options: HealthyServer(options, draw)):
            plans = make_plans(
                kind, "simulated/healthy", Path(folder, "run"), options_from(keywords, *MEASURING, "workers")
            )
        carry_out(plans)
        [plan] = plans.by_label.values()
        score = plan.score()
        controls = sum(reply.cost or 0 for reply in read_replies(Path(folder, "run/controls.jsonl")))
    marks = {caution.mark for caution in score.cautions}
    if marks:
        print(f"seed {seed}, {'replayed' if outcomes else name}: {score.cautions[0].text[:150]}", flush=True)
    return kind.__name__, marks, controls, plan.spent


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--trials", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0, help="of the first trial")
    parser.add_argument("--outcomes", help="real outcomes: a line for each task and length, with `recall`")
    args = parser.parse_args()
    logging.disable(logging.WARNING)
    outcomes = args.outcomes and read_outcomes(args.outcomes)
    results = [trial(seed, outcomes) for seed in range(args.seed, args.seed + args.trials)]
    alarms = sum(bool(marks) for _, marks, _, _ in results)
    print(f"{alarms} of {len(results)} healthy runs have a caution ({alarms / len(results):.1%})")
    print(dict(Counter(mark for _, marks, _, _ in results for mark in marks)))
    # A probe that has its answer early spends less than its cap.
    shares = sorted(cost / bill for kind, _, cost, bill in results if kind == "Probe" and bill > 9)
    over = sum(share > 0.03 for share in shares)
    print(
        f"controls in {len(shares)} probes that spent their $10: median {median(shares):.2%} of the bill, "
        f"mean {sum(shares) / len(shares):.2%}, most {shares[-1]:.2%}, over 3% in {over}"
    )


if __name__ == "__main__":
    main()
