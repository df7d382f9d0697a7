"""Define the errors that users see. The command line prints each as one line."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """Bad input, with a message of one line that names the cause and the fix."""


class WorkError(RuntimeError):
    """The input was fine but the work failed or stopped early (exit 1; `InputError` is exit 2)."""


class OverBudgetError(WorkError):
    """The cap ended the work before it had any result."""


def unknown_name(kind: str, name: str, known: Iterable[str]) -> InputError:
    choices = list(known)
    close = difflib.get_close_matches(name.lower(), choices, n=1)
    hint = f"did you mean {close[0]!r}?" if close else f"choose from {', '.join(choices) or '(none)'}"
    return InputError(f"unknown {kind} {name!r}: {hint}")
