"""Every choice about a run besides its data, model and folder."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal
from urllib.parse import urlsplit

from ..util.errors import InputError, unknown_name

PrefixMode = Literal["none", "user", "prefill"]
QuestionPosition = Literal["after", "before", "both"]
PREFIX_MODES = ("none", "user", "prefill")
QUESTION_POSITIONS = ("after", "before", "both")

_MAX_TOKENS = 2**31
_RANGES = {
    "claimed": (1, _MAX_TOKENS),
    "concurrency": (1, 1024),
    "max_cost": (0, 1e9),
    "max_tokens": (1, _MAX_TOKENS),
    "thinking_tokens": (0, _MAX_TOKENS),
    "temperature": (0, 100),
    "rpm": (0.01, 1e9),
    "tpm": (1, 1e12),
    "timeout": (0.01, 1e6),
    "retries": (0, 100),
    "batch_tokens": (1, 1e15),
}
_WHOLE = {"claimed", "concurrency", "max_tokens", "thinking_tokens", "retries"}
# As free parameters these would get past the cost cap, the retry count or the record of the run.
_OWNED = {
    "api_base": "--api-base",
    "base_url": "--api-base",
    "max_completion_tokens": "--max-tokens",
    "max_tokens": "--max-tokens",
    "max_retries": "--retries",
    "num_retries": "--retries",
    "messages": "--system",
    "model": "--model",
    "n": "--samples",
    "prompt": "--template",
    "reasoning_effort": "--reasoning-effort",
    "stream": "--stream",
    "temperature": "--temperature",
    "timeout": "--timeout",
}


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """How rows are sent. `None` leaves the choice to what is known of the model."""

    api_base: str | None = None
    api_key_env: str | None = None
    """The environment variable that holds the key, if it is not the provider's usual one."""
    claimed: int | None = None
    """The context window in tokens. By default from litellm's table or the local model's config."""

    max_cost: float | None = None
    """A hard cap in dollars on the whole run, earlier attempts included."""
    price: str | tuple[float, float] | None = None
    """Dollars per million tokens: `(3, 15)` or `"3,15,200k=6/22.5,cached=0.3,batch=1.5/7.5"`."""
    batch: bool = False
    batch_tokens: int | None = None
    """The most input tokens to have queued in batches at once."""

    concurrency: int | None = None
    """8 for an API. 1 for a callable, which may not be thread-safe."""
    rpm: float | None = None
    tpm: float | None = None
    timeout: float | None = None
    """Seconds for one request. By default it grows with the prompt and the reply limit."""
    retries: int = 4
    stream: bool = False
    shard: tuple[int, int] | None = None
    """`(i, n)` sends only the rows whose index is i modulo n."""

    system: str | None = None
    prefix: PrefixMode | None = None
    """Where a row's `answer_prefix` goes: `prefill` for local and base models, else `none`."""
    question_position: QuestionPosition = "after"
    completion: bool = False
    """Plain text completion, for base models."""

    max_tokens: int | None = None
    """The reply limit, thinking included. By default the task's own plus `thinking_tokens`."""
    thinking_tokens: int | None = None
    temperature: float | None = None
    """By default 0, but left out for models that think or that refuse it."""
    reasoning_effort: str | None = None
    params: Mapping[str, Any] = field(default_factory=dict, repr=False)
    """Passed to litellm as they are, and recorded unless they are credentials."""

    def __post_init__(self) -> None:
        for name, (low, high) in _RANGES.items():
            value = getattr(self, name)
            kind = int if name in _WHOLE else int | float
            if value is not None and not (isinstance(value, kind) and low <= value <= high):
                what = "a whole number" if name in _WHOLE else "a number"
                raise InputError(f"{flag(name)} must be {what} from {low} to {math.floor(high):,}")
        if self.prefix not in (None, *PREFIX_MODES):
            raise unknown_name("prefix mode", str(self.prefix), PREFIX_MODES)
        if self.question_position not in QUESTION_POSITIONS:
            raise unknown_name("question position", self.question_position, QUESTION_POSITIONS)
        if self.shard is not None and not 0 <= self.shard[0] < self.shard[1]:
            raise InputError("--shard I/N counts from 0, so I must be below N: write it like 0/4")
        if self.api_base is not None and not _is_url(self.api_base):
            raise InputError("--api-base is not a URL: write it like http://localhost:8000/v1")
        if self.batch and (self.stream or self.completion):
            raise InputError("--batch sends whole chat requests: drop --stream and --completion")
        if self.max_tokens and self.thinking_tokens:
            raise InputError("--max-tokens already includes thinking: give it or --thinking-tokens, not both")
        for name in self.params.keys() & _OWNED.keys():
            raise InputError(f"{name} cannot be a --param: use {_OWNED[name]}")


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def with_fields(options: RunOptions | None, given: Mapping[str, Any]) -> RunOptions:
    """`options` with some fields changed, as the public calls take them by keyword."""
    known = [entry.name for entry in fields(RunOptions)]
    for name in given.keys() - set(known):
        raise unknown_name("option", name, known)
    return replace(options or RunOptions(), **given)


def _is_url(text: str) -> bool:
    try:
        parts = urlsplit(text)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
