"""Stored files must open, whole, in every later release. Never write these fixtures again.

`format1` is from version 0.1.0, and `format2` from 0.2.0, which added conversations. The runs' replies came
from a scripted server, and the probes' from a reference reader: neither is a model.
"""

import json
import shutil
from dataclasses import asdict
from pathlib import Path

import pytest
from counting import rows_in
from fake_provider import FakeProvider, oracle

import ruler_tasks

FORMAT_1 = Path(__file__).parent / "fixtures" / "format1"
FORMAT_2 = FORMAT_1.with_name("format2")


def holds(record, line):
    return line.items() <= json.loads(json.dumps(asdict(record))).items()


@pytest.mark.parametrize(("folder", "count"), [(FORMAT_1, 16), (FORMAT_2, 2)])
def test_a_dataset_opens_whole_and_verifies(folder, count):
    rows = {row.id: row for row in ruler_tasks.open_dataset(folder / "dataset")}
    lines = [line for path in folder.glob("dataset/*/*.jsonl") for line in rows_in(path)]
    assert len(rows) == len(lines) == count
    assert all(holds(rows[line["id"]], line) for line in lines)
    assert ruler_tasks.verify(folder / "dataset").ok


@pytest.mark.parametrize(
    ("run", "claimed", "means", "effective"),
    [
        (FORMAT_1 / "run", 1024, [1, 5 / 12], (640, None, 768)),
        (FORMAT_1 / "probe", 2048, [1, 0.25], (512, 512, 512)),
        (FORMAT_2 / "run", 4096, [0.5], (None, None, 2304)),
        (FORMAT_2 / "probe", 2048, [1, 0.625, None], (512, 512, 2048)),
    ],
)
def test_a_run_opens_whole_and_scores_the_same(run, claimed, means, effective):
    score = ruler_tasks.score(run)
    assert (score.claimed, [length.score for length in score.lengths]) == (claimed, pytest.approx(means))
    assert (score.effective.length, score.effective.low, score.effective.high) == effective
    replies = {reply.id: reply for reply in score.run.predictions}
    assert all(holds(replies[line["id"]], line) for line in rows_in(run / "predictions.jsonl"))


def test_a_run_resumes_with_only_its_failed_row(tmp_path):
    data = ruler_tasks.open_dataset(FORMAT_1 / "dataset")
    out = shutil.copytree(FORMAT_1 / "run", tmp_path / "run")
    with FakeProvider(oracle(data)) as server:
        run = ruler_tasks.run(data, "openai/scripted", out, api_base=server.url, claimed=1024)
    assert (len(server.calls), [reply.status for reply in run.predictions]) == (1, ["ok"] * 16)


def test_a_benchmark_and_exported_results_open():
    assert ruler_tasks.verify(FORMAT_2 / "benchmark").rows == 2
    [row] = ruler_tasks.open_dataset(FORMAT_2 / "benchmark", tokenizer="o200k_base")
    assert holds(row, *rows_in(FORMAT_2 / "benchmark/o200k_base/vt/768.jsonl"))
    [entry] = ruler_tasks.compare(FORMAT_2 / "results.json").entries
    assert (entry.claimed, entry.scores) == (4096, {2304: 0.5})
