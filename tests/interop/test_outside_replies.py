import csv
import io
import json
import shutil

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ruler_tasks import InputError, compare, import_replies, report, score
from ruler_tasks.formats.reply_files import read_replies


def as_csv(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def records(replies):
    return [{"id": name, "pred": pred} for name, pred in replies.items()]


FORMS = {
    "plain.jsonl": lambda replies: "".join(json.dumps(r) + "\n" for r in records(replies)).encode(),
    "windows.jsonl": lambda replies: "\r\n\r\n".join(map(json.dumps, records(replies)[::-1])).encode(
        "utf-8-sig"
    ),
    "pandas.parquet": lambda replies: pd.DataFrame(records(replies)).to_parquet(),
    "plain.csv": lambda replies: as_csv([("id", "pred"), *replies.items()]).encode(),
    "excel.CSV": lambda replies: as_csv(
        [
            ("Replies of May",),
            (),
            ("Pred", " ID", "prompt"),
            *((p, i, "x" * 200_000) for i, p in replies.items()),
        ],
        delimiter=";",
    ).encode("utf-8-sig"),
    "unicode.txt": lambda replies: as_csv([("id", "pred"), *replies.items()], delimiter="\t").encode(
        "utf-16"
    ),
}


@pytest.mark.parametrize("name", FORMS)
def test_replies_score_as_our_own_run_does(cli, data, replies, ours, tmp_path, name):
    (tmp_path / name).write_bytes(FORMS[name](replies))
    result = json.loads(cli("score", tmp_path / name, "--data", data.path, "--model", "mine", "--json").out)
    assert result["model"] == "mine" and result["cells"] == ours.to_json()["cells"]
    assert result["imported"] == {"source": "replies", "missing": [], "unknown": [], "repeated": []}


def test_qa_has_exact_match_and_f1_beside_recall(cli, data, tmp_path, write_jsonl):
    rows = list(data.select("qa_1", "1k"))
    said = [rows[0].outputs[1], f"It was {rows[1].outputs[1]} indeed", "never"]
    file = write_jsonl(
        tmp_path / "r.jsonl", [{"id": r.id, "pred": s} for r, s in zip(rows, said, strict=False)]
    )
    (cell,) = (cell for cell in score(import_replies(file, data)).cells if cell.n)
    assert (cell.recall, cell.exact_match, cell.f1) == pytest.approx((2 / 3, 1 / 3, (1 + 0.4) / 3))
    table = cli("score", file, "--data", data.path, "--details").out
    assert "exact match" in table and "token F1" in table


def test_missing_unknown_and_repeated_ids_are_reported(cli, data, tmp_path, write_jsonl):
    first, second, third, *rest = data
    lines = [
        {"id": second.id, "pred": "wrong"},
        {"id": "stranger\x1b[2J", "pred": "x"},
        {"id": third.id, "pred": None},
        *({"id": row.id, "pred": "Answer: " + ", ".join(row.outputs)} for row in (*rest, second)),
    ]
    words = ("score", write_jsonl(tmp_path / "r.jsonl", lines), "--data", data.path)
    result = json.loads(cli(*words, "--json").out)
    assert result["imported"] == {
        "source": "replies",
        "missing": [first.id],
        "unknown": ["stranger\x1b[2J"],
        "repeated": [second.id],
    }
    assert [result["cells"][0][name] for name in ("n", "missing", "recall")] == [4, 2, 1]
    table = cli(*words).out
    assert all(f"1 {kind} id" in table for kind in ("missing", "unknown", "repeated")) and "\x1b" not in table


def test_replies_beside_their_dataset_need_no_flag_anywhere(cli, data, replies, ours, tmp_path):
    folder = shutil.copytree(data.path, tmp_path / "data")
    for file in (folder / "inside.csv", tmp_path / "beside.jsonl"):
        file.write_bytes(FORMS["plain" + file.suffix](replies))
        assert score(file).cells == ours.cells
    board = compare([ours, folder / "inside.csv"])
    assert board.pairs[0].overall.rows == 36 and board.pairs[0].overall.difference == 0
    assert "beside" in report(tmp_path / "beside.jsonl", tmp_path / "report.html").read_text("utf-8")


def test_replies_are_kept_as_a_run_that_overwrites_no_other(cli, data, replies, ours, tmp_path, write_jsonl):
    words = ("score", write_jsonl(tmp_path / "r.jsonl", records(replies)), "--data", data.path, "--save")
    assert cli(*words, tmp_path / "run").code == cli(*words, tmp_path / "run").code == 0
    assert score(tmp_path / "run").cells == ours.cells
    assert cli(*words, ours.run.path).code == cli(*words, tmp_path).code == 2


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("r.jsonl", '{"id": "a", "pred": "x"}\n\n{"id": "b", "pr', "r.jsonl, line 3"),
        ("r.jsonl", '{"id": "a", "reply": "x"}', "r.jsonl, line 1 has no `pred`"),
        ("r.jsonl", '{"pred": "x"}', "line 1 has no `id`"),
        ("r.jsonl", '{"id": "a", "pred": {"text": "x"}}', "line 1: `pred` is not text"),
        ("r.jsonl", '{"id": 0, "pred": "x"}', "such as niah_multivalue-1024-s0-0"),
        ("r.jsonl", "\n", "no replies"),
        ("r.csv", 'title\nid,pred\na,"two\nlines"\nb,x,y\n', "r.csv, line 5 has more cells"),
        ("r.csv", 'id,pred\na,x\nb,"never closed\nc,x\n', "r.csv, line 3"),
        ("r.csv", "id,pred\na\n", "r.csv, line 2 has no `pred`"),
        ("r.csv", "id,pred,pred\na,x,y\n", "only one `pred`"),
        ("r.csv", "key,reply\na,x\n", "no header that names the columns id, pred"),
        ("r.json", '{\r\n"a": "x",\r\n"b": "y"}', "r.json, line 1, item 1 has no `id`"),
        ("r.json", '{\n"a": "x",\n"b": }', "line 3"),
        ("r.json", '[\n{"id": "a", "pred": "x"},\n\n{"id": "b"}]', "r.json, line 4, item 2 has no `pred`"),
    ],
)
def test_a_broken_row_is_reported_with_its_file_and_line(cli, data, tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)
    result = cli("score", tmp_path / name, "--data", data.path)
    assert result.code == 2 and cause in result.err and result.err.count("\n") == 1


def test_a_dataset_alone_or_replies_alone_say_what_is_missing(cli, data, tmp_path, write_jsonl):
    assert "--data" in cli("score", data.path).err
    assert "--data" in cli("score", write_jsonl(tmp_path / "r.jsonl", [{"id": "a", "pred": "x"}])).err


def test_a_report_takes_the_json_files_that_score_takes(data, replies, ours, tmp_path):
    shutil.copytree(data.path, tmp_path / "data")
    (tmp_path / "my-app.json").write_text(json.dumps(records(replies)))
    assert "my-app" in report(tmp_path / "my-app.json", tmp_path / "a.html").read_text()
    by_file = report(ours.run.path / "run.json", tmp_path / "b.html")
    assert by_file.read_bytes() == report(ours.run.path, tmp_path / "c.html").read_bytes()


def test_a_number_is_a_reply_and_nan_is_none(tmp_path, write_jsonl):
    preds = [7301946, 7301946.0, ["x"], float("nan"), ""]
    file = write_jsonl(tmp_path / "r.jsonl", [{"id": "a", "pred": pred} for pred in preds])
    assert [reply.pred for reply in read_replies(file)] == ["7301946", "7301946", "x", None, ""]


@given(st.lists(st.text('a,;"\t|\n 答', max_size=8), min_size=1, max_size=4), st.sampled_from(",;\t"))
def test_any_reply_survives_a_csv_file(tmp_path_factory, preds, separator):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_bytes(as_csv([("id", "pred"), *enumerate(preds)], delimiter=separator).encode())
    assert [reply.pred.strip() for reply in read_replies(path)] == [pred.strip() for pred in preds]


@given(
    st.sampled_from(sorted(FORMS)),
    st.integers(0, 60),
    st.integers(0, 5),
    st.binary(max_size=4) | st.just(b'"'),
)
def test_a_damaged_file_is_read_or_refused_by_name(tmp_path_factory, name, at, cut, junk):
    whole = FORMS[name]({"a": 'one, "two"\nthree', "b": "four"})
    path = tmp_path_factory.getbasetemp() / name
    path.write_bytes(whole[:at] + junk + whole[at + cut :])
    try:
        assert all(reply.id for reply in read_replies(path))
    except InputError as error:
        assert name in str(error)


def test_kvpress_replies_to_a_graded_task_are_not_scored_by_another_rule(tmp_path):
    (folder := tmp_path / "ruler__4096__org--model__no_press__0.00").mkdir()
    lines = ["id,task,answer,predicted_answer", "graphwalks-4096-s0-0,graphwalks,['a1'],a1 b2 c3"]
    (folder / "predictions.csv").write_text("\n".join(lines))
    with pytest.raises(InputError, match=r"graphwalks.*--data"):
        score(folder)
