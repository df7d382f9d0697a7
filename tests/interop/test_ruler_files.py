"""Files in the layout and with the fields of NVIDIA's RULER. Their text is made up."""

import json
import re
from contextlib import suppress

import pytest
from fake_provider import FakeProvider
from hypothesis import given
from hypothesis import strategies as st

from ruler_tasks import InputError, compare, export, import_replies, load_dataset, open_dataset, run, score
from ruler_tasks.formats.runs import open_run


def data_rows(length, rows=4):
    filler = "Rain fell on the hills. " * (length // 7)
    return [
        {
            "index": 17,  # RULER has written a character offset here
            "input": f"{filler}The code is 90{length}{n}. {filler[:240]}\nWhat is the code?",
            "outputs": [f"90{length}{n}"],
            "length": length - 40 * n - 3,
            "length_w_model_temp": length - 40 * n,
            "answer_prefix": " The code is",
            "token_position_answer": length // 4,
        }
        for n in range(rows)
    ]


def predicted(outputs, pred, length=4000):
    return {
        "index": 0,
        "pred": pred,
        "input": "x",
        "outputs": outputs,
        "others": {},
        "truncation": -1,
        "length": length,
    }


def read_code(prompt):
    return re.search(r"code is (\d+)", prompt)[1]


@pytest.fixture
def tree(tmp_path, write_jsonl):
    root = tmp_path / "llama-128k" / "synthetic"
    for length in (1024, 2048):
        for task in ("niah_single_1", "qa_1"):
            write_jsonl(root / f"{length}/data/{task}/validation.jsonl", data_rows(length))
    return root


def test_a_tree_runs_as_it_is(cli, tree, tmp_path):
    with FakeProvider(lambda call: read_code(call.prompt)) as server:
        words = ("run", tree, "--model", "openai/fake", "--api-base", server.url, "--out", tmp_path / "run")
        assert cli(*words, "--prefix", "user").code == cli(*words, "--prefix", "user").code == 0
    sent = [row["input"] + " The code is" for n in (1024, 2048) for row in data_rows(n)]
    assert sorted(call.prompt for call in server.calls) == sorted(sent * 2)
    assert {call.max_tokens for call in server.calls} == {128, 32}
    result = score(tmp_path / "run")
    assert [(c.task, c.length, c.n, c.recall, c.statuses) for c in result.cells] == [
        (task, length, 4, 1, {"ok": 4}) for task in ("niah_single_1", "qa_1") for length in (1024, 2048)
    ]
    assert {json.loads(p.meta)["length"] for p in result.run.predictions} >= {1021, 981, 2045}


@pytest.mark.parametrize(
    ("part", "cells"),
    [("..", 4), ("1024", 2), ("1024/data", 2), ("1024/data/qa_1", 1), ("1024/data/qa_1/validation.jsonl", 1)],
)
def test_any_part_of_a_tree_opens(tree, part, cells):
    opened = open_dataset(tree / part)
    assert len(opened.cells) == cells and (opened.cells[-1].task, opened.cells[0].length) == ("qa_1", 1024)
    assert len({row.id for row in opened}) == 4 * cells


@pytest.mark.parametrize(
    ("folder", "longest", "nominal"),
    [
        ("128000/data", 127_500, 128_000),
        ("seq_12k", 12_000, 12_288),
        ("4096", 1500, 4096),
        ("plain", 4096, 4096),
        ("plain", 3900, 4096),
        ("phi-128k/data", 3900, 4096),
        ("20250101", 3900, 4096),
        ("1024", 3900, 4096),
    ],
)
def test_the_nominal_length(tmp_path, write_jsonl, folder, longest, nominal):
    rows = [{"input": "x", "outputs": ["y"], "length": n} for n in (longest - 300, longest)]
    write_jsonl(tmp_path / folder / "vt/test.jsonl", rows)
    assert [(cell.task, cell.length) for cell in open_dataset(tmp_path).cells] == [("vt", nominal)]


def test_other_commands_take_a_tree_or_say_why_not(cli, tree, tmp_path, datasets_cache):
    assert load_dataset(tree, "qa_1", "1k")["input"] == [row["input"] for row in data_rows(1024)]
    assert "16" in cli("run", tree, "--model", "openai/fake", "--price", "1,1", "--dry-run").out
    assert cli("audit", tree, "--readers", "grep,echo").code == 0
    for words in (("verify", tree), ("publish", tree, "--export", tmp_path / "e")):
        refused = cli(*words)
        assert refused.code == 2 and "RULER's own files" in refused.err


def test_two_models_trees_are_not_mixed(tree, tmp_path, write_jsonl):
    write_jsonl(tmp_path / "other/synthetic/1024/data/qa_1/validation.jsonl", data_rows(1024))
    with pytest.raises(InputError, match="both qa_1 at 1K"):
        open_dataset(tmp_path)


@pytest.mark.parametrize(
    "line",
    ['{"input": "x"', '{"input": "x"}', '{"input": "x", "outputs": "y"}', '{"input": "", "outputs": ["y"]}'],
)
def test_a_broken_row_is_named_before_anything_is_sent(tree, tmp_path, line):
    with (tree / "2048/data/qa_1/validation.jsonl").open("a") as file:
        file.write(f"\n{line}\n")
    asked = []
    with pytest.raises(InputError, match=r"2048.data.qa_1.validation.jsonl, line 6"):
        run(tree, asked.append, tmp_path / "run")
    assert asked == []


def test_predictions_get_the_numbers_of_rulers_scorer(cli, tmp_path, write_jsonl):
    """Its rule: the share of outputs that are in the reply, ignoring case; for QA, whether any one is."""
    pred = tmp_path / "my-model/synthetic/4096/pred"
    chain = ["ABCDE", "FGHIJ", "KLMNO"]
    write_jsonl(pred / "vt-0.jsonl", [predicted(chain, "abcde\x00FGHIJ"), predicted(chain, "")])
    write_jsonl(pred / "vt-1.jsonl", [predicted(chain, "xKLMNOx", 3700), predicted(chain, "<think>ABCDE")])
    write_jsonl(pred / "qa_2.jsonl", [predicted(["ab", "cd"], "ab"), predicted(["a\tb"], "a\tb")])
    write_jsonl(pred / "my_needles.jsonl", [predicted(["12"], "123, 456, 789", -1)])
    write_jsonl(pred.parent / "data/vt/validation.jsonl", data_rows(4096))
    (pred / "summary.csv").write_text("0,1\nTasks,vt\n")

    result = json.loads(cli("score", tmp_path / "my-model", "--json").out)
    assert {(c["task"], c["length"], c["n"]): round(100 * c["recall"], 2) for c in result["cells"]} == {
        ("vt", 4096, 4): 33.33,
        ("qa_2", 4096, 2): 50,
        ("my_needles", 4096, 1): 100,
    }
    assert (result["model"], result["metric"]) == ("my-model", "recall")
    assert any("Thinking text is in 1 reply" in note for note in result["notes"])
    assert [(cell.task, cell.n) for cell in score(pred / "qa_2.jsonl").cells] == [("qa_2", 2)]
    kept = import_replies(pred, out=tmp_path / "kept")
    assert compare([pred, kept.path]).pairs[0].overall.difference == 0

    with (pred / "qa_2.jsonl").open("a") as file:
        file.write('{"outputs": ["a"]}\n')
    assert "qa_2.jsonl, line 3 has no `pred`" in cli("score", pred).err


def rulers_rule(task, lines):
    """From the fields that its scorer reads: it fails without any of them."""
    shares = []
    for line in lines:
        assert isinstance(line["input"], str) and line["others"].get("id", line["index"])
        found = [output.lower() in line["pred"].lower() for output in line["outputs"]]
        shares.append(any(found) if task.startswith("qa") else sum(found) / len(found))
    return sum(shares) / len(shares)


def test_our_run_is_written_for_rulers_scorer(cli, ours, tmp_path):
    result = cli("export", ours.run.path, "--to", "ruler", "--out", tmp_path / "out", "--include-own-text")
    assert result.code == 0 and "not recall_nth" in result.err
    for cell in ours.cells:
        text = (tmp_path / f"out/{cell.length}/pred/{cell.task}.jsonl").read_text()
        assert rulers_rule(cell.task, map(json.loads, text.splitlines())) == pytest.approx(cell.recall)
    back = {(cell.task, cell.length): cell.recall for cell in score(tmp_path / "out").cells}
    assert back == {(cell.task, cell.length): cell.recall for cell in ours.cells}


def test_a_failed_request_is_not_exported_as_a_wrong_answer(data, tmp_path, caplog):
    first = next(iter(data))
    done = run(data.select(first.task, "1k"), lambda p: 1 / 0 if p == first.input else "x", tmp_path / "run")
    export(open_run(done.path), tmp_path / "out", to="ruler", include_own_text=True)
    assert len((tmp_path / f"out/1024/pred/{first.task}.jsonl").read_text().splitlines()) == 5
    assert "left out" in caplog.text


def test_our_dataset_goes_through_rulers_runner_and_back(data, replies, ours, tmp_path, write_jsonl):
    export(data, tmp_path / "out", to="ruler", include_own_text=True)
    for cell in data.cells:
        folder = tmp_path / f"out/{cell.length}"
        lines = list(
            map(json.loads, (folder / f"data/{cell.task}/validation.jsonl").read_text().splitlines())
        )
        prompts = [f"{row.input} {row.answer_prefix}".rstrip() for row in cell.read()]
        assert [line["input"] + line["answer_prefix"] for line in lines] == prompts
        records = [
            predicted(line["outputs"], replies[line["others"]["id"]]) | {"others": line["others"]}
            for line in lines
        ]
        write_jsonl(folder / f"pred/{cell.task}.jsonl", records)
    assert score(import_replies(tmp_path / "out", data)).cells == ours.cells


def test_an_export_overwrites_nothing(cli, data, ours, tmp_path):
    (tmp_path / "mine.txt").write_text("mine")
    assert (
        "not empty" in cli("export", data.path, "--to", "ruler", "--out", tmp_path, "--include-own-text").err
    )
    assert "takes a dataset" in cli("export", ours.run.path, "--to", "lm-eval", "--out", tmp_path / "e").err
    assert [path.name for path in tmp_path.iterdir()] == ["mine.txt"]


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.just("id"), inner),
    max_leaves=3,
)
GOOD = predicted(["y"], "y") | {"answer_prefix": "", "token_position_answer": 3}


@given(st.dictionaries(st.sampled_from(sorted(GOOD)), VALUES, max_size=2), st.binary(max_size=3))
def test_any_line_is_read_or_refused_by_name(tmp_path_factory, changes, junk):
    path = tmp_path_factory.getbasetemp() / "fuzz/niah.jsonl"
    path.parent.mkdir(exist_ok=True)
    for ending in (b"", junk):
        path.write_bytes(f"{json.dumps(GOOD)}\n{json.dumps(GOOD | changes)}\n".encode() + ending)
        for read in (lambda: len(list(open_dataset(path))), lambda: len(score(path).run.predictions)):
            try:
                assert read() == 2
            except InputError as error:
                assert "niah.jsonl" in str(error)
    with suppress(InputError):
        assert str(score(path))
