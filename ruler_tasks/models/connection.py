"""Find where a hosted model is, and which key opens it."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ..options.table import RunOptions
from .secrets import public_url
from .server_info import Server

# Where litellm sends these providers' requests by default.
_USUAL_BASES = {
    "ollama": "http://localhost:11434",
    "ollama_chat": "http://localhost:11434",
    "openrouter": "https://openrouter.ai/api/v1",
    "anthropic": "https://api.anthropic.com",
    "gemini": "https://generativelanguage.googleapis.com/v1beta",
}
_KEY_HEADERS = {"anthropic": "x-api-key", "gemini": "x-goog-api-key"}


@dataclass(frozen=True, slots=True)
class Connection:
    provider: str
    options: RunOptions

    @property
    def given_base(self) -> str | None:
        """Return the address that the user gave, by a flag or in the environment."""
        prefix, env = self.provider.upper().removesuffix("_CHAT"), os.environ
        return self.options.api_base or env.get(f"{prefix}_API_BASE") or env.get(f"{prefix}_BASE_URL")

    @property
    def endpoint(self) -> str:
        return public_url(base) if (base := self.given_base) else self.provider

    @property
    def is_makers_service(self) -> bool:
        return self.provider in _KEY_HEADERS and not self.given_base

    @property
    def key_variable(self) -> str:
        return f"{self.provider.upper()}_API_KEY"

    @property
    def given_key(self) -> str | None:
        """Return the key that the options name. With none, litellm reads the provider's usual variable."""
        options = self.options
        key = options.params.get("api_key") or os.environ.get(options.api_key_env or "", "").strip()
        if (
            not key
            and options.api_base
            and self.provider == "openai"
            and not os.environ.get(self.key_variable)
        ):
            return "none"  # the client insists on a key, and one's own server needs none
        return str(key).strip() or None

    @property
    def missing_key_advice(self) -> str:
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

    def server(self, model: str) -> Server | None:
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
        return Server(base, headers, model)
