"""Send requests as OpenAI's batches, or as Gemini's, which take the same files."""

import json
import os
import re
from collections.abc import Mapping
from dataclasses import replace
from operator import attrgetter
from typing import IO, Any, cast

from ..failures import Failure, Kind
from ..model import Reply, Request
from ..request_bodies import TRANSPORT_PARAMS, as_response_input
from ..response_bodies import in_openai_shape, read_logprobs, read_reply
from ..wire import http_client, http_handler
from .api import CLOCK_SKEW, TIMEOUT, BatchApi, Ended, parse_lines

_RESPONSES = "/v1/responses"
_SDK_CALLS = {
    "create_file": "files.create",
    "file_content": "files.content",
    "create_batch": "batches.create",
    "list_batches": "batches.list",
    "retrieve_batch": "batches.retrieve",
}


class OpenAiBatches(BatchApi):
    """Batches through litellm, for OpenAI and the providers that copy its files and batches."""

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
        """Reword a chat for a model that has no chat endpoint, as litellm does in direct requests."""
        turns = as_response_input(body.pop("messages"))
        limit = body.pop("max_completion_tokens", None) or body.pop("max_tokens")
        effort = body.pop("reasoning_effort", None)
        return (
            body
            | turns
            | {"max_output_tokens": limit}
            | ({"reasoning": {"effort": effort}} if effort else {})
        )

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
            if not page.data or not page.has_more or page.data[-1].created_at < since - CLOCK_SKEW:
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
                results |= {line["custom_id"]: self._result(line) for line in parse_lines(content)}
        errors = (batch.errors and batch.errors.data) or []
        reason = f"{errors[0].code}: {errors[0].message}" if errors else f"the batch is {batch.status}"
        return Ended(results, self.model.secrets.hide_in_error(reason))

    def _result(self, line: Mapping[str, Any]) -> Reply | Failure:
        response = line.get("response") or {}
        if response.get("status_code") != 200:
            # 503: a request that expired in the queue was not run, and is not charged.
            return self.model.errors.from_status(
                response.get("status_code") or 503, json.dumps(line.get("error") or response)
            )
        objects = [response.get("body") or {}]
        if failure := self.model.errors.inside(objects):
            return failure
        if not in_openai_shape(objects):
            return Failure(Kind.TRANSIENT, "the reply is empty", billed=True)
        return replace(read_reply(objects), logprobs=read_logprobs(objects))

    def _call(self, function: str, **arguments: Any) -> Any:
        passed = {
            name: value for name, value in self.model.options.params.items() if name in TRANSPORT_PARAMS
        }
        fixed = {
            "custom_llm_provider": self.model.provider,
            "timeout": TIMEOUT,
            **self.model.connection.arguments,
        }
        with self._failures():
            return getattr(self.model.litellm, function)(**passed | fixed | arguments)


class SdkBatches(OpenAiBatches):
    """For OpenAI itself litellm only passes each call to the SDK, and takes no client of ours for it."""

    def _call(self, function: str, **arguments: Any) -> Any:
        from openai import OpenAI

        connection, params = self.model.connection, self.model.options.params
        key = connection.given_key or os.environ.get(connection.key_variable) or self.model.litellm.api_key
        with self._failures():
            client = OpenAI(
                api_key=key,
                base_url=connection.given_base and connection.given_base.partition("?")[0],
                organization=params.get("organization"),
                default_headers={**params.get("headers", {}), **params.get("extra_headers", {})},
                timeout=TIMEOUT,
                max_retries=0,
                http_client=cast(Any, http_client()),
            )
            given = {name: value for name, value in arguments.items() if value is not None}
            return attrgetter(_SDK_CALLS[function])(client)(**given)


class GeminiBatches(OpenAiBatches):
    """Gemini takes files in OpenAI's shape, and litellm does all but list its batches."""

    def find(self, file_id: str, requests: int, since: float) -> list[str]:
        env = os.environ
        key = self.model.connection.given_key or env.get("GOOGLE_API_KEY") or env.get("GEMINI_API_KEY")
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
        base = self.model.connection.arguments["api_base"] or os.environ.get("GEMINI_API_BASE")
        return (base or "https://generativelanguage.googleapis.com").rstrip("/").removesuffix("/v1beta")

    def _params(self, request: Request) -> dict[str, Any]:
        params = self.model.writer.parameters(request, self.model.temperature)
        return {name: value for name, value in params.items() if name not in TRANSPORT_PARAMS}

    def _result(self, line: Mapping[str, Any]) -> Reply | Failure:
        return super()._result(_snake_case(line))

    def _call(self, function: str, **arguments: Any) -> Any:
        named = {"model": f"gemini/{self.model.model}"} if function.endswith("_batch") else {}
        return super()._call(function, **arguments, **named, api_base=self._root, client=http_handler())


def _snake_case(value: Any) -> Any:
    if isinstance(value, list):
        return [_snake_case(item) for item in value]
    if isinstance(value, Mapping):
        return {re.sub("([A-Z])", r"_\1", name).lower(): _snake_case(item) for name, item in value.items()}
    return value
