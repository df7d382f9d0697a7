"""Stored files must open, whole, in every later release. Never write these fixtures again.

`format1` is from version 0.1.0, `format2` from 0.2.0, which added conversations, and `release-0.3` from
0.3.0. The replies came from a scripted server, a function or a reference reader: none is a model.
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
RELEASE_3 = FORMAT_1.with_name("release-0.3")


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
        (FORMAT_2 / "run", 4096, [0.5], (None, None, 1820)),
        (FORMAT_2 / "probe", 2048, [1, 0.625, None], (512, 512, 2048)),
    ],
)
def test_a_run_opens_whole_and_scores_the_same(run, claimed, means, effective):
    score = ruler_tasks.score(run)
    assert (score.claimed, [length.score for length in score.lengths]) == (claimed, pytest.approx(means))
    assert (score.rule_length.length, score.rule_length.low, score.rule_length.high) == effective
    replies = {reply.id: reply for reply in score.run.predictions}
    assert all(holds(replies[line["id"]], line) for line in rows_in(run / "predictions.jsonl"))


@pytest.mark.parametrize("name", sorted(path.parent.name for path in RELEASE_3.glob("*/run.json")))
def test_a_run_of_release_3_opens_whole_and_can_make_its_rows_again(name, monkeypatch, own_assets):
    monkeypatch.chdir(RELEASE_3)  # its own text is named from there
    replies = {reply.id: reply for reply in ruler_tasks.score(name).run.predictions}
    assert all(holds(replies[line["id"]], line) for line in rows_in(Path(name, "predictions.jsonl")))
    assert ruler_tasks.verify(name).ok


@pytest.mark.parametrize(("name", "rows"), [("dataset", 3), ("hindi", 1), ("published", 3)])
def test_a_dataset_of_release_3_verifies(name, rows):
    verified = ruler_tasks.verify(RELEASE_3 / name)
    assert (verified.ok, verified.rows) == (True, rows)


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
    assert (entry.verdict.claimed, entry.scores) == (4096, {2304: 0.5})


def test_several_models_resume_in_their_folders_for_free(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "made-up")
    out = shutil.copytree(FORMAT_2 / "several", tmp_path / "several")
    models = [
        {"model": "openai/scripted", "reasoning_effort": e, "thinking_tokens": 0} for e in ("low", "high")
    ]
    rows = {"claimed": 640, "tasks": "niah_single_1", "lengths": "640", "samples": 2}
    with FakeProvider() as server:
        for path in out.glob("**/run.json"):
            path.write_text(json.dumps(json.loads(path.read_text()) | {"api_base": server.url}))
        params = {"allowed_openai_params": ["reasoning_effort"]}
        result = ruler_tasks.evaluate(models, out, api_base=server.url, price="1,1", params=params, **rows)
    assert server.calls == [] and [score.lengths[0].score for score in result.scores.values()] == [1, 1]
    assert len(list(out.glob("*/run.json"))) == 2


def test_a_probe_with_a_required_length_resumes(tmp_path):
    out = shutil.copytree(FORMAT_2 / "required-probe", tmp_path / "probe")
    options = {"tasks": "niah_single_1", "lengths": "512,1k", "require": 768, "questions_per_context": 2}
    result = ruler_tasks.probe("baseline/solver", out, samples=80, **options)
    assert result.grade(768) == "passes"
    assert (
        rows_in(out / "predictions.jsonl")[0]["time"]
        == rows_in(FORMAT_2 / "required-probe/predictions.jsonl")[0]["time"]
    )


def test_saved_means_and_a_receipt_open(tmp_path):
    saved, again = FORMAT_2 / "saved-means", tmp_path / "again"
    ruler_tasks.import_replies(FORMAT_2 / "results.json", out=again)
    assert ruler_tasks.score(saved).cells == ruler_tasks.score(again).cells
    assert ruler_tasks.score(again).lengths[0].score == 0.5 and rows_in(again / "predictions.jsonl") == []
    assert "recent" in ruler_tasks.report(FORMAT_2 / "memory", tmp_path / "r.html").read_text("utf-8")


def test_json_and_csv_keep_every_field(cli):
    def fields(value, path=""):
        if isinstance(value, dict):
            return {f"{path}.{name}" for name in value}.union(
                *(fields(v, f"{path}.{n}") for n, v in value.items())
            )
        return set().union(*(fields(item, path) for item in value)) if isinstance(value, list) else set()

    printed, runs = FORMAT_2 / "printed", (FORMAT_2 / "probe", FORMAT_2 / "run")
    for name, words in {
        "score.json": ("score", runs[0], "--json", "--require", 512),
        "compare.json": ("compare", *runs, "--json", "--at", 512),
    }.items():
        stored = (printed / name).read_text().replace('"2304":', '"1820":')  # its reserve is no length
        stored = stored.replace('"effective":', '"rule_length":')
        assert fields(json.loads(stored)) - fields(json.loads(cli(*words).out)) == set()
    heading = (printed / "tidy.csv").read_text().splitlines()[0]
    assert cli("compare", *runs, "--tidy").out.startswith(heading)
