"""Find where a hosted model is, and which key opens it."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from urllib.parse import urlsplit

from ..options.table import RunOptions
from ..util.errors import InputError
from .catalogue import import_litellm
from .prices import Terms
from .secrets import public_url
from .server_info import Server
from .terms import terms_of

# Where litellm sends these providers' requests by default.
_USUAL_BASES = {
    "ollama": "http://localhost:11434",
    "ollama_chat": "http://localhost:11434",
    "openrouter": "https://openrouter.ai/api/v1",
    "anthropic": "https://api.anthropic.com",
    "gemini": "https://generativelanguage.googleapis.com/v1beta",
}
_KEY_HEADERS = {"anthropic": "x-api-key", "gemini": "x-goog-api-key"}
_OPENAI = ("openai", "text-completion-openai", "custom_openai", "aiohttp_openai")
# Vendors' addresses that litellm does not tell. A host under one of them is the vendor's too.
_DOMAINS = {
    **dict.fromkeys(_OPENAI, "https://api.openai.com"),
    **dict.fromkeys(("bedrock", "sagemaker", "sagemaker_chat"), "https://amazonaws.com"),
    **dict.fromkeys(("vertex_ai", "vertex_ai_beta"), "https://googleapis.com"),
}
# Each user has an address of their own for these, and the key is meant for that.
_OWN_ADDRESS = (
    *("azure", "azure_ai", "azure_text", "databricks", "litellm_proxy", "openai_like"),
    *("hosted_vllm", "lm_studio", "llamafile", "ollama", "ollama_chat", "xinference", "docker_model_runner"),
)
NO_KEY = "none"
"""Sent in place of a key: given nothing, litellm takes one from the environment."""


@dataclass(frozen=True)
class Connection:
    provider: str
    model: str
    options: RunOptions

    @property
    def given_base(self) -> str | None:
        """Return the address that the user gave, by a flag or in the environment."""
        return self.options.api_base or self._base_in_environment

    @property
    def _base_in_environment(self) -> str | None:
        prefix = self._prefix.removesuffix("_CHAT")
        older, newer = (os.environ.get(f"{prefix}_{name}") for name in ("API_BASE", "BASE_URL"))
        return (newer or older) if prefix == "OPENAI" else (older or newer)  # in litellm's order

    @property
    def is_own_server(self) -> bool:
        return bool(self.given_base) and not _is_under(self.given_base or "", _DOMAINS.get(self.provider, ""))

    @property
    def terms(self) -> Terms:
        return terms_of(self.provider, self.model, self.options.params, self.given_base)

    @property
    def _prefix(self) -> str:
        return "OPENAI" if self.provider in _OPENAI else self.provider.upper()

    @cached_property
    def _usual(self) -> tuple[str | None, str | None]:
        """Return the key and the address that litellm finds for the provider, where it tells them."""
        _, _, key, base = import_litellm().get_llm_provider(f"{self.provider}/{self.model}")
        return key, base or _USUAL_BASES.get(self.provider)

    @property
    def endpoint(self) -> str:
        return public_url(base) if (base := self.given_base) else self.provider

    @property
    def is_makers_service(self) -> bool:
        return self.provider in _KEY_HEADERS and not self.given_base

    @property
    def key_variable(self) -> str:
        return f"{self._prefix}_API_KEY"

    @property
    def is_away(self) -> bool:
        """Return whether --api-base leads to someone other than the vendor whose key the environment has."""
        if not (base := self.options.api_base) or self.provider in _OWN_ADDRESS:
            return False
        homes = (self._base_in_environment, _DOMAINS.get(self.provider), self._usual[1])
        return not any(_is_under(base, home) for home in homes if home)

    @property
    def given_key(self) -> str | None:
        """Return the key to send. With `None`, litellm reads the provider's own variables."""
        options = self.options
        if key := str(options.params.get("api_key") or os.environ.get(options.api_key_env or "", "")).strip():
            return key
        if self.is_away:
            return NO_KEY
        # To most of these, litellm sends OpenAI's key if they have none of their own.
        if self.provider in import_litellm().openai_compatible_providers and self.provider != "azure_ai":
            return self._usual[0] or os.environ.get(self.key_variable) or NO_KEY
        return None

    @property
    def lacks_key(self) -> bool:
        """Return whether a vendor that has no other way in would get no key."""
        key = self.given_key or os.environ.get(self.key_variable) or import_litellm().api_key or NO_KEY
        is_vendor = not self.given_base and self.provider not in _OWN_ADDRESS
        return is_vendor and key == NO_KEY and bool(self.given_key or self.provider == "openrouter")

    def check(self) -> None:
        """Refuse a request that would reach, or show its credentials to, someone who was not named."""
        name = self.options.api_key_env
        if name and not os.environ.get(name):
            raise InputError("--api-key-env must name an environment variable that is set, not hold the key")
        if self.provider in _OWN_ADDRESS and not (self.given_base or self._usual[1]):
            # litellm would send the prompts to OpenAI.
            raise InputError(f"{self.provider}/ needs the address of your server: give --api-base")
        if self.provider.startswith("vertex_ai") and self.is_away:  # no key keeps litellm from signing in
            raise InputError(
                "--api-base is not Google's, and would get your Google token: to allow that, set "
                f"{self._prefix}_API_BASE to the same address"
            )

    @property
    def missing_key_advice(self) -> str:
        if self.is_away:
            return (
                f"the server wants an API key, and {self.key_variable} is not sent to --api-base: "
                "name the variable that holds this server's key with --api-key-env"
            )
        advice = (
            f"the API key is missing: set {self.key_variable}, or name another variable with --api-key-env"
        )
        return f"{advice}. Any value will do if your server wants none" if self.given_base else advice

    @property
    def arguments(self) -> dict[str, Any]:
        """Return the arguments that tell litellm where the model is."""
        base = self.options.api_base
        # litellm reads the version from Azure's query. Any other is added on the wire.
        if base and not self.provider.startswith("azure"):
            base = base.partition("?")[0]
        return {"api_base": base, "api_key": self.given_key, "max_retries": 0, "num_retries": 0}

    def server(self) -> Server | None:
        """Return the server to ask about the model, if there is one that can be asked."""
        base = self.given_base or _USUAL_BASES.get(self.provider)
        key = (self.given_key or os.environ.get(self.key_variable, "")).strip()
        if not base or self.provider.startswith("azure") or (self.is_makers_service and not key):
            return None
        headers = {"anthropic-version": "2023-06-01"} if self.provider == "anthropic" else {}
        if name := _KEY_HEADERS.get(self.provider):
            headers[name] = key
        elif key:
            headers["Authorization"] = f"Bearer {key}"
        for given in (self.options.params.get(name) for name in ("headers", "extra_headers")):
            if isinstance(given, Mapping):
                headers |= {name: str(value) for name, value in given.items()}
        return Server(base, headers, self.model, self.options.params)


def _is_under(address: str, home: str) -> bool:
    there, here = urlsplit(address), urlsplit(home)
    same_way = (there.scheme, there.port or 443) == (here.scheme, here.port or 443)
    return same_way and f".{there.hostname}".endswith(f".{here.hostname}")
