"""Real Ollama, with a stub model whose window is 8K. The server loads it with 3,000 tokens."""

import pytest
from real_servers import ollama, program

from ruler_tasks import score
from ruler_tasks.formats.runs import read_header


@pytest.fixture(scope="module")
def root(request, tmp_path_factory):
    program("ollama")
    with ollama(tmp_path_factory.mktemp("ollama"), request.getfixturevalue("stub"), 3000) as root:
        yield root


@pytest.mark.parametrize("stream", [[], ["--stream"]], ids=str)
def test_the_native_protocol_gets_room_counts_and_logprobs(evaluated, root, replies, fates, out, stream):
    result = evaluated("ollama_chat/stub", root, "--lengths", "4k", "--no-calibrate", "--logprobs", *stream)
    assert (result.code, fates(), read_header(out).claimed) == (0, {(4096, "ok"): 2}, 8192)
    assert all(reply.prompt_tokens > 3800 and len(reply.logprobs[0].top) > 10 for reply in replies())


def test_a_window_that_is_too_small_refuses_and_does_not_cut(evaluated, root, fates):
    evaluated("ollama_chat/stub", root, "--lengths", "1k,4k", "--no-calibrate", "--param", "num_ctx=3000")
    assert fates() == {(1024, "ok"): 2, (4096, "too_long"): 2}


@pytest.mark.parametrize("task", ["mrcr", "niah_single_2"])
@pytest.mark.parametrize("protocol", ["native", "v1"])
def test_dropped_turns_and_tokens_are_seen(evaluated, root, fates, out, task, protocol):
    cutting = ["--param", "num_ctx=3000", "--param", 'extra_body={"truncate": true}']
    how = ["ollama_chat/stub", root, *cutting] if protocol == "native" else ["openai/stub", f"{root}/v1"]
    evaluated(*how, "--lengths", "4k", "--no-calibrate", tasks=task)
    assert (fates(), score(out).verdict.ceiling) == ({(4096, "input_truncated"): 2}, 3000)


def test_a_clean_run_through_openais_protocol_is_calibrated(evaluated, root, replies):
    assert evaluated("openai/stub", f"{root}/v1", "--lengths", "2k", "--stream").code == 0
    assert all(0.96 < (reply.prompt_tokens + 128) / 2048 < 1.02 for reply in replies())


def test_plain_text_is_sent_raw_or_the_template_is_named(evaluated, root, replies, out):
    flags = ["--lengths", "1k", "--no-calibrate", "--completion", "--fresh"]
    evaluated("ollama/stub", root, *flags, "--param", "num_ctx=3000")
    raw = {reply.id: reply.prompt_tokens for reply in replies()}
    assert read_header(out).caveats == []
    assert "chat template around" in evaluated("openai/stub", f"{root}/v1", *flags).err
    assert read_header(out).caveats and all(reply.prompt_tokens > raw[reply.id] for reply in replies())
