"""Ask a server what it publishes of a model: its window, price and thinking. These requests are free."""

import logging
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import httpx

from ..scorers.thinking import MARKS
from .catalogue import info_from, with_window
from .model import ModelInfo
from .prices import MILLION, PLAIN, Price, Terms, dearest, table_price
from .quirks import ROUTING_SUFFIX
from .response_bodies import at, last
from .terms import terms_of
from .wire import http_client, listening

log = logging.getLogger(__name__)

_TIMEOUT = 5.0
_LEAST_REPLY = 64  # every row leaves this much for its reply, so a limit on input that near is never met
# In a list of models: vLLM and SGLang; OpenRouter, whose top provider may serve less; Groq; llama.cpp;
# Anthropic and the litellm proxy; Gemini; LM Studio and Mistral.
_WINDOWS = (
    *("max_model_len", "top_provider.context_length", "context_length", "context_window", "meta.n_ctx"),
    *("max_input_tokens", "inputTokenLimit", "loaded_context_length", "max_context_length"),
)
_OUTPUT_LIMITS = ("top_provider.max_completion_tokens", "max_completion_tokens", "outputTokenLimit")
# OpenRouter's names for its dollars a token, and those in litellm's table.
_RATES = {
    "prompt": "input_cost_per_token",
    "completion": "output_cost_per_token",
    "internal_reasoning": "output_cost_per_reasoning_token",
    "input_cache_read": "cache_read_input_token_cost",
    "input_cache_write": "cache_creation_input_token_cost",
}
_OWNERS = {"llamacpp": "llama.cpp", "vllm": "vllm", "sglang": "sglang"}


@dataclass(frozen=True, slots=True)
class Server:
    api_base: str
    headers: Mapping[str, str]
    model: str
    params: Mapping[str, Any]

    @property
    def terms(self) -> Terms:
        return terms_of("", self.model, self.params, self.api_base)

    @property
    def root(self) -> str:
        return re.sub(r"/(v1(beta)?)?(/messages)?/?$", "", self.api_base.partition("?")[0])

    @property
    def base(self) -> str:
        return self.api_base.partition("?")[0].rstrip("/")

    def ask(self, url: str, body: Any = None) -> Any:
        """Return the JSON at this address, or `None`. A server that cannot be reached raises."""
        with listening(self.api_base):
            method = "GET" if body is None else "POST"
            response = http_client().request(method, url, json=body, headers=self.headers, timeout=_TIMEOUT)
        with suppress(ValueError, RecursionError):
            return response.json() if response.is_success else None

    def entry(self, url: str, name: str = "id") -> Any:
        """Return the model's entry in a list. A server of one model answers to any name."""
        listed = self.ask(url)
        entries = listed if isinstance(listed, list) else last([listed], list, "data") or []
        names = (self.model, ROUTING_SUFFIX.sub("", self.model))
        matches = (entry for n in names for entry in entries if at(entry, name) == n or len(entries) == 1)
        return next(matches, None)


def describe(server: Server, provider: str, info: ModelInfo) -> ModelInfo:
    """Return `info`, with whatever the server says in place of what litellm's table says."""
    readers = {
        "anthropic": [_anthropic],
        "gemini": [_gemini],
        "ollama": [_ollama],
        "ollama_chat": [_ollama],
    }.get(provider, [_listed, _llama_cpp, _litellm_proxy, _tgi, _sglang, _lm_studio, _ollama_v1])
    with suppress(httpx.HTTPError, httpx.InvalidURL, UnicodeError):
        for read in readers:
            info = read(server, info)
            if info.served_window and (info.slots or info.server not in (None, "llama.cpp")):
                break
    return info


def loaded_window(server: Server) -> int | None:
    """Return the window with which Ollama has loaded the model, which may be far less than the model's."""
    with suppress(httpx.HTTPError):
        loaded = last([server.ask(f"{server.root}/api/ps")], list, "models") or []
        names = (server.model, f"{server.model}:latest")
        ours = [entry for entry in loaded if at(entry, "name") in names or at(entry, "model") in names]
        return _whole(last(ours, int, "context_length"))
    return None


def _served(info: ModelInfo, window: object, server: Server, /, **more: Any) -> ModelInfo:
    if size := _whole(window):
        info = with_window(info, size, server.model)
        info = replace(info, served_window=info.window)
    return replace(info, **{name: value for name, value in more.items() if value is not None})


def _from_entry(entry: Any, server: Server, info: ModelInfo) -> ModelInfo:
    max_output = _whole(last([entry], int, *_OUTPUT_LIMITS))
    return _served(info, last([entry], int, *_WINDOWS), server, max_output=max_output)


def _listed(server: Server, info: ModelInfo) -> ModelInfo:
    entry = server.entry(f"{server.base}/models")
    info = replace(_from_entry(entry, server, info), server=_OWNERS.get(str(at(entry, "owned_by"))))
    if at(entry, "top_provider"):
        return _openrouter(entry, server, info)
    info = replace(info, price=_price(at(entry, "pricing"), server.terms) or info.price)
    return _sglang(server, info) if info.server == "sglang" else info


def _openrouter(entry: Any, server: Server, info: ModelInfo) -> ModelInfo:
    must = at(entry, "reasoning.mandatory")
    thinks = must or at(entry, "reasoning.default_enabled")
    if thinks is None and "reasoning" in (last([entry], list, "supported_parameters") or []):
        thinks = "claude" not in server.model
    page = server.ask(f"{server.base}/models/{ROUTING_SUFFIX.sub('', server.model)}/endpoints")
    upstreams = last([page], list, "data.endpoints") or []
    # Its `context_length` is input plus output. An upstream may limit the input alone.
    limits = [_whole(at(upstream, "max_prompt_tokens")) or 2**31 for upstream in upstreams]
    window = min(max(limits, default=2**31), info.served_window or 2**31)
    info = replace(info, price=_routed_price(entry, upstreams, server))
    return _served(info, window, server, server="openrouter", thinks=thinks, must_think=must)


def _routed_price(entry: Any, upstreams: list[Any], server: Server) -> Price | None:
    """Follow OpenRouter's guide to service tiers: each is an upstream, and `:nitro` may get priority."""
    terms = server.terms
    service = terms.service or ("priority" if ":nitro" in server.model else None)
    offers = [upstream for upstream in upstreams if str(at(upstream, "tag")).endswith(f"/{service}")]
    if not terms.service:
        offers.append(entry)
    return dearest(_price(at(offer, "pricing"), terms._replace(service="")) for offer in offers)


def _price(pricing: Any, terms: Terms) -> Price | None:
    """Read OpenRouter's dollars a token, or Together's dollars a million. Routers mark no price with -1."""
    with suppress(AttributeError, KeyError, TypeError, ValueError):
        if "prompt" in pricing:
            starts = {0, *(each.get("min_prompt_tokens") or 0 for each in pricing.get("overrides") or ())}
            steps = {start: _rates_above(start, pricing) for start in starts}
        else:
            rates = {f"{n}_cost_per_token": float(pricing[n]) / MILLION for n in ("input", "output")}
            steps = {0: rates} if any(rates.values()) else {}  # 0 stands for a price by the hour
        are_real = all(0 <= rate < 1 for step in steps.values() for rate in step.values())
        if are_real and not float(pricing.get("request") or 0):  # a `Price` has no fee by the request
            return table_price({"tiered_pricing": [{"range": [n], **steps[n]} for n in steps]}, terms)
    return None


def _rates_above(tokens: float, pricing: Mapping[str, Any]) -> dict[str, Any]:
    """Apply OpenRouter's PricingOverride, in order. Of the rates for times of day, the dearest count."""
    rates: dict[str, float] = {}
    for override in (pricing, *(pricing.get("overrides") or ())):
        if (override.get("min_prompt_tokens") or 0) <= tokens:
            given = {
                ours: float(override[name]) for name, ours in _RATES.items() if override.get(name) is not None
            }
            floor = rates if any(name.startswith("utc_") for name in override) else {}
            rates |= {name: max(rate, floor.get(name, rate)) for name, rate in given.items()}
    return rates


def _llama_cpp(server: Server, info: ModelInfo) -> ModelInfo:
    props = server.ask(f"{server.root}/props")
    if not (window := at(props, "default_generation_settings.n_ctx")):
        return info
    template = last([props], str, "chat_template") or ""
    thinks = info.thinks or any(opener in template for opener, _ in MARKS.values() if opener)
    slots = last([props], int, "total_slots") or 1
    return _served(info, window, server, server="llama.cpp", slots=slots, thinks=thinks)


def _litellm_proxy(server: Server, info: ModelInfo) -> ModelInfo:
    entry = server.entry(f"{server.root}/model/info", "model_name")
    if not (about := last([entry], dict, "model_info")):
        return info
    behind = last([entry], str, "litellm_params.model") or server.model
    # A deployment may have a tier of service, or a region, of its own.
    params = {**(last([entry], dict, "litellm_params") or {}), **server.params}
    with suppress(AttributeError, KeyError, TypeError, ValueError):
        provider, _, model = behind.partition("/")
        terms = terms_of(provider, model, params, last([entry], str, "litellm_params.api_base"))
        upstream = info_from({n: value for n, value in about.items() if value is not None}, behind, terms)
        info = _served(info, upstream.window, replace(server, model=behind), max_output=upstream.max_output)
        price = upstream.price or (info.price if terms == PLAIN else None)
        info = replace(info, thinks=info.thinks or upstream.thinks, price=price)
        info = replace(info, takes_breakpoints=upstream.takes_breakpoints)
    return replace(info, server="litellm", behind=behind)


def _tgi(server: Server, info: ModelInfo) -> ModelInfo:
    about = server.ask(f"{server.root}/info")
    total, prompt = (_whole(at(about, name)) for name in ("max_total_tokens", "max_input_tokens"))
    if not (total and prompt):
        return info
    return _served(info, total if total - prompt <= _LEAST_REPLY else prompt, server, server="tgi")


def _sglang(server: Server, info: ModelInfo) -> ModelInfo:
    """Read SGLang's limit on input, which its tp_worker.py sets 6 tokens under the context or the KV pool."""
    about = server.ask(f"{server.root}/server_info") or server.ask(f"{server.root}/get_server_info")
    context, limit = (_whole(at(about, name)) for name in ("context_length", "max_req_input_len"))
    if not (context or limit):
        return info
    window = context or info.served_window or limit
    if limit and window and window - limit > _LEAST_REPLY:
        log.warning(
            "warning: SGLang's KV pool holds prompts of only %s tokens (max_req_input_len), though the "
            "model's context is %s: raise its --mem-fraction-static or --max-total-tokens to test more",
            *(f"{limit:,}", f"{window:,}"),
        )
        window = limit
    return _served(info, window, server, server="sglang")


def _lm_studio(server: Server, info: ModelInfo) -> ModelInfo:
    return _from_entry(server.entry(f"{server.root}/api/v0/models"), server, info)


def _ollama(server: Server, info: ModelInfo) -> ModelInfo:
    shown = server.ask(f"{server.root}/api/show", {"model": server.model})
    if not (about := last([shown], dict, "model_info")):
        return info
    window = next((about[name] for name in about if name.endswith(".context_length")), None)
    able = last([shown], list, "capabilities")
    thinks = "thinking" in able if able else None
    return _served(
        info, window, server, server="ollama", thinks=thinks, template=last([shown], str, "template")
    )


def _ollama_v1(server: Server, info: ModelInfo) -> ModelInfo:
    """Describe Ollama behind OpenAI's protocol, where no window can be asked for and the loaded one holds."""
    if info.served_window:
        return info
    info = _ollama(server, info)
    window = loaded_window(server)
    return _served(info, window, server, server="ollama") if window else info


def _anthropic(server: Server, info: ModelInfo) -> ModelInfo:
    entry = server.ask(f"{server.root}/v1/models/{server.model}")
    return _served(_from_entry(entry, server, info), None, server, max_output=_whole(at(entry, "max_tokens")))


def _gemini(server: Server, info: ModelInfo) -> ModelInfo:
    entry = server.ask(f"{server.base}/models/{server.model}")
    thinks = info.thinks or at(entry, "thinking") is True
    return replace(_from_entry(entry, server, info), thinks=thinks, shares_window=False)


def _whole(value: object) -> int | None:
    return value if isinstance(value, int) and 128 <= value < 2**31 else None
