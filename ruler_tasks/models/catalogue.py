"""Set litellm up, and read what it knows of a model: its provider, window, price and tokenizer."""

import logging
import os
import re
import warnings
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from importlib import import_module
from typing import Any

from ..formats.litellm_table import table_entry
from ..util.errors import InputError
from .model import ModelInfo, named_like_a_thinker
from .prices import PLAIN, Terms, table_price
from .quirks import INPUT_LIMITS, ROUTING_SUFFIX

_OPENAI = ("openai", "azure", "text-completion-openai")


@cache
def import_litellm() -> Any:
    # Otherwise the import fetches a price list and loads any .env file that it finds.
    os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")
    os.environ.setdefault("LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS", "True")
    os.environ.setdefault("LITELLM_MODE", "PRODUCTION")
    warnings.filterwarnings("ignore", ".*`ReadOnly` qualifier|Pydantic serializer warnings", UserWarning)
    import litellm

    litellm.suppress_debug_info = True  # it prints to stdout on every error
    if "LITELLM_LOG" not in os.environ:  # it warns of each finish reason that it does not know
        logging.getLogger("LiteLLM").setLevel(logging.ERROR)
    return litellm


@cache
def warm_up() -> None:
    """Load what litellm leaves for its first request, which would otherwise show a second more of latency."""
    import_module("openai.resources.chat")
    # A mock response is made up on the spot: nothing is sent.
    messages = [{"role": "user", "content": "x"}]
    import_litellm().completion("openai/x", messages, mock_response="x", api_base="http://127.0.0.1")


def split_name(name: str, api_base: str | None) -> tuple[str, str]:
    """Return the provider and its own name for the model."""
    litellm = import_litellm()
    try:
        model, provider, _, _ = litellm.get_llm_provider(name, api_base=api_base)
    except litellm.BadRequestError:
        if api_base:  # whatever else it is, it speaks OpenAI's protocol
            return "openai", name
        raise InputError(
            f"{name!r} names no provider: write it like openai/gpt-6-luna or local/{name}, or give --api-base"
        ) from None
    return provider, model


def entry_of(provider: str, model: str) -> dict[str, Any]:
    """Return the model's entry in litellm's table. A router's model is described by its maker's, unpriced."""
    entry = table_entry(provider, ROUTING_SUFFIX.sub("", model) if provider == "openrouter" else model)
    if entry or provider != "openrouter":
        return entry
    maker, _, name = model.partition(":")[0].partition("/")
    entry = table_entry("gemini" if maker == "google" else maker, name)
    return {key: value for key, value in entry.items() if "cost" not in key and "pricing" not in key}


def look_up(provider: str, model: str, terms: Terms = PLAIN) -> ModelInfo:
    entry = entry_of(provider, model)
    info = info_from(entry, model, terms)
    if provider.startswith("ollama") or model.endswith(":free"):
        info = replace(info, price=table_price(entry))
    return replace(info, tokenizer=_encoding(model) if provider in _OPENAI and entry else None)


def info_from(entry: Mapping[str, Any], model: str, terms: Terms) -> ModelInfo:
    """Read an entry in the form of litellm's table."""
    price = table_price(entry, terms)
    if price and not price.tiers[0].input:  # the table writes 0 for some prices that it does not know
        price = None
    info = ModelInfo(
        max_output=entry.get("max_output_tokens"),
        thinks=_thinks_unasked(entry, model) if entry else named_like_a_thinker(model),
        must_think=bool(entry.get("thinking_always_on"))
        or entry.get("supports_none_reasoning_effort") is False,
        price=price,
        batch_price=price and table_price(entry, terms, batch=True),
        takes_breakpoints=_takes_breakpoints(entry, model),
    )
    return with_window(info, int(entry.get("max_input_tokens") or 0) or None, model)


def with_window(info: ModelInfo, window: int | None, model: str) -> ModelInfo:
    window = INPUT_LIMITS.get(window or 0, window) if "gpt-" in model else window
    return replace(
        info, window=window, shares_window="gemini" not in model and window not in INPUT_LIMITS.values()
    )


def _thinks_unasked(entry: Mapping[str, Any], model: str) -> bool:
    if entry.get("thinking_always_on") or entry.get("thinking_on_by_default"):
        return True
    opt_in = "claude" in model or entry.get("default_reasoning_effort") == "none"
    return bool(entry.get("supports_reasoning")) and not opt_in


def _takes_breakpoints(entry: Mapping[str, Any], model: str) -> bool:
    """Decide as litellm's function of the flag's name does, though that takes gpt-35 for version 35."""
    if (flag := entry.get("supports_openai_prompt_cache_breakpoint")) is not None:
        return bool(flag)
    version = re.search(r"gpt-(\d(\.\d)?)(?![\w.])", model)
    return bool(version and entry.get("supports_prompt_cache_breakpoint", float(version[1]) >= 5.6))


def _encoding(model: str) -> str | None:
    from tiktoken.model import encoding_name_for_model

    try:
        encoding = encoding_name_for_model(model)
    except KeyError:
        return None
    return encoding if encoding in ("cl100k_base", "o200k_base", "p50k_base") else None
