import json
import random
import re
import shutil

import pytest
from counting import recount, rows_in
from hypothesis import given
from hypothesis import strategies as st

import ruler_tasks
from ruler_tasks import InputError
from ruler_tasks.generators.sentences import pieces, quick_sentences, sentences

WORDS = [
    "river",
    "café",
    "Mr. Oak",
    "naïve",
    "<|endoftext|>",
    '"yes"',
    "C:\\tmp",
    "{x}",
    "3.14",
    "🙂",
    "a\u2028b",
]


def prose(count=700):
    chance = random.Random(1)
    ends = [". ", "? ", '." ', ".\n\n", "!\n", ".) "]
    return "".join(
        f"Item {n} " + " ".join(chance.choices(WORDS, k=6)) + f" stop{chance.choice(ends)}"
        for n in range(count)
    )


def chinese():
    chance = random.Random(2)
    letters = "这是一个关于长文本的测试我们在山上看到了很多树和河流"
    return "".join(
        "".join(chance.choices(letters, k=chance.randint(8, 40))) + chance.choice("。。！？")
        for _ in range(900)
    )


def make(tmp_path, haystack, name="out", **more):
    options = {"tasks": "niah_multikey_1", "lengths": 3000, "samples": 8, "haystack": haystack} | more
    return ruler_tasks.generate(tmp_path / name, **options)


@pytest.mark.parametrize("tokenizer", ["cl100k_base", "o200k_base", "p50k_base"])
@pytest.mark.parametrize(
    "text",
    [
        prose(),
        chinese(),
        "".join(f"  x{n} = f(y,  {n * 37})\n" for n in range(3000)),
        chinese().replace("。", ""),
    ],
    ids=["prose", "chinese", "code", "unbroken"],
)
def test_any_text_is_packed_exactly(text, tokenizer, tmp_path):
    (tmp_path / "own.txt").write_text(text, "utf-8")
    tasks = "niah_multikey_1,decoys,vt"
    data = make(tmp_path, tmp_path / "own.txt", tokenizer=tokenizer, tasks=tasks, language="en")
    for row in rows_in(data.path / "niah_multikey_1" / "3000.jsonl"):
        assert recount(row["input"], tokenizer) + row["reserve"] == 3000
        assert "\ufffd" not in row["input"]
    assert ruler_tasks.verify(data).problems == []


def test_needles_go_between_sentences(tmp_path):
    (tmp_path / "own.txt").write_text(prose(), "utf-8")
    for row in make(tmp_path, tmp_path / "own.txt", samples=20, tasks="niah_single_2"):
        before = row.context[: row.context.index("The vault number")].rstrip()
        assert before == "" or before.rstrip('.?!")').endswith("stop")
        assert "<|endoftext|>" in row.context


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_windows_saves_it_gives_the_same_rows(encoding, tmp_path):
    (tmp_path / "clean.txt").write_text(prose(), "utf-8")
    (tmp_path / "saved.txt").write_text(f"\n{prose()}\n\n".replace("\n", " \n"), encoding, newline="\r\n")
    assert list(make(tmp_path, tmp_path / "clean.txt", "a")) == list(
        make(tmp_path, tmp_path / "saved.txt", "b")
    )


def test_a_folder_and_a_dataset_read_like_one_file(tmp_path):
    halves = prose()[:9000].strip(), prose()[9000:].strip()
    (tmp_path / "docs" / "sub").mkdir(parents=True)
    (tmp_path / "docs" / "a.md").write_text(halves[0], "utf-8")
    (tmp_path / "docs" / "sub" / "b.txt").write_text(halves[1], "utf-8")
    (tmp_path / "docs" / "logo.png").write_bytes(b"\x89PNG\0\0")
    (tmp_path / "set").mkdir()
    (tmp_path / "set" / "train.jsonl").write_text(
        "\n".join(json.dumps({"id": "x", "body": h}) for h in halves)
    )
    (tmp_path / "one.txt").write_text("\n\n".join(halves), "utf-8")
    sources = tmp_path / "one.txt", tmp_path / "docs", f"hf:{tmp_path / 'set'}"
    one, folder, dataset = (list(make(tmp_path, source, f"out{n}")) for n, source in enumerate(sources))
    assert one == folder == dataset


def test_short_text_is_repeated_only_on_request(cli, tmp_path):
    (tmp_path / "own.txt").write_text(prose(20), "utf-8")
    words = ["generate", "--tasks", "niah_single_2", "--lengths", "4k", "--out", tmp_path / "out"]
    refused = cli(*words, "--haystack", tmp_path / "own.txt")
    assert refused.code == 2 and "too short" in refused.err and "--repeat-haystack" in refused.err
    assert not (tmp_path / "out").exists()
    assert cli(*words, "--haystack", tmp_path / "own.txt", "--repeat-haystack").code == 0
    assert cli("verify", tmp_path / "out").code == 0


def test_a_value_is_never_one_that_the_haystack_holds(tmp_path):
    (tmp_path / "own.txt").write_text(prose(), "utf-8")
    taken = [row.outputs[0] for row in make(tmp_path, tmp_path / "own.txt", "first")]
    (tmp_path / "own.txt").write_text(f"Phone 0{'0'.join(taken)}0 now. {prose()}", "utf-8")
    assert not set(taken) & {row.outputs[0] for row in make(tmp_path, tmp_path / "own.txt", "second")}
    with pytest.raises(ruler_tasks.InputError, match="another haystack text"):
        make(tmp_path, tmp_path / "own.txt", "first")


@pytest.mark.parametrize("content", [None, b"", b" \n ", b"\xe9t\xe9 " * 999, b"a\0b" * 999])
def test_an_unreadable_haystack_is_one_line(content, cli, tmp_path):
    if content is not None:
        (tmp_path / "own.txt").write_bytes(content)
    flags = ["--tasks", "vt", "--lengths", "1k", "--haystack", tmp_path / "own.txt"]
    result = cli("generate", *flags, "--out", tmp_path / "o")
    assert (result.code, result.err.count("\n")) == (2, 1) and "own.txt" in result.err


@given(
    st.lists(
        st.sampled_from(["word", " ", ". ", "A", "。", "\n", "\n\n", "x" * 400, '"', "{", "},"]), max_size=200
    )
)
def test_splitting_loses_nothing(parts):
    text = "".join(parts)
    assert {"".join(split(text)) for split in (sentences, pieces, quick_sentences)} == {text}


RECORDS = [
    {"id": n, "note": f"Shipped to dock {n}. Then it was checked.", "tags": [{"a": n}, {}]}
    for n in range(300)
]
CODE = "".join(
    f'def f{n}(x):\n    # Add {n}. Then stop.\n    return g(\n        x, "Done. Next {n}",\n    )\n\n\n'
    for n in range(300)
)


@pytest.mark.parametrize(
    ("text", "before"),
    [
        (CODE, r"\):|stop\.| \)"),
        ("\n".join(map(json.dumps, RECORDS)), r"\]\}"),
        (json.dumps({"records": RECORDS}, indent=2), r"\n    \},?|\n\}|\n  \]|\"records\": \["),
        (json.dumps(RECORDS), r"\]\}[,\]]"),
    ],
    ids=["code", "jsonl", "indented", "one line"],
)
def test_a_needle_is_never_inside_a_line_of_code_or_a_record(text, before, tmp_path):
    (tmp_path / "own.txt").write_text(text)
    data = make(tmp_path, tmp_path / "own.txt", samples=20, tasks="niah_single_2", haystack_kind="prose")
    for row in data:
        head = row.context[: row.context.index("The vault number")]
        assert not head or re.search(rf"({before}|\n[A-Z][a-z ,]+\.)\n$", head)
    assert ruler_tasks.verify(data).ok


@pytest.mark.parametrize(
    "parts", [["One 3.5 times! ", "Två?  ", "Three\n\n", "Four. "], ["山です。", "川？ ", "एक। ", "दो\ud800"]]
)
def test_a_search_cuts_sentences_in_any_script(parts):
    assert quick_sentences("".join(parts)) == parts


def test_an_abbreviation_ends_no_sentence():
    parts = [
        "We met Acme Inc. On Jan. 5 at 9 a.m. Monday with Gov. Lee.",
        " See Ray et al. (2020), approx. 40 pp. Long.",
    ]
    assert list(pieces("".join(parts))) == parts


def test_rows_of_the_first_version_stay_reachable_and_resume(tmp_path):
    (tmp_path / "own.txt").write_text(CODE)
    old = make(tmp_path, tmp_path / "own.txt", "old", haystack_version=1)
    rows = list(old)
    assert "haystack_version" not in old.settings  # as every dataset from before there were two
    (old.path / "niah_multikey_1/3000.jsonl").unlink()
    assert (
        list(make(tmp_path, tmp_path / "own.txt", "old"))
        == rows
        != list(make(tmp_path, tmp_path / "own.txt"))
    )


GERMAN = "Der Hund schläft unter dem alten Baum. " * 600
LOG = "".join(
    f"Mar  3 09:00:{n % 60:02} shed keeper[{n}]: cache miss at example.com/do on Mac OS X\n"
    for n in range(600)
)
TURNS = [{"role": role, "content": GERMAN[:78]} for role in ("user", "assistant")] * 200
FOREIGN = {
    "polish": "Pies śpi pod starym drzewem, a łódź płynie wzdłuż brzegu. ",
    "italian": "Il cane di Maria è sotto un albero che cresce nel giardino. ",
    "ukrainian": "Собака спить під старим деревом, і це дуже добре. ",
}


@pytest.mark.parametrize(
    ("name", "text", "language"),
    [
        ("own.txt", chinese(), "zh"),
        ("own.txt", GERMAN, "de"),
        ("own.json", json.dumps(TURNS), "de"),
        ("own.log", "".join(f"2026-01-02 09:00:00 INFO 第{n}号任务已经顺利完成\n" for n in range(600)), "zh"),
        ("own.txt", "The dog is asleep under the old tree. " * 600, None),
        ("own.txt", "Apples, pears, plums. " * 900, None),
        ("own.log", LOG, None),
        ("own.txt", CODE, None),
        ("own.csv", "name,city,total\n" + "".join(f"王{n},北京市,{n}\n" for n in range(900)), None),
    ],
    ids=["chinese", "german", "chat", "chinese log", "english", "list", "log", "code", "records"],
)
def test_the_facts_take_the_language_of_the_text(name, text, language, tmp_path, caplog):
    (tmp_path / name).write_text(text, "utf-8")
    data = make(tmp_path, tmp_path / name, samples=1)
    assert data.settings.get("language") == language and "stand out" not in caplog.text
    assert ruler_tasks.verify(data).ok
    assert list(data) == list(make(tmp_path, tmp_path / name, "told", samples=1, language=language or "en"))


@pytest.mark.parametrize(
    ("text", "task"), [*((text * 600, "niah_single_2") for text in FOREIGN.values()), (GERMAN, "count")],
    ids=[*FOREIGN, "a task with no German"],
)  # fmt: skip
def test_english_facts_go_into_another_language_only_on_request(text, task, tmp_path, caplog):
    (tmp_path / "own.txt").write_text(text, "utf-8")
    rows = {"tasks": task, "lengths": 3000, "samples": 1, "haystack": str(tmp_path / "own.txt")}
    with pytest.raises(InputError, match=r"would stand out.*--language en"):
        ruler_tasks.generate(tmp_path / "data", **rows)
    assert "language" not in ruler_tasks.generate(tmp_path / "data", **rows, language="en").settings
    assert "stand out" in caplog.text


@pytest.mark.parametrize("chosen", [{}, {"language": "en"}, {"haystack_version": 3}], ids=str)
def test_a_run_keeps_the_language_that_it_began_with(chosen, tmp_path):
    (tmp_path / "own.txt").write_text(GERMAN, "utf-8")
    rows = {"tasks": "niah_single_2", "lengths": 1024, "samples": 2, "haystack": str(tmp_path / "own.txt")}
    first = ruler_tasks.evaluate("baseline/solver", tmp_path / "run", **rows, **chosen)
    shutil.rmtree(tmp_path / "run/data")
    resumed = ruler_tasks.evaluate("baseline/solver", tmp_path / "run", **rows)
    ruler_tasks.evaluate("baseline/solver", tmp_path / "again", like=tmp_path / "run")
    headers = [each.run.header for each in (first, resumed, ruler_tasks.score(tmp_path / "again"))]
    assert {(h.dataset.get("language"), h.cells[0].sha256) for h in headers} == {
        (None if chosen else "de", headers[0].cells[0].sha256)
    }
    assert ruler_tasks.verify(tmp_path / "run").ok


def test_own_questions_are_not_hidden_in_another_language(tmp_path):
    lines = (f"Who runs shop {n}?,Ann{n},The shop {n} is run by Ann{n} and her son." for n in range(20))
    (tmp_path / "q.csv").write_text("\n".join(["question,answer,document", *lines]))
    (tmp_path / "own.txt").write_text(GERMAN, "utf-8")
    asked = {"tasks": "qa_1", "qa_source": str(tmp_path / "q.csv")}
    with pytest.raises(InputError, match=r"would stand out.*--language en"):
        make(tmp_path, tmp_path / "own.txt", **asked)
    assert len(make(tmp_path, tmp_path / "own.txt", **asked, language="en")) == 8


@pytest.mark.parametrize(("needle", "warned"), [("{key}的密码是{value}。", False), ("{key}: {value}.", True)])
def test_an_own_needle_that_stands_out_is_warned_of(needle, warned, tmp_path, caplog):
    (tmp_path / "own.txt").write_text(chinese(), "utf-8")
    make(tmp_path, tmp_path / "own.txt", samples=1, needle=needle, question="{key}的密码是什么？")
    assert ("stand out" in caplog.text) == warned
