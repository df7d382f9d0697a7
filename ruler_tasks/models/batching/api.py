"""Define what the runner needs of a batch API. Every method may raise `Failure`."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO, Any

import httpx

from ..failures import Failure, Kind
from ..hosted import HostedModel
from ..model import Reply, Request
from ..wire import http_client, listening

TIMEOUT = 900.0
# Our clock and the provider's may differ by this many seconds.
CLOCK_SKEW = 300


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
        """Upload the file where the provider wants one first, and return its id. This costs nothing."""
        return ""

    @abstractmethod
    def create(self, lines: IO[bytes], file_id: str) -> str:
        """Start the batch, and return its id."""

    @abstractmethod
    def find(self, file_id: str, requests: int, since: float) -> list[str]:
        """Return the batches that `create` may have started, newest first, for when its reply never came."""

    @abstractmethod
    def poll(self, batch_id: str) -> Ended | None: ...

    @contextmanager
    def _failures(self) -> Iterator[None]:
        with listening(self.model.options.api_base) as wire:
            try:
                yield
            except Failure:
                raise
            except Exception as error:
                raise self.model.errors.from_exception(error, wire) from None

    def _http(
        self, method: str, url: str, headers: dict[str, str], body: bytes | None = None
    ) -> httpx.Response:
        """Make one of the few calls that litellm lacks."""
        headers = headers | self.model.options.params.get("extra_headers", {})
        response = http_client().request(method, url, content=body, headers=headers, timeout=TIMEOUT)
        if not response.is_success:
            raise self.model.errors.from_status(response.status_code, response.text, response.headers)
        return response

    def _params(self, request: Request) -> dict[str, Any]:
        params = self.model.writer.translated(self.model.writer.parameters(request, self.model.temperature))
        params |= params.pop("extra_body", None) or {}
        return {name: value for name, value in params.items() if name not in ("stream", "max_retries")}


def parse_lines(content: bytes) -> list[dict[str, Any]]:
    try:
        return [json.loads(line) for line in content.splitlines() if line.strip()]
    except ValueError:
        raise Failure(Kind.TRANSIENT, "the batch's results arrived damaged") from None
