"""List where providers depart from OpenAI's plain protocol. Each entry names its source."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from .model import ModelInfo

# How a reply may end. From litellm's `map_finish_reason`, which lists each provider's words, and from the
# `abort` of vLLM and SGLang and DeepSeek's `insufficient_system_resource`, in their API references. vLLM's
# `repetition` ends a reply that would have looped up to our limit.
ENDINGS = {
    "stop": "stop end_turn stop_sequence eos eos_token complete completed tool_calls tool_call tool_use "
    "function_call",
    "length": "length max_tokens max_output_tokens model_length model_context_window_exceeded repetition",
    "filter": "content_filter content_filtered refusal safety recitation language blocklist spii sensitive "
    "prohibited_content error_toxic guardrail_intervened",
    "failure": "error abort aborted failed cancelled timeout network_error insufficient_system_resource "
    "other malformed_response malformed_function_call",
}

_KINDS = {word: kind for kind, words in ENDINGS.items() for word in words.split()}

# Windows that litellm's table gives as input plus output, and OpenAI's limit on the input alone. The table
# itself has the smaller figure for gpt-5 and gpt-5.6, which have the same windows.
INPUT_LIMITS = {400_000: 272_000, 1_050_000: 922_000}

# The dynamic variants in OpenRouter's FAQ. They choose a route, and no list of models has them.
ROUTING_SUFFIX = re.compile(r"(:(nitro|floor|exacto|online))+$")

# A request's own cost in `usage`, and its unit in dollars: OpenRouter, Perplexity, DeepInfra and xAI.
REPORTED_COSTS = {"cost": 1.0, "cost.total_cost": 1.0, "estimated_cost": 1.0, "cost_in_usd_ticks": 1e-10}


class Addressee(NamedTuple):
    provider: str
    model: str
    own_server: bool
    entry: Mapping[str, Any]
    """The model's entry in litellm's table."""
    info: ModelInfo

    @property
    def openrouter(self) -> bool:
        return "openrouter" in (self.provider, self.info.server)

    @property
    def vllm_or_sglang(self) -> bool:
        named = self.provider == "hosted_vllm" and not self.info.server
        return named or self.info.server in ("vllm", "sglang") or "hosted_vllm/" in (self.info.behind or "")

    @property
    def self_hosted(self) -> bool:
        return (
            self.vllm_or_sglang
            or self.provider == "hosted_vllm"
            or (self.provider == "openai" and self.own_server and not self.entry and not self.openrouter)
        )


@dataclass(frozen=True, slots=True)
class Quirk:
    source: str
    applies: Callable[[Addressee], object]
    body: Mapping[str, Any] = field(default_factory=dict)
    """Fields for each request, until the server refuses one of them."""
    sampling: Mapping[str, Any] = field(default_factory=dict)
    """The same, for fields that change replies, and that a run therefore records."""
    prefill_body: Mapping[str, Any] = field(default_factory=dict)
    """Fields for a request whose last turn is pre-filled."""
    completion_body: Mapping[str, Any] = field(default_factory=dict)
    """Fields for --completion."""
    cold_body: Mapping[str, Any] = field(default_factory=dict)
    """Fields for --cold. `UNIQUE` stands for a value that no other request has."""
    shared_body: Mapping[str, Any] = field(default_factory=dict)
    """Fields for a request that shares its context. `UNIQUE` stands for that context's name."""
    prefill_turn: Mapping[str, Any] = field(default_factory=dict)
    cache_mark: Mapping[str, Any] = field(default_factory=dict)
    """The mark for text that other requests share. Such a provider caches nothing else."""
    sets_window: str | None = None
    """The parameter by which a client must ask for room, or long prompts are cut."""
    declares_tools: bool = False
    """Whether a conversation's past tool calls are refused unless their tools are declared."""
    marks_replies: bool = False
    """Whether an assistant's turn may carry the cache mark."""


UNIQUE = "<unique>"
NO_STORED_REPLY = {"cache": {"no-cache": True}}


def _passes_breakpoints(to: Addressee) -> bool:
    """Return whether litellm gets the marks to this provider. It drops them for Bedrock's Converse."""
    providers = ("openai", "azure", "azure_ai", "bedrock", "bedrock_mantle", "litellm_proxy")
    return to.openrouter or (to.provider in providers and "converse" not in to.model)


QUIRKS = (
    Quirk(
        "Anthropic's guides to prompt caching and tool use",
        lambda to: "claude" in (to.info.behind or to.model),
        cache_mark={"cache_control": {"type": "ephemeral"}},
        declares_tools=True,
        marks_replies=True,
    ),
    Quirk(
        "PromptCacheOptions in OpenAI's SDK: from gpt-5.6 on, every prompt is cached at a charge",
        lambda to: to.info.takes_breakpoints and _passes_breakpoints(to),
        body={"prompt_cache_options": {"mode": "explicit"}},
        cache_mark={"prompt_cache_breakpoint": {"mode": "explicit"}},
    ),
    Quirk(
        "ChatCompletionRequest in vLLM: otherwise the template closes the last turn and opens another",
        lambda to: to.self_hosted and to.info.server != "sglang",
        prefill_body={"continue_final_message": True, "add_generation_prompt": False},
    ),
    Quirk(
        "ChatCompletionRequest and TokenizeRequest in SGLang: neither has `add_generation_prompt`",
        lambda to: to.info.server == "sglang",
        prefill_body={"continue_final_message": True},
    ),
    Quirk(
        "`to_sampling_params` in vLLM and SGLang: by default a model's own penalty punishes quoting",
        lambda to: to.vllm_or_sglang,
        sampling={"repetition_penalty": 1.0},
    ),
    Quirk(
        "litellm's page on pre-filled assistant messages",
        lambda to: to.provider in ("deepseek", "mistral"),
        prefill_turn={"prefix": True},
    ),
    Quirk(
        "OpenRouter's message transforms: on small windows it drops the middle of a prompt by default",
        lambda to: to.openrouter,
        body={"plugins": [{"id": "context-compression", "enabled": False}]},
    ),
    Quirk(
        "OpenRouter's guide to prompt caching: a session stays with the upstream that has its cache",
        lambda to: to.openrouter,
        shared_body={"session_id": UNIQUE},
    ),
    Quirk(
        "ChatRequest and GenerateRequest in Ollama's api/types.go, and its FAQ on the context size",
        lambda to: to.provider.startswith("ollama"),
        body={"truncate": False, "shift": False},
        completion_body={"raw": True},
        cold_body={"keep_alive": 0},  # only unloading the model empties its cache
        sets_window="num_ctx",
    ),
    Quirk(
        "ChatCompletionRequest in Fireworks' SDK: by default it lowers the reply limit without saying so",
        lambda to: to.provider == "fireworks_ai",
        body={"context_length_exceeded_behavior": "error"},
    ),
    Quirk(
        "llama.cpp's server README",
        lambda to: to.self_hosted and to.info.server in (None, "llama.cpp", "litellm"),
        cold_body={"cache_prompt": False},
    ),
    Quirk(
        "vLLM's design of prefix caching, which SGLang follows",
        lambda to: to.self_hosted and to.info.server in (None, "vllm", "sglang", "litellm"),
        cold_body={"cache_salt": UNIQUE},
    ),
    Quirk(
        "The litellm proxy's page on caching: it may keep whole replies",
        lambda to: to.info.server == "litellm" or to.provider == "litellm_proxy",
        body=NO_STORED_REPLY,
    ),
)
_PARTS = (
    "body",
    "sampling",
    "prefill_body",
    "completion_body",
    "cold_body",
    "shared_body",
    "prefill_turn",
    "cache_mark",
)
PINNED = {name for quirk in QUIRKS for name in quirk.sampling}


def quirks_of(target: Addressee) -> list[Quirk]:
    return [quirk for quirk in QUIRKS if quirk.applies(target)]


def merged(quirks: list[Quirk]) -> Quirk:
    parts: dict[str, Any] = {
        name: {key: value for quirk in quirks for key, value in getattr(quirk, name).items()}
        for name in _PARTS
    }
    return Quirk(
        "; ".join(quirk.source for quirk in quirks),
        bool,
        sets_window=next((quirk.sets_window for quirk in quirks if quirk.sets_window), None),
        declares_tools=any(quirk.declares_tools for quirk in quirks),
        marks_replies=any(quirk.marks_replies for quirk in quirks),
        **parts,
    )


def ending_kind(word: str | None) -> str | None:
    """Return `stop`, `length`, `filter` or `failure`, or `None` for no word or an unknown one."""
    return _KINDS.get((word or "").lower())
