"""Have a server count a request's tokens, chat template included. These requests are free.

Each way starts from the very request that litellm would send, so it has the same address, key and wording.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from .request_bodies import as_response_input
from .response_bodies import at, last


@dataclass(frozen=True, slots=True)
class Draft:
    """A request that litellm worded, and that was not sent."""

    url: str
    body: dict[str, Any]
    post: Callable[[str, dict[str, Any]], Any]
    """Sends a body to an address with this request's key, and gives `None` if there is no such route."""

    @property
    def base(self) -> str:
        return re.sub(r"/(chat/completions|completions|responses)$", "", self.url)

    @property
    def root(self) -> str:
        return self.base.removesuffix("/v1")

    def only(self, *names: str) -> dict[str, Any]:
        return {name: self.body[name] for name in names if name in self.body}


Counter = Callable[[Draft], int | None]
# The fields of vLLM's TokenizeChatRequest that shape the prompt.
_TEMPLATED = (
    *("messages", "tools", "documents", "reasoning_effort", "chat_template", "chat_template_kwargs"),
    *("continue_final_message", "add_generation_prompt"),
)


def _number(answer: Any, *paths: str) -> int | None:
    """Return a count, or the length of a list of tokens."""
    value = last([answer], int | list, *paths)
    return len(value) if isinstance(value, list) else value


def rendered(draft: Draft) -> str | None:
    """Return the prompt as llama.cpp's chat template writes it."""
    if "messages" not in draft.body:
        return draft.body.get("prompt")
    return last([draft.post(f"{draft.root}/apply-template", draft.body)], str, "prompt") or None


def _llama_cpp(draft: Draft) -> int | None:
    body = {"content": rendered(draft), "add_special": True, "parse_special": True}
    body |= draft.only("model")  # for a server of several
    return _number(draft.post(f"{draft.root}/tokenize", body), "tokens") if body["content"] else None


def _vllm(draft: Draft) -> int | None:
    """Count through vLLM's route, which SGLang has too."""
    body = draft.only("model", "prompt", *_TEMPLATED)
    return _number(draft.post(f"{draft.root}/tokenize", body), "count", "tokens")


def _tgi(draft: Draft) -> int | None:
    if "messages" in draft.body:
        return _number(draft.post(f"{draft.root}/chat_tokenize", draft.body), "tokenize_response")
    tokens = draft.post(f"{draft.root}/tokenize", {"inputs": draft.body.get("prompt")})
    return len(tokens) if isinstance(tokens, list) else None


def _openai(draft: Draft) -> int | None:
    body = draft.only("model", "input", "instructions")
    if "messages" in draft.body:
        body |= as_response_input(draft.body["messages"])
    if "input" not in body:
        return None
    return _number(draft.post(f"{draft.base}/responses/input_tokens", body), "input_tokens")


def _anthropic(draft: Draft) -> int | None:
    body = draft.only("model", "messages", "system", "tools", "tool_choice", "thinking")
    return _number(draft.post(f"{draft.url}/count_tokens", body), "input_tokens")


def _gemini(draft: Draft) -> int | None:
    model = draft.url.rpartition(":")[0]
    body = draft.only("contents")
    if rest := draft.only("system_instruction", "systemInstruction", "tools"):
        body = {"generateContentRequest": {"model": f"models/{model.rpartition('/')[2]}", **body, **rest}}
    return _number(draft.post(f"{model}:countTokens", body), "totalTokens")


def _deepseek(draft: Draft) -> int | None:
    """Count through the route that DeepSeek keeps for Anthropic's clients."""
    turns = draft.body.get("messages") or []
    if not turns or any(at(turn, "tool_calls") for turn in turns):
        return None
    body = draft.only("model")
    body["messages"] = [{"role": t["role"], "content": t["content"]} for t in turns if t["role"] != "system"]
    if turns[0]["role"] == "system":
        body["system"] = turns[0]["content"]
    url = f"{draft.root.removesuffix('/beta')}/anthropic/v1/messages/count_tokens"
    return _number(draft.post(url, body), "input_tokens")


_SELF_HOSTED = (_vllm, _llama_cpp, _tgi)
_BY_SERVER: dict[str | None, tuple[Counter, ...]] = {
    "llama.cpp": (_llama_cpp,),
    "vllm": (_vllm,),
    "sglang": (_vllm,),
    "tgi": (_tgi,),
    "ollama": (),
    "openrouter": (),
    "litellm": (),  # where it cannot ask the model's provider, it guesses without saying so
}
COUNTING_SERVERS = frozenset(server for server, ways in _BY_SERVER.items() if ways)
_BY_PROVIDER: dict[str, tuple[Counter, ...]] = {
    "anthropic": (_anthropic,),
    "gemini": (_gemini,),
    "deepseek": (_deepseek,),
    "openai": (_openai,),
    **dict.fromkeys(("hosted_vllm", "llamafile", "custom_openai", "text-completion-openai"), _SELF_HOSTED),
}


def counters_for(provider: str, server: str | None, *, own_server: bool) -> tuple[Counter, ...]:
    """Return the ways to try, in order."""
    usual = _BY_PROVIDER.get(provider, ())
    if own_server and provider in ("openai", "huggingface"):
        usual = (*_SELF_HOSTED, *usual)
    return _BY_SERVER.get(server, usual) if usual else ()
