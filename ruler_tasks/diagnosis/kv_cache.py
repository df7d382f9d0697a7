"""Estimate the size of a model's KV cache from its config.json. Neither torch nor the weights are needed."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..generators.tokenizer import hub_file
from ..models.local import window_of
from ..util.errors import InputError
from ..util.files import StrPath, read_json

_BYTES = {"float32": 4, "float16": 2, "bfloat16": 2}
_MAX_SIZE = 1 << 31


@dataclass(frozen=True, slots=True, kw_only=True)
class KVCache:
    """The shape of a model's cache of keys and values, from which its size follows."""

    layers: int
    kv_heads: int
    head_size: int
    value_bytes: float
    """The bytes that one number in the cache takes."""
    window: int | None = None
    notes: list[str] = field(default_factory=list)
    """Sentences on where the model departs from the formula."""

    def __post_init__(self) -> None:
        sizes = self.layers, self.kv_heads, self.head_size, self.window or 1
        if not all(0 < size < _MAX_SIZE for size in sizes):
            raise InputError("the sizes of a KV cache must be above 0, and within reason")
        if not 0.125 <= self.value_bytes <= 8:
            raise InputError("--kv-bytes is the size of one number, from 0.125 to 8: 2 for 16 bits, 1 for 8")

    def bytes_at(self, tokens: int) -> int:
        """Return the cache's size: a key and a value for each token, in each KV head of each layer."""
        return math.ceil(2 * self.layers * self.kv_heads * self.head_size * tokens * self.value_bytes)


def estimate_kv_cache(model: StrPath, *, value_bytes: float | None = None) -> KVCache:
    """Return the shape of the KV cache of a Hugging Face name, a model's folder or a config.json.

    `value_bytes` is the size of one number, which is by default that of the config's own type.
    """
    path = _config_path(str(model).removeprefix("local/"))
    outer = read_json(path)
    if not isinstance(outer, dict):
        raise InputError(f"{path} is not a model's config: give its config.json")
    inner = outer.get("text_config")  # where a model that also takes images keeps its language model
    return from_config(outer | inner if isinstance(inner, dict) else outer, str(path), value_bytes)


def from_config(config: dict[str, Any], where: str, value_bytes: float | None) -> KVCache:
    """Read the cache's shape from a config, under any of the names that architectures give its sizes."""

    def size(*names: str) -> int | None:
        name = next((name for name in names if config.get(name) is not None), None)
        if name and not (type(config[name]) is int and 0 < config[name] < _MAX_SIZE):
            raise InputError(f"{where}: {name} should be one whole number above 0; correct it")
        return int(config[name]) if name else None

    def needed(*names: str) -> int:
        if value := size(*names):
            return value
        raise InputError(f"{where} has no {names[0]}: give the whole config.json of a transformer")

    layers = needed("num_hidden_layers", "n_layer", "n_layers", "num_layers")
    heads = needed("num_attention_heads", "n_head", "n_heads", "num_heads")
    one_for_all = config.get("multi_query") and not config.get("new_decoder_architecture")
    kv_names = ("num_key_value_heads", "num_kv_heads", "n_head_kv", "multi_query_group_num")
    dtype = str(config.get("dtype") or config.get("torch_dtype"))
    notes = list(_caveats(config))
    if not value_bytes and dtype not in _BYTES:
        notes.insert(0, "The config names no usual type, so 16 bits are assumed.")
    return KVCache(
        layers=layers,
        kv_heads=1 if one_for_all else size(*kv_names) or heads,
        head_size=size("head_dim", "kv_channels")
        or max(needed("hidden_size", "n_embd", "d_model") // heads, 1),
        value_bytes=_BYTES.get(dtype, 2) if value_bytes is None else value_bytes,
        window=window_of(config),
        notes=notes,
    )


def _caveats(config: dict[str, Any]) -> Iterator[str]:
    kinds = config.get("layer_types")
    if isinstance(kinds, list):
        if others := sum(kind != "full_attention" for kind in kinds):
            yield f"{others} of its layers keep only part of the context, so the real cache can be smaller."
    elif config.get("sliding_window") and config.get("use_sliding_window") is not False:
        yield "It has a sliding window, so the real cache can be smaller."
    if config.get("kv_lora_rank"):
        yield "It has latent attention, which the formula leaves out: servers keep a far smaller cache."


def _config_path(source: str) -> Path:
    path = Path(source).expanduser()
    if path.is_dir():
        return path / "config.json"
    if path.is_file() or source.lower().endswith(".json") or source.startswith((".", "/", "~")):
        return path
    return hub_file(source, "config.json")
