import json

import datasets
import pytest

from ruler_tasks import compare, export, generate, import_replies, open_dataset, run, score


def test_kvpress_loads_a_config_for_each_length(cli, data, tmp_path, datasets_cache):
    assert (
        cli("export", data.path, "--to", "kvpress", "--out", tmp_path / "e", "--include-own-text").code == 0
    )
    wanted = [(row.task, row.input, row.outputs) for row in data.select(lengths="2k")]
    for how in ({"name": "2048"}, {"data_dir": "2048"}):
        rows = datasets.load_dataset(str(tmp_path / "e"), **how, split="test")
        assert [(r["task"], r["context"] + r["question"], r["answer"]) for r in rows] == wanted
    assert sorted(row.input for row in open_dataset(tmp_path / "e")) == sorted(row.input for row in data)


def test_every_eval_ever_carries_the_intervals_and_is_read_back(ours, tmp_path):
    (file,) = export(ours.run, tmp_path / "e", to="every-eval-ever").rglob("*.json")
    results = {
        r["evaluation_name"]: r["score_details"] for r in json.loads(file.read_text())["evaluation_results"]
    }
    for cell in ours.cells:
        interval = results[f"{cell.task}_{cell.length}"]["uncertainty"]["confidence_interval"]
        assert (interval["lower"], interval["upper"]) == (cell.low, cell.high)
    board = compare([file, tmp_path / "e", ours.run.path])
    for entry in board.entries:
        assert entry.scores == pytest.approx({row.length: row.score for row in ours.lengths})
        assert entry.verdict.rule_length.length == ours.rule_length.length
    assert "reported means" in score(file).to_text(details=True) and "Traceback" not in str(board)


def test_a_folder_of_results_makes_one_leaderboard(cli, data, ours, tmp_path):
    export(ours.run, tmp_path / "all/a", to="every-eval-ever")
    export(run(data, "baseline/solver", tmp_path / "run"), tmp_path / "all/b", to="every-eval-ever")
    assert [entry.model for entry in compare(tmp_path / "all").entries] == ["baseline/solver", ours.model]
    for flags in (["--tidy"], ["--latex"], ["--json"], ["--at", "2k"]):
        assert cli("compare", tmp_path / "all", *flags).code == 0
    file = next((tmp_path / "all/a").rglob("*.json"))
    assert cli("report", tmp_path / "all/b", file, ours.run.path, "--out", tmp_path / "page.html").code == 0


def test_a_reference_reader_and_missing_rows_stay_marked(data, tmp_path):
    done = run(data, "baseline/solver", tmp_path / "run")
    journal = done.path / "predictions.jsonl"
    journal.write_text("".join(journal.read_text().splitlines(True)[:-4]))
    back = score(export(done.path, tmp_path / "e", to="every-eval-ever"))
    assert "not a model" in back.label and sum(cell.missing for cell in back.cells) == 4
    assert back.rule_length == score(done.path).rule_length


def test_anyones_results_are_read_by_the_length_in_their_names(tmp_path):
    results = [
        {"evaluation_name": name, "metric_config": {"max_score": 100}, "score_details": {"score": value}}
        for name, value in (("RULER@4K", 95.5), ("RULER@8K", 60), ("MMLU", 70))
    ]
    record = {"model_info": {"name": "m"}, "eval_library": {"name": "x"}, "evaluation_results": results}
    (tmp_path / "r.json").write_text(json.dumps(record))
    assert compare(tmp_path / "r.json").entries[0].scores == pytest.approx({4096: 0.955, 8192: 0.6})


def test_replies_as_one_array(data, replies, ours, tmp_path):
    (tmp_path / "r.json").write_text(json.dumps([{"id": k, "pred": v} for k, v in replies.items()], indent=1))
    assert score(import_replies(tmp_path / "r.json", data)).cells == ours.cells


@pytest.mark.parametrize("kept", ["tokenizer", "input"])
def test_replies_to_another_tokenizers_rows_are_noticed(kept, tmp_path, write_jsonl):
    one, other = (
        generate(tmp_path / name, tasks="niah_single_2", lengths="2k", samples=2, tokenizer=name)
        for name in ("o200k_base", "cl100k_base")
    )
    file = write_jsonl(tmp_path / "r.jsonl", [{"id": r.id, "pred": "1", kept: getattr(r, kept)} for r in one])
    assert "mismatched" in str(score(import_replies(file, other)))
    assert "mismatched" not in str(score(import_replies(file, one)))
