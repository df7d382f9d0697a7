"""Models behind an API, through litellm. Retries are ours: litellm's own are switched off."""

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
from .catalogue import allow_connections, import_litellm, look_up, split_name, takes_temperature, warm_up
from .failures import Failure, Kind, classify, fatal
from .model import Model, Reply, Request
from .prices import Usage
from .secrets import public_url

log = logging.getLogger(__name__)

CONNECT_TIMEOUT = 5.0
# Parameters that say how to reach the model, and are no part of a request's body.
TRANSPORT_PARAMS = ("api_key", "api_version", "extra_headers", "headers", "organization")
_WRAPPING = re.compile(r"^(?:litellm\.\w+: |\w+Error: |\w+Exception\b\W*(?:\w+Error\W+)?)+")
_NEVER_CONNECTED = ("ConnectError", "ConnectTimeout", "ConnectionRefusedError", "ProxyError", "gaierror")


class HostedModel(Model):
    remote = True

    def __init__(self, name: str, options: RunOptions) -> None:
        self.litellm = import_litellm()
        self.provider, self.model = split_name(name, options.api_base)
        info = look_up(self.provider, self.model)
        if options.params.get("service_tier") not in (None, "auto", "default", "flex"):
            info = replace(
                info, price=None, batch_price=None
            )  # dearer than the usual price, which would not cap it
        super().__init__(name, options, info)
        # Makers of reasoning models advise against temperature 0, or refuse it.
        thinks = self.info.thinks or self.thinking_tokens or options.reasoning_effort
        if self.temperature is None and not thinks and "thinking" not in options.params:
            takes = takes_temperature(self.provider, self.model) and not self._refusal({"temperature": 0})
            self.temperature = 0.0 if takes else None
        if refusal := self._refusal(self.sampling):
            raise InputError(f"{name} does not take these settings: {refusal}")

    def change(self, **options: Any) -> None:
        super().change(**options)
        if self.thinking_tokens and self.options.temperature is None:
            self.temperature = None

    def prepare(self) -> None:
        name = self.options.api_key_env
        if name and not os.environ.get(name):
            raise InputError("--api-key-env must name an environment variable that is set, not hold the key")
        warm_up()
        allow_connections(self.concurrency)

    @property
    def connection(self) -> dict[str, Any]:
        """The arguments that say where the model is."""
        options = self.options
        key = options.params.get("api_key") or os.environ.get(options.api_key_env or "", "").strip()
        own_server = options.api_base and self.provider == "openai"
        if own_server and not key and not os.environ.get("OPENAI_API_KEY"):
            key = "none"  # the client insists on a key, and one's own server needs none
        return {"api_base": options.api_base, "api_key": key or None, "max_retries": 0, "num_retries": 0}

    @property
    def sampling(self) -> dict[str, Any]:
        chosen = {"temperature": self.temperature, "reasoning_effort": self.options.reasoning_effort}
        sampling: dict[str, Any] = {name: value for name, value in chosen.items() if value is not None}
        if self.options.reasoning_effort and self.provider == "openai" and self.info.window is None:
            sampling["allowed_openai_params"] = ["reasoning_effort"]  # only the server can know
        return sampling | dict(self.options.params)

    def translated(self, params: Mapping[str, Any]) -> dict[str, Any]:
        """OpenAI-style parameters as litellm will word them for this provider."""
        asked = {name: value for name, value in params.items() if name not in TRANSPORT_PARAMS}
        asked |= {"model": self.model, "custom_llm_provider": self.provider, "drop_params": False}
        return dict(self.litellm.utils.get_optional_params(**asked))

    def writes_cache(self, request: Request) -> bool:
        # Only Claude needs to be told what to cache. Others do it unasked, and some charge for that.
        return bool(request.prompt.shared) or "claude" not in self.model

    def messages(self, request: Request) -> list[dict[str, Any]]:
        prompt = request.prompt
        messages: list[dict[str, Any]] = list(prompt.messages)
        if prompt.shared and "claude" in self.model:
            messages[1 if prompt.system else 0]["content"] = [
                {
                    "type": "text",
                    "text": prompt.user[: prompt.shared],
                    "cache_control": {"type": "ephemeral"},
                },
                {"type": "text", "text": prompt.user[prompt.shared :]},
            ]
        if prompt.prefill and self.provider in ("deepseek", "mistral"):
            messages[-1]["prefix"] = True
        return messages

    def ask(self, request: Request) -> Reply:
        sampling = self.sampling
        try:
            return self._ask(request, sampling)
        except Failure as failure:
            if failure.kind is not Kind.REJECTED:
                raise
            our_choice = "temperature" in sampling and self.options.temperature is None
            if our_choice and "temperature" in str(failure):
                if self.temperature is not None:
                    self.temperature = None
                    log.warning("warning: %s refuses temperature 0, so none is sent", self.name)
                return self.ask(request)
            if request.prompt.prefill and not self.options.completion:
                advice = "the server refuses a pre-filled reply: use --prefix user or --prefix none"
                raise fatal(advice, str(failure)) from None
            raise

    def _ask(self, request: Request, sampling: dict[str, Any]) -> Reply:
        started = time.monotonic()
        arguments = {
            "model": f"{self.provider}/{self.model}",
            "max_tokens": request.max_tokens,
            "timeout": httpx.Timeout(request.timeout, connect=CONNECT_TIMEOUT),
            "drop_params": False,  # a setting that is recorded was sent
            **sampling,
            **self.connection,
        }
        if self.options.stream:
            arguments |= {"stream": True, "stream_options": {"include_usage": True}}
        try:
            if self.options.completion:
                response = self.litellm.text_completion(prompt=request.prompt.text, **arguments)
            else:
                response = self.litellm.completion(messages=self.messages(request), **arguments)
            return (
                _read_stream(response, started) if self.options.stream else read_reply(response.model_dump())
            )
        except Failure:
            raise
        except Exception as error:
            raise self.failure(error) from None

    def failure(self, error: Exception) -> Failure:
        causes = list(_causes(error))
        raw = _WRAPPING.sub("", str(error)).partition("Traceback (most recent")[0]
        # litellm loses the text of an error that came inside a 200.
        raw = raw or str(getattr(causes[-1], "message", ""))
        if any(type(cause).__name__ in _NEVER_CONNECTED for cause in causes):
            where = public_url(self.options.api_base) if self.options.api_base else self.provider
            text = f"cannot reach {where}: check --api-base and that the server is up ({causes[-1]})"
            return Failure(Kind.UNREACHABLE, self.secrets.hide_in_error(text))
        # litellm makes up a status where there was none, so look for the real response.
        for cause in reversed(causes):
            library = type(cause).__module__.partition(".")[0]
            if library.startswith(("openai", "httpx")) and (response := getattr(cause, "response", None)):
                return self.classify(
                    response.status_code if response.is_error else None, raw, response.headers
                )
        status = getattr(error, "status_code", None)
        said = status if status in (400, 401, 402, 403, 404, 413, 429) else None
        return self.classify(said, raw, getattr(error, "litellm_response_headers", None))

    def classify(self, status: int | None, text: str, headers: Mapping[str, str] | None = None) -> Failure:
        failure = classify(status, f"HTTP {status}: {text}" if status else text, headers)
        failure.args = (self.secrets.hide_in_error(str(failure)),)
        return failure

    def _refusal(self, params: Mapping[str, Any]) -> str | None:
        try:
            self.translated(params)
        except (self.litellm.BadRequestError, ValueError, TypeError) as error:
            reason = re.split(r"\s*(?:To drop|Set `?litellm\.drop)", _WRAPPING.sub("", str(error)))[0]
            return self.secrets.hide_in_error(reason)
        return None


def read_reply(body: Mapping[str, Any]) -> Reply:
    """A chat or text completion in OpenAI's shape."""
    if not body.get("choices"):
        raise Failure(Kind.TRANSIENT, "the server's reply has no choices", billed=True)
    choice = body["choices"][0]
    message = choice.get("message") or {}
    return Reply(
        message.get("content") or choice.get("text") or "",
        cut_off=choice.get("finish_reason") == "length",
        filtered=choice.get("finish_reason") == "content_filter" or _refused(message),
        thought=_has_reasoning(message),
        usage=_read_usage(body.get("usage") or {}),
    )


def _read_stream(stream: Any, started: float) -> Reply:
    parts, first, finish, thought, usage = [], None, None, False, None
    for chunk in stream:
        body = chunk.model_dump()
        usage = body.get("usage") or usage
        for choice in body.get("choices") or []:
            delta = choice.get("delta") or {}
            parts.append(delta.get("content") or choice.get("text") or "")
            thought = thought or _has_reasoning(delta)
            finish = choice.get("finish_reason") or finish
            if first is None and (parts[-1] or thought):
                first = time.monotonic() - started
    # litellm ends every stream with "stop" and counts of its own, whether or not the server sent any.
    # Chat streams keep what really came; those of text completions hide it.
    if hasattr(stream, "received_finish_reason"):
        if not (stream.received_finish_reason or stream.intermittent_finish_reason):
            raise Failure(Kind.TRANSIENT, "the stream ended before the reply did", billed=True)
        if not any(getattr(getattr(chunk, "usage", None), "prompt_tokens", 0) for chunk in stream.chunks):
            usage = None
    reply = read_reply({"choices": [{"text": "".join(parts), "finish_reason": finish}], "usage": usage})
    return replace(reply, thought=thought, first_token_latency=first)


def _read_usage(usage: Mapping[str, Any]) -> Usage | None:
    details = usage.get("prompt_tokens_details") or {}
    cached = details.get("cached_tokens") or usage.get("cache_read_input_tokens")
    prompt, completion = usage.get("prompt_tokens") or 0, usage.get("completion_tokens") or 0
    if not prompt and not cached:  # litellm shows missing usage as 0
        return None
    reasoning = (usage.get("completion_tokens_details") or {}).get("reasoning_tokens")
    if reasoning and (reasoning > completion or usage.get("total_tokens") == prompt + completion + reasoning):
        completion += reasoning  # billed as output, but listed apart
    written = usage.get("cache_creation_input_tokens") or details.get("cache_write_tokens") or 0
    return Usage(prompt, completion, cached, written, reasoning)


def _has_reasoning(message: Mapping[str, Any]) -> bool:
    return any(message.get(name) for name in ("reasoning_content", "reasoning", "thinking_blocks"))


def _refused(message: Mapping[str, Any]) -> bool:
    return bool(message.get("refusal") or (message.get("provider_specific_fields") or {}).get("refusal"))


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    for _ in range(20):  # chains can loop
        if error is None:
            return
        yield error
        error = error.__cause__ or error.__context__
