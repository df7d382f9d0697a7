"""Look a model up in litellm's table of windows and prices."""

import json
import re
import sys
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

# What providers add to a model's name: a file's ending, a tag, a date or revision, or an alias's word.
_SUFFIX = re.compile(r"(\.gguf|:[a-z]+|[-@_](20\d\d-?\d\d-?\d\d|\d\d-\d\d|\d{3,4}|v\d:\d|latest|preview))+$")


def table_entry(provider: str, model: str) -> dict[str, Any]:
    """Return what the table lists for a model, which is empty if it is not there.

    litellm's own `get_model_info` will not do: for some providers it asks a server, and for others it makes
    up a price.
    """
    # Scoring reads the table's file, because importing litellm takes seconds.
    table = getattr(sys.modules.get("litellm"), "model_cost", None) or _table_file()
    if entry := table.get(f"{provider}/{model}"):
        return dict(entry)
    entry = table.get(model or provider, {})
    listed = entry.get("litellm_provider", "")
    return dict(entry) if listed and (not model or provider in listed or listed in provider) else {}


def listed_window(name: str) -> int | None:
    """Return the window listed for a name such as `openai/gpt-6-luna` or `gpt-6-luna`."""
    provider, _, model = name.partition("/")
    window = table_entry(provider, model).get("max_input_tokens")
    return int(window) if isinstance(window, int | float) and window > 0 else None


@cache
def _table_file() -> Any:
    spec = find_spec("litellm")
    path = Path((spec and spec.origin) or "").parent / "model_prices_and_context_window_backup.json"
    return json.loads(path.read_bytes()) if path.is_file() else {}


@lru_cache(maxsize=256)
def model_key(name: str) -> str:
    """Return what all names of one model share, whatever their prefix, date, case or order of words."""
    parts = re.findall(r"[a-z]+|\d+", _SUFFIX.sub("", name.lower().rpartition("/")[2]))
    return "-".join([*sorted(filter(str.isalpha, parts)), *filter(str.isdigit, parts)])
