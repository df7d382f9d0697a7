"""Where providers depart from OpenAI's plain protocol. Each entry names its source."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

# How a reply may end. From litellm's `map_finish_reason`, which lists each provider's words, and from the
# `abort` of vLLM and SGLang and DeepSeek's `insufficient_system_resource`, in their API references.
ENDINGS = {
    "stop": "stop end_turn stop_sequence eos eos_token complete completed tool_calls tool_call tool_use "
    "function_call",
    "length": "length max_tokens max_output_tokens model_length model_context_window_exceeded",
    "filter": "content_filter content_filtered refusal safety recitation language blocklist spii sensitive "
    "prohibited_content error_toxic guardrail_intervened",
    "failure": "error abort aborted failed cancelled timeout network_error insufficient_system_resource "
    "other malformed_response malformed_function_call",
}

_KINDS = {word: kind for kind, words in ENDINGS.items() for word in words.split()}

# Windows that litellm's table gives as input plus output, and OpenAI's limit on the input alone. The table
# itself has the smaller figure for gpt-5 and gpt-5.6, which have the same windows.
INPUT_LIMITS = {400_000: 272_000, 1_050_000: 922_000}

# A request's own cost in `usage`, and its unit in dollars: OpenRouter, Perplexity, DeepInfra and xAI.
REPORTED_COSTS = {"cost": 1.0, "cost.total_cost": 1.0, "estimated_cost": 1.0, "cost_in_usd_ticks": 1e-10}

# Where a server lists its models, from its root, and the fields of an entry that hold the window.
MODEL_LISTS = {
    # vLLM and SGLang; OpenRouter, whose top provider may serve less; Groq; llama.cpp.
    "/v1/models": (
        "max_model_len",
        "top_provider.context_length",
        "context_length",
        "context_window",
        "meta.n_ctx",
    ),
    "/props": ("default_generation_settings.n_ctx",),  # llama.cpp's server README
    "/api/v0/models": ("loaded_context_length", "max_context_length"),  # LM Studio's REST API
}


class Addressee(NamedTuple):
    provider: str
    model: str
    own_server: bool
    entry: Mapping[str, Any]
    """In litellm's table."""


@dataclass(frozen=True, slots=True)
class Quirk:
    source: str
    applies: Callable[[Addressee], object]
    body: Mapping[str, Any] = field(default_factory=dict)
    """Added to each request, until the server refuses one of these names."""
    prefill_body: Mapping[str, Any] = field(default_factory=dict)
    """The same, for a request whose last turn is pre-filled."""
    prefill_turn: Mapping[str, Any] = field(default_factory=dict)
    cache_mark: Mapping[str, Any] = field(default_factory=dict)
    """Put on the text that other requests share. Such a provider caches nothing else."""
    sets_window: str | None = None
    """The parameter by which the client must ask for room, or long prompts are cut."""
    declares_tools: bool = False
    """Whether a conversation's past tool calls are refused unless their tools are declared."""


QUIRKS = (
    Quirk(
        "Anthropic's guides to prompt caching and tool use",
        lambda to: "claude" in to.model,
        cache_mark={"cache_control": {"type": "ephemeral"}},
        declares_tools=True,
    ),
    Quirk(
        "PromptCacheOptions in OpenAI's SDK: from gpt-5.6 on, every prompt is cached at a charge",
        lambda to: (
            "gpt-" in to.model
            and to.provider in ("openai", "azure", "azure_ai")
            and (
                to.entry.get("supports_prompt_cache_breakpoint")
                or to.entry.get("cache_creation_input_token_cost")
            )
        ),
        body={"prompt_cache_options": {"mode": "explicit"}},
        cache_mark={"prompt_cache_breakpoint": {"mode": "explicit"}},
    ),
    Quirk(
        "ChatCompletionRequest in vLLM: otherwise the template closes the last turn and opens another",
        lambda to: (
            to.provider == "hosted_vllm" or (to.provider == "openai" and to.own_server and not to.entry)
        ),
        prefill_body={"continue_final_message": True, "add_generation_prompt": False},
    ),
    Quirk(
        "litellm's page on pre-filled assistant messages",
        lambda to: to.provider in ("deepseek", "mistral"),
        prefill_turn={"prefix": True},
    ),
    Quirk(
        "OpenRouter's message transforms: on small windows it drops the middle of a prompt by default",
        lambda to: to.provider == "openrouter",
        body={"transforms": []},
    ),
    Quirk(
        "Ollama's FAQ on the context size", lambda to: to.provider.startswith("ollama"), sets_window="num_ctx"
    ),
)


def quirks_of(target: Addressee) -> Quirk:
    """All that apply, as one."""
    found = [quirk for quirk in QUIRKS if quirk.applies(target)]
    merged: dict[str, Any] = {
        name: {key: value for quirk in found for key, value in getattr(quirk, name).items()}
        for name in ("body", "prefill_body", "prefill_turn", "cache_mark")
    }
    return Quirk(
        "; ".join(quirk.source for quirk in found),
        bool,
        sets_window=next((quirk.sets_window for quirk in found if quirk.sets_window), None),
        declares_tools=any(quirk.declares_tools for quirk in found),
        **merged,
    )


def ending_kind(word: str | None) -> str | None:
    """`stop`, `length`, `filter` or `failure`. `None` for no word, or one of the server's own."""
    return _KINDS.get((word or "").lower())
