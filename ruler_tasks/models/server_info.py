"""Ask a server what it publishes of a model: its window, price and thinking. These requests are free."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import httpx

from ..scorers.thinking import MARKS
from .catalogue import info_from, with_window
from .model import ModelInfo
from .prices import MILLION, Price, table_price
from .response_bodies import at, last
from .wire import http_client, listening

_TIMEOUT = 5.0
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
    "input_cache_read": "cache_read_input_token_cost",
    "input_cache_write": "cache_creation_input_token_cost",
}
_OWNERS = {"llamacpp": "llama.cpp", "vllm": "vllm", "sglang": "sglang"}


@dataclass(frozen=True, slots=True)
class Server:
    api_base: str
    headers: Mapping[str, str]
    model: str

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
        matches = (entry for entry in entries if at(entry, name) == self.model or len(entries) == 1)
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
    if price := _price(at(entry, "pricing")):
        info = replace(info, price=price)
    return _openrouter(entry, server, info) if at(entry, "top_provider") else info


def _openrouter(entry: Any, server: Server, info: ModelInfo) -> ModelInfo:
    must = at(entry, "reasoning.mandatory")
    thinks = must or at(entry, "reasoning.default_enabled")
    if thinks is None and "reasoning" in (last([entry], list, "supported_parameters") or []):
        thinks = "claude" not in server.model
    # Its `context_length` is input plus output. An upstream may limit the input alone.
    upstreams = last([server.ask(f"{server.base}/models/{server.model}/endpoints")], list, "data.endpoints")
    limits = [_whole(at(upstream, "max_prompt_tokens")) or 2**31 for upstream in upstreams or []]
    window = min(max(limits, default=2**31), info.served_window or 2**31)
    return _served(info, window, server, server="openrouter", thinks=thinks, must_think=must)


def _price(pricing: Any) -> Price | None:
    """Read OpenRouter's dollars a token, or Together's dollars a million. Routers mark no price with -1."""
    with suppress(KeyError, TypeError, ValueError):
        if "prompt" in pricing:
            rates = {ours: float(pricing[name]) for name, ours in _RATES.items() if name in pricing}
        else:
            rates = {f"{n}_cost_per_token": float(pricing[n]) / MILLION for n in ("input", "output")}
            rates = rates if any(rates.values()) else {}  # 0 stands for a price by the hour
        return table_price(rates, batch=False) if all(0 <= rate < 1 for rate in rates.values()) else None
    return None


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
    with suppress(TypeError, ValueError):
        upstream = info_from({name: value for name, value in about.items() if value is not None}, behind)
        info = _served(info, upstream.window, replace(server, model=behind), max_output=upstream.max_output)
        info = replace(info, thinks=info.thinks or upstream.thinks, price=upstream.price or info.price)
    return replace(info, server="litellm")


def _tgi(server: Server, info: ModelInfo) -> ModelInfo:
    about = server.ask(f"{server.root}/info")
    total, prompt = (_whole(at(about, name)) for name in ("max_total_tokens", "max_input_tokens"))
    if not (total and prompt):
        return info
    # Every row leaves at least this much for its reply, so its prompt fits too.
    return _served(info, total if total - prompt <= 64 else prompt, server, server="tgi")


def _sglang(server: Server, info: ModelInfo) -> ModelInfo:
    window = last([server.ask(f"{server.root}/server_info")], int, "context_length", "max_req_input_len")
    return _served(info, window, server, server="sglang") if window else info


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
