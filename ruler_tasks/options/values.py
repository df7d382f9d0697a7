"""Read option values. Each reader takes a flag's text or a Python value, and may raise ValueError."""

import json
import math
import os
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Final
from urllib.parse import urlsplit

from ..util.errors import unknown_name
from ..util.lengths import DURATION, parse_length, parse_lengths, seconds_in
from ..util.textfiles import read_text

Reader = Callable[[Any], Any]

AUTO: Final = "auto"
MAX_QUESTIONS_PER_CONTEXT = 256
CODES = ("zh", "ja", "ko", "hi", "ar", "ru", "de", "fr", "es", "pt")
KINDS = ("prose", "code", "log", "records", "chat")


def number(low: float, high: float, kind: type = float) -> Reader:
    def read(value: Any) -> Any:
        parsed = value
        if isinstance(value, str):
            with suppress(ValueError):
                parsed = kind(value.strip().lstrip("$"))
        if isinstance(parsed, bool) or not isinstance(parsed, Integral if kind is int else Real):
            parsed = None
        if parsed is None or not low <= parsed <= high:
            what = "a whole number" if kind is int else "a number"
            raise ValueError(f"{str(value)[:40]!r} is not {what} from {low:,} to {high:,}")
        return int(parsed) if isinstance(parsed, Integral) else float(parsed)

    return read


def whole(low: int, high: int) -> Reader:
    return number(low, high, int)


def tokens(low: int = 1, high: int = 2**31, kind: type = int) -> Reader:
    """Return a reader for a number that may be written like a length, such as `128k`."""
    check = number(low, high, kind)
    return lambda value: check(parse_length(value) if isinstance(value, str) and value != "0" else value)


def cap(value: Any) -> Any:
    """Read dollars, or `none` as infinity. Python's `None` is an option that was not given."""
    if value == math.inf or str(value).strip().lower() == "none":
        return math.inf
    try:
        return number(0, 10**9)(value)
    except ValueError as error:
        raise ValueError(f"{error}, or none") from None


def auto_limit(questions: int | str) -> int | None:
    """Return the most questions that `auto` or `auto:N` allows, or `None` for anything else."""
    match = re.fullmatch(rf"{AUTO}(?::([1-9][0-9]?))?", str(questions))
    # More would save little: at a tenth of the price, 32 cached reads already cost three times the write.
    return int(match[1] or 32) if match else None


def questions(value: Any) -> Any:
    if isinstance(value, str) and auto_limit(value.strip().lower()):
        return value.strip().lower()
    try:
        return whole(1, MAX_QUESTIONS_PER_CONTEXT)(value)
    except ValueError as error:
        raise ValueError(f"{error}, or {AUTO}") from None


def language_code(name: str) -> str | None:
    """Return the code of a built-in language, given as `ja`, `JA` or `pt-BR`. Anything else is a path."""
    match = re.fullmatch(r"([a-z]{2})(?:[-_][a-z]{2,4})?", name.strip().lower())
    return match[1] if match and match[1] in (*CODES, "en") else None


def language(value: Any) -> str:
    """Return a built-in language's code, or a path."""
    return language_code(text(value)) or text(value)


def haystack_kind(value: Any) -> str | None:
    name = text(value).strip().lower()
    return None if name == AUTO else choice(*KINDS)(name[:-1] if name in ("logs", "chats") else name)


def duration(value: Any) -> Any:
    timed = isinstance(value, str) and re.fullmatch(DURATION, value.strip().lower())
    with suppress(ValueError):
        return number(0, 10**7)(seconds_in(value) if timed else value)
    raise ValueError(f"{str(value)[:40]!r} is not a span of time: write it like 90s, 10m or 8h")


def label(value: Any) -> str:
    """Read a run's label. It may name a folder, so an accent is spelt in one way however it was typed."""
    name = unicodedata.normalize("NFC", text(value).strip())
    letters = "".join("a" if unicodedata.category(sign).startswith("M") else sign for sign in name)
    if not re.fullmatch(r"\w(?:[\w .,()@+=-]{0,78}[\w)])?", letters):
        raise ValueError(
            f"{name[:40]!r} is not a label: use up to 80 letters, digits, spaces, dots and dashes"
        )
    return name


def share(value: Any) -> Any:
    with suppress(ValueError):
        if isinstance(value, str) and value.rstrip().endswith("%"):
            return round(number(0, 100)(value.rstrip("% ")) / 100, 12)
        return number(0, 1)(value)
    raise ValueError(f"{str(value)[:40]!r} is not a score from 0 to 1: write it like 0.85 or 85%")


def choice(*names: str) -> Reader:
    def read(value: Any) -> str:
        if (name := str(value).strip().lower()) not in names:
            raise unknown_name("choice", name[:40], names)
        return name

    return read


def switch(value: Any) -> bool:
    words = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
    if not isinstance(value, str):
        return bool(value)
    if value.lower() not in words:
        raise ValueError("write true or false")
    return words[value.lower()]


def text(value: Any) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int | float | os.PathLike):
        raise ValueError(f"it takes text, not a {type(value).__name__}")
    return os.fspath(value) if isinstance(value, os.PathLike) else str(value)


def text_or_file(value: Any) -> str:
    given = text(value)
    path = Path(os.path.expanduser(given))  # noqa: PTH111 (pathlib raises on text that is no path)
    return read_text(path).strip() if "{" not in given and os.path.isfile(path) else given  # noqa: PTH113


def unchanged(value: Any) -> Any:
    return value


def url(value: Any) -> str:
    with suppress(ValueError):
        parts = urlsplit(str(value))
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return str(value)
    raise ValueError("it is not a URL: write it like http://localhost:8000/v1")  # the value may hold a key


def lengths(value: Any) -> list[int] | None:
    return None if str(value).strip().lower() == "auto" else parse_lengths(value)


def percent(value: Any) -> float:
    return float(number(0, 100)(value.rstrip("% ") if isinstance(value, str) else value))


def depths(value: Any) -> tuple[float, ...]:
    return tuple(percent(str(part)) for part in _parts(value) if str(part).strip())


def counts(value: Any) -> list[int]:
    return [whole(1, 10**6)(part) for part in _parts(value)]


def _parts(value: Any) -> Iterable[Any]:
    return value.split(",") if isinstance(value, str) else value if isinstance(value, Iterable) else [value]


def shard(value: Any) -> tuple[int, int]:
    with suppress(ValueError, TypeError):
        index, count = map(whole(0, 1_000_000), value.split("/") if isinstance(value, str) else value)
        if index < count:
            return index, count
    raise ValueError(f"{str(value)[:40]!r} is not a shard: they count from 0, so write 0/4 to 3/4")


def params(value: Any) -> Mapping[str, Any]:
    """Read a mapping, or `NAME=VALUE` texts with values in JSON."""
    if isinstance(value, Mapping):
        return value
    by_name = {}
    for item in [value] if isinstance(value, str) else value:
        if not (match := re.fullmatch(r"([A-Za-z_][\w.-]*)=(.*)", item, re.DOTALL)):
            raise ValueError("it takes NAME=VALUE: write it like top_p=0.9 or vt.hops=8")
        try:
            by_name[match[1]] = json.loads(match[2])
        except (ValueError, RecursionError):
            if match[2].startswith(("{", "[")):
                raise ValueError(f"the value of {match[1]} is not valid JSON: check its quotes") from None
            by_name[match[1]] = match[2]
    return by_name


def knobs(value: Any) -> Mapping[str, Any]:
    """Read a mapping by task, or `TASK.NAME=VALUE` texts."""
    by_task: dict[str, dict[str, Any]] = {}
    for name, setting in params(value).items():
        task, _, knob = name.partition(".")
        if not knob and not isinstance(setting, Mapping):
            raise ValueError(f"{name[:40]!r} is not TASK.NAME=VALUE: write it like vt.hops=8")
        by_task.setdefault(task, {}).update({knob: setting} if knob else setting)
    return by_task
