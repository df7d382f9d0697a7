"""Word a request so that its provider takes it, direct or in a batch."""

from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any

from ..formats.litellm_table import table_entry
from ..options.table import RunOptions
from .bodies import last
from .catalogue import import_litellm
from .failures import Failure
from .model import Request, reply_tokens
from .quirks import Addressee, quirks_of

# Parameters that say how to reach the model, and are no part of a request's body.
TRANSPORT_PARAMS = ("api_key", "api_version", "extra_headers", "headers", "organization")
_LEAST_BUDGET = 1024  # Anthropic's, for thinking


class RequestWriter:
    def __init__(self, provider: str, model: str, options: RunOptions) -> None:
        self.provider, self.model, self.options = provider, model, options
        self.entry = table_entry(provider, model)
        self.quirks = quirks_of(Addressee(provider, model, bool(options.api_base), self.entry))
        self.refused: set[str] = set()
        """Parameters of our own choosing that this server has turned down."""
        self._window = 0

    @property
    def caches_only_marks(self) -> bool:
        return bool(self.quirks.cache_mark) and not self.refused & self.quirks.body.keys()

    @cached_property
    def thinking_budget(self) -> int:
        """The tokens of thinking that the user's settings ask for, where the provider takes a number."""
        with suppress(Exception):  # settings that litellm refuses are reported elsewhere
            sent = [self.translated(self.sampling(None))]
            return int(last(sent, int, "thinking.budget_tokens", "extra_body.thinking.budget_tokens") or 0)
        return 0

    @property
    def least_thinking(self) -> int:
        return min(self.thinking_budget, _LEAST_BUDGET)

    def learn(self, failure: Failure) -> set[str]:
        """Give up what the server's refusal names, and return all that has been given up."""
        text, quirks = str(failure), self.quirks
        for body, mark in ((quirks.body, quirks.cache_mark), (quirks.prefill_body, {})):
            if any(name in text for name in (*body, *mark)):
                self.refused |= body.keys()
        # As for an Azure deployment, whose name does not tell litellm which model it is. Errors about the
        # window may name this parameter too.
        if "max_completion_tokens" in text and "support" in text.lower():
            self.refused.add("max_tokens")
        return set(self.refused)

    def sampling(self, temperature: float | None) -> dict[str, Any]:
        chosen = {"temperature": temperature, "reasoning_effort": self.options.reasoning_effort}
        sampling: dict[str, Any] = {name: value for name, value in chosen.items() if value is not None}
        if self.options.reasoning_effort and self.provider in ("openai", "azure") and not self.entry:
            sampling["allowed_openai_params"] = ["reasoning_effort"]  # only the server can know
        return sampling | dict(self.options.params)

    def parameters(self, request: Request, temperature: float | None) -> dict[str, Any]:
        limit = "max_completion_tokens" if "max_tokens" in self.refused else "max_tokens"
        params, quirks = {limit: request.max_tokens, **self.sampling(temperature)}, self.quirks
        room = request.max_tokens - reply_tokens(request.row)
        # A budget must stay under the limit, and leave room for the answer.
        if self.thinking_budget > max(room, 0):
            params.pop("reasoning_effort", None)
            params["thinking"] = {"type": "enabled", "budget_tokens": max(room, self.least_thinking)}
        if quirks.sets_window:
            # It only grows, since each change loads the model again. Half again allows for another tokenizer.
            needed = max(request.row.length, request.tokens * 3 // 2) + request.max_tokens
            self._window = max(self._window, 1 << (needed - 1).bit_length(), 4096)
            params.setdefault(quirks.sets_window, self._window)
        calls = (call for turn in request.prompt.turns for call in turn.get("tool_calls") or ())
        if quirks.declares_tools and (names := sorted({call["function"]["name"] for call in calls})):
            schema = {"type": "object", "properties": {}}
            params["tools"] = [
                {"type": "function", "function": {"name": n, "parameters": schema}} for n in names
            ]
        prefills = request.prompt.prefill and not self.options.completion
        extra = {**quirks.body, **(quirks.prefill_body if prefills else {})}
        extra = {name: value for name, value in extra.items() if name not in (*self.refused, *params)}
        return params | ({"extra_body": extra | (params.get("extra_body") or {})} if extra else {})

    def messages(self, request: Request) -> list[dict[str, Any]]:
        prompt = request.prompt
        messages = prompt.messages
        if prompt.shared and self.caches_only_marks:
            # A conversation shares all before its last turn, and a plain row the start of its only one.
            place = len(messages) - 1 - bool(prompt.prefill) - bool(prompt.turns)
            text = messages[place]["content"]
            cut = len(text) if prompt.turns else prompt.shared
            parts = [{"type": "text", "text": text[:cut], **self.quirks.cache_mark}]
            parts += [{"type": "text", "text": text[cut:]}] if text[cut:] else []
            messages[place] = messages[place] | {"content": parts}
        if prompt.prefill:
            messages[-1] = {**messages[-1], **self.quirks.prefill_turn}
        return messages

    def translated(self, params: Mapping[str, Any]) -> dict[str, Any]:
        """OpenAI-style parameters as litellm will word them for this provider."""
        asked = {name: value for name, value in params.items() if name not in TRANSPORT_PARAMS}
        asked |= {"model": self.model, "custom_llm_provider": self.provider, "drop_params": False}
        return dict(import_litellm().utils.get_optional_params(**asked))
