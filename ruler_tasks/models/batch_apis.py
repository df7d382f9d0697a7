"""The providers' batch APIs, behind one shape. Every method may raise `Failure`."""

import json
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from importlib import import_module
from typing import IO, Any

import httpx

from ..util.errors import InputError
from .bodies import in_openai_shape, read_reply
from .failures import Failure, Kind
from .hosted import HostedModel
from .model import Model, Reply, Request
from .request_bodies import TRANSPORT_PARAMS
from .wire import listening

_TIMEOUT = 900.0
_RESPONSES = "/v1/responses"
# Our clock and the provider's may differ by this many seconds.
_CLOCK_SKEW = 300


@dataclass(frozen=True, slots=True)
class Ended:
    """A batch that the provider has finished with, though perhaps not with every request in it."""

    results: dict[str, Reply | Failure]
    error: str = ""
    billed: bool = False
    """Whether requests with no result may have been charged."""


class BatchApi(ABC):
    max_requests: int
    max_bytes: int

    def __init__(self, model: HostedModel) -> None:
        self.model = model

    @abstractmethod
    def line(self, name: str, request: Request) -> dict[str, Any]: ...

    def upload(self, lines: IO[bytes]) -> str:
        """The id of the uploaded file, where the provider wants one first. This costs nothing."""
        return ""

    @abstractmethod
    def create(self, lines: IO[bytes], file_id: str) -> str:
        """Start the batch, and return its id."""

    @abstractmethod
    def find(self, file_id: str, requests: int, since: float) -> list[str]:
        """Batches that `create` may have started, newest first, for when its reply never came."""

    @abstractmethod
    def poll(self, batch_id: str) -> Ended | None: ...

    @contextmanager
    def _failures(self) -> Iterator[None]:
        with listening(self.model.options.api_base, latest=True) as wire:
            try:
                yield
            except Failure:
                raise
            except Exception as error:
                raise self.model.failure(error, wire) from None

    def _http(
        self, method: str, url: str, headers: dict[str, str], body: bytes | None = None
    ) -> httpx.Response:
        """For the few calls that litellm lacks."""
        headers = headers | self.model.options.params.get("extra_headers", {})
        response = httpx.request(method, url, content=body, headers=headers, timeout=_TIMEOUT)
        if not response.is_success:
            raise self.model.classify(response.status_code, response.text, response.headers)
        return response

    def _params(self, request: Request) -> dict[str, Any]:
        params = self.model.writer.translated(self.model.writer.parameters(request, self.model.temperature))
        params |= params.pop("extra_body", None) or {}
        return {name: value for name, value in params.items() if name not in ("stream", "max_retries")}


class OpenAiBatches(BatchApi):
    """Through litellm, for OpenAI and the providers that copy its files and batches."""

    max_requests = 50_000
    max_bytes = 190_000_000

    def line(self, name: str, request: Request) -> dict[str, Any]:
        body = {
            "model": self.model.model,
            "messages": self.model.writer.messages(request),
            **self._params(request),
        }
        if self._url == _RESPONSES:
            body = self._as_response(body)
        return {"custom_id": name, "method": "POST", "url": self._url, "body": body}

    @property
    def _url(self) -> str:
        return _RESPONSES if self.model.writer.entry.get("mode") == "responses" else "/v1/chat/completions"

    def _as_response(self, body: dict[str, Any]) -> dict[str, Any]:
        """For a model that has no chat endpoint. In direct requests litellm does the same."""
        bridge = import_module("litellm.completion_extras.litellm_responses_transformation.transformation")
        convert = (
            bridge.LiteLLMResponsesTransformationHandler().convert_chat_completion_messages_to_responses_api
        )
        turns, system = convert(body.pop("messages"))
        limit = body.pop("max_completion_tokens", None) or body.pop("max_tokens")
        effort = body.pop("reasoning_effort", None)
        extra = {"instructions": system, "reasoning": effort and {"effort": effort}}
        return body | {"input": turns, "max_output_tokens": limit} | {k: v for k, v in extra.items() if v}

    def upload(self, lines: IO[bytes]) -> str:
        return str(
            self._call("create_file", file=("rows.jsonl", lines, "application/jsonl"), purpose="batch").id
        )

    def create(self, lines: IO[bytes], file_id: str) -> str:
        batch = self._call("create_batch", completion_window="24h", endpoint=self._url, input_file_id=file_id)
        return str(batch.id)

    def find(self, file_id: str, requests: int, since: float) -> list[str]:
        after = None
        while True:
            page = self._call("list_batches", limit=100, after=after)
            for batch in page.data:
                if batch.input_file_id == file_id:
                    return [batch.id]
            if not page.data or not page.has_more or page.data[-1].created_at < since - _CLOCK_SKEW:
                return []
            after = page.data[-1].id

    def poll(self, batch_id: str) -> Ended | None:
        batch = self._call("retrieve_batch", batch_id=batch_id)
        if batch.status not in ("completed", "failed", "expired", "cancelled"):
            return None
        results: dict[str, Reply | Failure] = {}
        for file_id in filter(None, (batch.output_file_id, batch.error_file_id)):
            content = self._call("file_content", file_id=file_id).content
            with self._failures():
                results |= {line["custom_id"]: self._result(line) for line in _parse_lines(content)}
        errors = (batch.errors and batch.errors.data) or []
        reason = f"{errors[0].code}: {errors[0].message}" if errors else f"the batch is {batch.status}"
        return Ended(results, self.model.secrets.hide_in_error(reason))

    def _result(self, line: Mapping[str, Any]) -> Reply | Failure:
        response = line.get("response") or {}
        if response.get("status_code") != 200:
            # 503: a request that expired in the queue was not run, and is not charged.
            return self.model.classify(
                response.get("status_code") or 503, json.dumps(line.get("error") or response)
            )
        objects = [response.get("body") or {}]
        if not in_openai_shape(objects):
            return self.model.error_inside(objects) or Failure(
                Kind.TRANSIENT, "the reply is empty", billed=True
            )
        return self.model.error_inside(objects) or read_reply(objects)

    def _call(self, function: str, **arguments: Any) -> Any:
        passed = {
            name: value for name, value in self.model.options.params.items() if name in TRANSPORT_PARAMS
        }
        fixed = {"custom_llm_provider": self.model.provider, "timeout": _TIMEOUT}
        with self._failures():
            return getattr(self.model.litellm, function)(**passed | self.model.connection | fixed | arguments)


class GeminiBatches(OpenAiBatches):
    """Gemini takes files in OpenAI's shape, and litellm does all but list its batches."""

    def find(self, file_id: str, requests: int, since: float) -> list[str]:
        key = (
            self.model.connection["api_key"]
            or os.environ.get("GOOGLE_API_KEY")
            or os.environ.get("GEMINI_API_KEY")
        )
        url = f"{self._root}/v1beta/batches?pageSize=100"
        with self._failures():
            listed = self._http("GET", url, {"x-goog-api-key": key or ""}).json().get("operations", [])
            # litellm names each batch after its file.
            name = f"litellm-{file_id.rpartition('/')[2]}"
            return [
                item["name"].rpartition("/")[2]
                for item in listed
                if item["metadata"].get("displayName") == name
            ]

    @property
    def _root(self) -> str:
        base = self.model.connection["api_base"] or os.environ.get("GEMINI_API_BASE")
        return (base or "https://generativelanguage.googleapis.com").rstrip("/").removesuffix("/v1beta")

    def _params(self, request: Request) -> dict[str, Any]:
        params = self.model.writer.parameters(request, self.model.temperature)
        return {name: value for name, value in params.items() if name not in TRANSPORT_PARAMS}

    def _result(self, line: Mapping[str, Any]) -> Reply | Failure:
        return super()._result(_snake_case(line))

    def _call(self, function: str, **arguments: Any) -> Any:
        named = {"model": f"gemini/{self.model.model}"} if function.endswith("_batch") else {}
        return super()._call(function, **arguments, **named, api_base=self._root)


class AnthropicBatches(BatchApi):
    """litellm words the requests, but cannot create Anthropic's batches, so these few calls are direct."""

    max_requests = 100_000
    max_bytes = 240_000_000

    def line(self, name: str, request: Request) -> dict[str, Any]:
        model = self.model
        params = model.litellm.AnthropicConfig().transform_request(
            model.model, model.writer.messages(request), self._params(request), litellm_params={}, headers={}
        )
        return {"custom_id": name, "params": params}

    def create(self, lines: IO[bytes], file_id: str) -> str:
        body = b'{"requests": [%b]}' % b",".join(lines)
        with self._failures():
            return str(self._batches("POST", "", body).json()["id"])

    def find(self, file_id: str, requests: int, since: float) -> list[str]:
        # These batches carry no label, so size and time must do. A wrong guess has none of our names in it.
        with self._failures():
            return [
                batch["id"]
                for batch in self._batches("GET", "?limit=1000").json()["data"]
                if sum(batch["request_counts"].values()) == requests
                and datetime.fromisoformat(batch["created_at"]).timestamp() > since - _CLOCK_SKEW
            ]

    def poll(self, batch_id: str) -> Ended | None:
        with self._failures():
            if self._batches("GET", f"/{batch_id}").json()["processing_status"] != "ended":
                return None
            lines = _parse_lines(self._batches("GET", f"/{batch_id}/results").content)
            return Ended(
                {line["custom_id"]: self._result(line["result"]) for line in lines}, "not in the results"
            )

    def _result(self, result: Mapping[str, Any]) -> Reply | Failure:
        if result["type"] != "succeeded":
            text = json.dumps(result)
            return self.model.classify(400 if "invalid_request" in text else 503, text)
        message = result["message"]
        usage = message["usage"]
        # Unlike OpenAI, it leaves the cache out of its count of the input.
        prompt = sum(usage.get(f"{part}input_tokens") or 0 for part in ("", "cache_read_", "cache_creation_"))
        choice = {"message": message, "finish_reason": message.get("stop_reason")}
        return read_reply([{**message, "choices": [choice], "usage": usage | {"prompt_tokens": prompt}}])

    def _batches(self, method: str, path: str, body: bytes | None = None) -> httpx.Response:
        connection, env = self.model.connection, os.environ
        base = connection["api_base"] or env.get("ANTHROPIC_API_BASE") or env.get("ANTHROPIC_BASE_URL")
        root = (base or "https://api.anthropic.com").rstrip("/").removesuffix("/messages").removesuffix("/v1")
        headers = {
            "x-api-key": connection["api_key"] or env.get("ANTHROPIC_API_KEY", ""),
            "anthropic-version": "2023-06-01",
            "content-type": "application/json",
        }
        return self._http(method, f"{root}/v1/messages/batches{path}", headers, body)


_APIS: dict[str, type[BatchApi]] = {
    "openai": OpenAiBatches,
    "azure": OpenAiBatches,
    "litellm_proxy": OpenAiBatches,
    "gemini": GeminiBatches,
    "anthropic": AnthropicBatches,
}


def batch_api(model: Model) -> BatchApi:
    if not isinstance(model, HostedModel) or model.provider not in _APIS:
        raise InputError(f"--batch works with {', '.join(_APIS)}, not with {model.name}: drop it")
    return _APIS[model.provider](model)


def _parse_lines(content: bytes) -> list[dict[str, Any]]:
    try:
        return [json.loads(line) for line in content.splitlines() if line.strip()]
    except ValueError:
        raise Failure(Kind.TRANSIENT, "the batch's results arrived damaged") from None


def _snake_case(value: Any) -> Any:
    if isinstance(value, list):
        return [_snake_case(item) for item in value]
    if isinstance(value, Mapping):
        return {re.sub("([A-Z])", r"_\1", name).lower(): _snake_case(item) for name, item in value.items()}
    return value
