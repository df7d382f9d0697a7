"""A model as reader and as compressor, through litellm and a loopback server."""

import json
import re

import pytest
from fake_provider import Answer, Error, FakeProvider, count_tokens

from ruler_tasks import RunOptions, estimate_memory, evaluate_memory, verify
from ruler_tasks.generators.registry import get_task

KEY = "sk-test-0123456789abcdefghij"
SMALL = {"lengths": "4k", "questions": 2, "budget": 1200}
FLAGS = ["--lengths", "4k", "--questions", 2, "--budget", 1200, "--model", "openai/fake", "--price", "1,2"]


@pytest.fixture(autouse=True)
def keyed(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)


def answer(call):
    """A simulated model: it reads with the tasks' solvers, and condenses by keeping lines with a code."""
    if "must answer this question" in call.prompt:
        return (
            "\n".join(re.findall(r"^.*[A-Z]-\d{4}.*$", call.prompt.partition("Someone who")[0], re.M)) or "-"
        )
    text, _, question = call.prompt.rpartition("\n\n")
    task = "reference" if "memo" in question else "gather" if "parcels" in question else "decoys"
    return "Answer: " + (", ".join(get_task(task).solve(text, question)) or "NOT FOUND")


def billed(calls):
    return sum(count_tokens(call.prompt) + 7 + 2 * 5 for call in calls) / 1e6


def test_the_reader_gets_only_the_reading_and_is_not_paid_twice(cli, tmp_path):
    with FakeProvider(answer) as server:
        words = ["memory", "budget", "--system", "ranked-window", "--api-base", server.url, *FLAGS]
        dry = cli(*words, "--dry-run")
        assert (dry.code, server.calls) == (0, [])
        first, again = (json.loads(cli(*words, "--out", tmp_path, "--json").out) for _ in range(2))
    [system] = first["systems"]
    assert (first["reader"], system["passed"], len(server.calls)) == ("openai/fake", 6, 6)
    assert max(count_tokens(call.prompt) for call in server.calls) < 1200 + 128
    assert system["cost"] == again["systems"][0]["cost"] == pytest.approx(billed(server.calls))
    assert verify(tmp_path).ok
    assert not any(KEY in path.read_text() for path in tmp_path.rglob("*.json*"))


@pytest.mark.parametrize("compression", ["abstractive", "iterative"])
def test_compression_is_charged_to_its_system(tmp_path, compression):
    systems = [f"bm25+{compression}", "bm25"]
    with FakeProvider(answer) as server:
        given = {"model": "openai/fake", "options": RunOptions(api_base=server.url, price=(1, 2)), **SMALL}
        most = estimate_memory("budget", systems, reader="solver", **given).total
        compressing, plain = evaluate_memory("budget", tmp_path, systems, reader="solver", **given).systems
    assert 6 < len(server.calls) <= most.requests
    assert compressing.own_tokens == sum(count_tokens(call.prompt) for call in server.calls)
    assert compressing.cost == compressing.own_cost == pytest.approx(billed(server.calls))
    assert compressing.cost < most.cost
    assert (plain.cost, plain.own_tokens, compressing.passed >= 2) == (0, 0, True)
    assert verify(tmp_path).ok


def test_the_cap_holds_for_reader_and_compressor_together(cli, tmp_path):
    with FakeProvider(answer) as server:
        words = ["memory", "budget", "--system", "bm25+abstractive,bm25", "--api-base", server.url, *FLAGS]
        capped = cli(*words, "--out", tmp_path, "--max-cost", 0.01)
        assert (capped.code, "--max-cost was reached" in capped.err) == (1, True)
        assert 0 < billed(server.calls) <= 0.01
        assert "not counted as wrong" in capped.out
        assert verify(tmp_path).ok
        done = json.loads(cli(*words, "--out", tmp_path, "--json").out)["systems"]
    assert [system["unanswered"] for system in done] == [0, 0]
    assert sum(system["cost"] for system in done) == pytest.approx(billed(server.calls))


def test_a_failed_request_is_no_wrong_answer(tmp_path):
    with FakeProvider(lambda call: Error(500) if "Which parcels" in call.prompt else answer(call)) as server:
        options = RunOptions(api_base=server.url, retries=0)
        receipt = evaluate_memory(
            "budget", tmp_path, "ranked-window", model="openai/fake", options=options, **SMALL
        )
    [system] = receipt.systems
    assert (system.passed, system.unanswered, system.cost) == (4, 2, None)


def test_a_prompt_that_the_server_cut_is_no_wrong_answer(tmp_path):
    with FakeProvider(lambda call: Answer("no idea", prompt_tokens=100)) as server:
        options = RunOptions(api_base=server.url)
        receipt = evaluate_memory("budget", tmp_path, "recent", model="openai/fake", options=options, **SMALL)
    found = {(result.verdict, result.reason) for result in receipt.systems[0].results}
    assert found == {("unanswered", "the server cut the prompt")} and verify(tmp_path).ok


def test_a_weak_reader_is_told_from_weak_retrieval(tmp_path):
    def guess(prompt):
        return "Answer: ZINC-WREN-1000"

    [system] = evaluate_memory("budget", tmp_path, "ranked-window", model=guess, **SMALL).systems
    assert [(result.verdict, result.solvable) for result in system.results] == [("fail", True)] * 6
