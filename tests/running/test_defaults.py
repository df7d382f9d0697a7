"""With no unusual flag, a length is not overstated, a key stays home, and a bill has an end."""

import json
import logging
import math
import re
import shutil
from functools import partial
from pathlib import Path

import pytest
from fake_provider import Answer, Error, FakeProvider, count_tokens

import ruler_tasks
from ruler_tasks import InputError, RunOptions, WorkError, evaluate, probe, score
from ruler_tasks.formats.runs import read_header
from ruler_tasks.models.catalogue import import_litellm
from ruler_tasks.models.connection import Connection

RELEASE_3 = Path(__file__).parents[1] / "fixtures" / "release-0.3"
ROWS = {"tasks": "niah_single_1", "tokenizer": "cl100k_base", "calibrate": False}
FLAGS = ["--tasks", "niah_single_1", "--tokenizer", "cl100k_base", "--no-calibrate"]
K = 1024


def needle(prompt):
    return "".join(re.findall(r"\b\d{7}\b", prompt)[:1]) or "OK"


@pytest.fixture
def command(cli, server, out):
    server.answer = lambda call: needle(call.prompt)

    def call(name, *flags, model="openai/fake", to=out):
        return cli(name, "--model", model, "--api-base", server.base_for(model), "--out", to, *flags)

    return call


@pytest.mark.parametrize("name", ["eval", "probe"])
@pytest.mark.parametrize("lengths", ["auto", "4k,32k"])
def test_room_to_think_is_no_part_of_a_length(command, server, out, name, lengths):
    server.answer = lambda call: needle(call.prompt) if count_tokens(call.prompt) < 25_000 else "No idea."
    flags = [*FLAGS, "--claimed", "32k", "--lengths", lengths, "--samples", 64, "--require", "32k"]
    result = command(name, *flags, model="openai/qwen3-fake")
    assert result.code == 1 and "It fails at the 32K tokens that you need" in result.out
    assert (score(out).verdict.safe or 0) <= 24 * K
    if name == "eval":
        assert "safe up to 24K, which is all that its window of 32K leaves beside 8K to think" in result.out
        assert score(out).grade("24k") == "passes" and not score(out).cautions


def test_room_to_think_that_is_a_small_share_of_the_window_does_not_count_either(command, out):
    command("eval", *FLAGS, "--claimed", "8k", "--lengths", "8k", "--thinking-tokens", 256, "--samples", 40)
    assert (score(out).verdict.safe, score(out).grade("8k")) == (8 * K - 256, "fails")


@pytest.mark.parametrize("flags", [("--reserve", 7000), ("--max-tokens", 7000)])
def test_a_larger_reserve_or_reply_limit_is_no_part_of_a_length(command, out, flags):
    result = command("eval", *FLAGS, "--claimed", "8k", "--lengths", "8k", "--require", "8k", *flags)
    assert result.code == 1 and 1100 < score(out).verdict.safe < 1500


def test_a_system_prompt_is_read_and_so_counts(command, out):
    command("eval", *FLAGS, "--claimed", "8k", "--lengths", "8k", "--system", "Be brief. " * 300)
    assert score(out).verdict.safe == 8 * K


@pytest.mark.parametrize(("name", "top"), [("thinking", 1536), ("thinking-probe", 1536), ("reserve", 788)])
def test_stored_runs_earn_only_what_the_model_read(name, top):
    assert score(RELEASE_3 / name).verdict.lengths[-1] == top


def test_a_stored_run_of_a_thinking_model_keeps_its_lengths(command, server, out):
    shutil.copytree(RELEASE_3 / "thinking", out)
    path = out / "run.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"api_base": server.url}))
    flags = [*FLAGS, "--claimed", "2k", "--samples", 2, "--thinking-tokens", 512]
    assert (command("eval", *flags, model="openai/scripted").code, server.calls) == (0, [])


@pytest.mark.parametrize(
    "model",
    ["openai/fake", "anthropic/fake", "gemini/fake", "mistral/fake", "openrouter/a/b", "litellm_proxy/m"],
)
def test_a_vendors_key_stays_home(command, server, monkeypatch, model):
    for name in ("ANTHROPIC_AUTH_TOKEN", "GOOGLE_API_KEY"):
        monkeypatch.setenv(name, "sk-test-other")
    seen, route = [], server.route
    server.route = lambda method, path, headers, data: (
        seen.append(headers) or route(method, path, headers, data)
    )
    assert (
        command("eval", "--tasks", "niah_single_1", "--lengths", "1k", "--samples", 1, model=model).code == 0
    )
    assert server.calls and "sk-test" not in str([seen, server.addresses])


@pytest.mark.parametrize("status", [401, 403])
def test_a_refusal_of_the_missing_key_names_the_flag(send, one, server, status):
    server.answer = lambda call: Error(status, "Unauthorized")
    result = send(one)
    assert result.code == 1 and "--api-key-env" in result.err and "OPENAI_API_KEY is not sent" in result.err


@pytest.mark.parametrize(
    ("model", "variables", "flags"),
    [
        ("openai/fake", {"OPENAI_API_KEY": "meant-for-it", "OPENAI_BASE_URL": None}, []),
        ("openai/fake", {"MINE": "meant-for-it"}, ["--api-key-env", "MINE"]),
        ("hosted_vllm/fake", {"HOSTED_VLLM_API_KEY": "meant-for-it"}, []),
        ("litellm_proxy/fake", {"LITELLM_PROXY_API_KEY": "meant-for-it"}, []),
        ("azure/fake", {"AZURE_API_KEY": "meant-for-it"}, []),
    ],
)
def test_a_key_that_is_meant_for_the_address_goes_there(
    send, one, server, monkeypatch, model, variables, flags
):
    for name, value in variables.items():
        monkeypatch.setenv(name, value or server.url)
    assert send(one, *flags, model=model).code == 0
    assert "meant-for-it" in str(server.calls[0].headers)


@pytest.mark.parametrize(
    ("base", "home"),
    [
        ("https://api.openai.com/v1", True),
        ("https://eu.api.openai.com/v1", True),
        ("http://api.openai.com/v1", False),
        ("https://api.openai.com.example.org/v1", False),
        ("https://api.openai.com@example.org/v1", False),
        ("https://notapi.openai.com/v1", False),
    ],
)
def test_only_the_vendors_own_address_is_home(base, home):
    assert Connection("openai", "m", RunOptions(api_base=base)).is_away is not home


@pytest.mark.parametrize(
    "provider", ["deepinfra", "perplexity", "moonshot", "nvidia_nim", "sambanova", "zai"]
)
def test_openais_key_never_stands_in_for_another_vendors(provider, cli, one, out):
    assert provider in import_litellm().openai_compatible_providers
    result = cli("run", one.path, "--model", f"{provider}/m", "--out", out)
    assert result.code == 1 and f"set {provider.upper()}_API_KEY" in result.err


@pytest.mark.parametrize("provider", ["hosted_vllm", "lm_studio", "litellm_proxy"])
def test_a_server_of_ones_own_needs_its_address(provider, cli, one, out):
    result = cli("run", one.path, "--model", f"{provider}/m", "--out", out)
    assert result.code == 2 and "give --api-base" in result.err


DEAR = ["--price", "1000,0", "--claimed", "4k", *FLAGS]  # about $1 for each 1K


def test_a_plan_over_the_default_cap_is_refused_with_its_total(command, send, server, out, ladder):
    result = command("eval", *DEAR, "--lengths", "4k", "--samples", 10)
    assert result.code == 2 and re.search(r"about \$39\.\d\d, .* default cap of \$20", result.err)
    assert "will refuse" in command("eval", *DEAR, "--lengths", "4k", "--samples", 10, "--dry-run").out
    assert send(ladder, "--price", "1000,0").code == 2
    assert (server.calls, out.exists()) == ([], False)


@pytest.mark.parametrize("cap", ["none", "NONE", 50])
def test_a_cap_of_ones_own_lets_it_go_and_the_finished_run_needs_none(command, server, cap):
    flags = [*DEAR, "--lengths", "4k", "--samples", 10]
    assert (command("eval", *flags, "--max-cost", cap).code, len(server.calls)) == (0, 10)
    again = command("eval", *flags)
    assert (again.code, len(server.calls)) == (0, 10) and "passed" not in again.err


def test_the_default_cap_is_one_for_all_models(server, out):
    models = [{"model": f"openai/{name}", "price": "1000,0"} for name in "ab"]
    rows = {"api_base": server.url, "lengths": "4k", "samples": 3, **ROWS}
    with pytest.raises(InputError, match="default cap"):
        evaluate(models, out, **rows)
    result = evaluate([models[0], models[1] | {"max_cost": 15}, "openai/unpriced"], out, **rows)
    assert [each.replies_scored for each in result.scores.values()] == [3, 3, 3]


def test_replies_that_cost_more_than_expected_stop_at_the_default_cap(command, server, out):
    server.answer = lambda call: Answer(needle(call.prompt), completion_tokens=call.max_tokens)
    result = command("eval", *FLAGS, "--price", "0,10000", "--lengths", "1k", "--samples", 40)
    assert result.code == 1 and "$20 by default" in result.err
    assert 18 < sum(p.cost for p in score(out).run.predictions) <= 20


def test_a_probe_plans_as_with_no_cap_and_stops_at_the_default(command, server, out, tmp_path):
    def asked(name, **cap):
        run = probe(
            "openai/fake", tmp_path / name, api_base=server.url, claimed="4k", price="1,0", **ROWS, **cap
        )
        return sorted(p.id for p in run.run.predictions)

    assert asked("default") == asked("none", max_cost=math.inf)
    result = command("probe", *DEAR)
    assert result.code == 1 and "$20 by default" in result.err and read_header(out).stopped == "budget"
    assert 15 < sum(p.cost for p in score(out).run.predictions) <= 20
    assert command("probe", *DEAR, "--max-cost", "none").code == 0
    cheap = [*DEAR, "--price", "1,0"]
    assert command("probe", *cheap, "--max-cost", 0.005, to=tmp_path / "low").code == 1
    assert command("probe", *cheap, to=tmp_path / "low").code == 0


class Reader:
    def __init__(self, reply):
        self.reply, self.calls = reply, 0

    def __call__(self, prompt):
        self.calls += 1
        return self.reply


def replying(text):
    return lambda prompt: text


def said(prompt, text):
    return text


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (lambda prompt: "No.", lambda prompt: needle(prompt)),
        (lambda prompt: "No.", lambda prompt: "Yes."),
        (replying("No."), replying("Yes.")),
        (partial(said, text="No."), partial(said, text="Yes.")),
        (Reader("No."), Reader("Yes.")),
        (Reader("No.").__call__, Reader("Yes.").__call__),
    ],
)
def test_a_changed_function_is_refused_and_a_repeat_says_so(first, second, out, caplog):
    measure = partial(evaluate, out=out, lengths=512, samples=2, **ROWS)
    measure(first)
    with caplog.at_level(logging.WARNING):
        measure(first)
    assert "nothing was sent" in caplog.text
    with pytest.raises(InputError, match="another function"):
        measure(second)
    assert measure(second, fresh=True).score.replies_scored == 2


def test_a_function_is_known_by_the_helpers_and_constants_that_it_uses(out):
    def defined(helper, name):
        names = {"__name__": "notebook"}
        exec(f"NAME = {name!r}\ndef helper(): return {helper}\ndef ask(prompt): return helper()", names)
        return names["ask"]

    measure = partial(evaluate, out=out, lengths=512, samples=1, **ROWS)
    measure(defined("NAME", "a"))
    measure(defined("NAME", "a"))
    for changed in (defined("NAME", "b"), defined("NAME.upper()", "a")):
        with pytest.raises(InputError, match="another function"):
            measure(changed)


def test_a_check_that_would_send_nothing_does_not_pass(command, server, out, tmp_path):
    base = tmp_path / "base"
    command("eval", *FLAGS, "--lengths", "1k", "--samples", 20, to=base)
    assert command("eval", "--like", base).code == 0
    again = command("eval", "--like", base)
    assert (again.code, len(server.row_calls)) == (1, 40) and "--fresh" in again.err
    with pytest.raises(WorkError, match="nothing was checked"):
        evaluate("openai/fake", out, like=base, api_base=server.url)
    assert (command("eval", "--like", base, "--fresh").code, len(server.row_calls)) == (0, 60)


@pytest.mark.parametrize("model", ["openai/qwen3-fake", "openai/qwen3-quantised"])
def test_like_keeps_choices_of_zero_and_obeys_a_flag_at_its_default(command, server, out, tmp_path, model):
    base, chosen = tmp_path / "base", ["--temperature", 0, "--thinking-tokens", 0, "--price", "3,15"]
    rows = [*FLAGS, "--claimed", "2k", "--lengths", "1k", "--samples", 1, "--question-position", "before"]
    command("eval", *rows, *chosen, model="openai/qwen3-fake", to=base)
    command("eval", "--like", base, "--question-position", "after", model=model)
    (before, after), header = server.row_calls, read_header(out)
    assert (after.body["temperature"], after.max_tokens) == (0, before.max_tokens)
    assert header.settings["question_position"] == "after" and before.prompt != after.prompt
    same = model == "openai/qwen3-fake"
    assert (header.claimed, header.price) == ((2048, read_header(base).price) if same else (None, []))


def test_like_keeps_the_price_claim_and_sampling_of_a_stored_run(command, server, out):
    command("eval", "--like", RELEASE_3 / "own-needle", model="openai/scripted")
    old, new = read_header(RELEASE_3 / "own-needle"), read_header(out)
    assert (new.claimed, new.price, new.settings) == (old.claimed, old.price, old.settings)


@pytest.mark.parametrize(
    ("model", "flags", "temperature"),
    [
        ("openai/qwen3-fake", ["--reasoning-effort", "none"], 0),
        (
            "openai/qwen3-fake",
            ["--param", 'extra_body={"chat_template_kwargs":{"enable_thinking":false}}'],
            0,
        ),
        ("anthropic/claude-sonnet-4-5", ["--param", 'thinking={"type":"disabled"}'], 0),
        ("openai/qwen3-fake", [], None),
        ("openai/fake", ["--reasoning-effort", "low"], None),
    ],
)
def test_a_model_that_does_not_think_is_greedy(send, one, server, model, flags, temperature):
    assert send(one, *flags, model=model).code == 0
    assert server.calls[0].body.get("temperature") == temperature


def test_two_servers_never_share_a_default_folder_or_a_finished_run(cli, server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    flags = ["eval", "--model", "openai/fake", *FLAGS, "--lengths", "1k", "--samples", 4, "--price", "1000,0"]
    assert cli(*flags, "--api-base", server.url, "--max-cost", 3).code == 1
    with FakeProvider() as other:
        assert (cli(*flags, "--api-base", other.url).code, len(other.calls)) == (0, 4)
        assert cli(*flags, "--api-base", server.url).code == 0
        refused = cli(*flags, "--api-base", other.url, "--out", "runs/openai-fake")
    assert refused.code == 2 and "its own --out" in refused.err
    assert len(ruler_tasks.score("runs/openai-fake").run.predictions) == 4


def test_another_address_in_the_environment_does_not_get_a_finished_run(cli, server, one, out, monkeypatch):
    words = ["run", one.path, "--model", "openai/fake", "--out", out]
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    assert (cli(*words).code, cli(*words).code) == (0, 0)
    with FakeProvider() as other:
        monkeypatch.setenv("OPENAI_BASE_URL", other.url)
        refused = cli(*words)
    assert refused.code == 2 and server.url in refused.err
