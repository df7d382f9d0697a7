"""Define the errors that users see. The command line prints each as one line."""

from ..generators.errors import InputError, unknown_name

__all__ = ["InputError", "OverBudgetError", "WorkError", "unknown_name"]


class WorkError(RuntimeError):
    """The input was fine but the work failed or stopped early (exit 1; `InputError` is exit 2)."""


class OverBudgetError(WorkError):
    """The cap ended the work before it had any result."""
