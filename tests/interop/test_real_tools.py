"""lm-evaluation-harness and Inspect, as their users start them, against a loopback server."""

import json
import os
import subprocess
import sys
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
    assert cli("export", data.path, "--to", "lm-eval", "--out", tmp_path / "first").code == 0
    tasks = (tmp_path / "first").rename(tmp_path / "moved")
    # The export must work where ruler-tasks is not installed.
    program = "sys.modules['ruler_tasks'] = None; runpy.run_module('lm_eval', run_name='__main__')"
    with FakeProvider(answer) as server:
        start(
            tmp_path,
            program,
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


def run_inspect(folder, data, server, *flags):
    start(
        folder,
        "from inspect_ai._cli.main import main; main()",
        *("eval", "ruler_tasks/long_context", "-T", f"data={data.path}", "--model", "openai-api/openai/fake"),
        *(
            "--model-base-url",
            server.url,
            "--display",
            "none",
            "--log-format",
            "json",
            "--log-dir",
            "logs",
            *flags,
        ),
    )
    log = json.loads(next(folder.glob("logs/*long-context*.json")).read_text())
    assert log["status"] == "success", log.get("error")
    return {
        score["name"]: {metric["name"]: metric["value"] for metric in score["metrics"].values()}
        for score in log["results"]["scores"]
    }


@needs("inspect_ai")
def test_inspect_runs_a_dataset_with_our_scores(data, answer, ours, tmp_path):
    with FakeProvider(answer) as server:
        theirs = run_inspect(tmp_path, data, server)
    assert requests_of(server) == expected_requests(data)
    for cell in ours.cells:
        for metric in ("recall", "strict"):
            assert theirs[metric][f"{cell.task}_{cell.length}"] == pytest.approx(getattr(cell, metric))
    for level in ours.lengths:
        assert theirs["score"][str(level.length)] == pytest.approx(level.score)


@needs("inspect_ai")
def test_inspect_takes_a_part_and_does_not_count_a_lost_reply_as_wrong(data, tmp_path):
    rows = {row.input: row for row in data}

    def answer(call):
        row = rows[call.prompt]
        return Answer("", finish="length") if row.index < 2 else f"Answer: {row.outputs[0]}"

    with FakeProvider(answer) as server:
        theirs = run_inspect(
            tmp_path, data, server, "-T", "tasks=recall_nth,qa_1", "-T", "lengths=1k", "--max-tokens", "77"
        )
    assert theirs["score"] == {"1024": 1, "recall_nth_1024": 1, "qa_1_1024": 1}
    assert [call.max_tokens for call in server.calls] == [77] * 12


@needs("inspect_ai")
def test_inspect_sends_a_conversations_own_turns(tmp_path):
    data = ruler_tasks.generate(tmp_path / "data", tasks="agent", lengths="3k", samples=1)
    (row,) = data
    with FakeProvider(lambda call: f"Answer: {row.outputs[0]}") as server:
        assert run_inspect(tmp_path, data, server)["score"]["3072"] == 1

    def calls(turns):
        return [(turn["role"], turn.get("tool_call_id"), len(turn.get("tool_calls") or [])) for turn in turns]

    assert calls(server.calls[0].body["messages"]) == calls(row.messages)
