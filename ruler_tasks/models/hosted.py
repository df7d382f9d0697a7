"""Models behind an API, through litellm. Retries are ours: litellm's own are switched off."""

import json
import logging
import os
import re
import time
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import httpx

from ..options.table import RunOptions
from ..util.errors import InputError
from .bodies import at, in_openai_shape, last, provenance, read_reply
from .catalogue import allow_connections, import_litellm, look_up, split_name, warm_up, without_bookkeeping
from .failures import REFUSALS, Failure, Kind, classify, fatal
from .model import Model, Reply, Request, reply_tokens
from .quirks import ending_kind
from .request_bodies import TRANSPORT_PARAMS, RequestWriter
from .secrets import public_url
from .windows import published_window
from .wire import Wire, listening

log = logging.getLogger(__name__)

CONNECT_TIMEOUT = 5.0
_WRAPPING = re.compile(r"^(?:litellm\.\w+: |\w+Error: |\w+Exception\b\W*(?:\w+Error\W+)?)+")
_NEVER_CONNECTED = {"ConnectError", "ConnectTimeout", "ConnectionRefusedError", "ProxyError", "gaierror"}
_TIMED_OUT = {"ReadTimeout", "WriteTimeout", "APITimeoutError"}
# Where litellm sends these providers' requests by default: a variable, and then an address.
_USUAL_BASES = {
    "ollama": ("OLLAMA_API_BASE", "http://localhost:11434"),
    "ollama_chat": ("OLLAMA_API_BASE", "http://localhost:11434"),
    "openrouter": ("OPENROUTER_API_BASE", "https://openrouter.ai/api/v1"),
    "lm_studio": ("LM_STUDIO_API_BASE", None),
    "hosted_vllm": ("HOSTED_VLLM_API_BASE", None),
}


class HostedModel(Model):
    remote = True

    def __init__(self, name: str, options: RunOptions) -> None:
        self.litellm = import_litellm()
        self.options = options
        self.provider, self.model = split_name(name, options.api_base)
        self.writer = RequestWriter(self.provider, self.model, options)
        info = look_up(self.provider, self.model)
        if options.params.get("service_tier") not in (None, "auto", "default", "flex"):
            info = replace(info, price=None, batch_price=None)  # dearer than the usual price
        if not options.claimed and (info.window is None or self.provider in _USUAL_BASES):
            served = self._published_window()
            info = replace(info, window=served or info.window, served_window=served)
        super().__init__(name, options, info)
        # Makers of reasoning models advise against temperature 0, or refuse it.
        thinks = self.info.thinks or self.thinking_tokens or options.reasoning_effort
        if self.temperature is None and not thinks and "thinking" not in options.params:
            takes = self.writer.entry.get("supports_sampling_params") is not False
            self.temperature = 0.0 if takes and not self._refusal(0) else None
        if refusal := self._refusal(self.temperature):
            raise InputError(f"{name} does not take these settings: {refusal}")

    def change(self, **options: Any) -> None:
        super().change(**options)
        if options.get("thinking_tokens") and self.options.temperature is None:
            self.temperature = None

    def prepare(self) -> None:
        name = self.options.api_key_env
        if name and not os.environ.get(name):
            raise InputError("--api-key-env must name an environment variable that is set, not hold the key")
        warm_up()
        allow_connections(self.concurrency)

    @property
    def endpoint(self) -> str:
        base = self.options.api_base or os.environ.get(f"{self.provider.upper()}_API_BASE")
        base = base or os.environ.get(f"{self.provider.upper()}_BASE_URL")
        return public_url(base) if base else self.provider

    @property
    def connection(self) -> dict[str, Any]:
        """The arguments that say where the model is."""
        options = self.options
        key = options.params.get("api_key") or os.environ.get(options.api_key_env or "", "").strip()
        own_server = options.api_base and self.provider == "openai"
        if own_server and not key and not os.environ.get("OPENAI_API_KEY"):
            key = "none"  # the client insists on a key, and one's own server needs none
        # litellm reads the version from Azure's query. Any other is added on the wire.
        whole = not options.api_base or self.provider.startswith("azure")
        base = options.api_base if whole else str(options.api_base).partition("?")[0]
        return {"api_base": base, "api_key": key or None, "max_retries": 0, "num_retries": 0}

    def writes_cache(self, request: Request) -> bool:
        return bool(request.prompt.shared) or not self.writer.caches_only_marks

    def least_reply_limit(self, request: Request) -> int:
        return reply_tokens(request.row) + self.writer.least_thinking

    def thinking_budget(self) -> int:
        return self.writer.thinking_budget

    def ask(self, request: Request) -> Reply:
        temperature, learned = self.temperature, set(self.writer.refused)
        try:
            return self._ask(request, temperature)
        except Failure as failure:
            if failure.kind not in REFUSALS:
                raise
            if temperature is not None and self.options.temperature is None and "temperature" in str(failure):
                if self.temperature is not None:
                    self.temperature = None
                    log.warning("warning: %s refuses temperature 0, so none is sent", self.name)
            elif self.writer.learn(failure) == learned:
                raise
            return self.ask(request)

    def _ask(self, request: Request, temperature: float | None) -> Reply:
        started, first, stream = time.monotonic(), None, self.options.stream
        arguments = {
            "model": f"{self.provider}/{self.model}",
            "timeout": httpx.Timeout(request.timeout, connect=CONNECT_TIMEOUT),
            "drop_params": False,  # a setting that is recorded was sent
            **self.writer.parameters(request, temperature),
            **self.connection,
            **({"stream": True, "stream_options": {"include_usage": True}} if stream else {}),
        }
        converted: list[dict[str, Any]] = []
        with listening(self.options.api_base) as wire:
            try:
                if self.options.completion:
                    response = self.litellm.text_completion(prompt=request.prompt.text, **arguments)
                else:
                    messages = self.writer.messages(request)
                    arguments |= without_bookkeeping(self.model, messages, stream=stream)
                    response = self.litellm.completion(messages=messages, **arguments)
                for chunk in response if stream else [response]:
                    converted.append(chunk.model_dump())
                    if stream and first is None and _says_something(converted[-1]):
                        first = time.monotonic() - started
            except Exception as error:
                whole = wire.stream_ended if stream else wire.status == 200
                if not (whole and in_openai_shape(wire.objects())):
                    raise self.failure(error, wire) from None
                response = None  # the reply is whole and paid for, whatever litellm makes of it
        return replace(self._read(wire, converted, response), first_token_latency=first)

    def _read(self, wire: Wire, converted: list[dict[str, Any]], response: Any) -> Reply:
        """From the server's own words as far as we know its protocol, and else from litellm's conversion."""
        objects, stream = wire.objects(), self.options.stream
        if failure := self.error_inside(objects):
            raise failure
        own = in_openai_shape(objects)
        reply, said = read_reply(objects if own else converted), provenance(objects)
        if stream and not (said.get("ending") or wire.stream_ended or (not objects and _finished(response))):
            raise Failure(Kind.UNFINISHED, "the stream ended before the reply did", billed=True)
        if own:
            return reply
        if not in_openai_shape(converted):
            raise Failure(Kind.TRANSIENT, "the server's reply has no choices", billed=True)
        # litellm ends every stream with counts of its own, whether or not the server sent any.
        counted = not stream or any(
            getattr(chunk, "usage", None) for chunk in getattr(response, "chunks", [])
        )
        usage = replace(reply.usage, cost=None) if reply.usage and counted else None
        ending = said.get("ending") if objects else None
        ending = ending or last(converted, str, "choices.0.provider_specific_fields.native_finish_reason")
        if ending_kind(reply.ending) == "filter" and ending_kind(ending) is None:
            ending = reply.ending
        return replace(reply, **{"served_model": None, **said, "ending": ending or reply.ending}, usage=usage)

    def failure(self, error: Exception, wire: Wire) -> Failure:
        causes = list(_causes(error))
        names = {type(cause).__name__ for cause in causes}
        text = _WRAPPING.sub("", str(error)).partition("Traceback (most recent")[0]
        if wire.status is not None and wire.status >= 400:
            return self.classify(wire.status, _message(wire) or text, wire.headers)
        if names & _NEVER_CONNECTED:
            text = f"cannot reach {self.endpoint}: check --api-base and that the server is up ({causes[-1]})"
            return Failure(Kind.UNREACHABLE, self.secrets.hide_in_error(text))
        if names & _TIMED_OUT:
            return Failure(Kind.TIMED_OUT, "no reply in time: --timeout allows longer", billed=True)
        if failure := self.error_inside(wire.objects()):
            return failure
        if read_reply(wire.objects()).text:
            return Failure(Kind.UNFINISHED, self.secrets.hide_in_error(text), billed=True)
        # litellm makes up a status where there was none. It counts only if no request went by the wire.
        status = getattr(error, "status_code", None) if wire.request_size < 0 else None
        failure = self.classify(status if status in (400, 401, 402, 403, 404, 413, 429) else None, text)
        if failure.kind is Kind.REJECTED:
            return fatal("litellm cannot send this request", str(failure))
        return failure

    def classify(self, status: int | None, text: str, headers: Mapping[str, str] | None = None) -> Failure:
        failure = classify(status, f"HTTP {status}: {text[:20_000]}" if status else text[:20_000], headers)
        failure.args = (self.secrets.hide_in_error(str(failure)),)
        return failure

    def error_inside(self, objects: list[dict[str, Any]]) -> Failure | None:
        """Routers and streams have sent status 200 by the time that they know of an error."""
        if not (error := last(objects, object, "error", "choices.0.error", "response.error")):
            return None
        code = str(at(error, "code"))
        status = int(code) if re.fullmatch("[45][0-9][0-9]", code) else None
        failure = self.classify(
            status, error if isinstance(error, str) else json.dumps(error, ensure_ascii=False)
        )
        if read_reply(objects).text:  # the model had begun, so the prompt was not refused
            failure.billed = True
            failure.kind = Kind.UNFINISHED if failure.kind in (*REFUSALS, Kind.TRANSIENT) else failure.kind
        return failure

    def _refusal(self, temperature: float | None) -> str | None:
        try:
            self.writer.translated(self.writer.sampling(temperature))
        except (self.litellm.BadRequestError, ValueError, TypeError) as error:
            reason = re.split(r"\s*(?:To drop|Set `?litellm\.drop)", _WRAPPING.sub("", str(error)))[0]
            return self.secrets.hide_in_error(reason)
        return None

    def _published_window(self) -> int | None:
        variable, usual = _USUAL_BASES.get(self.provider, ("", None))
        if not (base := self.options.api_base or os.environ.get(variable) or usual):
            return None
        key = self.connection["api_key"] or os.environ.get(f"{self.provider.upper()}_API_KEY")
        given = [self.options.params.get(name) or {} for name in TRANSPORT_PARAMS if name.endswith("headers")]
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        headers |= {
            name: str(value) for own in given if isinstance(own, Mapping) for name, value in own.items()
        }
        return published_window(base, self.model, headers, ollama=self.provider.startswith("ollama"))


def _says_something(chunk: dict[str, Any]) -> bool:
    part = read_reply([chunk])
    return bool(part.text or part.thought)


def _finished(stream: Any) -> bool:
    """For a protocol that is not JSON on the wire."""
    return any(getattr(stream, f"{when}_finish_reason", None) for when in ("received", "intermittent"))


def _message(wire: Wire) -> str:
    """The server's own words first, and then the rest of its error, which may hold codes and waits."""
    error = last(wire.objects(), object, "error")
    if not isinstance(at(error, "message"), str):
        return error if isinstance(error, str) else wire.text
    rest = {name: value for name, value in error.items() if value and name != "message"}
    return f"{error['message']} {json.dumps(rest, ensure_ascii=False) if rest else ''}"


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    for _ in range(20):  # chains can loop
        if error is None:
            return
        yield error
        error = error.__cause__ or error.__context__
