"""A cap rests on the real price of the settings, or on none. Each list follows its provider's docs."""

from datetime import UTC, datetime, timedelta

import pytest
from fake_provider import Answer, count_tokens

from ruler_tasks import RunOptions
from ruler_tasks.formats.runs import read_header
from ruler_tasks.models.catalogue import import_litellm
from ruler_tasks.models.choosing import load_model
from ruler_tasks.models.prices import MILLION, Terms, Usage, table_price

OPUS = "anthropic/claude-opus-5"
LIST = {"prompt": "0.0001", "completion": "0.0002"}


def rates(model, tokens=1000, **options):
    """Dollars a million tokens, in and out, for a prompt of this size."""
    price = load_model(model, RunOptions(**options)).price
    if price is None:
        return None
    prompt = price.cost(Usage(tokens, 0))
    return pytest.approx((prompt / tokens * MILLION, price.cost(Usage(tokens, MILLION)) - prompt))


@pytest.fixture
def openrouter(server):
    """Publish a model as OpenRouter's openapi.yaml has it: PublicPricing, and an upstream for each tier."""

    def publish(pricing=LIST, **upstreams):
        entry = {"id": "lab/m", "context_length": 9000, "top_provider": {"context_length": 9000}}
        server.pages["/v1/models"] = {"data": [{"id": "other"}, entry | {"pricing": pricing}]}
        listed = [
            {"tag": f"lab/{tier}", "pricing": {"prompt": rate, "completion": rate}, "max_prompt_tokens": 8500}
            for tier, rate in upstreams.items()
        ]
        server.pages["/v1/models/lab/m/endpoints"] = {"data": {"endpoints": listed}}
        return {"api_base": server.url}

    return publish


def test_openrouters_long_prompts_stay_under_the_cap(send, ladder, server, right, openrouter):
    openrouter(LIST | {"overrides": [{"min_prompt_tokens": 3000, "prompt": "0.0004"}]})
    bills = []

    def answer(call):
        tokens = count_tokens(call.prompt) + 7
        bills.append(tokens * (0.0004 if tokens > 3000 else 0.0001) + 5 * 0.0002)
        return Answer(right(call), usage={"cost": bills[-1]})

    server.answer = answer
    assert "--max-cost stopped" in send(ladder, "--max-cost", "2", model="openrouter/lab/m").err
    assert 1 < sum(bills) <= 2


def test_openrouters_overrides_apply_in_order_and_the_dearest_hours_count(openrouter):
    overrides = [
        {"utc_start": 30, "utc_end": 1630, "prompt": "0.0002", "completion": "0.0003"},
        {"utc_start": 1630, "utc_end": 30, **LIST},
        {"min_prompt_tokens": 2500, "prompt": "0.0005"},
        {"min_prompt_tokens": 5000.0, "completion": "0.0009"},
        {"min_prompt_tokens": 5000, "utc_start": 100, "utc_end": 200, "prompt": "0.0007"},
    ]
    where = openrouter(LIST | {"overrides": overrides})
    found = [rates("openrouter/lab/m", tokens, **where) for tokens in (2500, 2501, 5001)]
    assert found == [(200, 300), (500, 300), (700, 900)]


@pytest.mark.parametrize(
    ("suffix", "params", "expected"),
    [
        ("", {}, (100, 200)),
        (":floor", {}, (100, 200)),
        (":exacto", {}, (100, 200)),
        (":nitro", {}, (400, 400)),
        ("", {"service_tier": "flex"}, (50, 50)),
        ("", {"service_tier": "fast"}, (400, 400)),
        ("", {"provider": {"only": ["lab/priority"]}}, (400, 400)),
        (":online", {}, None),
        (":thinking", {}, None),
    ],
)
def test_openrouters_routes_have_their_own_prices(openrouter, suffix, params, expected):
    where = openrouter(flex="0.00005", priority="0.0004")
    assert rates(f"openrouter/lab/m{suffix}", params=params, **where) == expected


def test_a_routing_suffix_is_sent_and_left_out_of_the_look_up(send, one, server, openrouter, out):
    openrouter(fp8="0.0001")
    assert send(one, "--max-cost", "1", model="openrouter/lab/m:nitro").code == 0
    header = read_header(out)
    assert (server.calls[0].body["model"], header.claimed, header.price[0]["input"]) == (
        "lab/m:nitro",
        8500,
        100,
    )


@pytest.mark.parametrize(
    "odd", [{"request": "0.01"}, {"prompt": "-1"}, {"overrides": ["x"]}, {"overrides": [{"prompt": "free"}]}]
)
def test_a_price_list_that_cannot_be_followed_is_unknown(openrouter, odd):
    assert rates("openrouter/lab/m", **openrouter(LIST | odd)) is None


@pytest.mark.parametrize(
    ("model", "options", "factor"),
    [
        (OPUS, {"params": {"speed": "fast"}}, 2),
        (OPUS, {"params": {"extra_body": {"speed": "fast"}, "inference_geo": "us"}}, 2.2),
        (OPUS, {"params": {"inference_geo": "us"}, "batch": True}, 0.55),
        (
            OPUS,
            {"params": {"speed": "standard", "inference_geo": "global", "service_tier": "standard_only"}},
            1,
        ),
        ("openai/gpt-5.6", {"params": {"service_tier": "flex"}}, 0.5),
        ("openai/gpt-5.6", {"params": {"extra_body": {"service_tier": "priority"}}}, 2),
    ],
)
@pytest.mark.parametrize("tokens", [1000, 300_000])
def test_a_setting_is_priced_as_listed(model, options, factor, tokens):
    usage = Usage(tokens, 100, cached=300, cache_written=400)
    plain, price = (load_model(model, RunOptions(**given)).price for given in ({}, options))
    assert price.cost(usage) == pytest.approx(factor * plain.cost(usage))


@pytest.mark.parametrize("service", ["flex", "priority"])
def test_no_tier_of_service_is_cheaper_than_by_litellms_own_arithmetic(service):
    litellm, checked = import_litellm(), 0
    for name, entry in list(litellm.model_cost.items()):
        provider = entry.get("litellm_provider")
        price = (
            provider in ("openai", "gemini")
            and entry.get("mode") == "chat"
            and table_price(entry, Terms(service))
        )
        for tokens in (1000, 300_000) if price else ():
            theirs = litellm.cost_per_token(
                name, tokens, 100, custom_llm_provider=provider, service_tier=service
            )
            assert price.cost(Usage(tokens, 100)) >= 0.9999 * sum(theirs), name
            checked += 1
    assert checked > 20


@pytest.mark.parametrize(
    ("model", "param"),
    [
        (OPUS, "inference_geo=mars"),
        (OPUS, 'cache_control={"type": "ephemeral", "ttl": "1h"}'),
        ("anthropic/claude-sonnet-4-5", 'extra_body={"speed": "fast"}'),
        ("openai/gpt-4o-mini", "service_tier=scale"),
    ],
)
def test_a_setting_with_no_listed_price_promises_no_cap(send, one, server, replies, model, param):
    capped = send(one, "--param", param, "--max-cost", "5", model=model)
    assert (capped.code, "--price" in capped.err, server.calls) == (2, True, [])
    assert "no cap applies" in send(one, "--param", param, model=model).err
    assert [reply.cost for reply in replies()] == [None]


def test_a_baselines_plain_price_is_not_taken_for_a_dearer_setting(cli, server, tmp_path):
    common = "eval", "--model", "openai/gpt-4o-mini", "--api-base", server.url
    cli(*common, "--tasks", "niah_single_2", "--lengths", "1k", "--samples", 1, "--out", tmp_path / "a")
    cli(*common, "--like", tmp_path / "a", "--param", "service_tier=scale", "--out", tmp_path / "b")
    assert [bool(read_header(tmp_path / name).price) for name in "ab"] == [True, False]


def test_a_region_adds_its_surcharge(monkeypatch):
    monkeypatch.setattr("ruler_tasks.models.hosted.describe", lambda server, provider, info: info)
    assert rates("openai/gpt-5.6", api_base="https://eu.api.openai.com/v1") == (5.5, 33)
    sonnet = "vertex_ai/claude-sonnet-4-6"
    assert rates(sonnet, params={"vertex_location": "us-east5"}) == (3.3, 16.5)
    monkeypatch.setenv("VERTEXAI_LOCATION", "global")
    assert rates(sonnet) == (3, 15)


@pytest.mark.parametrize(("service", "expected"), [("priority", (2, 4)), ("scale", None)])
def test_a_proxys_deployment_may_have_a_tier_of_its_own(server, service, expected):
    about = {"input_cost_per_token": 1e-6, "output_cost_per_token": 2e-6}
    about |= {f"{name}_priority": 2 * rate for name, rate in about.items()}
    params = {"model": "openai/gpt-4o", "service_tier": service}
    server.pages["/model/info"] = {
        "data": [{"model_name": "gpt-4o", "litellm_params": params, "model_info": about}]
    }
    assert rates("openai/gpt-4o", api_base=server.url) == expected


@pytest.mark.parametrize(
    ("hours", "rate", "expected"), [(-1, 3, 3), (-1, 1, 1), (5, 3, 3), (5, 1, 2), (50, 3, 2)]
)
def test_a_scheduled_price_counts_when_it_is_due_or_a_rise_is_near(monkeypatch, hours, rate, expected):
    start = (datetime.now(UTC) + timedelta(hours=hours)).strftime("%Y-%m-%dT%H:%M:%SZ")
    entry = {"litellm_provider": "openai", "input_cost_per_token": 2e-6, "output_cost_per_token": 8e-6}
    entry["scheduled_pricing"] = [{"effective_at": start, "input_cost_per_token": rate / MILLION}]
    monkeypatch.setattr("ruler_tasks.models.catalogue.table_entry", lambda provider, model: entry)
    assert rates("openai/soon") == (expected, 8)
