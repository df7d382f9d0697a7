"""Room to think, and a larger reserve, are shown as length nowhere."""

import csv
import io
import json
import re
from pathlib import Path

import pytest
import yaml

import ruler_tasks
from ruler_tasks import compare, export, generate, publish, report, score
from ruler_tasks.reporting.figures import score_by_length
from ruler_tasks.reporting.heatmaps import heat_maps
from ruler_tasks.results.table import detail_lines, score_rows
from ruler_tasks.util.lengths import format_length

STORED = Path(__file__).parents[1] / "fixtures/release-0.3"
ROWS = {"tasks": "niah_single_1", "lengths": "32k", "reserve": 29000, "samples": 2}


@pytest.fixture(params=["thinking", "thinking-probe", "reserve", "right", "wrong"])
def scored(request, tmp_path):
    if (STORED / request.param).is_dir():
        return score(STORED / request.param)
    model = "baseline/solver" if request.param == "right" else lambda prompt: f"I see {len(prompt)} signs."
    return ruler_tasks.evaluate(model, tmp_path / "run", **ROWS | {"samples": 12}).score


def test_tables_and_figures_show_the_sizes_that_count(scored):
    sizes, top = list(scored.verdict.lengths), max(scored.levels)
    tested = [scored.size(row.length) for row in scored.lengths if row.n]
    assert sizes[-1] < top
    board = compare(scored)
    [record] = board.to_json()
    assert list(map(int, record["scores"])) == tested and None not in record["tasks"].values()
    for name in ("effective", "rule_length"):
        assert top not in (*record[name].values(), *scored.to_json()[name].values())
    assert max(int(row["length"]) for row in csv.DictReader(io.StringIO(board.to_tidy()))) in (
        tested[-1],
        sizes[-1],
    )
    assert format_length(top) not in next(csv.reader(io.StringIO(board.to_csv())))
    assert [heat.lengths for heat in heat_maps(scored)] == [sizes] * len(scored.tasks)
    text = str([score_rows(scored), detail_lines(scored)]).replace(f"claimed {format_length(top)}", "")
    assert not re.search(rf"(?<![\d.,]){format_length(top)}", text)
    assert max(score_by_length(scored).get_xticks()) <= (scored.claimed or sizes[-1])


def test_the_site_and_exported_results_keep_the_verdict(scored, tmp_path):
    site = report(scored, tmp_path / "site", site=True).parent
    [record], longest = json.loads((site / "results.json").read_text()), scored.verdict.lengths[-1]
    assert max(record[name] or 0 for name in ("safe", "effective", "effective_high")) <= longest
    for tool in ("every-eval-ever", "ruler"):
        back = score(export(scored.run, tmp_path / tool, to=tool))
        assert back.verdict.lengths[-1] <= longest and back.grade(max(scored.levels)) != "passes"
    assert score(tmp_path / "every-eval-ever").verdict.to_think == scored.verdict.to_think or scored.probe


def test_replies_imported_for_a_thinking_models_rows_gain_no_length(tmp_path):
    run = score(STORED / "thinking")
    replies = tmp_path / "replies.jsonl"
    replies.write_text("\n".join(json.dumps({"id": p.id, "pred": p.pred}) for p in run.run.predictions))
    imported = score(ruler_tasks.import_replies(replies, STORED / "thinking/data"))
    assert run.size(2048) - 64 <= imported.size(2048) <= run.size(2048) == 1536


def test_a_dataset_is_shown_at_the_size_that_counts(cli, tmp_path):
    data = generate(tmp_path / "data", **ROWS)
    [size] = ruler_tasks.evaluate("baseline/solver", tmp_path / "run", **ROWS).score.verdict.lengths
    said = f"32K counts as {size:,} tokens"
    made = cli("generate", *(f"--{name}={value}" for name, value in ROWS.items()), "--out", data.path)
    assert size < 4096 and said in made.out and said in cli("verify", data.path).out
    publish(data, export=tmp_path / "repo")
    card = (tmp_path / "repo/README.md").read_text()
    assert f"niah_single_1 at {size:,} tokens" in card and f"`32768` ({size:,} tokens)" in card
    for tool in ("ruler", "kvpress"):
        assert (export(data, tmp_path / tool, to=tool) / str(size)).is_dir()
    group = yaml.safe_load(
        (export(data, tmp_path / "harness", to="lm-eval") / "ruler_tasks.yaml").read_text()
    )
    assert group["task"] == [f"ruler_tasks_{size}"]

    (folder := tmp_path / f"ruler__{size}__org--model__no_press__0.00").mkdir()
    lines = (f"{row.id},{row.task},['{row.outputs[0]}'],{row.outputs[0]}" for row in data)
    (folder / "predictions.csv").write_text("\n".join(["id,task,answer,predicted_answer", *lines]))
    assert score(folder).verdict.lengths == (size,)


def test_rows_of_one_length_and_other_sizes_are_not_paired(tmp_path):
    runs = [
        ruler_tasks.evaluate("baseline/solver", tmp_path / str(reserve), **ROWS | {"reserve": reserve}).run
        for reserve in (None, 29000)
    ]
    board = compare(runs)
    assert board.pairs[0].overall is None and "some rows are shorter" in board.to_text(details=True)
