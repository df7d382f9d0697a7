"""Silent truncation, told apart from another tokenizer and from the cache."""

import pytest
from fake_provider import Answer, count_tokens

from ruler_tasks import generate


@pytest.mark.parametrize("length", ["8000", "4k"])
def test_a_cut_is_seen_with_no_shorter_length_to_compare(send, server, statuses, tmp_path, length):
    data = generate(tmp_path / "d", tasks="niah_single_2", lengths=length, samples=2)
    server.answer = lambda call: Answer("x", prompt_tokens=2048)
    assert "cuts prompts at about 2,048 tokens" in send(data).err
    assert statuses() == {"input_truncated": 2}


@pytest.mark.parametrize("ratio", [0.7, 1.0, 1.3])
@pytest.mark.parametrize("limit", [2048, 1900, 4095])
def test_a_cut_is_told_from_another_tokenizer(send, ladder, server, replies, ratio, limit):
    server.answer = lambda call: Answer(
        "x", prompt_tokens=min(limit, round(count_tokens(call.prompt) * ratio))
    )
    assert f"about {limit:,} tokens" in send(ladder).err
    for reply in replies():
        kept = limit / (reply.input_tokens * ratio)
        assert reply.status == ("ok" if kept >= 1 else "input_truncated") or 0.7 < kept < 1


@pytest.mark.parametrize(("ratio", "preamble"), [(0.6, 0), (0.85, 7), (1.2, 7), (1.5, 7), (1.0, 550)])
def test_another_tokenizer_is_no_cut_and_both_counts_are_reported(
    send, ladder, server, statuses, ratio, preamble
):
    server.count, server.template_tokens = lambda text: round(count_tokens(text) * ratio), preamble
    result = send(ladder)
    assert statuses() == {"ok": 16}
    assert "At 8K the provider counts" in result.err


@pytest.mark.parametrize("share", [0.3, 0.6, 0.95])
@pytest.mark.parametrize("apart", [True, False])
def test_cached_tokens_are_no_cut_and_are_counted_once(send, ladder, server, replies, share, apart):
    def answer(call):
        tokens = count_tokens(call.prompt)
        cached = round(tokens * share)
        return Answer("x", prompt_tokens=tokens - cached * apart, cached_tokens=cached)

    server.answer = answer
    send(ladder)
    assert {(reply.status, reply.prompt_tokens - reply.input_tokens) for reply in replies()} == {("ok", 0)}
