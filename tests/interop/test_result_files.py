"""Results as kvpress and lm-evaluation-harness really write them. All replies here are made up."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

from ruler_tasks import InputError, compare, export, generate, score

KVPRESS = Path(__file__).parents[1] / "fixtures" / "kvpress"
[FILE] = KVPRESS.glob("*/predictions.csv")


@pytest.mark.parametrize("source", [FILE, FILE.parent, KVPRESS])
def test_kvpress_results_are_scored_from_the_file_or_a_folder_above(source):
    result = score(source)
    assert {(c.task, c.length): c.score for c in result.cells} == {
        ("niah_single_1", 4096): 0.5,
        ("niah_multivalue", 4096): 0.5,
        ("qa_1", 4096): 1,
    }
    assert result.model == "org/model (no_press 0.00)" and compare(source).entries[0].scores == {4096: 2 / 3}


def test_lengths_join_and_presses_stand_side_by_side(tmp_path):
    for name in ("4096__org--m__snapkv__0.50", "8192__org--m__snapkv__0.50", "4096__org--m__no_press__0.00"):
        shutil.copytree(FILE.parent, tmp_path / f"ruler__{name}")
    found = {entry.label: list(entry.scores) for entry in compare(tmp_path).entries}
    assert found == {"org/m (snapkv 0.50)": [4096, 8192], "org/m (no_press 0.00)": [4096]}
    with pytest.raises(InputError, match="holds 2 results"):
        score(tmp_path)


@pytest.mark.parametrize(
    ("folder", "old", "new", "cause"),
    [
        ("4096", "['4445556']", "4445556", "line 3: '4445556' is not a list"),
        ("mine", "", "", "named like 4096"),
        (FILE.parent.name, "predicted_answer", "reply", "names the columns task, answer, predicted_answer"),
    ],
)
def test_a_damaged_kvpress_file_names_the_row_and_the_cause(tmp_path, folder, old, new, cause):
    (tmp_path / folder).mkdir()
    (tmp_path / folder / FILE.name).write_text(FILE.read_text().replace(old, new))
    with pytest.raises(InputError, match=cause):
        score(tmp_path / folder)


def test_our_export_is_scored_after_kvpress_has_run_it(cli, tmp_path):
    data = generate(tmp_path / "data", tasks="vt,niah_single_2", lengths="1k", samples=2)
    frame = pd.read_parquet(export(data, tmp_path / "pressed", to="kvpress") / "1024")
    frame["predicted_answer"] = [
        ", ".join(answer) if n % 2 else "" for n, answer in enumerate(frame["answer"])
    ]
    folder = tmp_path / "results" / "ours__1024__org--m__snapkv__0.50"
    folder.mkdir(parents=True)
    frame.drop(columns="context").to_csv(folder / "predictions.csv", index=False)
    for words in ([], ["--data", data.path]):
        found = json.loads(cli("score", tmp_path / "results", *words, "--json").out)
        assert [(cell["length"], cell["n"], cell["score"]) for cell in found["cells"]] == [(1024, 2, 0.5)] * 2


def test_the_harness_results_file_is_read_without_the_lengths_that_it_did_not_run(tmp_path):
    def task(short, long):
        return {
            "alias": "x",
            "4096,none": short,
            "4096_stderr,none": "N/A",
            "8192,none": long,
            "16384,none": -1,
        }

    results = {"ruler": task(0.9, 0.9), "niah_single_1": task(1.0, 0.96), "ruler_qa_squad": task(0.8, 0.5)}
    counts = {name: {"original": 1000, "effective": 1000} for name in list(results)[1:]}
    record = {
        "results": results,
        "n-samples": counts,
        "group_subtasks": {"ruler": list(counts)},
        "model_name": "org/m",
    }
    (tmp_path / "results_2026-01-02T03-04-05.json").write_text(json.dumps(record))
    result = score(tmp_path)
    assert [(row.length, row.n, row.score) for row in result.lengths] == [
        (4096, 1000, 0.9),
        (8192, 1000, 0.73),
    ]
    assert (result.model, list(result.tasks)) == (
        "org/m",
        ["niah_single_1", "qa_1"],
    ) and "its own port" in str(result)


def test_a_file_with_its_own_scores_is_not_matched_to_a_dataset_beside_it(cli, data, tmp_path):
    shutil.copytree(data.path, tmp_path / "data")
    (tmp_path / "results.json").write_text(json.dumps({"results": {"vt": {"4096,none": 0.75}}}, indent=2))
    assert [(row.length, row.score) for row in score(tmp_path / "results.json").lengths] == [(4096, 0.75)]
    (tmp_path / "board.csv").write_text("model,4K\nA,96\n")
    assert "use `ruler-tasks compare" in cli("score", tmp_path / "board.csv").err


@pytest.mark.parametrize("ratio", ["0.875", "1.500", "512"])
def test_a_row_of_data_is_never_taken_for_a_header_of_lengths(cli, tmp_path, ratio):
    (tmp_path / "t.csv").write_text(f"model,ratio,vt,qa\nm,{ratio},20,31\nm,0.25,95,70\n")
    result = cli("compare", tmp_path / "t.csv")
    assert result.code == 2 and "no header that names lengths" in result.err
