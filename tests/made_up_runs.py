"""Run folders with made-up replies, whose true scores the test chooses."""

import json
from dataclasses import asdict

from ruler_tasks.formats.runs import PREDICTIONS, PlannedCell, Prediction, RunHeader, write_header

ANSWER, DISTRACTOR = "7301946", "5550123"
K = 1024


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
