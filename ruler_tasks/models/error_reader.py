"""Turn what litellm raised, or the server answered, into a `Failure` with no key in its words."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import httpx

from .connection import NO_KEY, Connection
from .failures import BAD_KEY_ADVICE, REFUSALS, Failure, Kind, classify, fatal
from .response_bodies import at, last, read_reply
from .secrets import Secrets
from .wire import Wire

_WRAPPING = re.compile(r"^(?:litellm\.\w+: |\w+Error: |\w+Exception\b\W*(?:\w+Error\W+)?)+")
_NEVER_CONNECTED = {"ConnectError", "ConnectTimeout", "ConnectionRefusedError", "ProxyError", "gaierror"}
_TIMED_OUT = {"ReadTimeout", "WriteTimeout", "APITimeoutError"}
_NO_KEY = re.compile(r"missing.{0,30}(api[ _]key|credentials)|api[ _]key.{0,30}(must be set|required)", re.I)


@dataclass(frozen=True, slots=True)
class ErrorReader:
    connection: Connection
    secrets: Secrets

    def from_exception(self, error: Exception, wire: Wire) -> Failure:
        causes = list(causes_of(error))
        names = {type(cause).__name__ for cause in causes}
        text = unwrapped(error).partition("Traceback (most recent")[0]
        if wire.status is not None and wire.status >= 400:
            return self.from_response(wire, text)
        if names & _NEVER_CONNECTED:
            where = self.connection.endpoint
            text = f"cannot reach {where}: check --api-base and that the server is up ({causes[-1]})"
            return Failure(Kind.UNREACHABLE, self.secrets.hide_in_error(text))
        if names & _TIMED_OUT:
            return Failure(
                Kind.TIMED_OUT, "no reply in time: --timeout allows longer", billed=True, limit="time"
            )
        if failure := self.inside(wire.objects()):
            return failure
        if read_reply(wire.objects()).text:
            return Failure(Kind.UNFINISHED, self.secrets.hide_in_error(text), billed=True)
        # litellm makes up a status where there was none. It counts only if no request went by the wire.
        status = getattr(error, "status_code", None) if wire.request is None else None
        unsent = wire.request is None and not any(isinstance(cause, httpx.HTTPError) for cause in causes)
        if unsent and _NO_KEY.search(text):
            return Failure(Kind.FATAL, self.connection.missing_key_advice)
        failure = self.from_status(status if status in (400, 401, 402, 403, 404, 413, 429) else None, text)
        if failure.kind is Kind.REJECTED:
            return fatal("litellm cannot send this request", str(failure))
        return failure

    def from_response(self, wire: Wire, otherwise: str = "") -> Failure:
        return self.from_status(wire.status, _message(wire) or otherwise, wire.headers)

    def from_status(self, status: int | None, text: str, headers: Mapping[str, str] | None = None) -> Failure:
        failure = classify(status, f"HTTP {status}: {text[:20_000]}" if status else text[:20_000], headers)
        forbidden = status == 403 and failure.kind is Kind.NO_ACCESS and not failure.limit
        if self.connection.given_key == NO_KEY and (forbidden or BAD_KEY_ADVICE in str(failure)):
            failure = Failure(failure.kind, f"{self.connection.missing_key_advice} (HTTP {status}: {text})")
        failure.args = (self.secrets.hide_in_error(str(failure)),)
        return failure

    def inside(self, objects: list[dict[str, Any]]) -> Failure | None:
        """Return an error that came with status 200, as routers and streams send it."""
        if not (error := last(objects, object, "error", "choices.0.error", "response.error")):
            return None
        code = str(at(error, "code"))
        status = int(code) if re.fullmatch("[45][0-9][0-9]", code) else None
        failure = self.from_status(
            status, error if isinstance(error, str) else json.dumps(error, ensure_ascii=False)
        )
        if read_reply(objects).text:  # the model had begun, so the prompt was not refused
            failure.billed = True
            failure.kind = Kind.UNFINISHED if failure.kind in (*REFUSALS, Kind.TRANSIENT) else failure.kind
        return failure


def unwrapped(error: Exception) -> str:
    """Return an error's words without the names of the exceptions that litellm wrapped around them."""
    return _WRAPPING.sub("", str(error))


def _message(wire: Wire) -> str:
    """Return the server's own words, and then the rest of its error, which may hold codes and waits."""
    error = last(wire.objects(), object, "error")
    if not isinstance(at(error, "message"), str):
        return error if isinstance(error, str) else wire.text
    rest = {name: value for name, value in error.items() if value and name != "message"}
    return f"{error['message']} {json.dumps(rest, ensure_ascii=False) if rest else ''}"


def causes_of(error: BaseException | None) -> Iterator[BaseException]:
    for _ in range(20):  # chains can loop
        if error is None:
            return
        yield error
        error = error.__cause__ or error.__context__
