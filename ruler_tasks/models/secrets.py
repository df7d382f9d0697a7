"""Keep keys out of files and messages, even when a server echoes them."""

import os
import re
from base64 import b64encode
from collections.abc import Iterator, Mapping
from functools import lru_cache
from hashlib import pbkdf2_hmac
from typing import Any
from urllib.parse import parse_qsl, quote, quote_plus, unquote, urlsplit

from ..options.table import RunOptions

HIDDEN = "[hidden]"

_SECRET_NAME = re.compile(r"(key|secret|password|authorization|credentials|cookie|(^|[_-])token)$", re.I)
_KEY_SHAPE = re.compile(
    r"\b(?:sk-|AIza|hf_|gsk_|xai-)[\w*.-]{8,}|(?<=Bearer )[^\s'\"]+|(?<=key=)[^\s&'\"]+"
    r"|(?<=Basic )(?=[a-z]*[A-Z\d][a-z]*[A-Z\d])[\w+/]{8,}=*"
)
# Parameters whose text says how to sample or route, at whatever depth. No other text is ever stored.
_HARMLESS = frozenset(
    [
        "stop",
        "seed",
        "top_p",
        "top_k",
        "min_p",
        "num_ctx",
        "budget_tokens",
        "type",
        "effort",
        "summary",
        "verbosity",
        "service_tier",
        "mode",
        "ttl",
        "reasoning_effort",
        "reasoning_format",
        "think",
        "thinking_level",
        "thinkingLevel",
        "thinkingBudget",
        "keep_alive",
        "api_version",
        "order",
        "only",
        "ignore",
        "quantizations",
        "sort",
        "data_collection",
        "samplers",
        "format",
        "tool_choice",
        "max_tokens",
        "num_predict",
        "n_predict",
        "prompt_cache_retention",
        "cache_implementation",
    ]
)
_DIGEST = "digest:"
_LARGEST_PLAIN = 99_999  # a longer number under an unknown name may be a PIN
# Hiding a shorter value would garble ordinary text.
_SHORTEST = 6


class Secrets:
    def __init__(self, options: RunOptions) -> None:
        url = urlsplit(options.api_base or "")
        values = {
            *_secret_values(os.environ),
            *_secret_values(options.params),
            *(form for value in _unlisted(options.params) for form in _forms(value)),
            # A gateway may call its key anything.
            *(
                form
                for name, value in parse_qsl(url.query)
                if name != "api-version"
                for form in _forms(value)
            ),
            os.environ.get(options.api_key_env or "", ""),
            *_forms(unquote(url.password or url.username or "")),
        }
        if url.username or url.password:  # as an HTTP client sends them
            pair = f"{unquote(url.username or '')}:{unquote(url.password or '')}"
            values.add(b64encode(pair.encode()).decode().rstrip("="))
        words = {value.strip().removeprefix("Bearer ") for value in values}
        self._values = sorted((word for word in words if len(word) >= _SHORTEST), key=len, reverse=True)

    def hide_in_reply(self, text: str) -> str:
        """Hide only values that no right answer could hold by chance: a password may be 123456."""
        return _hide(text, [value for value in self._values if len(value) >= 12 or _KEY_SHAPE.match(value)])

    def hide_in_error(self, text: str) -> str:
        """Return one short line, without known keys or anything shaped like one."""
        line = " ".join(_KEY_SHAPE.sub(HIDDEN, _hide(text, self._values)).split())
        return "".join(filter(str.isprintable, line[:600]))


def without_secrets(params: Mapping[str, Any]) -> dict[str, Any]:
    """Return what may be recorded: values that are known to be harmless, and digests of the rest.

    A changed key is not a changed run, so what is plainly a credential is left out altogether.
    """
    return {
        name: _recorded(name, value)
        for name, value in params.items()
        if not _SECRET_NAME.search(str(name)) and not str(name).endswith("headers")
    }


def has_digest(recorded: object) -> bool:
    return _DIGEST in str(recorded)


def _recorded(name: str, value: Any) -> Any:
    if isinstance(value, Mapping):
        return without_secrets(value)
    if isinstance(value, list | tuple):
        return [_recorded(name, item) for item in value]
    return value if _is_harmless(name, value) else _digest(str(value))


def _is_harmless(name: str, value: Any) -> bool:
    if isinstance(value, str):
        return value.startswith(_DIGEST) or (name in _HARMLESS and not _KEY_SHAPE.search(value))
    return value is None or (
        isinstance(value, int | float) and (abs(value) <= _LARGEST_PLAIN or name in _HARMLESS)
    )


@lru_cache(maxsize=256)
def _digest(text: str) -> str:
    """Return a digest. It is slow on purpose, since a password may be short enough to guess."""
    return _DIGEST + pbkdf2_hmac("sha256", text.encode(errors="replace"), b"ruler-tasks", 50_000).hex()[:16]


def _unlisted(value: Any, name: str = "") -> Iterator[str]:
    """Yield each value that is not known to be harmless."""
    if isinstance(value, Mapping):
        yield from (text for key, item in value.items() for text in _unlisted(item, key))
    elif isinstance(value, list | tuple):
        yield from (text for item in value for text in _unlisted(item, name))
    elif not _is_harmless(name, value):
        yield str(value)


def public_url(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def _forms(value: str) -> tuple[str, ...]:
    return value, quote(value), quote_plus(value)


def _secret_values(items: Mapping[str, Any], *, every: bool = False) -> Iterator[str]:
    for name, value in items.items():
        if isinstance(value, Mapping):
            yield from _secret_values(value, every=name.endswith("headers"))
        elif isinstance(value, str) and (every or _SECRET_NAME.search(name)):
            yield from (value, re.sub(r"^(Basic|Token) ", "", value))


def _hide(text: str, values: list[str]) -> str:
    for value in values:
        text = text.replace(value, HIDDEN)
    return text
