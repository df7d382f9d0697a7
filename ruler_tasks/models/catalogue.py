"""Set litellm up, and read what it knows of a model: its provider, window, price and tokenizer."""

import gc
import logging
import os
import warnings
from collections.abc import Mapping
from datetime import datetime
from functools import cache
from importlib import import_module
from typing import Any
from uuid import uuid4

import httpx

from ..formats.litellm_table import listed_window, table_entry
from ..util.errors import InputError
from .model import ModelInfo, named_like_a_thinker
from .prices import table_price
from .quirks import INPUT_LIMITS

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
    gc.freeze()  # scanning litellm's million objects for cycles would stall every request in flight


def without_bookkeeping(model: str, messages: Any, *, stream: bool) -> dict[str, Any]:
    """Arguments that spare litellm pricing and logging a call, which is half its work and is not used here.

    A program that has given litellm callbacks gets them as usual.
    """
    litellm = import_litellm()
    if litellm.callbacks or litellm.input_callback or litellm.success_callback or litellm.failure_callback:
        return {}
    call = str(uuid4())
    record = _quiet_logging()(model, messages, stream, "completion", datetime.now(), call, function_id="")
    return {"litellm_logging_obj": record, "litellm_call_id": call}


@cache
def _quiet_logging() -> Any:
    usual = import_module("litellm.litellm_core_utils.litellm_logging").Logging
    unused = ("response_cost_calculator", "_response_cost_calculator", "success_handler")
    return type("QuietLogging", (usual,), dict.fromkeys(unused, lambda *given, **named: None))


def allow_connections(count: int) -> None:
    """litellm's own client for OpenAI's protocol keeps 20 connections open, and makes no more than 100."""
    litellm = import_litellm()
    if count > 20 and litellm.client_session is None:
        verify = import_module("litellm.llms.custom_httpx.http_handler").get_ssl_configuration()
        unlimited = httpx.Limits(max_connections=None, max_keepalive_connections=None)
        litellm.client_session = httpx.Client(verify=verify, follow_redirects=True, limits=unlimited)


def split_name(name: str, api_base: str | None) -> tuple[str, str]:
    """The provider and its own name for the model."""
    litellm = import_litellm()
    try:
        model, provider, _, _ = litellm.get_llm_provider(name, api_base=api_base)
    except litellm.BadRequestError:
        if api_base:  # whatever else it is, it speaks OpenAI's protocol
            return "openai", name
        raise InputError(
            f"{name!r} names no provider: write it like openai/gpt-4o or local/{name}, or give --api-base"
        ) from None
    return provider, model


def look_up(provider: str, model: str) -> ModelInfo:
    entry = table_entry(provider, model)
    price = table_price(entry, batch=False)
    # The table writes 0 for some prices that it does not know.
    if price and not price.tiers[0].input and not (provider.startswith("ollama") or model.endswith(":free")):
        price = None
    window = listed_window(f"{provider}/{model}")
    window = INPUT_LIMITS.get(window or 0, window) if "gpt-" in model else window
    return ModelInfo(
        window=window,
        shares_window="gemini" not in model and window not in INPUT_LIMITS.values(),
        max_output=entry.get("max_output_tokens"),
        thinks=_thinks_unasked(entry, model) if entry else named_like_a_thinker(model),
        price=price,
        batch_price=price and table_price(entry, batch=True),
        tokenizer=_encoding(model) if provider in _OPENAI and entry else None,
    )


def _thinks_unasked(entry: Mapping[str, Any], model: str) -> bool:
    if entry.get("thinking_always_on") or entry.get("thinking_on_by_default"):
        return True
    opt_in = "claude" in model or entry.get("default_reasoning_effort") == "none"
    return bool(entry.get("supports_reasoning")) and not opt_in


def _encoding(model: str) -> str | None:
    from tiktoken.model import encoding_name_for_model

    try:
        encoding = encoding_name_for_model(model)
    except KeyError:
        return None
    return encoding if encoding in ("cl100k_base", "o200k_base", "p50k_base") else None
