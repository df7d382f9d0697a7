"""Keep keys out of files and messages, even when a server echoes them."""

import os
import re
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import parse_qsl, quote, quote_plus, unquote, urlsplit

from ..options.table import RunOptions

HIDDEN = "[hidden]"

_SECRET_NAME = re.compile(r"(key|secret|password|authorization|credentials|cookie|(^|[_-])token)$", re.I)
_KEY_SHAPE = re.compile(r"\b(?:sk-|AIza|hf_|gsk_|xai-)[\w*.-]{8,}|(?<=Bearer )[^\s'\"]+|(?<=key=)[^\s&'\"]+")
# Hiding a shorter value would garble ordinary text.
_SHORTEST = 6


class Secrets:
    def __init__(self, options: RunOptions) -> None:
        url = urlsplit(options.api_base or "")
        values = {
            *_secret_values(os.environ),
            *_secret_values(options.params),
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
        words = {value.strip().removeprefix("Bearer ") for value in values}
        self._values = sorted((word for word in words if len(word) >= _SHORTEST), key=len, reverse=True)

    def hide_in_reply(self, text: str) -> str:
        """Only values that no right answer could hold by chance: a password may be 123456."""
        return _hide(text, [value for value in self._values if len(value) >= 12 or _KEY_SHAPE.match(value)])

    def hide_in_error(self, text: str) -> str:
        """One short line, without known keys or anything shaped like one."""
        line = " ".join(_KEY_SHAPE.sub(HIDDEN, _hide(text, self._values)).split())
        return "".join(filter(str.isprintable, line[:600]))


def without_secrets(params: Mapping[str, Any]) -> dict[str, Any]:
    """What may be recorded. A changed key is not a changed run, so credentials are left out altogether."""
    return {
        name: without_secrets(value) if isinstance(value, Mapping) else value
        for name, value in params.items()
        if not _SECRET_NAME.search(name) and not name.endswith("headers")
    }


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
