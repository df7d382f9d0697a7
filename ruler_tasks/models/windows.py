"""Ask a server for its context window, where it publishes one. These requests are free."""

from contextlib import suppress
from typing import Any

import httpx

from .bodies import at, last
from .quirks import MODEL_LISTS
from .wire import listening

_TIMEOUT = 3.0


def published_window(api_base: str, model: str, headers: dict[str, str], *, ollama: bool) -> int | None:
    base = api_base.partition("?")[0].rstrip("/")
    root = base.removesuffix("/v1")
    with suppress(httpx.HTTPError, httpx.InvalidURL, UnicodeError), listening(api_base):
        if ollama:
            shown = _json(
                httpx.post(f"{root}/api/show", json={"model": model}, headers=headers, timeout=_TIMEOUT)
            )
            about = last([shown], dict, "model_info") or {}
            return _whole(next((about[name] for name in about if name.endswith(".context_length")), None))
        for path, fields in MODEL_LISTS.items():
            url = f"{base}/models" if path == "/v1/models" else root + path
            listed = _json(httpx.get(url, headers=headers, timeout=_TIMEOUT))
            entries = last([listed], list, "data") or [listed]
            # A server of one model answers to any name.
            own = [entry for entry in entries if at(entry, "id") == model or len(entries) == 1]
            if window := _whole(last(own, int, *fields)):
                return window
    return None


def _json(response: httpx.Response) -> Any:
    with suppress(ValueError, RecursionError):
        return response.json() if response.is_success else None


def _whole(value: object) -> int | None:
    return value if isinstance(value, int) and 128 <= value < 2**31 else None
