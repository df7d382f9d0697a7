"""Keep a local model's KV cache from one request to the next, so that a shared context is read once."""

from os.path import commonprefix
from typing import Any


class PrefixCache:
    """It holds one context, which takes no more memory than answering did."""

    def __init__(self) -> None:
        self._ids: list[int] = []
        self._cache: Any = None

    def take(self, ids: list[int]) -> tuple[Any, int]:
        """A cache of the start of `ids` and how many tokens it holds, or `None` and 0."""
        cache, self._cache = self._cache, None
        # The last token is always read, since its output is the reply's first.
        shared = len(commonprefix([self._ids, ids[:-1]]))  # noqa: RUF071
        if cache is None or 2 * shared < len(ids):
            return None, 0
        cache.crop(shared - cache.get_seq_length())
        return cache, shared

    def keep(self, ids: list[int], cache: Any) -> None:
        from transformers.cache_utils import DynamicLayer

        # A sliding window or a recurrent state cannot be wound back to where the question began.
        layers = getattr(cache, "layers", None)
        if layers and all(type(layer) is DynamicLayer for layer in layers):
            self._ids, self._cache = ids[:-1], cache
