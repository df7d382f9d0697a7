"""We see what servers really send, and leave the calling program's libraries as they were."""

import gc
import json
from base64 import b64encode

import httpx
import pytest
from fake_provider import Answer, Error

from ruler_tasks import run
from ruler_tasks.formats.runs import read_attempts, read_header
from ruler_tasks.models.catalogue import import_litellm

PROVIDERS = "openai azure anthropic gemini openrouter hosted_vllm deepseek groq mistral xai together_ai"
MORE = "fireworks_ai lm_studio litellm_proxy cerebras deepinfra ollama_chat"


@pytest.mark.parametrize("stream", [[], ["--stream"]])
@pytest.mark.parametrize("provider", f"{PROVIDERS} {MORE}".split())
def test_the_raw_ending_is_seen(send, one, server, out, provider, stream):
    """litellm turns this ending into `stop`. If this fails, it has found a way past our client."""
    server.answer = lambda call: Answer("The number", "abort")
    send(one, "--retries", "0", "--param", "api_key=none", *stream, model=f"{provider}/fake")
    first = read_attempts(out)[0]
    assert (first.status, first.ending) == ("error", "abort")


def test_the_process_is_left_as_it_was(one, server, out, monkeypatch):
    litellm, send, frozen, seen = import_litellm(), httpx.Client.send, gc.get_freeze_count(), []
    with httpx.Client(event_hooks={"request": [seen.append]}) as theirs:
        monkeypatch.setattr(litellm, "client_session", theirs)
        [reply] = run(one, "openai/fake", out, api_base=server.url, concurrency=64).predictions
        assert (litellm.client_session, httpx.Client.send, gc.get_freeze_count()) == (theirs, send, frozen)
    assert (reply.ending, seen[-1].url.path) == ("stop", "/v1/chat/completions")
    assert send.__module__.startswith("httpx")


@pytest.mark.parametrize("model", ["openai/fake", "anthropic/fake", "gemini/fake", "openrouter/lab/fake"])
def test_a_key_may_end_in_a_carriage_return(send, one, server, monkeypatch, model):
    monkeypatch.setenv(f"{model.partition('/')[0].upper()}_API_KEY", "key-from-windows\r")
    monkeypatch.setenv(f"{model.partition('/')[0].upper()}_API_BASE", server.base_for(model))
    assert send(one, model=model).code == 0
    assert any(value.endswith("key-from-windows") for value in server.calls[0].headers.values())


@pytest.mark.parametrize("model", ["anthropic/fake", "gemini/fake", "openai/gpt-4o", "deepseek/fake"])
def test_a_missing_key_is_named_before_anything_is_moved(cli, send, one, out, monkeypatch, model):
    send(one)
    variable = f"{model.partition('/')[0].upper()}_API_KEY"
    for name in (variable, "ANTHROPIC_AUTH_TOKEN", "GOOGLE_API_KEY"):
        monkeypatch.delenv(name, raising=False)
    result = cli("run", one.path, "--model", model, "--out", out, "--fresh")
    assert (result.code, read_header(out).model) == (1, "openai/fake")
    assert f"set {variable}" in result.err and "401" not in result.err


SECRET = "open-sesame-4711"


@pytest.mark.parametrize(
    "param",
    [
        f'extra_body={{"upstreams": [{{"auth": "{SECRET}"}}]}}',
        f'extra_body={{"accessToken": "{SECRET}"}}',
        f'extra_body={{"pins": [47114711, "{SECRET}"]}}',
        f'extra_query={{"sig": "{SECRET}"}}',
        f"user={SECRET}",
    ],
)
def test_a_parameter_is_stored_only_as_a_digest_that_a_resume_compares(send, ten, server, right, out, param):
    server.answer = lambda call: right(call) if call.number < 3 else Error(402, param)
    first = send(ten, "--param", param, "--param", "seed=123456789", "--concurrency", "1")
    changed = send(ten, "--param", param.replace("4711", "4712"), "--param", "seed=123456789")
    written = first.err + changed.err + "".join(path.read_text() for path in out.iterdir())
    assert (changed.code, read_header(out).settings["params"]["seed"]) == (2, 123456789)
    assert "sesame" not in written and "47114711" not in written
    server.answer = right
    assert send(ten, "--param", param, "--param", "seed=123456789").code == 0


def test_a_run_that_stored_a_parameter_plainly_resumes_and_forgets_it(send, one, out):
    send(one, "--param", f"user={SECRET}")
    header = json.loads((out / "run.json").read_text())
    header["settings"]["params"] = {"user": SECRET}
    (out / "run.json").write_text(json.dumps(header))
    assert send(one, "--param", f"user={SECRET}").code == 0
    assert SECRET not in (out / "run.json").read_text()


def test_an_echoed_password_is_hidden(send, one, server, out):
    coded = b64encode(f"ann:{SECRET}".encode()).decode()
    server.answer = lambda call: Error(401, f"{call.headers['authorization']} or {coded}")
    result = send(one, "--api-base", server.url.replace("//", f"//ann:{SECRET}@"))
    written = result.err + "".join(path.read_text() for path in out.iterdir())
    assert "[hidden]" in written and coded[:16] not in written and SECRET not in written


@pytest.mark.parametrize("words", [["--api-key", SECRET], [f"--api_key={SECRET}"], ["--bearer", SECRET]])
def test_a_key_on_the_command_line_is_not_printed(send, one, words):
    result = send(one, *words)
    assert (result.code, SECRET in result.err, "--api-key-env" in result.err) == (2, False, "key" in words[0])
