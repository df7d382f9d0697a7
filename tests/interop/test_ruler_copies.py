"""RULER as other tools keep it, in their columns. The text is made up."""

import json
import re
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from fake_provider import FakeProvider

from ruler_tasks import InputError, audit, compare, open_dataset, run, score
from ruler_tasks.formats.score_tables import read_published
from ruler_tasks.results.criteria import RULER_TASKS

TASKS, LENGTHS = ("qa_1", "vt"), (1024, 2048)
PREFIX = " The code is: "


def line(task, length, n):
    text = f"{'Rain fell. ' * 30}The {task} code is 9{length}{n}.\nWhat is the code?"
    return {
        "index": n,
        "input": text,
        "outputs": [f"9{length}{n}"],
        "length": length - 9,
        "answer_prefix": PREFIX,
    }


def lines(task, length):
    return [line(task, length, n) for n in range(3)]


def read_code(prompt):
    return re.search(r"code is (\d+)", prompt)[1]


def kvpress(root, write):
    for length in LENGTHS:
        rows = [
            dict(zip(("context", "question"), re.split(r"(?<=\n)", row["input"]), strict=True))
            | {"answer_prefix": PREFIX, "answer": row["outputs"], "task": task, "max_new_tokens": 30}
            for task in TASKS
            for row in lines(task, length)
        ]
        (root / str(length)).mkdir(parents=True)
        for part in (0, 1):
            table = pa.Table.from_pylist(rows[4 * part : 4 * part + 4])
            pq.write_table(table, root / f"{length}/test-0000{part}-of-00002.parquet")


def nemo(root, write):
    for task, length in ((task, length) for task in TASKS for length in LENGTHS):
        rows = [
            {"index": 0, "question": row["input"], "expected_answer": row["outputs"], "length": row["length"]}
            | {"generation": PREFIX.lstrip()}
            for row in lines(task, length)
        ]
        write(root / f"llama_{length}/{task}/test.jsonl", rows)


def fork(root, write):
    for task, length in ((task, length) for task in TASKS for length in LENGTHS):
        write(root / f"{length}/{task}.jsonl", lines(task, length))


def harness(root, write):
    for task, name in (("qa_1", "ruler_qa_squad"), ("vt", "ruler_vt")):
        rows = [
            {
                "doc": {**row, "max_length": length, "gen_prefix": PREFIX.lstrip()},
                "filtered_resps": [row["outputs"][0] if length == 1024 or row["index"] else "no"],
            }
            for length in LENGTHS
            for row in lines(task, length)
        ]
        write(root / f"model/samples_{name}_2025-03-01T10-11-12.123456.jsonl", rows)


@pytest.mark.parametrize("layout", [kvpress, nemo, fork, harness])
def test_each_layout_sends_rulers_prompts_byte_for_byte(layout, tmp_path, write_jsonl):
    layout(tmp_path / "d", write_jsonl)
    sent = []
    done = run(tmp_path / "d", lambda p: sent.append(p) or read_code(p), tmp_path / "r", prefix="prefill")
    assert sorted(sent) == sorted(r["input"] + PREFIX for t in TASKS for n in LENGTHS for r in lines(t, n))
    assert [(c.task, c.length, c.n, c.score) for c in score(done).cells] == [
        (task, length, 3, 1) for task in TASKS for length in LENGTHS
    ]
    assert [row.id for row in open_dataset(tmp_path / "d", tasks="vt", lengths="2k", samples=1)] == [
        "vt-2048-0"
    ]
    assert {cell.recall["solver"] for cell in audit(tmp_path / "d").cells} == {1}


def test_the_harness_own_logs_are_scored(tmp_path, write_jsonl):
    harness(tmp_path, write_jsonl)
    result = score(tmp_path)
    assert [row.score for row in result.lengths] == [1, pytest.approx(2 / 3)]
    assert "its own port" in str(result)


@pytest.mark.parametrize(
    "template",
    [
        "[INST] {} [/INST]",
        "<|im_start|>system\nBe good.<|im_end|>\n<|im_start|>user\n{}<|im_end|>\n<|im_start|>assistant\n",
        "<|begin_of_text|><|start_header_id|>user<|end_header_id|>\n\n{}<|eot_id|>"
        "<|start_header_id|>assistant<|end_header_id|>\n\n",
        "<|user|>\n{}<|end|>\n<|assistant|>\n",
        "Two people talk. USER: {} ASSISTANT:",
    ],
)
def test_a_chat_template_is_never_doubled(template, tmp_path, write_jsonl):
    row = line("vt", 1024, 0)
    file = write_jsonl(tmp_path / "1024/vt.jsonl", [row | {"input": template.format(row["input"])}])
    with FakeProvider(lambda call: "x") as server:
        run(file, "openai/fake", tmp_path / "chat", api_base=server.url, prefix="user")
        run(file, "openai/fake", tmp_path / "flat", api_base=server.url, completion=True)
    assert [call.prompt for call in server.calls] == [
        row["input"] + PREFIX,
        template.format(row["input"]) + PREFIX,
    ]
    assert next(iter(open_dataset(file))).question == "What is the code?"


def test_a_result_is_called_comparable_only_when_it_is(tmp_path, write_jsonl, monkeypatch):
    for task in RULER_TASKS:
        write_jsonl(tmp_path / f"d/4096/{task}.jsonl", lines(task, 4096))

    def said(name, **options):
        return str(score(run(tmp_path / "d", read_code, tmp_path / name, **{"prefix": "user"} | options)))

    assert "has 3 scored rows at a length, not 500" in said("all")
    monkeypatch.setattr("ruler_tasks.results.comparable._ROWS", 3)
    assert "Comparable with RULER's leaderboard" in said("all")
    for name, value, reason in [
        ("prefix", "none", "prefix was not sent"),
        ("max_tokens", 500, "reply limits"),
        ("tasks", "vt", "1 of 13"),
        ("system", "Be brief.", "changed its prompts"),
    ]:
        assert reason in (text := said(name, **{name: value})) and "Comparable" not in text


def test_summaries_alone_give_rulers_number(cli, tmp_path):
    for length, scores in ((4096, "99.8,91.33"), (8192, "90.0,81.3"), (16384, "70.2,12.45")):
        (folder := tmp_path / f"m/synthetic/{length}/pred").mkdir(parents=True)
        (folder / "summary.csv").write_text(f"0,1,2\nTasks,vt,cwe\nScore,{scores}\nNulls,0/500,3/500\n")
    result = json.loads(cli("score", tmp_path / "m", "--json").out)
    assert [row["score"] for row in result["lengths"]] == pytest.approx([0.95565, 0.8565, 0.41325])
    assert (result["model"], result["rule_length"]["length"], result["cells"][0]["strict"]) == (
        "m",
        8192,
        None,
    )
    assert "reported means" in cli("score", tmp_path / "m", "--details").out
    assert [entry.verdict.rule_length.length for entry in compare([tmp_path / "m"] * 2).entries] == [8192] * 2
    assert compare(folder / "summary.csv").entries[0].scores == pytest.approx({16384: 0.41325})
    assert cli("report", tmp_path / "m", "--out", tmp_path / "page.html").code == 0
    (folder / "summary.csv").write_text("0,1\nTasks,vt\nScore,high\n")
    with pytest.raises(InputError, match=r"summary\.csv"):
        score(tmp_path / "m")


def test_a_stray_file_among_predictions_is_left_out(tmp_path, write_jsonl, caplog):
    write_jsonl(tmp_path / "1024/pred/vt.jsonl", [row | {"pred": "no"} for row in lines("vt", 1024)])
    write_jsonl(tmp_path / "1024/pred/timings.jsonl", [{"seconds": 3}])
    assert list(score(tmp_path).tasks) == ["vt"] and "timings.jsonl is left out" in caplog.text
    (tmp_path / "1024/pred/cwe.jsonl").write_text("{")
    with pytest.raises(InputError, match=r"cwe\.jsonl"):
        score(tmp_path)


def test_tables_as_readmes_and_excel_have_them(tmp_path):
    (tmp_path / "a.md").write_text(
        "# Results\n\n|Models|Claimed|4K|8K|16K|\n|:-:|:-:|:-:|:-:|:-:|\n"
        "|[Café](https://example.org/a) (7B)|32K|<ins>96.7</ins>|**80.1**<sup>1</sup>|TBD|\n"
        "B|8K|90|⏳|pending|\n\n|Task|Size|Note|\n|vt|big|hard|\n",
        "utf-8",
    )
    (tmp_path / "a.csv").write_text("model;4K;8K\nCafé (7B);96,7;80,1\nB;90;\n", "cp1252")
    for name in ("a.md", "a.csv"):
        assert [(row.model, row.scores) for row in read_published(tmp_path / name)] == [
            ("Café (7B)", pytest.approx({4096: 0.967, 8192: 0.801})),
            ("B", {4096: 0.9}),
        ]


def test_the_manuals_recipe_ends_in_a_comparable_number(cli, tmp_path, write_jsonl, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("ruler_tasks.results.comparable._ROWS", 3)
    page = (Path(__file__).parents[2] / "docs/ruler.md").read_text("utf-8")
    for task in RULER_TASKS:
        write_jsonl(tmp_path / f"ruler/4096/data/{task}/validation.jsonl", lines(task, 4096))
    with FakeProvider(lambda call: read_code(json.dumps(call.body))) as server:
        block = re.search(r"```sh\n(.*?)```", page, re.DOTALL)[1].replace("~/", "")
        results = [cli(*words.split()[1:]) for words in re.sub(r"http\S+", server.url, block).splitlines()]
    assert [result.code for result in results] == [0, 0]
    assert "Comparable with RULER's leaderboard" in results[1].out
