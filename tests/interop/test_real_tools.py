"""lm-evaluation-harness and Inspect, as their users start them, against a loopback server."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack
from importlib.util import find_spec

import pytest
from fake_provider import Answer, FakeProvider

import ruler_tasks
from ruler_tasks import import_replies, score
from ruler_tasks.models.model import reply_tokens

LOOPBACK_ONLY = """
import runpy, sys
def guard(event, details):
    if event == "socket.getaddrinfo" and details[0] not in ("127.0.0.1", b"127.0.0.1"):
        raise OSError(f"tests stay on loopback, not {details[0]}")
sys.addaudithook(guard)
"""
# The export must work where ruler-tasks is not installed. The harness's own 14,000 task files are left
# out, since indexing them would take most of the test's time.
HARNESS = """
sys.modules["ruler_tasks"] = None
from functools import partialmethod
from lm_eval.tasks import TaskManager
TaskManager.__init__ = partialmethod(TaskManager.__init__, include_defaults=False)
runpy.run_module("lm_eval", run_name="__main__")
"""


def needs(package):
    return pytest.mark.skipif(not find_spec(package), reason=f"{package} is not installed")


def start(folder, program, *words):
    environment = {
        "OPENAI_API_KEY": "unused",
        "HF_HOME": str(folder / "cache"),
        "HF_HUB_OFFLINE": "1",
        "XDG_DATA_HOME": str(folder / "cache"),
        "XDG_CACHE_HOME": str(folder / "cache"),
    }
    command = [sys.executable, "-c", LOOPBACK_ONLY + program, *map(str, words)]
    done = subprocess.run(
        command, cwd=folder, env=os.environ | environment, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stdout + done.stderr


def requests_of(server):
    return sorted((call.turns, call.max_tokens) for call in server.calls)


def expected_requests(rows):
    return sorted(([("user", row.input)], reply_tokens(row)) for row in rows)


@needs("lm_eval")
def test_the_harness_runs_the_export_with_our_scores(cli, data, answer, ours, tmp_path):
    assert (
        cli("export", data.path, "--to", "lm-eval", "--out", tmp_path / "first", "--include-own-text").code
        == 0
    )
    tasks = (tmp_path / "first").rename(tmp_path / "moved")
    with FakeProvider(answer) as server:
        start(
            tmp_path,
            HARNESS,
            *("--model", "local-chat-completions", "--apply_chat_template"),
            *("--model_args", f"model=fake,base_url={server.url}/chat/completions"),
            *("--include_path", tasks, "--tasks", "ruler_tasks", "--output_path", "out", "--log_samples"),
        )
    assert requests_of(server) == expected_requests(data)
    assert all(call.body["stop"] == [] for call in server.calls)

    results = json.loads(next(tmp_path.glob("out/*/results_*.json")).read_text())["results"]
    for cell in ours.cells:
        theirs = results[f"ruler_tasks_{cell.task}_{cell.length}"]
        for metric in ("recall", "strict", "exact_match", "f1"):
            assert theirs.get(f"{metric},none") == pytest.approx(getattr(cell, metric))
    for level in ours.lengths:
        assert results[f"ruler_tasks_{level.length}"]["score,none"] == pytest.approx(level.score)
    # Its sample logs come back for an effective length.
    assert score(import_replies(tmp_path / "out", data)).cells == ours.cells


INSPECT = """
import json
from inspect_ai._cli.main import main
for words in json.loads(sys.argv[1]):
    sys.argv[1:] = words
    try:
        main()
    except SystemExit as end:
        assert not end.code
"""


@pytest.fixture(scope="module")
def inspected(data, answer, tmp_path_factory):
    """Give three commands to one process, as Inspect is slow to start. Each has a server of its own."""
    folder, rows = tmp_path_factory.mktemp("inspect"), {row.input: row for row in data}
    agent = ruler_tasks.generate(folder / "agent", tasks="agent", lengths="3k", samples=1)
    (conversation,) = agent

    def loses_some(call):
        row = rows[call.prompt]
        return Answer("", finish="length") if row.index < 2 else f"Answer: {row.outputs[0]}"

    jobs = {
        "whole": (data, answer, ""),
        "part": (data, loses_some, "-T tasks=recall_nth,qa_1 -T lengths=1k --max-tokens 77"),
        "turns": (agent, lambda call: f"Answer: {conversation.outputs[0]}", ""),
    }
    usual = "eval ruler_tasks/long_context --model openai-api/openai/fake --display none --log-format json"
    with ExitStack() as stack:
        servers = {name: stack.enter_context(FakeProvider(reply)) for name, (_, reply, _) in jobs.items()}
        commands = [
            [
                *f"{usual} --model-base-url {servers[name].url} --log-dir {name} {flags}".split(),
                "-T",
                f"data={source.path}",
            ]
            for name, (source, _, flags) in jobs.items()
        ]
        start(folder, INSPECT, json.dumps(commands))
    return {name: (scores_in(folder / name), servers[name], jobs[name][0]) for name in jobs}


def scores_in(folder):
    log = json.loads(next(folder.glob("*long-context*.json")).read_text())
    assert log["status"] == "success", log.get("error")
    return {
        score["name"]: {metric["name"]: metric["value"] for metric in score["metrics"].values()}
        for score in log["results"]["scores"]
    }


@needs("inspect_ai")
def test_inspect_runs_a_dataset_with_our_scores(inspected, ours):
    theirs, server, data = inspected["whole"]
    assert requests_of(server) == expected_requests(data)
    for cell in ours.cells:
        for metric in ("recall", "strict"):
            assert theirs[metric][f"{cell.task}_{cell.length}"] == pytest.approx(getattr(cell, metric))
    for level in ours.lengths:
        assert theirs["score"][str(level.length)] == pytest.approx(level.score)


@needs("inspect_ai")
def test_inspect_takes_a_part_and_does_not_count_a_lost_reply_as_wrong(inspected):
    theirs, server, _ = inspected["part"]
    assert theirs["score"] == {"1024": 1, "recall_nth_1024": 1, "qa_1_1024": 1}
    assert [call.max_tokens for call in server.calls] == [77] * 12


@needs("inspect_ai")
def test_inspect_sends_a_conversations_own_turns(inspected):
    theirs, server, (row,) = inspected["turns"]
    assert theirs["score"]["3072"] == 1

    def calls(turns):
        return [(turn["role"], turn.get("tool_call_id"), len(turn.get("tool_calls") or [])) for turn in turns]

    assert calls(server.calls[0].body["messages"]) == calls(row.messages)
