"""Time `score` and `report` on 100,000 made-up predictions, and check the scorers on real replies.

python benchmarks/report.py [--needle-replies needle-replies.jsonl] [--keep DIR]
"""

import argparse
import json
import tempfile
from collections import Counter
from dataclasses import asdict, replace
from pathlib import Path
from random import Random

from measuring import seconds_of

from ruler_tasks import score
from ruler_tasks.formats.runs import PREDICTIONS, Prediction, RunHeader, write_header
from ruler_tasks.generators.registry import select_tasks
from ruler_tasks.generators.rows import make_row
from ruler_tasks.generators.settings import Settings
from ruler_tasks.reporting.heatmaps import heat_maps
from ruler_tasks.scorers.absence import says_not_there
from ruler_tasks.scorers.typography import fold
from ruler_tasks.util.files import read_jsonl

ROWS = 100_000


def write_run(folder, model, claimed, predictions):
    write_header(folder, RunHeader(model=model, claimed=claimed))
    (folder / PREDICTIONS).write_text("".join(json.dumps(asdict(p)) + "\n" for p in predictions))
    return folder


def made_up():
    """Yield chatty replies to the core tasks, from their real answers. One in five is wrong."""
    random = Random(0)
    # More than any cache of the scorers holds, as no two rows of a real run are alike.
    rows = [make_row(task, 4096, index, Settings()) for index in range(200) for task in select_tasks()]
    usual = Prediction(id="", task="", length=0, pred="", status="ok", outputs=[], latency=1.5, cost=0.01)
    for number in range(ROWS):
        row, length = rows[number % len(rows)], 4096 << number * 6 // ROWS
        said = row.outputs if random.random() < 0.8 else row.outputs[1:] + row.distractors[:1]
        reply = f"Based on the text that you provided, here is what you asked for: **{', '.join(said)}**."
        copied = {name: getattr(row, name) for name in ("task", "outputs", "distractors", "scorer", "meta")}
        depths = [100 * random.random() for _ in row.depths]
        yield replace(usual, id=str(number), length=length, pred=reply, depths=depths, **copied)


def agreement(path, folder):
    """Print how far our scores agree with the needle test's own, which are model-labelled."""
    records = [record for _, record in read_jsonl(path)]
    fields = {"task": "needle", "status": "ok", "outputs": ["Dolores Park"]}
    predictions = [
        Prediction(id=str(n), length=r["length"], depths=[r["depth"]], pred=r["pred"], **fields)
        for n, r in enumerate(records)
    ]
    (heat,) = heat_maps(
        score(write_run(folder, "Claude 2.1 (Greg Kamradt's needle test)", 200_000, predictions))
    )
    patches = [patch for row in heat.rows.values() for patch in row]
    judged = [(records[int(p.scored[0].prediction.id)]["judge_score"], p) for p in patches]
    agreed = sum((judge == 10) == (patch.score == 1) for judge, patch in judged if judge in (1, 10))
    print(f"heat map: {len(heat.lengths)} lengths by {len(heat.rows)} depths")
    print(f"agrees with the judge on {agreed} of {sum(j in (1, 10) for j, _ in judged)} cells scored 1 or 10")
    for verdict in sorted({judge for judge, _ in judged}):
        faults = Counter(p.scored[0].reply.fault or "right" for judge, p in judged if judge == verdict)
        print(f"judge {verdict}: {dict(faults.most_common())}")
    alarms = sum(says_not_there(fold(record["pred"])) for record in records if record["judge_score"] == 10)
    print(f'right replies with a phrase of the "not there" class, which applies only to wrong ones: {alarms}')


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--needle-replies", type=Path, help="lines of length, depth, pred and judge_score")
    parser.add_argument("--keep", type=Path, help="a folder for the runs and the page")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = args.keep or Path(scratch)
        if args.needle_replies:
            agreement(args.needle_replies, folder / "needle")
        run, page = write_run(folder / "large", "made up", 131_072, made_up()), folder / "large.html"
        print(
            f"score, {ROWS:,} predictions: {min(seconds_of('score', run) for _ in range(3)):.1f} s, best of 3"
        )
        print(f"report: {seconds_of('report', run, '--out', page):.1f} s, {page.stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
