"""Listen to the HTTP under one litellm call.

litellm turns a missing or failed ending into `stop`, drops a refusal from a stream, makes up token counts and
loses the text of some errors. It has no hook for the raw response, so this wraps its HTTP libraries' `send`.
Requests that are not made inside `listening` pass through untouched.
"""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from typing import Any
from urllib.parse import parse_qsl, urlsplit


@dataclass(slots=True)
class Wire:
    """The response to the largest request. For some providers litellm makes small ones besides."""

    api_base: str
    latest: bool
    """Whether to keep the last response instead."""
    status: int | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    chunks: list[bytes] = field(default_factory=list)
    request_size: int = -1

    @property
    def text(self) -> str:
        return b"".join(self.chunks).decode(errors="replace")

    @property
    def stream_ended(self) -> bool:
        return b"".join(self.chunks[-20:]).rstrip().endswith(b"[DONE]")

    def objects(self) -> list[dict[str, Any]]:
        """The JSON body, or each event of a stream."""
        text, found = self.text, []
        with suppress(ValueError, RecursionError):
            return [body] if isinstance(body := json.loads(text), dict) else []
        for line in text.split("\n"):
            with suppress(ValueError, RecursionError):
                found.append(json.loads(line.removeprefix("data:")))
        return [event for event in found if isinstance(event, dict)]


_current: ContextVar[Wire | None] = ContextVar("wire", default=None)


@contextmanager
def listening(api_base: str | None, *, latest: bool = False) -> Iterator[Wire]:
    """Also adds the query of `api_base` to each request for that host: litellm would put paths after it."""
    _install()
    token = _current.set(wire := Wire(api_base or "", latest))
    try:
        yield wire
    finally:
        _current.reset(token)


@cache
def _install() -> None:
    for library in ("httpx", "httpx2"):  # OpenAI's client moved to the second
        with suppress(ImportError):
            client = import_module(library).Client
            client.send = _tapped(client.send)


def _tapped(send: Any) -> Any:
    def tapped(client: Any, request: Any, **named: Any) -> Any:
        if (wire := _current.get()) is None:
            return send(client, request, **named)
        base = urlsplit(wire.api_base)
        if base.query and base.hostname == request.url.host:
            request.url = request.url.copy_merge_params(dict(parse_qsl(base.query)))
        if (size := int(request.headers.get("content-length", 0))) < wire.request_size and not wire.latest:
            return send(client, request, **named)
        wire.request_size, wire.status, wire.chunks = size, None, []
        response = send(client, request, **named)
        wire.status, wire.headers, read = response.status_code, response.headers, response.iter_bytes

        def kept(*arguments: Any, **more: Any) -> Iterator[bytes]:
            wire.chunks = []
            for chunk in read(*arguments, **more):
                wire.chunks.append(chunk)
                yield chunk

        if named.get("stream"):
            response.iter_bytes = kept
        else:
            wire.chunks = [response.content]
        return response

    return tapped
