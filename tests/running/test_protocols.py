"""Replies, prompt formats and reasoning, through real litellm on each protocol."""

import asyncio
import json
import threading

import pytest
from fake_provider import Answer, Error, FakeProvider, Raw, oracle

from ruler_tasks import InputError, WorkError, generate, run
from ruler_tasks.formats.runs import read_attempts, read_header

CLAUDE, GEMINI = "anthropic/claude-sonnet-4-5", "gemini/gemini-2.5-flash"
MODELS = ["openai/fake", CLAUDE, GEMINI]


@pytest.mark.parametrize("model", [*MODELS, "openai/gpt-5-pro", "ollama_chat/fake"])
@pytest.mark.parametrize("stream", [[], ["--stream"]])
def test_replies_arrive_with_counts_cost_and_latency(send, ten, server, replies, out, model, stream):
    result = send(ten, "--price", "2,10", *stream, model=model)
    assert result.code == 0, result.err
    assert len(server.calls) == len(replies()) == 10
    for reply in replies():
        assert (reply.status, reply.pred) == ("ok", f"Answer: {reply.outputs[0]}")
        assert (reply.prompt_tokens, reply.completion_tokens) == (reply.input_tokens + 7, 5)
        assert reply.cost == pytest.approx((reply.prompt_tokens * 2 + 50) / 1e6)
        assert reply.latency > 0
        assert 0 < reply.first_token_latency <= reply.latency if stream else reply.first_token_latency is None
    assert next(iter(ten)).context[:80] not in (out / "predictions.jsonl").read_text()


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(
    ("answer", "status", "pred", "calls", "code"),
    [
        (Answer("730", finish="length"), "output_truncated", "730", 1, 0),
        (Answer(None, finish="length", reasoning="maybe 7301946"), "output_truncated", "", 1, 1),
        (Answer("<think>maybe 7301946", finish="length"), "output_truncated", "", 1, 1),
        (Answer("<think>maybe 1</think>7301946"), "ok", "7301946", 1, 0),
        (Answer("7301946", reasoning="maybe 1"), "ok", "7301946", 1, 0),
        (Answer(None), "empty", "", 2, 0),
        (Answer(None, finish="content_filter"), "filtered", "", 1, 1),
    ],
)
def test_each_kind_of_reply_gets_its_status(
    send, one, server, replies, model, answer, status, pred, calls, code
):
    server.answer = lambda call: answer
    result = send(one, model=model)
    assert [(reply.status, reply.pred) for reply in replies()] == [(status, pred)]
    assert result.code == code
    assert ("before any answer, so it is not scored" in result.err) == (
        status == "output_truncated" and not pred
    )
    send(one, model=model)
    assert len(server.calls) == calls


def test_an_empty_reply_is_asked_once_more_and_both_are_paid_for(send, one, server, out):
    answers = iter(["", "second"])
    server.answer = lambda call: next(answers)
    assert send(one, "--price", "1,1").code == 0
    first, second = read_attempts(out)
    assert (first.status, second.status, second.pred) == ("error", "ok", "second")
    assert first.cost == second.cost > 0


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(
    "body", [b'{"choices": []}', b"{}", b"<html>hello</html>", b'{"choices": [{"mess', b""]
)
def test_a_malformed_body_is_an_error_not_a_wrong_answer(send, one, server, statuses, model, body):
    server.answer = lambda call: Raw(body)
    assert send(one, "--retries", "1", model=model).code == 1
    assert statuses() == {"error": 1}
    assert len(server.calls) == 2


def test_a_stream_that_breaks_off_is_not_an_answer(send, one, server, statuses):
    chunk = {
        "id": "c",
        "object": "chat.completion.chunk",
        "choices": [{"index": 0, "delta": {"content": "The"}}],
    }
    server.answer = lambda call: Raw(
        f"data: {json.dumps(chunk)}\n\n".encode(), content_type="text/event-stream"
    )
    send(one, "--stream", "--retries", "0")
    assert statuses() == {"error": 1}


@pytest.mark.parametrize("stream", [[], ["--stream"]])
def test_missing_usage_is_unknown_not_zero(send, one, server, replies, stream):
    server.answer = lambda call: Answer("x", prompt_tokens=0)
    result = send(one, "--price", "1,1", *stream)
    [reply] = replies()
    assert (reply.status, reply.prompt_tokens, reply.cost) == ("ok", None, None)
    assert "no token counts" in result.err


@pytest.mark.parametrize("model", MODELS)
def test_each_prefix_mode_sends_the_documented_request(cli, one, server, send, out, model, tmp_path):
    [row] = one
    prefix = row.answer_prefix.strip()
    assistant = "model" if model == GEMINI else "assistant"
    for mode, turns in {
        "none": [("user", row.input)],
        "user": [("user", f"{row.input}\n{prefix}")],
        "prefill": [("user", row.input), (assistant, prefix)],
    }.items():
        flags = ["--prefix", mode, "--system", "Be brief.", "--out", tmp_path / mode]
        assert send(one, *flags, model=model).code == 0
        assert server.calls[-1].turns == [("system", "Be brief."), *turns]
        assert read_header(tmp_path / mode).settings["prefix"] == mode


@pytest.mark.parametrize(("position", "before", "after"), [("after", 0, 1), ("before", 1, 0), ("both", 1, 1)])
def test_the_question_moves(send, one, server, position, before, after):
    [row] = one
    send(one, "--question-position", position)
    head, tail = server.calls[0].prompt.split(row.context)
    assert (head.count(row.question), tail.count(row.question)) == (before, after)


@pytest.mark.parametrize("stream", [[], ["--stream"]])
def test_base_models_get_a_text_completion_that_ends_with_the_prefix(send, one, server, replies, stream):
    [row] = one
    result = send(one, "--completion", *stream)
    assert result.code == 0, result.err
    [call], [reply] = server.calls, replies()
    assert (call.protocol, call.prompt) == ("completion", f"{row.input}\n{row.answer_prefix.strip()}")
    assert row.outputs[0] in reply.pred
    assert reply.prompt_tokens > row.input_tokens


def test_a_server_that_refuses_a_final_assistant_turn(send, ten, server, right, tmp_path):
    refusal = Error(400, "Expected last role User or Tool but got assistant")
    server.answer = lambda call: refusal if call.turns[-1][0] == "assistant" else right(call)
    result = send(ten, "--prefix", "prefill", "--concurrency", "1")
    assert (result.code, len({call.prompt for call in server.row_calls}) <= 3) == (1, True)
    assert "--prefix user" in result.err
    assert send(ten).code == 0


def test_a_known_reasoning_model_gets_room_and_no_temperature(send, one, server, out):
    flags = ["--reasoning-effort", "low", "--param", "seed=7", "--param", 'metadata2={"a": 1}']
    assert send(one, *flags, model="openai/o3").code == 0
    [call], [row] = server.calls, one
    assert call.max_tokens == row.details["reply_tokens"] + 8192
    assert "temperature" not in call.body
    assert (call.body["reasoning_effort"], call.body["seed"], call.body["metadata2"]) == ("low", 7, {"a": 1})
    settings = read_header(out).settings
    assert (settings["temperature"], settings["reasoning_effort"], settings["thinking_tokens"]) == (
        None,
        "low",
        8192,
    )
    assert settings["params"] == {"seed": 7, "metadata2": {"a": 1}}


def test_claude_gets_room_only_when_asked_to_think(send, one, server, tmp_path):
    send(one, model=CLAUDE)
    send(one, "--reasoning-effort", "high", "--out", tmp_path / "high", model=CLAUDE)
    plain, thinking = (call.body for call in server.calls)
    assert plain["temperature"] == 0 and plain["max_tokens"] < 200
    assert "temperature" not in thinking and thinking["max_tokens"] > thinking["thinking"]["budget_tokens"]


def test_reasoning_effort_reaches_a_model_that_litellm_does_not_know(send, one, server):
    assert send(one, "--reasoning-effort", "high").code == 0
    assert server.calls[0].body["reasoning_effort"] == "high"


def test_room_to_think_gives_way_at_the_top_of_a_shared_window(send, ladder, server):
    assert "at 8K the window leaves" in send(ladder, "--claimed", "8k", "--thinking-tokens", "2000").err
    totals = [(server.count(call.prompt) + 7, call.max_tokens) for call in server.calls]
    assert all(prompt + limit <= 8192 for prompt, limit in totals)
    assert all(limit > 2000 for prompt, limit in totals if prompt < 5000)


def test_a_setting_that_the_model_refuses_is_never_dropped_unseen(send, one, server):
    result = send(one, "--temperature", "0", model="openai/o3")
    assert (result.code, server.calls) == (2, [])
    assert "temperature" in result.err


def test_the_default_temperature_yields_to_the_server_and_the_record_says_so(send, ten, server, right, out):
    refusal = Error(400, "Unsupported value: 'temperature' does not support 0 with this model.")
    server.answer = lambda call: refusal if "temperature" in call.body else right(call)
    assert send(ten).code == 0
    assert read_header(out).settings["temperature"] is None
    assert send(ten).code == 0


def test_a_shared_context_is_marked_for_the_cache_and_sent_alone_first(tmp_path):
    data = generate(tmp_path / "d", tasks="niah_multikey_1", lengths="2k", samples=8, questions_per_context=4)
    right, cached, lock = oracle(data), set(), threading.Lock()

    def answer(call):
        context, _ = call.body["messages"][0]["content"]
        assert context["cache_control"] == {"type": "ephemeral"}
        hit = context["text"] in cached
        threading.Event().wait(0.05)
        with lock:
            cached.add(context["text"])
        return Answer(right(call), cached_tokens=1700 * hit, cache_written=1700 * (not hit))

    with FakeProvider(answer) as server:
        result = run(
            data, CLAUDE, tmp_path / "r", api_base=server.root, price="3,15,cached=0.3,cache_write=3.75"
        )
    assert {call.prompt for call in server.calls} == {row.input for row in data}
    assert sorted(bool(reply.cached_tokens) for reply in result.predictions) == [False] * 2 + [True] * 6
    for reply in result.predictions:
        read = 1700 * (0.3 if reply.cached_tokens else 3.75) + (reply.prompt_tokens - 1700) * 3
        assert (reply.status, reply.cost) == ("ok", pytest.approx((read + 75) / 1e6))


def test_an_unshared_context_is_not_marked_since_cache_writes_cost_more(send, one, server):
    send(one, model=CLAUDE)
    assert "cache_control" not in json.dumps(server.calls[0].body)


def test_a_run_works_inside_a_running_event_loop(ten, server, right, tmp_path):
    async def asynchronous(prompt):
        return right(prompt)

    async def notebook():
        hosted = run(ten, "openai/fake", tmp_path / "a", api_base=server.url)
        return [*hosted.predictions, *run(ten, asynchronous, tmp_path / "b").predictions]

    assert [reply.outputs[0] in reply.pred for reply in asyncio.run(notebook())] == [True] * 20


def test_any_callable_is_a_model_and_its_exceptions_are_not_wrong_answers(ten, right, out):
    threads = []

    def flaky(prompt):
        threads.append(threading.current_thread())
        if len(threads) == 3:
            raise OSError("no route")
        return right(prompt)

    first = run(ten, flaky, out)
    assert first.header.model == "python/flaky"
    assert [reply.error for reply in first.predictions if reply.status == "error"] == ["OSError: no route"]
    assert {reply.status for reply in run(ten, flaky, out).predictions} == {"ok"}
    assert threads == [threading.current_thread()] * 11


def test_a_callable_must_return_text(one, out):
    with pytest.raises(WorkError, match="returned dict"):
        run(one, lambda prompt: {"text": "x"}, out)


def test_a_misspelt_option_is_named(one, out):
    with pytest.raises(InputError, match="did you mean 'max_cost'"):
        run(one, str.upper, out, maxcost=1)


def test_an_echo_is_measured_since_the_prompt_is_not_kept(one, right, tmp_path):
    assert run(one, lambda prompt: prompt, tmp_path / "a").predictions[0].echo > 0.9
    assert run(one, right, tmp_path / "b").predictions[0].echo < 0.1
