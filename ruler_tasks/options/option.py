"""Describe one entry of the option table."""

from dataclasses import dataclass, field, replace
from typing import Any

from ..util.errors import InputError
from .values import Reader


@dataclass(frozen=True, slots=True)
class Option:
    read: Reader
    metavar: str | None
    """It is `None` for a switch."""
    help: str | None
    """It is `None` for an option that only Python has."""
    recorded: bool = False
    """It is true if it changes the replies. A run resumes only if no such option has changed."""
    repeats: bool = False
    flag: str = ""
    """By default it follows from the name."""
    name: str = ""
    group: str = ""

    def named(self, name: str, group: str) -> "Option":
        return replace(self, name=name, group=group, flag=self.flag or "--" + name.replace("_", "-"))

    @property
    def key(self) -> str:
        """Return its name in a config file, and in argparse."""
        return self.flag[2:].replace("-", "_")

    def checked(self, value: Any) -> Any:
        try:
            return None if value is None else self.read(value)
        except (ValueError, TypeError) as error:
            raise InputError(f"{self.flag}: {error}") from error


def option(group: str, read: Reader, metavar: str | None, help: str, default: Any = None, **more: Any) -> Any:
    """Return a dataclass field that is also an entry of the option table."""
    metadata = {"option": Option(read, metavar, help, **more), "group": group}
    if isinstance(default, dict):
        return field(default_factory=dict, repr=False, metadata=metadata)  # it may hold a key
    return field(default=default, metadata=metadata)
