import json
import re

import datasets
import pytest
from counting import recount

import ruler_tasks
from ruler_tasks.generators.haystacks import questions

ENDS = [".", '."', ".)", " 12"]


def paragraph(n):
    return (
        f"Bridge {n} was opened in the year {1000 + n}. It is {'very ' * (n % 23)}long, they say{ENDS[n % 4]}"
    )


def squad(count=400):
    paragraphs = [
        {"context": paragraph(n), "qas": [
            {"question": f"When did bridge {n} open?",
             "answers": [{"text": str(1000 + n)}, {"text": f"year {1000 + n}"}]},
            {"question": "Who painted it?", "answers": [], "is_impossible": True},
        ]}
        for n in range(count)
    ]  # fmt: skip
    return {"version": "2", "data": [{"title": "Bridges", "paragraphs": paragraphs}]}


def hotpot():
    return [
        {
            "question": f"When did the bridge after {n} open?",
            "answer": "yes" if n % 8 else str(1001 + n),
            "supporting_facts": [[f"T{n}", 0], [f"T{n + 1}", 0]],
            "context": [[f"T{m}", [paragraph(m)]] for m in range(n, n + 4)],
        }
        for n in range(0, 400, 4)
    ]


def save(path, content):
    path.write_text(json.dumps(content, indent=1))
    return path


@pytest.mark.parametrize("tokenizer", ["cl100k_base", "p50k_base"])
def test_the_ruler_suite_from_files_of_both_formats(tokenizer, tmp_path):
    sources = f"{save(tmp_path / 'h.json', hotpot())},{save(tmp_path / 's.json', squad())}"
    data = ruler_tasks.generate(
        tmp_path / "d", suite="ruler", lengths="2k,5000", samples=6, qa_source=sources, tokenizer=tokenizer
    )
    assert len(data.cells) == 26 and ruler_tasks.verify(data).problems == []
    for row in (row for row in data if row.scorer == "any"):
        assert recount(row.input, tokenizer) + row.reserve == row.length
        assert (row.details["source"], len(row.depths)) == {"qa_1": ("s.json", 1), "qa_2": ("h.json", 2)}[
            row.task
        ]
        assert row.context.count(f"year {row.outputs[0]}") == 1


def test_the_right_document_is_swept_through_all_positions(tmp_path):
    source = save(tmp_path / "s.json", squad())
    rows = list(
        ruler_tasks.generate(tmp_path / "d", tasks="qa_position", lengths="4k", samples=20, qa_source=source)
    )
    assert sorted(row.details["position"] for row in rows) == list(range(1, 21))
    for row in rows:
        documents = re.split(r"Document \d+:", row.context)[1:]
        assert [n for n, text in enumerate(documents, 1) if row.outputs[1] in text] == [
            row.details["position"]
        ]
        assert len(documents) == 20 and min(map(len, documents)) > max(map(len, documents)) / 2
        assert recount(row.input) + row.reserve == 4096


def test_the_hubs_layout_gives_the_same_questions(tmp_path, monkeypatch):
    """Real `datasets` on a local repository with the Hub's columns, since tests cannot reach the Hub."""
    records = [
        {**r, "context": {"title": [t for t, _ in r["context"]], "sentences": [s for _, s in r["context"]]},
         "supporting_facts": {"title": [t for t, _ in r["supporting_facts"]], "sent_id": [0, 0]}}
        for r in hotpot()
    ]  # fmt: skip
    (tmp_path / "repo").mkdir()
    datasets.Dataset.from_list(records).to_parquet(tmp_path / "repo" / "validation.parquet")
    monkeypatch.setitem(questions.HUB_SOURCES, questions.HOTPOT, (str(tmp_path / "repo"), "default", None))
    options = {"tasks": "qa_2", "lengths": "2k", "samples": 4, "seed": 41}
    hub = ruler_tasks.generate(tmp_path / "a", **options)
    file = ruler_tasks.generate(tmp_path / "b", qa_source=save(tmp_path / "h.json", hotpot()), **options)
    assert [row.input for row in hub] == [row.input for row in file]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (json.dumps(squad(30)), "too short"),
        ('{\n"data": [}', "line 2"),
        ('{"a": 1}', "not SQuAD"),
        ("", "no question"),
    ],
)
def test_a_bad_source_is_one_line(content, message, cli, tmp_path):
    (tmp_path / "s.json").write_text(content)
    flags = ["--tasks", "qa_1", "--lengths", "8k", "--qa-source", tmp_path / "s.json"]
    result = cli("generate", *flags, "--out", tmp_path / "d")
    assert (result.code, result.err.count("\n")) == (2, 1) and message in result.err
