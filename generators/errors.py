"""Report input that the user can correct."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """Bad input, with a message of one line that names the cause and the fix."""


def unknown_name(kind: str, name: str, known: Iterable[str]) -> InputError:
    choices = list(known)
    close = difflib.get_close_matches(name.lower(), choices, n=1)
    hint = f"did you mean {close[0]!r}?" if close else f"choose from {', '.join(choices) or '(none)'}"
    return InputError(f"unknown {kind} {name!r}: {hint}")
