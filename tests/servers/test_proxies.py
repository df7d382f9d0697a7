"""Real nginx and the real litellm proxy, in front of llama.cpp with a stub model."""

import threading

import pytest
from fake_provider import FakeProvider
from real_servers import litellm_proxy, nginx, program

from ruler_tasks import score
from ruler_tasks.formats.runs import read_header

KEY = "sk-proxy-0123456789abcdef"


def test_a_limit_on_the_body_is_no_window(evaluated, llama, fates, out, tmp_path):
    with nginx(tmp_path, llama, "client_max_body_size 10k;") as root:
        result = evaluated("openai/stub", f"{root}/v1", "--lengths", "1k,4k", "--stream")
    assert (result.code, fates()) == (1, {(1024, "ok"): 2, (4096, "error"): 2})
    assert "client_max_body_size" in result.out and "<html" not in result.out + result.err
    assert score(out).effective.limited_by != "window"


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
        for cold in ([], [], ["--cold"], ["--cold"]):  # only these get past its stored replies
            through("--lengths", "1k", "--no-calibrate", "--temperature", 1, "--seed", 9, *cold)
            said.append(sorted(reply.pred for reply in replies()))
        assert said[0] == said[1] and said[2] != said[3]
