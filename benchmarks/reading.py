"""Measure how the scorers agree with labelled and real replies, and how their time grows with size.

python benchmarks/reading.py [--styled styled-replies.jsonl] [--ruler ruler-replies.jsonl]
"""

import argparse
import time
from pathlib import Path

from ruler_tasks.scorers.reply_score import recall, score_reply
from ruler_tasks.util.files import read_jsonl

KEYS = {"all": "7301946", "number": "11", "words": "apple", "verbatim": "Tag A-12", "absent": "NOT FOUND"}
UNITS = [" ", "\n", "1", "1,", "11 ", "_", "*", "(", "a ", "not ", "Answer: ", "<think>", "\\boxed{", "- a\n"]
UNITS += ["7301946, ", "not 7301946 ", "7301946 (a) ", "7301946. ", "11 + ", "| 11 ", "excluded ", "é", "!"]


def styled(path):
    """Compare our reading of replies with their labels, which are model-written."""
    records = [record for _, record in read_jsonl(path)]
    missed = 0
    for r in records:
        scored = score_reply(r["reply"], **{k: r[k] for k in ("outputs", "scorer", "distractors", "meta")})
        if scored.strict != r["right"]:
            missed += 1
            print(f"  {r['note']}: labelled {r['right']}, read as {scored.fault}: {r['reply'][:300]!r}")
    print(f"styled replies: {len(records) - missed} of {len(records)} agree with their labels")


def ruler(path):
    same = folded = 0
    records = [record for _, record in read_jsonl(path)]
    for r in records:
        scorer = "any" if r["task"].startswith("qa") else "all"
        exact = recall(r["reply"], r["answers"], any_one=scorer == "any")
        same += abs(exact - r["score"]) < 0.005
        folded += score_reply(r["reply"], r["answers"], scorer=scorer).recall != exact
    print(f"RULER's recall: {same:,} of {len(records):,}; folding would change {folded}")


def seconds(unit, scorer, size):
    reply = "Answer: " + unit * (size // len(unit)) + " x"
    start = time.perf_counter()
    score_reply(reply, [KEYS[scorer]], scorer=scorer)
    return time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--styled", type=Path)
    parser.add_argument("--ruler", type=Path)
    args = parser.parse_args()
    if args.styled:
        styled(args.styled)
    if args.ruler:
        ruler(args.ruler)
    slowest = sorted((seconds(unit, scorer, 20_000), unit, scorer) for unit in UNITS for scorer in KEYS)[-4:]
    for small, unit, scorer in slowest:
        large = seconds(unit, scorer, 10**6)
        print(f"{unit!r} repeated, {scorer}: 20 KB in {small:.3f} s, 1 MB in {large:.1f} s")
    for unit in (" ", "1"):
        print(f"1 MB of {unit!r}: at most {max(seconds(unit, scorer, 10**6) for scorer in KEYS):.2f} s")


if __name__ == "__main__":
    main()
