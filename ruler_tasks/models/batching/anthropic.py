"""Send requests as Anthropic's message batches."""

import json
import os
from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime
from typing import IO, Any

import httpx

from ..failures import Failure
from ..model import Reply, Request
from ..response_bodies import native_usage, read_reply
from .api import CLOCK_SKEW, BatchApi, Ended, parse_lines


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
                and datetime.fromisoformat(batch["created_at"]).timestamp() > since - CLOCK_SKEW
            ]

    def poll(self, batch_id: str) -> Ended | None:
        with self._failures():
            if self._batches("GET", f"/{batch_id}").json()["processing_status"] != "ended":
                return None
            lines = parse_lines(self._batches("GET", f"/{batch_id}/results").content)
            return Ended(
                {line["custom_id"]: self._result(line["result"]) for line in lines}, "not in the results"
            )

    def _result(self, result: Mapping[str, Any]) -> Reply | Failure:
        if result["type"] != "succeeded":
            text = json.dumps(result)
            return self.model.errors.from_status(400 if "invalid_request" in text else 503, text)
        message = result["message"]
        reply = read_reply([{**message, "choices": [{"message": message}]}])
        return replace(
            reply, usage=native_usage([{"type": "message", **message}], said_something=bool(reply.text))
        )

    def _batches(self, method: str, path: str, body: bytes | None = None) -> httpx.Response:
        connection, env = self.model.connection, os.environ
        base = (
            connection.arguments["api_base"] or env.get("ANTHROPIC_API_BASE") or env.get("ANTHROPIC_BASE_URL")
        )
        root = (base or "https://api.anthropic.com").rstrip("/").removesuffix("/messages").removesuffix("/v1")
        headers = {
            "x-api-key": connection.given_key or env.get("ANTHROPIC_API_KEY", ""),
            "anthropic-version": "2023-06-01",
            "content-type": "application/json",
        }
        return self._http(method, f"{root}/v1/messages/batches{path}", headers, body)
