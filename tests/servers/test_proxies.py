"""Real nginx and the real litellm proxy, in front of llama.cpp with a stub model."""

import re
import threading

import pytest
from fake_provider import Error, FakeProvider
from real_servers import litellm_proxy, nginx, program

from ruler_tasks import score
from ruler_tasks.formats.runs import read_header

KEY = "sk-proxy-0123456789abcdef"


def test_a_limit_on_the_body_is_no_window(evaluated, llama, fates, out, tmp_path):
    with nginx(tmp_path, llama, "client_max_body_size 10k;") as root:
        result = evaluated("openai/stub", f"{root}/v1", "--lengths", "1k,4k", "--stream")
    assert (result.code, fates()) == (1, {(1024, "ok"): 2, (4096, "error"): 2})
    assert "client_max_body_size" in result.out and "<html" not in result.out + result.err
    assert score(out).rule_length.limited_by != "window"


def test_a_time_out_is_no_window(evaluated, fates, tmp_path):
    """The upstream is a mock that never answers a long prompt, since a real one's speed cannot be chosen."""
    over = threading.Event()
    slow = FakeProvider(lambda call: "late" if len(call.prompt) > 6000 and over.wait(60) else "x")
    with slow, nginx(tmp_path, slow.root, "proxy_read_timeout 1s;") as root:
        result = evaluated("openai/stub", f"{root}/v1", "--lengths", "1k,2k,4k", "--no-calibrate")
        over.set()
    assert (result.code, fates()) == (1, {(1024, "ok"): 2, (2048, "error"): 2, (4096, "error"): 2})
    assert "proxy_read_timeout" in result.out and "too long" not in result.out + result.err
    assert max(len(call.prompt) for call in slow.calls) < 12_000


def test_the_litellm_proxy(evaluated, request, replies, fates, out, tmp_path, monkeypatch):
    """It is slow to start, so one test covers it all."""
    program("litellm", on_path=False)
    monkeypatch.setenv("PROXY_KEY", KEY)
    with litellm_proxy(tmp_path, request.getfixturevalue("llama"), KEY) as root:

        def through(*flags):
            return evaluated(
                "openai/house-model", f"{root}/v1", "--api-key-env", "PROXY_KEY", "--fresh", *flags
            )

        for stream in ([], ["--stream"]):  # it gives its window and its price
            result = through("--seed", len(stream), *stream)
            assert (result.code, read_header(out).claimed) == (0, 2048), result.err
            for reply in replies():
                assert reply.cost == pytest.approx(
                    (2 * reply.prompt_tokens + 10 * reply.completion_tokens) / 1e6
                )
                assert 0.94 < (reply.prompt_tokens + 128) / reply.length < 1.03

        through("--lengths", "1k,6k", "--no-calibrate")
        assert fates() == {(1024, "ok"): 2, (6144, "too_long"): 2}

        said = []
        for _ in range(2):  # its stored replies are passed by
            through("--lengths", "1k", "--no-calibrate", "--temperature", 1, "--seed", 9)
            said.append(sorted(reply.pred for reply in replies()))
        assert said[0] != said[1]


def find_needle(call):
    return "".join(re.findall(r"\b\d{7}\b", call.prompt)[:1]) or "OK"


def test_the_litellm_proxy_never_answers_for_its_engine(cli, tmp_path, monkeypatch):
    """The engines are mocks, since a real one cannot be made to answer rightly and then to break."""
    program("litellm", on_path=False)
    monkeypatch.setenv("PROXY_KEY", KEY)
    rows = ["--tasks", "niah_single_2", "--lengths", "1k,2k", "--samples", 15, "--no-calibrate"]
    with (
        FakeProvider(find_needle) as engine,
        FakeProvider(find_needle) as spare,
        litellm_proxy(tmp_path, engine.root, KEY, spare.root) as root,
        # With its page about models shut, nothing tells us beforehand what the gateway is.
        nginx(tmp_path, root, "if ($uri = /model/info) { return 403; }") as hidden,
    ):

        def through(out, *flags, model="house-model", at=root):
            where = ["--api-base", f"{at}/v1", "--api-key-env", "PROXY_KEY", "--out", tmp_path / out]
            return cli("eval", "--model", f"openai/{model}", *where, "--concurrency", 1, *flags)

        for at in (root, hidden):
            name, seed = ("known", 0) if at == root else ("hidden", 2)
            engine.answer, engine.calls = find_needle, []
            assert through(name, *rows, "--seed", seed, at=at).code == 0

            engine.answer, engine.calls = lambda call: "I like trains.", []
            check = through(f"{name}-check", "--like", tmp_path / name, at=at)
            assert (check.code, "Regression" in check.out, len(engine.row_calls)) == (1, True, 30), check

            engine.answer = lambda call: find_needle(call) if call.number <= 20 else "I like trains."
            engine.calls = []
            broken = through(f"{name}-broken", *rows, "--seed", seed + 1, at=at)
            assert (broken.code, "the server changed" in broken.err) == (1, True)
            engine.answer = find_needle
            assert through(f"{name}-broken", *rows, "--seed", seed + 1, at=at).code == 0
            assert [row.score for row in score(tmp_path / f"{name}-broken").lengths] == [1, 1]

        engine.answer = lambda call: Error(400, "no room") if len(call.prompt) > 6000 else find_needle(call)
        for stream in ([], ["--stream"]):
            result = through("spare", *rows, "--fresh", *stream, model="with-fallback")
            assert (result.code, "another model answered" in result.out) == (1, True), result
            assert [row.n for row in score(tmp_path / "spare").lengths] == [15, 0]
