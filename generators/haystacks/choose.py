"""Pick a task's haystack, and keep the last few: they are built once and cut many times."""

from collections.abc import Callable, Hashable
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeGuard, TypeVar, cast

from ..settings import PROSE, Settings
from ..task import Task
from .haystack import Haystack, HaystackSpec
from .notes import noise, notes
from .own_text import Kind, detect_kind, formed_text, own_text
from .questions import has_own_questions

T = TypeVar("T")

_BUILT_IN = {"noise": noise, "notes": notes}

_LONGEST_TURN = 40_000  # characters
_KEPT_TOKENS = 4 * 1024**2  # about 25 MB
_kept: dict[Hashable, tuple[int, Any]] = {}


def choose_haystack(task: Task, spec: HaystackSpec, settings: Settings, length: int) -> Haystack:
    make = task.haystack
    if isinstance(make, str):
        return _named(settings.haystack or make, spec, settings, length)
    if uses_haystack(task, settings):
        padding = _named(str(settings.haystack), spec, settings, length)
        spec = replace(spec, padding=padding, padding_source=settings.haystack)
    spec = replace(spec, repeat=settings.repeat_haystack)
    return cached(
        (make, spec, *map(_stamp, (spec.qa_source or "").split(","))), spec.size, lambda: make(spec)
    )


def _named(name: str, spec: HaystackSpec, settings: Settings, length: int) -> Haystack:
    plain = HaystackSpec(spec.tokenizer, spec.seed, spec.size, language=spec.language, training=spec.training)
    if name in _BUILT_IN:
        return cached((name, plain), spec.size, lambda: _BUILT_IN[name](plain))
    if (kind := haystack_kind(settings).name) == PROSE:
        how = name, settings.repeat_haystack, min(2, haystack_version(settings))
        return cached((plain, *how, _stamp(name)), spec.size, lambda: own_text(plain, *how))
    # One turn, record or line must not fill a short context.
    longest = min(max(400, length // 3), _LONGEST_TURN) if kind != "code" else 0
    formed = name, kind, settings.repeat_haystack, longest
    return cached((plain, *formed, _stamp(name)), spec.size, lambda: formed_text(plain, *formed))


def uses_haystack(task: Task, settings: Settings) -> bool:
    """Say whether `--haystack` is given, and applies to this task."""
    own_questions = task.pads_own_questions and has_own_questions(settings.qa_source)
    return bool(settings.haystack) and (task.takes_haystack or own_questions)


def is_conversation(task: Task, settings: Settings) -> bool:
    return task.conversation or (uses_haystack(task, settings) and haystack_kind(settings).name == "chat")


def is_own_text(haystack: str | None) -> TypeGuard[str]:
    """Say whether this value of `--haystack` names the user's text, and not one of ours."""
    return bool(haystack) and haystack not in _BUILT_IN


def haystack_version(settings: Settings) -> int:
    """Return how the user's text is cut: 1 as prose, 2 with whole lines, 3 with facts in its form.

    The built-in haystacks have only version 1.
    """
    if not is_own_text(settings.haystack):
        return 1
    return settings.haystack_version or (1 if settings.lookalikes == 0 and not settings.haystack_kind else 3)


def haystack_kind(settings: Settings) -> Kind:
    if haystack_version(settings) < 3 or settings.haystack_kind:
        return Kind(settings.haystack_kind or PROSE)
    source = str(settings.haystack)
    return cached(("kind", source, _stamp(source)), 0, lambda: detect_kind(source))


def cached(key: Hashable, size: int, make: Callable[[], T]) -> T:
    """Return what `make` makes, and keep it while the kept things have no more than `_KEPT_TOKENS` in all."""
    if key not in _kept:
        # Make room first, so that two large haystacks are never in memory together.
        while _kept and size + sum(kept for kept, _ in _kept.values()) > _KEPT_TOKENS:
            del _kept[next(iter(_kept))]
        _kept[key] = size, make()
    return cast(T, _kept[key][1])


def _stamp(source: str | None) -> Hashable:
    """Return a value that changes when the user's files do, as they may between two calls in a notebook."""
    if not source or source.startswith("hf:"):
        return None
    root = Path(source).expanduser().absolute()
    files = sorted(root.rglob("*")) if root.is_dir() else [root]
    return tuple((file, file.stat().st_mtime_ns, file.stat().st_size) for file in files if file.is_file())
