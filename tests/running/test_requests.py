"""Requests in the form that each provider takes, and windows where servers publish them."""

import json

import pytest
from fake_provider import Answer, Error, give_aws_credentials, oracle

from ruler_tasks import RunOptions, estimate_evaluation, generate
from ruler_tasks.formats.runs import read_header
from ruler_tasks.models.choosing import load_model
from ruler_tasks.models.local import window_of
from ruler_tasks.models.prices import Usage

CLAUDE = "anthropic/claude-sonnet-4-5"


@pytest.mark.parametrize(
    ("path", "page"),
    [
        (
            "/v1/models",
            {"data": [{"id": "other", "max_model_len": 512}, {"id": "fake", "max_model_len": 6000}]},
        ),
        (
            "/v1/models",
            {"data": [{"id": "fake", "context_length": 9000, "top_provider": {"context_length": 6000}}]},
        ),
        ("/props", {"default_generation_settings": {"n_ctx": 6000}}),
        (
            "/api/v0/models",
            {"data": [{"id": "fake", "max_context_length": 9000, "loaded_context_length": 6000}]},
        ),
        ("/info", {"max_input_tokens": 5999, "max_total_tokens": 6000}),
        ("/info", {"max_input_tokens": 6000, "max_total_tokens": 8000}),
        ("/server_info", {"context_length": 6000}),
        ("/model/info", {"data": [{"model_name": "fake", "model_info": {"max_input_tokens": 6000}}]}),
        ("/api/ps", {"models": [{"name": "fake:latest", "context_length": 6000}]}),
    ],
    ids=["vLLM", "OpenRouter", "llama.cpp", "LM Studio", "TGI", "TGI's input", "SGLang", "litellm", "Ollama"],
)
def test_a_published_window_needs_no_claimed(server, path, page):
    server.pages[path] = page
    bill = estimate_evaluation("openai/fake", tasks="vt", api_base=server.url, calibrate=False)
    assert (bill.claimed, bill.lengths[-1].length, server.calls) == (6000, 6000, [])


@pytest.mark.parametrize(
    ("model", "path", "page"),
    [
        ("anthropic/new", "/v1/models/new", {"max_input_tokens": 6000, "max_tokens": 4000}),
        ("gemini/new", "/v1beta/models/new", {"inputTokenLimit": 6000, "outputTokenLimit": 4000}),
    ],
)
def test_a_maker_is_asked_about_a_new_model(server, model, path, page):
    server.pages[path] = page
    loaded = load_model(model, RunOptions(api_base=server.base_for(model)))
    assert (loaded.window, loaded.info.max_output) == (6000, 4000)


def listed_by_openrouter(name, **more):
    entry = {"id": name, "context_length": 400_000, "top_provider": {"context_length": 400_000}}
    return {
        "data": [{"id": "other"}, entry | {"pricing": {"prompt": "0.000002", "completion": "0.00001"}} | more]
    }


def test_openrouter_gives_the_price_the_thinking_and_the_limit_on_input(send, one, server, out, replies):
    server.pages["/v1/models"] = listed_by_openrouter("openai/gpt-9", reasoning={"default_enabled": True})
    assert send(one, model="openrouter/openai/gpt-9").code == 0
    [call], [reply] = server.calls, replies()
    assert (read_header(out).claimed, call.max_tokens > 8000) == (272_000, True)
    assert reply.cost == pytest.approx((reply.prompt_tokens * 2 + 50) / 1e6)
    assert call.body["plugins"] == [{"id": "context-compression", "enabled": False}]
    assert call.body["prompt_cache_options"] == {"mode": "explicit"} and "transforms" not in call.body


@pytest.mark.parametrize(("name", "thinks"), [("gemini-3.1-pro-preview", True), ("gemini-2.5-flash", False)])
def test_a_gemini_that_cannot_stop_thinking_keeps_its_room(send, one, server, name, thinks):
    send(one, "--reasoning-effort", "none", model=f"gemini/{name}")
    assert (server.calls[0].max_tokens > 8000) == thinks


def test_off_peak_hours_cost_less_and_holds_do_not():
    price, usage = load_model("deepseek/deepseek-v4-pro", RunOptions()).price, Usage(10**6, 0)
    times = ("2026-12-21T02:00:00+00:00", "2026-12-21T23:00:00+00:00", "2026-12-26T02:00:00+00:00")
    full = price.max_cost(10**6, 0, False)
    assert [price.at(time).cost(usage) / full for time in times] == pytest.approx([1, 0.5, 0.5])


@pytest.mark.parametrize("task", ["mrcr", "agent"])
@pytest.mark.parametrize("model", ["openai/gpt-5.6", "openrouter/openai/gpt-5.6", CLAUDE])
def test_a_shared_conversation_is_marked_where_its_provider_allows(send, server, tmp_path, model, task):
    data = generate(tmp_path / "d", tasks=task, lengths="16k", samples=2, questions_per_context=2)
    send(data, model=model)
    starts = []
    for call in server.row_calls:
        turns = call.body["messages"]
        [place] = [
            n for n, turn in enumerate(turns) if "breakpoint" in str(turn) or "cache_control" in str(turn)
        ]
        assert len(turns) - 8 < place < len(turns) - 1 and (turns[place]["role"] == "user" or model == CLAUDE)
        starts.append((turns[: place + 1], call.body.get("session_id")))
    assert starts[0] == starts[1] and bool(starts[0][1]) == model.startswith("openrouter")


def test_ollama_is_asked_for_its_window_and_given_room(send, ladder, server, out, statuses):
    server.pages["/api/show"] = {"model_info": {"llama.context_length": 32768}, "template": ""}
    assert send(ladder, "--api-base", server.root, model="ollama_chat/fake").code == 0
    assert (read_header(out).claimed, statuses()) == (32768, {"ok": 16})
    assert (server.calls[0].body["truncate"], server.calls[0].body["shift"]) == (False, False)
    assert all(c.body["options"]["num_ctx"] >= server.count(c.prompt) + c.max_tokens for c in server.calls)


def test_yarn_extends_a_local_window():
    yarn = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 32768}
    assert window_of({"max_position_embeddings": 40960, "rope_scaling": yarn}) == 131072
    assert window_of({"max_position_embeddings": 163840, "rope_parameters": yarn}) == 163840
    assert (
        window_of({"max_position_embeddings": 8192, "rope_scaling": yarn | {"rope_type": "llama3"}}) == 8192
    )


@pytest.mark.parametrize(
    ("name", "top"), [("gpt-5.4", 922_000), ("gpt-5.5-pro", 922_000), ("gpt-5-pro", 272_000)]
)
def test_the_top_length_fits_openais_limit_on_input(name, top):
    model = load_model(f"openai/{name}", RunOptions())
    assert (model.window, model.info.shares_window) == (top, False)


@pytest.mark.parametrize("batch", [[], ["--batch"]])
@pytest.mark.parametrize(
    ("model", "mark"), [("openai/gpt-5.6", "prompt_cache_breakpoint"), (CLAUDE, "cache_control")]
)
def test_a_cache_is_written_only_where_it_will_be_read(send, server, tmp_path, model, mark, batch):
    tasks = "niah_multikey_1,niah_single_2"
    data = generate(tmp_path / "d", tasks=tasks, lengths="2k", samples=3, questions_per_context=2)
    server.answer = oracle(data)
    assert send(data, *batch, model=model).code == 0
    marked = {call.prompt for call in server.calls if mark in json.dumps(call.body["messages"])}
    assert marked == {row.input for row in data if row.index < 2}
    if "gpt" in model:
        assert all(call.body["prompt_cache_options"] == {"mode": "explicit"} for call in server.calls)


def test_a_deployment_that_wants_max_completion_tokens(send, ten, server, right, statuses):
    refusal = "Unsupported parameter: 'max_tokens' is not supported. Use 'max_completion_tokens' instead."
    server.answer = lambda call: Error(400, refusal) if "max_tokens" in call.body else right(call)
    assert (send(ten, model="azure/my-deployment").code, statuses()) == (0, {"ok": 10})


@pytest.mark.parametrize(
    "flags",
    [
        ["--reasoning-effort", "high", "--thinking-tokens", "2000"],
        ["--reasoning-effort", "high", "--claimed", "1k"],
        ["--param", 'thinking={"type": "enabled", "budget_tokens": 9000}', "--max-tokens", "3000"],
    ],
)
def test_a_thinking_budget_stays_under_the_reply_limit(send, one, server, flags):
    assert send(one, *flags, model=CLAUDE).code == 0
    assert 1024 <= server.calls[0].body["thinking"]["budget_tokens"] < server.calls[0].max_tokens


@pytest.mark.parametrize("model", ["hosted_vllm/fake", "openai/fake"])
def test_a_prefilled_turn_is_continued_unless_the_server_refuses_that(
    send, ten, server, right, tmp_path, model
):
    send(ten, "--prefix", "prefill", model=model)
    assert (
        server.calls[0].body["continue_final_message"],
        server.calls[0].body["add_generation_prompt"],
    ) == (True, False)
    strict = Error(400, "Unrecognized request argument supplied: add_generation_prompt")
    server.answer = lambda call: strict if "continue_final_message" in call.body else right(call)
    assert send(ten, "--prefix", "prefill", "--out", tmp_path / "b", model=model).code == 0


@pytest.mark.parametrize("batch", [[], ["--batch"]])
def test_a_query_and_a_header_reach_the_server_and_no_file(send, one, server, out, batch):
    secrets = ["c0de/with+signs==", "open-sesame-42"]
    server.answer = lambda call: Error(400, f"{server.addresses} {call.headers} {secrets}")
    header = f'extra_headers={{"X-Door": "{secrets[1]}"}}'
    result = send(
        one, "--api-base", f"{server.url}?code=c0de%2Fwith%2Bsigns%3D%3D", "--param", header, *batch
    )
    assert server.calls and all(
        address.endswith("code=c0de%2Fwith%2Bsigns%3D%3D") for address in server.addresses
    )
    written = result.err + "".join(path.read_text() for path in out.iterdir())
    assert "[hidden]" in written and "c0de" not in written and "sesame" not in written


@pytest.mark.parametrize(
    ("model", "fault"),
    [
        (
            "azure/gpt-4o-mini",
            Error(400, "The number of enqueued tokens has surpassed the limit", code="token_limit_exceeded"),
        ),
        ("gemini/gemini-2.5-pro", Error(429, "You exceeded your current quota, please check your plan")),
    ],
)
def test_a_queue_that_is_full_at_creation_halves_the_batch(send, ten, server, statuses, model, fault):
    server.on_batch_created = lambda batch: fault if len(batch["requests"]) > 3 else None
    assert (send(ten, "--batch", model=model).code, statuses(), len(server.calls)) == (0, {"ok": 10}, 10)


def test_a_forgotten_batch_is_sent_again(send, ten, server, statuses):
    server.on_batch_created = lambda batch: batch.update({"forgotten": 1} if len(server.batches) == 1 else {})
    assert (send(ten, "--batch").code, statuses(), len(server.batches)) == (0, {"ok": 10}, 2)


def test_a_responses_only_model_is_batched_to_that_endpoint(send, one, server, right, replies):
    def respond(call):
        message = {"type": "message", "content": [{"type": "output_text", "text": right(call)}]}
        output = [{"type": "reasoning", "summary": []}, message]
        return {"status": "completed", "output": output, "usage": {"input_tokens": 850, "output_tokens": 70}}

    server.answer = respond
    assert send(one, "--batch", "--reasoning-effort", "high", model="openai/gpt-5-pro").code == 0
    line, [reply] = json.loads(server.files["file-0"]), replies()
    assert (line["url"], line["body"]["reasoning"]) == ("/v1/responses", {"effort": "high"})
    assert (reply.status, reply.completion_tokens, reply.thought, reply.outputs[0] in reply.pred) == (
        "ok",
        70,
        True,
        True,
    )


def test_a_cut_length_passes_for_no_task_and_the_cure_is_named(send, cli, ladder, server, right, out):
    def answer(call):
        cut = "variable" in call.prompt.lower() and server.count(call.prompt) > 2048
        return Answer(right(call), prompt_tokens=2048 if cut else None)

    server.answer = answer
    send(ladder)
    result = json.loads(cli("score", out, "--json").out)
    assert [task["rule_length"]["length"] for task in result["tasks"].values()] == [2048, 2048]
    assert (result["rule_length"]["limited_by"], result["cut"]["certainty"]) == ("window", "proven")
    assert "--ctx-size" in cli("score", out).out


@pytest.mark.parametrize(
    ("counted", "said"),
    [(3000, "likely cuts prompts at 4K"), (0, "cannot be checked"), (None, "wrong RoPE setting")],
    ids=["one low count", "no counts", "only the start is missed"],
)
def test_doubt_about_a_cut_is_in_the_verdict_and_the_report(send, cli, server, tmp_path, out, counted, said):
    data = generate(tmp_path / "d", tasks="niah_single_2", lengths="2k,4k", samples=12)
    right, rows = oracle(data), {row.input: row for row in data}

    def answer(call):
        row = rows[call.unmarked]
        lost = row.length > 2048 and (row.depths[0] < 35 if counted is None else row.index % 2)
        return Answer(
            "no idea" if lost else right(call),
            prompt_tokens=counted if row.length > 2048 or not counted else None,
        )

    server.answer = answer
    send(data)
    assert said in cli("score", out).out
    cli("report", out, "--out", tmp_path / "page.html")
    assert said in (tmp_path / "page.html").read_text()


@pytest.mark.parametrize(
    ("name", "room"), [("openai/gpt-4o", 0), ("openai/o3", 8192), ("google/gemini-2.5-pro", 8192)]
)
def test_the_inspect_task_leaves_room_to_think(name, room):
    inspect_task = pytest.importorskip("ruler_tasks.exporters.inspect_task")
    from inspect_ai.model import GenerateConfig

    model = type("Named", (), {"config": GenerateConfig(), "__str__": lambda self: name})()
    assert inspect_task._room_to_think(model, 4096) == room


@pytest.mark.parametrize(
    ("model", "behind", "marked"),
    [
        ("bedrock/us.openai.gpt-5.6-sol", None, True),
        ("bedrock_mantle/openai.gpt-6-sol", None, True),
        ("litellm_proxy/gpt-5.6", None, True),
        ("litellm_proxy/gpt-5.4", None, False),
        ("litellm_proxy/house", ("openai/gpt-6-luna", {}), True),
        ("openai/house", ("azure/mine", {"supports_openai_prompt_cache_breakpoint": True}), True),
        (
            "litellm_proxy/gpt-5.6",
            ("openai/gpt-5.6", {"supports_openai_prompt_cache_breakpoint": False}),
            False,
        ),
        ("litellm_proxy/gpt-5.6", ("openai/gpt-4o", {}), False),
        ("azure/gpt-35-turbo", None, False),
        ("openai/rugpt-6.7b", None, False),
    ],
)
def test_gpt_gets_cache_marks_wherever_it_takes_them(
    send, server, tmp_path, monkeypatch, model, behind, marked
):
    give_aws_credentials(monkeypatch)
    if behind:
        about = {"litellm_params": {"model": behind[0]}, "model_info": {"id": "1", **behind[1]}}
        server.pages["/model/info"] = {"data": [about]}
    data = generate(tmp_path / "d", tasks="niah_multikey_1", lengths="2k", samples=2, questions_per_context=2)
    assert send(data, model=model).code == 0
    sent = {
        ("prompt_cache_breakpoint" in str(c.body), "prompt_cache_options" in c.body) for c in server.row_calls
    }
    assert sent == {(marked, marked)}
