"""`diagnosis.json`: what was measured inside a model."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from ..util.errors import InputError
from ..util.files import parse_record, read_json, refuse_newer
from ..util.version import VERSION
from .kv_cache import KVCache

FORMAT = 1
DIAGNOSIS = "diagnosis.json"

Tokens = Annotated[int, Field(gt=0, le=1 << 31)]
Bytes = Annotated[int, Field(ge=0, lt=1 << 63)]
Amount = Annotated[float, Field(ge=0, lt=1e30)]


@dataclass(frozen=True, slots=True)
class Stretch:
    """The positions from `start` up to `end`."""

    start: Tokens
    end: Tokens
    perplexity: Amount


@dataclass(frozen=True, slots=True, kw_only=True)
class Attention:
    """Means over the rows at one length and depth, and over the query rows that predict the answer."""

    length: Tokens
    depth: Amount
    shares: list[list[Amount]] = field(repr=False)
    """By layer and head: the share of attention that falls on the evidence."""
    even_share: Amount
    """What it would be if attention were spread evenly."""
    answered: Amount
    """The share of rows in which each token of the answer was the model's first choice."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Footprint:
    length: Tokens
    prefill_seconds: Amount
    seconds_a_token: Amount
    """For each token written after the prompt."""
    cache_bytes: Bytes | None
    peak_bytes: Bytes | None
    """The most that tensors took at once while reading the prompt, weights aside. `None` is unknown."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Diagnosis:
    format_version: int = FORMAT
    package_version: str = VERSION
    model: str
    settings: dict[str, Any]
    kv_cache: KVCache
    weight_bytes: Bytes
    footprints: list[Footprint] = field(default_factory=list)
    attention: list[Attention] = field(default_factory=list)
    perplexity: list[Stretch] = field(default_factory=list)
    stopped: str | None = None
    """Why some of it is missing, if so."""


def is_diagnosis(path: Path) -> bool:
    data = read_json(path)
    return isinstance(data, dict) and "kv_cache" in data


def read_diagnosis(path: Path) -> Diagnosis:
    data = read_json(path)
    refuse_newer(data, FORMAT, path)
    diagnosis = parse_record(Diagnosis, data, str(path))
    shapes = {(len(cell.shares), len(layer)) for cell in diagnosis.attention for layer in cell.shares or [[]]}
    if len(shapes) > 1 or not all(map(all, shapes)):
        raise InputError(f"{path}: its attention is not one table of layers by heads; restore the file")
    return diagnosis
