import json
import re
import subprocess
from collections import Counter

import datasets
import pytest
from counting import recount, rows_in

import ruler_tasks
from ruler_tasks import Settings
from ruler_tasks.data.audit import audit_rows
from ruler_tasks.generators.conversation import parse_turns, transcript
from ruler_tasks.generators.registry import select_tasks
from ruler_tasks.generators.rows import make_row, make_rows
from ruler_tasks.generators.settings import Sizing
from ruler_tasks.generators.sizing_key import SizingKey

FRONTIER = select_tasks(suite="frontier")
PLAIN = Settings()


def test_the_suite():
    assert sorted(FRONTIER) == ["agent", "diffs", "graphwalks", "ledger", "mrcr"]


@pytest.mark.parametrize("task", FRONTIER)
def test_the_solver_scores_every_row_and_nothing_is_filler(task):
    rows = list(make_rows(task, 4096, range(90), PLAIN))
    assert audit_rows(rows, ["solver"]).score == {"solver": 1}
    assert not any(re.search(r"Anything else|commit 000000|hecked\.|# ", row.context) for row in rows)


@pytest.mark.parametrize("needles", [2, 4, 8])
def test_mrcr_asks_for_the_ith_reply_of_its_real_turns(needles):
    for row in make_rows("mrcr", 8192, range(6), Settings(knobs={"mrcr": {"needles": needles}})):
        turns = row.messages
        assert [turn["role"] for turn in turns] == ["user", "assistant"] * (len(turns) // 2) + ["user"]
        nth, request, prefix = re.search(
            r"(\d).. (.*) that you.*code (\w{10})", turns[-1]["content"]
        ).groups()
        asked = [n for n, turn in enumerate(turns) if turn["content"] == f"Write a {request}."]
        assert len(asked) == needles
        assert row.outputs == [prefix + turns[asked[int(nth) - 1] + 1]["content"]]


def test_the_graph_is_strongly_connected():
    for row in make_rows("graphwalks", 8192, range(4), PLAIN):
        edges = re.findall(r"(\w+) -> (\w+)", row.context)
        for pairs in (edges, [edge[::-1] for edge in edges]):
            reached = {pairs[0][0]}
            while more := {target for source, target in pairs if source in reached} - reached:
                reached |= more
            assert reached == {node for edge in edges for node in edge}


def test_git_applies_the_diffs_and_agrees(tmp_path):
    """A revert is the patch that it names, the other way round. Its context may have changed since."""
    for row in make_rows("diffs", 2600, range(2), Settings(knobs={"diffs": {"commits": 14}})):
        (folder := tmp_path / row.id).mkdir()
        path, name = re.search(
            r"When (\S+) was added, it defined (?:the function )?(\w+)", row.question
        ).groups()
        patches, line = {}, None
        for commit, text in re.findall(r"(?s)commit (\w+)\n(.*?\n)\n", row.context):
            if undone := re.match(r"Revert commit (\w+)", text):
                text, forwards = patches[undone[1]][0], not patches[undone[1]][1]
            else:
                forwards = True
            patches[commit] = text, forwards
            if undone and "@@" in text:  # the file may have moved
                old, new = (re.search(rf"(?m)^{sign}([^-+].*)", text)[1] for sign in ("-", r"\+"))
                old, new = (old, new) if forwards else (new, old)
                (file,) = (f for f in folder.rglob("*.py") if old in f.read_text().splitlines())
                file.write_text(file.read_text().replace(old, new))
            else:
                command = ["git", "apply", *["-R"] * (not forwards)]
                subprocess.run(command, input=text, text=True, cwd=folder, check=True)
            if not (folder / path).exists() and line is not None:
                path = re.search(rf"rename {'to' if forwards else 'from'} (.*)", text)[1]
            if line is None and (folder / path).exists():
                lines = (folder / path).read_text().splitlines()
                line = next(n + text.startswith("def") for n, text in enumerate(lines) if name in text)
        assert (folder / path).read_text().splitlines()[line].split()[-1:] == row.outputs


def test_the_agents_calls_are_real_and_some_fail():
    row = make_row("agent", 16_384, 0, PLAIN)
    statuses = Counter()
    for turn, after in zip(row.messages, row.messages[1:], strict=False):
        for call in turn.get("tool_calls", []):
            assert json.loads(call["function"]["arguments"]) and call["type"] == "function"
            assert (after["role"], after["tool_call_id"]) == ("tool", call["id"])
            statuses[json.loads(after["content"])["status"]] += 1
    assert statuses.keys() == {"ok", "error", "timeout"}
    assert parse_turns(transcript(row.messages)) == row.messages and transcript(row.messages) == row.input


@pytest.mark.parametrize("task", ["mrcr", "agent"])
def test_the_reserve_holds_each_turns_framing(task):
    row = make_row(task, 32_768, 0, PLAIN)
    free = row.reserve - row.details["reply_tokens"]
    assert free > 5 * len(row.messages) > 2000
    assert recount(row.input) - row.input_tokens < free, "the flat text must fit too"
    sized = make_row(task, 32_768, 0, Settings(sizing={SizingKey(task): Sizing(1.25)}))
    assert sized.reserve == row.details["reply_tokens"] + 64, "a provider's count already holds the framing"


@pytest.fixture(scope="module")
def chats(tmp_path_factory):
    folder = tmp_path_factory.mktemp("chats") / "data"
    return ruler_tasks.generate(folder, tasks="mrcr,agent,ledger", lengths="3k", samples=2)


def test_only_conversations_change_the_format(chats, tmp_path):
    plain = ruler_tasks.generate(tmp_path, tasks="ledger", lengths="3k", samples=2)
    versions = [json.loads((d.path / "manifest.json").read_text())["format_version"] for d in (plain, chats)]
    assert versions == [1, 2] and "messages" not in rows_in(chats.path / "ledger/3072.jsonl")[0]
    assert list(chats.select("agent")) == list(make_rows("agent", 3072, range(2), PLAIN))
    assert [row.messages for row in plain] == [None, None]


def test_conversations_are_verified_published_and_loaded(chats, tmp_path, datasets_cache):
    ruler_tasks.publish(chats, export=tmp_path / "repo")
    assert ruler_tasks.verify(tmp_path / "repo").solved == 6
    for task in ("mrcr", "agent"):
        loaded = datasets.load_dataset(str(tmp_path / "repo"), task, split="3072")
        turns = [
            {name: value for name, value in turn.items() if value is not None}
            for turn in loaded[0]["messages"]
        ]
        assert turns == next(iter(chats.select(task))).messages
    assert [bool(turns) for turns in ruler_tasks.load_dataset(chats)["messages"]] == [1, 1, 1, 1, 0, 0]
    assert "`messages`" in (tmp_path / "repo/README.md").read_text("utf-8")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda row: row["messages"][3].update(role="user"), "not the same conversation"),
        (lambda row: row["messages"][3].update(content="Short."), "the input has"),
        (lambda row: row["messages"][3].pop("content"), "messages is not a list of turns"),
        (lambda row: row.pop("messages"), "not the same conversation"),
    ],
)
def test_verify_notices_changed_turns(change, message, tmp_path):
    path = ruler_tasks.generate(tmp_path, tasks="mrcr", lengths="3k", samples=1).path / "mrcr/3072.jsonl"
    change(row := rows_in(path)[0])
    path.write_text(json.dumps(row) + "\n")
    assert message in str(ruler_tasks.verify(tmp_path))


def test_results_say_that_the_data_are_ours(chats, tmp_path):
    ruler_tasks.run(chats, "baseline/solver", tmp_path)
    score = ruler_tasks.score(tmp_path)
    assert [cell.score for cell in score.cells] == [1, 1, 1]
    assert "the shape of OpenAI's MRCR, but not its data" in score.to_text(details=True)
    assert "leaderboard" in str(score)
