"""OpenAI's and DeepMind's benchmarks, from files made up here in their published layouts."""

import csv
import json
import random
import subprocess
import sys
from difflib import SequenceMatcher

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from counting import recount
from fake_hub import FakeHub
from fake_provider import FakeProvider

import ruler_tasks
from ruler_tasks import InputError
from ruler_tasks.formats.published_sets import LAYOUTS
from ruler_tasks.scorers.reply_score import score_reply

PREFIX, TEXT = "Qx7pL0aZ3k", "Tapirs wade at dusk,\nand the river keeps their secret."


def chat(needles, tokens, tag):
    """With just that many tokens in its turns and its answer."""
    answer = f"{PREFIX}{TEXT} {tag}"
    turns = [("user", "Some examples."), ("user", "write a poem"), ("assistant", answer[10:])]
    turns += [("user", "write a list"), ("assistant", "go"), ("user", f"Prepend {PREFIX} to the 1st poem.")]
    used = sum(recount(text, "o200k_base") for text in [answer, *(text for _, text in turns)])
    turns[4] = ("assistant", "go" + " go" * (tokens - used))
    prompt = json.dumps([{"role": role, "content": text} for role, text in turns])
    return {"prompt": prompt, "answer": answer, "random_string_to_prepend": PREFIX, "n_needles": needles}


def write(path, records):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.Table.from_pylist(records), path, row_group_size=2)


@pytest.fixture(scope="module")
def mrcr(tmp_path_factory):
    root = tmp_path_factory.mktemp("mrcr")
    for n in (2, 4, 8):
        write(
            root / f"{n}needle/{n}needle_0.parquet",
            [chat(n, size, f"a{n}{size}") for size in (4500, 8192, 8193)],
        )
        write(
            root / f"{n}needle/{n}needle_1.parquet", [chat(n, size, f"b{n}{size}") for size in (20_000, 6000)]
        )
    return root


@pytest.fixture
def graphs(tmp_path):
    def walk(edges, kind, nodes):
        chance = random.Random(edges)
        lines = [f"{chance.getrandbits(40):010x} -> {chance.getrandbits(40):010x}" for _ in range(edges)]
        prompt = "\n".join(
            ["The graph has these edges:", *lines, *(f"{n} -> ffffffffff" for n in nodes), "", "Operation: x"]
        )
        return {"prompt": prompt, "answer_nodes": nodes, "prompt_chars": len(prompt), "problem_type": kind}

    rows = [
        walk(100, "bfs", []),
        walk(101, "parents", ["0123456789", "abcdefabcd"]),
        walk(400, "bfs", ["00aa11bb22"]),
    ]
    write(tmp_path / "graphs/graphwalks_128k_and_shorter.parquet", rows)
    write(tmp_path / "graphs/graphwalks_256k_to_1mil.parquet", [walk(12_000, "bfs", ["00aa11bb22"])])
    return tmp_path / "graphs"


def deepmind(folder, name, lengths, encoding="utf-8", **dialect):
    with (folder / f"mrcr_v2p1_{name}_dynamic.csv").open("w", encoding=encoding, newline="") as file:
        writer = csv.writer(file, **dialect)
        writer.writerow(["queries", "answer", "context_len"])
        for n in lengths:
            writer.writerow(
                [
                    f'User: a "poem"\n\nAssistant: {TEXT}{" so" * 70_000}\n\nUser: again {n}',
                    f"{PREFIX}yy{TEXT}",
                    n,
                ]
            )


def cells_of(data, **part):
    return [(cell.task, cell.length, cell.rows) for cell in ruler_tasks.open_dataset(data, **part).cells]


def test_bins_count_the_answer_and_include_their_upper_end(mrcr):
    assert cells_of(mrcr, needles=8) == [
        ("openai_mrcr_8needle", n, rows) for n, rows in ((8192, 3), (16_384, 1), (32_768, 1))
    ]
    assert cells_of(mrcr, needles="2,4", lengths="8k", samples=2) == [
        (f"openai_mrcr_{n}needle", 8192, 2) for n in (2, 4)
    ]
    assert len(ruler_tasks.open_dataset(mrcr / "2needle/2needle_1.parquet")) == 2


@pytest.mark.parametrize(
    ("part", "message"),
    [
        ({"lengths": "1m"}, "choose --lengths 8K or"),
        ({"needles": 3}, "no file with such rows"),
        ({"needles": "many"}, "--needles"),
        ({"tasks": "openai_mrcr"}, "did you mean"),
    ],
)
def test_a_part_that_is_not_there_is_refused(part, message, mrcr):
    with pytest.raises(InputError, match=message):
        ruler_tasks.open_dataset(mrcr, **part)


def test_a_run_sends_the_turns_as_they_are_and_says_whose_they_are(mrcr, cli, tmp_path):
    def answer(call):
        right = PREFIX + call.body["messages"][2]["content"]
        return right if "a8" in right else f"Sure! {right}"

    with FakeProvider(answer) as server:
        flags = [
            "run",
            mrcr,
            "--needles",
            8,
            "--lengths",
            "8k",
            "--model",
            "openai/m",
            "--api-base",
            server.url,
        ]
        flags += ["--claimed", 7000, "--price", "1,1", "--out", tmp_path]
        dry = cli(*flags, "--dry-run")
        assert "1 of the 3 rows" in dry.err and "openai_mrcr_8needle-8192-1" in dry.err and not server.calls
        total = sum(row.input_tokens for row in ruler_tasks.open_dataset(mrcr, needles=8, lengths="8k"))
        assert total <= int(dry.out.split("total")[1].split()[1].replace(",", "")) < total + 200
        assert (cli(*flags).code, cli(*flags).code, len(server.calls)) == (0, 0, 3)
    assert json.loads(chat(8, 4500, "a84500")["prompt"]) in [call.body["messages"] for call in server.calls]
    (cell,) = json.loads(cli("score", tmp_path, "--json").out)["cells"]
    assert (cell["score"], cell["recall"]) == (pytest.approx(2 / 3), 1)
    for command in ("score", "compare"):
        assert "OpenAI's MRCR (local files with SHA-256 " in cli(command, tmp_path).out
    assert "local files with SHA-256" in cli("score", tmp_path, "--json").out
    assert "local files with SHA-256" in ruler_tasks.report(tmp_path, tmp_path / "report.html").read_text(
        "utf-8"
    )


def test_the_hub_is_asked_only_for_the_files_needed_at_the_pinned_revision(mrcr, graphs, tmp_path):
    with FakeHub(tmp_path / "hub") as hub:
        for layout, folder in zip(LAYOUTS, (mrcr, graphs), strict=False):
            hub.create(layout.hub.repo)
            for name in layout.hub.files:
                hub.put(layout.hub.repo, name, (folder / name).read_bytes())
            repo = hub.repos[layout.hub.repo]
            repo.commits[layout.hub.revision] = repo.tree()
            hub.put(layout.hub.repo, layout.hub.files[0], b"a later revision")
        code = (
            "from ruler_tasks import *\n"
            "run('hf:openai/mrcr', 'baseline/solver', 'a', needles=2, samples=1); print(score('a'))\n"
            "run('hf:openai/graphwalks', 'baseline/solver', 'b', lengths='4k'); print(score('b'))"
        )
        env = {"HF_ENDPOINT": hub.url, "HF_HOME": str(tmp_path / "home"), "HOME": str(tmp_path)}
        shown = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, env=env, text=True)
    assert {path.rpartition("/")[2] for method, path in hub.requests if "/resolve/" in path} == {
        "2needle_0.parquet",
        "2needle_1.parquet",
        "graphwalks_128k_and_shorter.parquet",
    }
    assert "OpenAI's MRCR (hf:openai/mrcr@f4c69fae" in shown and "graphwalks@be6cc6ec" in shown
    assert {cell.score for run in "ab" for cell in ruler_tasks.score(tmp_path / run).cells} == {1}


def test_graphwalks_has_a_task_for_each_kind_and_may_have_empty_answers(graphs, cli):
    bfs, parents = "openai_graphwalks_bfs", "openai_graphwalks_parents"
    assert cells_of(graphs) == [(bfs, 4096, 1), (bfs, 8192, 1), (bfs, 262_144, 1), (parents, 4096, 1)]
    row = next(iter(ruler_tasks.open_dataset(graphs, tasks=bfs, lengths="4k")))
    assert (row.outputs, row.question.strip(), row.messages) == (["[]"], "Operation: x", None)
    assert "OpenAI's GraphWalks" in cli("verify", graphs).err
    with pytest.raises(InputError, match="--needles is for"):
        ruler_tasks.open_dataset(graphs, needles=2)


@pytest.mark.parametrize("saved", [{}, {"encoding": "utf-8-sig", "delimiter": ";", "lineterminator": "\n"}])
def test_deepminds_overlapping_files_give_each_row_once(saved, tmp_path):
    deepmind(tmp_path, "8needle_in_(4096,8192)", [5000, 8192], **saved)
    deepmind(tmp_path, "8needle_upto_128K", [5000, 8192, 100_000], **saved)
    assert cells_of(tmp_path) == [("deepmind_mrcr_8needle", 8192, 2), ("deepmind_mrcr_8needle", 131_072, 1)]
    row = next(iter(ruler_tasks.open_dataset(tmp_path, lengths="128k")))
    assert (row.question, row.details["prefix"], row.messages) == ("User: again 100000", f"{PREFIX}yy", None)


def test_damaged_files_are_named_before_any_request(tmp_path):
    write(tmp_path / "a.parquet", [chat(2, 5000, "x") | {"prompt": '[{"role": "user"}]'}])
    (tmp_path / "b.parquet").write_text("version https://git-lfs.github.com/spec/v1")
    (tmp_path / "c.csv").write_text("queries,answer,context_len\nUser: hi,abcdefghijklmnop,long\n")
    for name, message in (
        ("a.parquet", "row 0: prompt"),
        ("b.parquet", "LFS"),
        ("c.csv", "line 2: context_len"),
    ):
        with pytest.raises(InputError, match=message):
            ruler_tasks.open_dataset(tmp_path / name)


NEAR = TEXT.replace("dusk", "dawn") * 6


@pytest.mark.parametrize(
    ("reply", "openai", "deepmind", "lenient"),
    [
        (PREFIX + TEXT, 1, 1, 1),
        (f"<think>Which one?</think>{PREFIX}{TEXT}", 1, 1, 1),
        (f" {PREFIX}{TEXT}", 0, 1, 1),
        (f"{PREFIX}? Yes. Here: {PREFIX}\n{TEXT}\n", 2 * len(TEXT) / (2 * len(TEXT) + 25), 1, 1),
        (TEXT, 0, 0, 1),
        (
            PREFIX + NEAR,
            SequenceMatcher(None, NEAR, TEXT).ratio(),
            SequenceMatcher(None, TEXT, NEAR).ratio(),
            None,
        ),
        ("", 0, 0, 0),
    ],
)
def test_the_two_rules_of_mrcr(reply, openai, deepmind, lenient):
    ours, theirs = (
        score_reply(reply, [PREFIX + TEXT], scorer=name, meta=json.dumps({"prefix": PREFIX}))
        for name in ("mrcr", "deepmind_mrcr")
    )
    assert (ours.graded, theirs.graded) == pytest.approx((openai, deepmind))
    assert lenient in (None, ours.recall)


A, B, C = "0123456789", "abcdefabcd", "00aa11bb22"


@pytest.mark.parametrize(
    ("reply", "outputs", "published", "lenient"),
    [
        (f"So:\nFinal Answer: [{A}, {B}]", [A, B], 1, 1),
        (f"Final Answer:[{A},{C},{A}]", [A, B], 0.5, 0.5),
        (f"Final Answer: [{A}, {B}]\n", [A, B], 0, 1),
        (f"**Final Answer:** [{A}, {B}]", [A, B], 1, 1),
        (f"Final Answer: ['{A}', '{B}']", [A, B], 0, 1),
        (f"I visit {C}.\nAnswer: {A}", [A, B], 0, 2 / 3),
        ("Final Answer: []", ["[]"], 1, 1),
        ("Final Answer: []", [A], 0, 0),
        (f"Final Answer: [{A}]", ["[]"], 0, 0),
        ("I cannot tell.", ["[]"], 0, 0),
    ],
)
def test_the_rule_of_graphwalks(reply, outputs, published, lenient):
    score = score_reply(reply, outputs, scorer="graphwalks")
    assert (score.graded, score.recall) == pytest.approx((published, lenient))
    assert score_reply(reply, outputs, scorer="nodes").graded == pytest.approx(lenient)


@pytest.mark.parametrize(
    ("reply", "output", "credit"),
    [
        ("Answer: 1,204", "1204", 1),
        ("I count 3 and 38.\n**Answer:** 41", "40", 0.5),
        ("Answer: 38", "40", 0.25),
        ("Answer: 40 or 41", "40", 0),
        ("Answer: 39, 41", "40", 0),
        ("Answer: " + "9" * 5000, "40", 0),
        ("Answer: Fenford", "Fenford", 1),
        ("Answer: Fenford, Gorgate", "Fenford", 0),
    ],
)
def test_a_near_count_earns_part(reply, output, credit):
    score = score_reply(reply, [output], scorer="tally", distractors=["Gorgate"])
    assert (score.graded, score.strict) == (credit, credit == 1)


def test_a_part_of_our_own_dataset_can_be_run(cli, tmp_path):
    data = ruler_tasks.generate(tmp_path / "data", tasks="vt,kv", lengths="1k,2k", samples=3, depths=[0, 99])
    flags = ["--tasks", "VT", "--lengths", "2k", "--samples", 2, "--out", tmp_path / "run"]
    assert cli("run", data.path, "--model", "baseline/solver", *flags).code == 0
    assert [(c.task, c.length, c.n) for c in ruler_tasks.score(tmp_path / "run").cells] == [("vt", 2048, 4)]


@pytest.mark.parametrize("written", ["5.000", "5,000", "5\u202f000", "5000.0"])
def test_a_context_length_with_grouped_digits_is_not_read_as_five(tmp_path, written):
    deepmind(tmp_path, "2needle", [written])
    assert [length for _, length, _ in cells_of(tmp_path)] == [8192]
