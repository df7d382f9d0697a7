"""A user's own questions, and the verdict that is relative to their bare documents."""

import csv
import json
import re

import pytest
from counting import recount

import ruler_tasks
from ruler_tasks import InputError, Settings
from ruler_tasks.generators.rows import make_rows

FIELDS = ("question", "answer", "document")
GOOD = [
    (
        f"Who keeps mill {n}?",
        f"Zoë{n}x",
        f'Mill {n} is "{"very " * (n % 9)}old", they say.\nIts keeper is Zoë{n}x.',
    )
    for n in range(200)
]
LEAKY = [("How old is the barn?", "OLD", "The barn is old."), ("Is the barn red?", "yes", "The barn is red.")]


def as_csv(path, rows=GOOD + LEAKY, header=FIELDS, encoding="utf-8", **dialect):
    with path.open("w", encoding=encoding, newline="") as file:
        csv.writer(file, **dialect).writerows([header, *rows])
    return path


def rows_from(path, length=2048, count=6, **more):
    return list(make_rows("qa_1", length, range(count), Settings(qa_source=str(path), **more)))


def document_of(row):
    return next(document for question, _, document in GOOD if question == row.question)


def test_each_document_lies_at_its_depth_and_leaks_are_counted(cli, tmp_path):
    flags = ["--lengths", "2k", "--depths", "0,50,100", "--samples", 2, "--out", tmp_path / "d"]
    said = cli("generate", "--qa-source", as_csv(tmp_path / "own.csv"), *flags).err
    assert "2 of your 202 questions are left out: 1 whose answer the padding also gives, and 1 whose" in said
    assert ruler_tasks.verify(tmp_path / "d").ok
    for row in ruler_tasks.open_dataset(tmp_path / "d"):
        before = row.context[: row.context.index(document_of(row))]
        assert 100 * recount(before) / recount(row.context) == pytest.approx(row.details["depth"], abs=3)
        assert row.context.count(row.outputs[0]) == 1 and recount(row.input) + row.reserve == 2048


def test_files_as_people_save_them_give_the_same_rows(tmp_path):
    clean = [row.input for row in rows_from(as_csv(tmp_path / "clean.csv"))]
    records = [dict(zip(FIELDS, row, strict=True)) for row in GOOD + LEAKY]
    (tmp_path / "a.jsonl").write_text("\r\n\r\n".join(map(json.dumps, records)), "utf-8-sig")
    (tmp_path / "b.json").write_text(json.dumps([r | {"answer": [r["answer"]]} for r in records], indent=1))
    files = [
        tmp_path / "a.jsonl",
        tmp_path / "b.json",
        as_csv(
            tmp_path / "c.csv", header=("Question ", "ANSWER", "Document"), encoding="cp1252", delimiter=";"
        ),
        as_csv(tmp_path / "d.txt", [*GOOD, (), ("", "", ""), *LEAKY], encoding="utf-16", delimiter="\t"),
    ]
    for file in files:
        assert [row.input for row in rows_from(file)] == clean


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "", "has no header that names the columns"),
        ("a.csv", "question,answer\nWho?,Bo\n", "names the columns .*its columns are question, answer"),
        ("a.csv", "question,answer,document\nWho?,,Bo did.\n", "line 2: there is no answer"),
        (
            "a.csv",
            "question,answer,document\nWho?,Bo,Well, Bo did.\n",
            "line 2 has more cells than the header",
        ),
        ("a.csv", "question,answer,document\nWho?,Al,Bo did.\n", "no question .* is left"),
        ("a.csv", "question,answer,document\nWho?,Bo,Bo did.\n", "give a --haystack to set them in"),
        (
            "a.jsonl",
            '{"question": "Who?", "answer": "Bo", "document": "Bo"}\n{"question": 1',
            "line 2: not valid",
        ),
        ("a.jsonl", '\n{"question": "Who?", "answer": "Bo"}', "line 2: there is no document"),
    ],
)
def test_a_faulty_file_is_refused_with_the_cause(name, text, message, tmp_path, caplog):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=message):
        ruler_tasks.generate(tmp_path / "d", lengths="2k", qa_source=tmp_path / name)
    assert "decoded" not in caplog.text


@pytest.mark.parametrize("name", ["notes.txt", "chat.jsonl"])
def test_documents_can_lie_in_a_haystack(name, tmp_path):
    lines = [f"Day {n} was calm, and Zoë3x came by." for n in range(900)]
    turns = [json.dumps({"role": ("user", "assistant")[n % 2], "content": t}) for n, t in enumerate(lines)]
    (tmp_path / name).write_text("\n".join(lines if name == "notes.txt" else turns), "utf-8")
    chosen = {"qa_source": as_csv(tmp_path / "own.csv", GOOD[:8]), "haystack": tmp_path / name}
    score = ruler_tasks.evaluate("baseline/solver", tmp_path / "run", lengths="2k", samples=7, **chosen).score
    assert ruler_tasks.verify(tmp_path / "run/data").ok
    rows = list(ruler_tasks.open_dataset(tmp_path / "run/data"))
    assert {row.question for row in rows} == {
        question for question, answer, _ in GOOD[:8] if answer != "Zoë3x"
    }
    assert all(row.context.count("Mill") == 1 and document_of(row) in row.context for row in rows)
    assert (score.bare.score, score.bare.questions) == (1, 7) and "Not measured on" not in str(score)
    assert f"in {name} (read as {'prose' if name == 'notes.txt' else 'chat'})" in str(score)


class Reader:
    """A simulated model that can answer three questions in five, knows one in ten, and reads 3,000 tokens."""

    def __init__(self):
        self.prompts = []

    def __call__(self, prompt):
        self.prompts.append(prompt)
        n = int(re.search(r"Who keeps mill (\d+)\?", prompt)[1])
        reads = f"Zoë{n}x" in prompt and recount(prompt) < 3000
        return f"Zoë{n}x" if n % 10 == 0 or (reads and n % 5 < 3) else "Nobody"


def test_the_verdict_is_relative_to_the_bare_documents(tmp_path):
    model, chosen = (
        Reader(),
        {"lengths": "1k,2k,4k", "samples": 200, "qa_source": as_csv(tmp_path / "own.csv")},
    )
    score = ruler_tasks.evaluate(model, tmp_path / "run", **chosen).score
    assert score.threshold == pytest.approx(0.856 * 0.6) and score.rule_length.length == 2048
    assert "85.6% of its 60" in str(score) and "With no document it gets 20 of 200 questions right" in str(
        score
    )
    assert "2 of your 202 questions are left out" in str(score) and score.to_json()["bare"]["score"] == 0.6
    assert [cell.n for cell in score.cells] == [200] * 3 and len(model.prompts) == 1000
    assert str(ruler_tasks.evaluate(model, tmp_path / "run", **chosen).score) == str(score)
    assert len(model.prompts) == 1000


def test_a_probe_and_merged_shards_have_the_same_bar(tmp_path):
    source = as_csv(tmp_path / "own.csv")
    probed = ruler_tasks.probe(Reader(), tmp_path / "probe", lengths="1k,4k", qa_source=source)
    assert probed.threshold == pytest.approx(0.856 * 0.6) and probed.rule_length.length == 1024
    data = ruler_tasks.generate(tmp_path / "d", lengths="1k", samples=200, qa_source=source)
    for n in range(2):
        ruler_tasks.run(data, Reader(), tmp_path / f"part{n}", shard=(n, 2))
    ruler_tasks.merge([tmp_path / "part0", tmp_path / "part1"], tmp_path / "whole")
    assert ruler_tasks.score(tmp_path / "whole").bare == probed.bare


def test_a_model_that_gets_nothing_right_passes_no_length(tmp_path):
    source = as_csv(tmp_path / "own.csv")
    score = ruler_tasks.evaluate(lambda _: "Nobody", tmp_path / "run", lengths="1k", qa_source=source).score
    assert score.rule_length.length is None and "only 0" in str(score)


def test_own_questions_are_not_published_unasked(tmp_path):
    data = ruler_tasks.generate(
        tmp_path / "d", lengths="1k", samples=1, qa_source=as_csv(tmp_path / "own.csv")
    )
    with pytest.raises(InputError, match=r"your own text \(qa-source\)"):
        ruler_tasks.publish(data, export=tmp_path / "repo")
    ruler_tasks.publish(data, export=tmp_path / "repo", include_own_text=True)
    assert ruler_tasks.verify(tmp_path / "repo").ok


@pytest.mark.parametrize("form", ["{}.", "{}。", "{}!", "{}？", "{}।", "“{}”", '"{}."', "「{}」。", "{}…"])
@pytest.mark.parametrize("name", ["Ada Fenn", "林远舟"])
def test_the_signs_around_an_answer_are_no_part_of_it(form, name, tmp_path):
    """The first document has the answer with its signs, and the second has it without."""
    key = form.format(name)
    known = [("Who keeps it?", key, f"Its keeper: {key}"), ("Who oils it?", key, f"{name}, who oils it.")]
    chosen = {"qa_source": as_csv(tmp_path / "own.csv", known), "haystack": "noise", "samples": 2}
    score = ruler_tasks.evaluate(lambda _: name, tmp_path / "run", lengths="512", **chosen).score
    assert (score.bare.questions, score.bare.score) == (2, 1)
    assert [(cell.recall, cell.strict, cell.exact_match) for cell in score.cells] == [(1, 1, 1)]
    assert [ruler_tasks.reward(row, name) for row in ruler_tasks.open_dataset(tmp_path / "run/data")] == [
        1,
        1,
    ]


def test_version_1_leaves_out_the_questions_that_it_did(tmp_path):
    known = [("Who keeps it?", "林远舟。", "馆长是林远舟。"), ("Who oils it?", "周若溪。", "周若溪，馆长。")]
    source = as_csv(tmp_path / "own.csv", known)
    for version, asked in ((1, 1), (2, 2)):
        rows = rows_from(source, 512, 2, haystack="noise", task_versions={"qa_1": version})
        assert len({row.question for row in rows}) == asked
