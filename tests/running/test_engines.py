"""vLLM and SGLang, as their source has them: what they publish, count and apply by default."""

import json

import pytest
from fake_provider import Error

from ruler_tasks import RunOptions
from ruler_tasks.formats.runs import read_header
from ruler_tasks.models.choosing import load_model

ENGINES = pytest.mark.parametrize("engine", ["vllm", "sglang"])
SMALL = "--tasks", "niah_single_2", "--lengths", "1k", "--samples", 2


def serve_as(server, owner):
    server.pages["/v1/models"] = {"data": [{"id": "fake", "owned_by": owner, "max_model_len": 32768}]}


def penalties(server):
    return {call.body.get("repetition_penalty") for call in server.calls}


@pytest.mark.parametrize("path", ["/server_info", "/get_server_info"])
@pytest.mark.parametrize("context", [None, 32768])
@pytest.mark.parametrize(("limit", "window"), [(32762, 32768), (9994, 9994)])
def test_sglangs_kv_pool_limits_the_window_and_is_named(send, one, server, out, path, context, limit, window):
    serve_as(server, "sglang")
    server.pages[path] = {"context_length": context, "max_req_input_len": limit}
    result = send(one)
    assert (read_header(out).claimed, "--mem-fraction-static" in result.err) == (window, window < 32768)


@ENGINES
def test_a_count_gets_what_shapes_the_prompt_and_no_field_that_the_engine_lacks(server, one, engine):
    serve_as(server, engine)
    server.counts_at = "/tokenize"
    options = RunOptions(api_base=server.url, prefix="prefill", reasoning_effort="low")
    model, [row] = load_model("openai/fake", options), one
    assert model.count(model.request(row)) > row.input_tokens
    body = server.count_bodies[0]
    assert (body["reasoning_effort"], body["continue_final_message"]) == ("low", True)
    assert body.get("add_generation_prompt") == {"vllm": False, "sglang": None}[engine]


@pytest.mark.parametrize("variable", ["OPENAI_BASE_URL", "OPENAI_API_BASE"])
def test_an_address_in_the_environment_gets_the_same_request(
    cli, send, one, server, tmp_path, monkeypatch, variable
):
    flags = "--prefix", "prefill", "--cold"
    send(one, *flags)
    monkeypatch.setenv("OPENAI_API_BASE", f"{server.root}/elsewhere/v1")  # litellm reads it second
    monkeypatch.setenv(variable, server.url)
    assert cli("run", one.path, "--model", "openai/fake", "--out", tmp_path / "b", *flags).code == 0
    by_flag, by_variable = (
        call.body | {"cache_salt": bool(call.body["cache_salt"])} for call in server.calls
    )
    assert by_flag == by_variable and not any("elsewhere" in path for path in server.addresses)


def test_openais_own_address_gets_no_field_of_an_engines(monkeypatch):
    monkeypatch.setattr("ruler_tasks.models.hosted.describe", lambda server, provider, info: info)
    monkeypatch.setenv("OPENAI_BASE_URL", "https://api.openai.com/v1")
    assert load_model("openai/ft:new", RunOptions()).writer.quirks.prefill_body == {}


@pytest.mark.parametrize(
    ("model", "owner", "sent"),
    [
        ("openai/fake", "vllm", 1),
        ("openai/fake", "sglang", 1),
        ("openai/gpt-4o", "vllm", 1),
        ("hosted_vllm/fake", None, 1),
        ("hosted_vllm/fake", "llamacpp", None),
        ("openai/fake", "llamacpp", None),
        ("openai/fake", "library", None),
        ("openai/gpt-4o", "system", None),
        ("ollama_chat/fake", None, None),
    ],
)
def test_only_these_engines_are_told_to_apply_no_repetition_penalty(
    send, one, server, out, model, owner, sent
):
    serve_as(server, owner)
    assert send(one, model=model).code == 0
    assert (penalties(server), read_header(out).settings.get("repetition_penalty")) == ({sent}, sent)
    assert ("repetition_penalty" in json.dumps(server.calls[0].body)) == bool(sent)


def test_a_vllm_behind_the_litellm_proxy_is_told_too(send, one, server):
    entry = {"model_name": "fake", "litellm_params": {"model": "hosted_vllm/x"}, "model_info": {"id": "1"}}
    server.pages["/model/info"] = {"data": [entry]}
    send(one, model="litellm_proxy/fake")
    assert penalties(server) == {1}


@pytest.mark.parametrize("param", ["repetition_penalty=1.2", 'extra_body={"repetition_penalty": 1.2}'])
def test_the_users_own_penalty_wins(send, one, server, out, param):
    serve_as(server, "vllm")
    send(one, "--param", param)
    assert (penalties(server), "repetition_penalty" in read_header(out).settings) == ({1.2}, False)


def test_a_refused_penalty_is_given_up_and_not_recorded(send, ten, server, right, out, statuses):
    refusal = Error(400, "Unrecognized request argument supplied: repetition_penalty")
    server.answer = lambda call: refusal if "repetition_penalty" in call.body else right(call)
    assert [send(ten, model="hosted_vllm/fake").code for _ in range(2)] == [0, 0]
    assert (statuses(), "repetition_penalty" in read_header(out).settings) == ({"ok": 10}, False)


@pytest.mark.parametrize(("first", "then", "sent"), [(None, "vllm", None), ("vllm", None, 1)])
def test_a_begun_run_keeps_its_penalty(send, ten, server, statuses, first, then, sent):
    serve_as(server, first)
    assert send(ten, "--price", "1000,0", "--max-cost", "4").code == 1
    serve_as(server, then)
    assert (send(ten).code, statuses(), penalties(server)) == (0, {"ok": 10}, {sent})


@pytest.mark.parametrize(
    ("first", "then", "sent"), [(None, "vllm", None), ("vllm", "sglang", 1), ("vllm", "llamacpp", None)]
)
def test_a_check_sends_the_penalty_only_if_its_baseline_did(cli, server, tmp_path, first, then, sent):
    common = "eval", "--model", "openai/fake", "--api-base", server.url
    serve_as(server, first)
    cli(*common, *SMALL, "--no-calibrate", "--out", tmp_path / "a")
    serve_as(server, then)
    server.calls = []
    cli(*common, "--like", tmp_path / "a", "--param", "seed=1", "--out", tmp_path / "b")
    assert penalties(server) == {sent}
