"""Pick a task's haystack, and keep the last few: they are built once and cut many times."""

from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Any, TypeGuard, TypeVar, cast

from ..settings import Settings
from .haystack import Haystack, HaystackSpec
from .noise import noise
from .notes import notes
from .own_text import own_text

T = TypeVar("T")

_BUILT_IN = {"noise": noise, "notes": notes}

_KEPT_TOKENS = 4 * 1024**2  # about 25 MB
_kept: dict[Hashable, tuple[int, Any]] = {}


def choose_haystack(
    default: str | Callable[[HaystackSpec], Haystack], spec: HaystackSpec, settings: Settings
) -> Haystack:
    if not isinstance(default, str):
        return cached(
            (default, spec, *map(_stamp, (spec.qa_source or "").split(","))), spec.size, lambda: default(spec)
        )
    name = settings.haystack or default
    plain = HaystackSpec(spec.tokenizer, spec.seed, spec.size, language=spec.language)
    if name in _BUILT_IN:
        return cached((name, plain), spec.size, lambda: _BUILT_IN[name](plain))
    how = name, settings.repeat_haystack, haystack_version(settings)
    return cached((plain, *how, _stamp(name)), spec.size, lambda: own_text(plain, *how))


def is_own_text(haystack: str | None) -> TypeGuard[str]:
    """Whether this value of `--haystack` names the user's text, and not one of ours."""
    return bool(haystack) and haystack not in _BUILT_IN


def haystack_version(settings: Settings) -> int:
    """Version 1 cut all text as prose. The built-in haystacks have no other."""
    if not is_own_text(settings.haystack):
        return 1
    return settings.haystack_version or (1 if settings.lookalikes == 0 else 2)


def cached(key: Hashable, size: int, make: Callable[[], T]) -> T:
    if key not in _kept:
        # Make room first, so that two large haystacks are never in memory together.
        while _kept and size + sum(kept for kept, _ in _kept.values()) > _KEPT_TOKENS:
            del _kept[next(iter(_kept))]
        _kept[key] = size, make()
    return cast(T, _kept[key][1])


def _stamp(source: str | None) -> Hashable:
    """Changes when the user's files do, as they may between two calls in a notebook."""
    if not source or source.startswith("hf:"):
        return None
    root = Path(source).expanduser().absolute()
    files = sorted(root.rglob("*")) if root.is_dir() else [root]
    return tuple((file, file.stat().st_mtime_ns, file.stat().st_size) for file in files if file.is_file())
