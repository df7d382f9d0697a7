"""Define and read `diagnosis.json`, which holds what was measured inside a model."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from ..util.errors import InputError
from ..util.files import read_json, read_versioned
from ..util.version import VERSION
from .kv_cache import KVCache

FORMAT = 1
DIAGNOSIS = "diagnosis.json"

Tokens = Annotated[int, Field(gt=0, le=1 << 31)]
Bytes = Annotated[int, Field(ge=0, lt=1 << 63)]
Amount = Annotated[float, Field(ge=0, lt=1e30)]


@dataclass(frozen=True, slots=True)
class Stretch:
    """The perplexity over the positions from `start` up to `end`."""

    start: Tokens
    end: Tokens
    perplexity: Amount


@dataclass(frozen=True, slots=True, kw_only=True)
class Attention:
    """The mean attention at one length and depth, from the positions that predict the answer."""

    length: Tokens
    depth: Amount
    shares: list[list[Amount]] = field(repr=False)
    """The share of each head's attention that falls on the evidence, by layer and head."""
    even_share: Amount
    """The share that would fall on the evidence if attention were spread evenly."""
    answered: Amount
    """The share of rows in which each token of the answer was the model's first choice."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Footprint:
    """The time and the memory that a prompt of one length takes."""

    length: Tokens
    prefill_seconds: Amount
    seconds_a_token: Amount
    """The time for each token that is written after the prompt."""
    cache_bytes: Bytes | None
    peak_bytes: Bytes | None
    """The most that tensors took while reading the prompt, weights aside. `None` means unknown."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Diagnosis:
    """All that `diagnose` measured inside one model."""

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
    """Why some of the measurements are missing, if they are."""


def is_diagnosis(path: Path) -> bool:
    data = read_json(path)
    return isinstance(data, dict) and "kv_cache" in data


def read_diagnosis(path: Path) -> Diagnosis:
    diagnosis = read_versioned(Diagnosis, path, FORMAT)
    shapes = {(len(cell.shares), len(layer)) for cell in diagnosis.attention for layer in cell.shares or [[]]}
    if len(shapes) > 1 or not all(map(all, shapes)):
        raise InputError(f"{path}: its attention is not one table of layers by heads; restore the file")
    return diagnosis
