"""Give litellm an HTTP client for litellm that keeps what the server really sent.

litellm turns a missing or failed ending into `stop`, drops a refusal from a stream, makes up token counts and
loses the text of some errors. It has no hook for the raw response, but it takes a client: as an argument for
most providers, and as `litellm.client_session` for those that it reaches through OpenAI's SDK.
"""

import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from threading import Lock
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import httpx

from .catalogue import import_litellm


class Drafted(BaseException):
    """A request was held back. It is no `Exception`, so that litellm does not take it for a failure."""


@dataclass(slots=True)
class Wire:
    """The last request of one call, and its response."""

    api_base: str
    draft: bool = False
    """Whether the request is only kept, and not sent."""
    request: httpx.Request | None = None
    status: int | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    chunks: list[bytes] = field(default_factory=list)

    @property
    def sent(self) -> dict[str, Any]:
        """Return the body of the request."""
        return dict(json.loads(self.request.content)) if self.request else {}

    @property
    def text(self) -> str:
        return b"".join(self.chunks).decode(errors="replace")

    @property
    def stream_ended(self) -> bool:
        return b"".join(self.chunks[-20:]).rstrip().endswith(b"[DONE]")

    def objects(self) -> list[dict[str, Any]]:
        """Return the JSON body, or each event of a stream."""
        text, events = self.text, []
        with suppress(ValueError, RecursionError):
            return [body] if isinstance(body := json.loads(text), dict) else []
        for line in text.split("\n"):
            with suppress(ValueError, RecursionError):
                events.append(json.loads(line.removeprefix("data:")))
        return [event for event in events if isinstance(event, dict)]


_current: ContextVar[Wire | None] = ContextVar("wire", default=None)


class _Client(httpx.Client):
    """Requests that are not made inside `listening` pass through untouched."""

    theirs: Any = None
    """The session that the calling program had given litellm, which still does the sending."""
    calls = 0

    def send(self, request: httpx.Request, **named: Any) -> httpx.Response:
        send = self.theirs.send if self.theirs else super().send
        if (wire := _current.get()) is None:
            return send(request, **named)
        base = urlsplit(wire.api_base)
        if base.query and base.hostname == request.url.host:  # litellm would put paths after it
            request.url = request.url.copy_merge_params(dict(parse_qsl(base.query)))
        for name in ("authorization", "api-key", "x-api-key", "x-goog-api-key"):
            if name in request.headers:  # a key from a file may end in a line break
                request.headers[name] = re.sub(r"\s+", " ", request.headers[name]).strip()
        wire.request, wire.status, wire.chunks = request, None, []
        if wire.draft:
            raise Drafted
        response = send(request, **named)
        wire.status, wire.headers, read = response.status_code, response.headers, response.iter_bytes

        def kept(*arguments: Any, **more: Any) -> Iterator[bytes]:
            wire.chunks = []
            for chunk in read(*arguments, **more):
                wire.chunks.append(chunk)
                yield chunk

        if named.get("stream"):
            response.iter_bytes = kept  # type: ignore[method-assign]
        else:
            wire.chunks = [response.content]
        return response


def _handlers() -> Any:
    return import_module("litellm.llms.custom_httpx.http_handler")


@cache
def http_client() -> _Client:
    return _Client(
        verify=_handlers().get_ssl_configuration(),
        cert=os.environ.get("SSL_CERTIFICATE", import_litellm().ssl_certificate),
        follow_redirects=True,
        limits=httpx.Limits(
            max_connections=None, max_keepalive_connections=None
        ),  # --concurrency is the limit
    )


def http_handler() -> Any:
    """Return the client as litellm takes it in its `client` argument."""
    return _handlers().HTTPHandler(client=http_client())


_LENDING = Lock()


@contextmanager
def listening(api_base: str | None, *, draft: bool = False) -> Iterator[Wire]:
    """Keep what this thread sends and receives. litellm has our client only while some thread listens."""
    litellm = import_litellm()
    with _LENDING:
        client = http_client()
        if not client.calls:
            client.theirs, litellm.client_session = litellm.client_session, client
        client.calls += 1
    token = _current.set(wire := Wire(api_base or "", draft))
    try:
        with suppress(Drafted):
            yield wire
    finally:
        _current.reset(token)
        with _LENDING:
            client.calls -= 1
            if not client.calls:
                litellm.client_session = client.theirs
