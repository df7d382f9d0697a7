"""Run folders with made-up replies, whose true scores the test chooses."""

import json
import math
from dataclasses import asdict
from pathlib import Path

from ruler_tasks import compare, report
from ruler_tasks.formats.runs import PREDICTIONS, PlannedCell, Prediction, RunHeader, write_header
from ruler_tasks.scorers.divergence import TokenOdds

ANSWER, DISTRACTOR = "7301946", "5550123"
K = 1024
ODD_NAME = '=</script><img src=x onerror="document.title=1">{{ 7 * 7 }}/../你好'


def prediction(task, length, index, pred=ANSWER, **fields):
    usual = {
        "id": f"{task}-{length}-{index}",
        "status": "ok",
        "outputs": [ANSWER],
        "distractors": [DISTRACTOR],
        "depths": [100 * (index * 0.618034 % 1)],
        "input_tokens": length - 192,
    }
    return Prediction(task=task, length=length, index=index, pred=pred, **usual | fields)


def replies(task, length, right, rows=20, **fields):
    """`right` is how many are right, spread evenly, or a function of a row's depth."""
    made = [prediction(task, length, index) for index in range(rows)]
    if callable(right):
        correct = [right(row.depths[0]) for row in made]
    else:
        correct = [(index + 1) * right // rows > index * right // rows for index in range(rows)]
    return [
        prediction(task, length, i, ANSWER if ok else DISTRACTOR, **fields) for i, ok in enumerate(correct)
    ]


def curve(rights, tasks=("vt",), rows=20, **fields):
    """`rights` gives the right replies of each task, by length."""
    return [
        p
        for length, right in rights.items()
        for t in tasks
        for p in replies(t, length, right, rows, **fields)
    ]


def write_run(folder, predictions, planned=None, **header):
    """`planned` is rows by (task, length), for cells that should hold more than they do."""
    cells = [
        PlannedCell(task=task, length=length, rows=rows) for (task, length), rows in (planned or {}).items()
    ]
    write_header(folder, RunHeader(cells=cells, **{"model": "made-up/model", "claimed": 128 * K} | header))
    (folder / PREDICTIONS).write_text("".join(json.dumps(asdict(p)) + "\n" for p in predictions))
    return folder


def write_hard_figures(folder, kind):
    """Write every kind of figure, with many lengths and with long names in several scripts."""
    names = [f"together_ai/meta-llama/Llama-3-{size}-Instruct-Turbo-2026" for size in ("8B", "70B")]
    names += ["通义千问长上下文模型" * 4, "Широкая ЖЖЖ модель 🚀🚀", "نموذج السياق الطويل", "W" * 60]
    lengths = [3000 * n for n in range(1, 13)]
    runs = []
    for number, name in enumerate(names):
        moved = [0.3 * number * (length / 1e5) ** 2 for length in lengths]
        rows = []
        for place, length in enumerate(lengths):
            odds = [TokenOdds("A", {"A": math.log(0.9 - moved[place]), "B": math.log(0.1 + moved[place])})]
            right = min(10, max(15 + number - place * 2, 0))
            status = "too_long" if number == 3 and place > 8 else "ok"
            extras = {"latency": length / 9e3, "cost": length / 1e7, "logprobs": odds, "status": status}
            rows += curve({length: right}, ["vt", names[2]], 10, **extras)
        runs.append(write_run(folder / f"run{number}", rows, model=name, claimed=40_000))
    stored = Path(__file__).parent / "fixtures" / "format1"
    sources = [*runs, stored / "memory", stored / "diagnosis"]
    report(sources, folder / "report.html", figures=folder / "figures", figure_format=kind)
    compare(runs[1], baseline=runs[0], max_kl=0.001).save_chart(folder / "figures" / f"divergence.{kind}")
    return sorted((folder / "figures").iterdir())


def write_site_sources(folder):
    """Write three runs of one test, a run of another, and a table of published scores."""

    def made(name, right, tasks=("vt",), more=(), **header):
        rows = curve(
            {4 * K: 60, 32 * K: right},
            tasks,
            60,
            depths=[],
            time="2026-03-04T10:00:00",
            endpoint=f"https://{name}.example/secret/v1",
        )
        return write_run(
            folder / name, [*rows, *more], **{"model": f"org/{name}", "claimed": 32 * K} | header
        )

    table = folder / "paper.csv"
    table.write_text("model,claimed,4K,32K\nOld,32K,95,60\n")
    odd = made(
        "odd", 50, more=[prediction("vt", 4 * K, 99, ODD_NAME, depths=[])], model=ODD_NAME, claimed=128 * K
    )
    return [made("weak", 10), made("strong", 60), odd, made("other", 60, ("cwe",)), table]
