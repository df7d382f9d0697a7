"""Conversation rows reach chat APIs as their turns, and everything else as flat text."""

import json

import pytest
from fake_provider import Error, count_tokens

from ruler_tasks import evaluate, generate, run

MODELS = ["openai/fake", "anthropic/claude-sonnet-4-5", "gemini/gemini-2.5-flash"]


@pytest.fixture(scope="module")
def chats(tmp_path_factory):
    return generate(tmp_path_factory.mktemp("chats"), tasks="mrcr,agent", lengths="4k", samples=1)


@pytest.mark.parametrize("batch", [[], ["--batch"]])
@pytest.mark.parametrize("model", MODELS)
def test_a_chat_api_gets_the_turns_with_their_tool_calls(send, chats, server, statuses, model, batch):
    server.answer = lambda call: "Answer: none"
    assert (send(chats, *batch, model=model).code, statuses()) == (0, {"ok": 2})
    for row in chats:
        [body] = [call.body for call in server.calls if row.question in call.turns[-1][1]]
        turns = body.get("messages") or body["contents"]
        assert turns == row.messages if "openai" in model else len(turns) > 0.8 * len(row.messages)
        for call in (call for turn in row.messages for call in turn.get("tool_calls", [])):
            assert f'"{call["function"]["name"]}"' in json.dumps(turns)
            assert ("tools" in body) == ("claude" in model)


def test_a_callable_and_a_base_model_get_the_flat_text(send, chats, server, tmp_path):
    prompts = []
    run(chats, lambda prompt: prompts.append(prompt) or "x", tmp_path / "function")
    send(chats, "--completion", "--prefix", "none")
    assert set(prompts) == {call.prompt for call in server.calls} == {row.input for row in chats}


def test_a_server_that_takes_no_tool_calls_has_no_smaller_window(send, tmp_path, server, statuses):
    data = generate(tmp_path / "d", tasks="agent", lengths="4k", samples=2)
    server.answer = lambda call: Error(400, "unknown role") if "tool" in dict(call.turns) else "OK"
    result = send(data)
    assert (result.code, "too_long" in statuses(), "unknown role" in result.err) == (1, False, True)


def test_calibration_counts_the_framing_of_every_turn(server, out):
    server.count, server.answer = lambda text: round(1.1 * count_tokens(text)) + 9, lambda call: "x"
    result = evaluate(
        "openai/fake", out, tasks="mrcr", lengths="32k", claimed="32k", samples=2, api_base=server.url
    )
    for reply in result.run.predictions:
        assert 0.95 < (reply.prompt_tokens + reply.max_tokens) / reply.length <= 1
