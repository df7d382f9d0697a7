"""What the table says of one option."""

from dataclasses import dataclass, field, replace
from typing import Any

from ..util.errors import InputError
from .values import Reader


@dataclass(frozen=True, slots=True)
class Option:
    read: Reader
    metavar: str | None
    """`None` for a switch."""
    help: str | None
    """`None` for an option that only Python has."""
    recorded: bool = False
    """Whether it changes the replies. A run resumes only if no such option has changed."""
    repeats: bool = False
    flag: str = ""
    """By default from the name."""
    name: str = ""
    group: str = ""

    def named(self, name: str, group: str) -> "Option":
        return replace(self, name=name, group=group, flag=self.flag or "--" + name.replace("_", "-"))

    @property
    def key(self) -> str:
        """In a config file, and in argparse."""
        return self.flag[2:].replace("-", "_")

    def checked(self, value: Any) -> Any:
        try:
            return None if value is None else self.read(value)
        except (ValueError, TypeError) as error:
            raise InputError(f"{self.flag}: {error}") from error


def option(group: str, read: Reader, metavar: str | None, help: str, default: Any = None, **more: Any) -> Any:
    """An entry of the table that is also a field of a record."""
    metadata = {"option": Option(read, metavar, help, **more), "group": group}
    if isinstance(default, dict):
        return field(default_factory=dict, repr=False, metadata=metadata)  # it may hold a key
    return field(default=default, metadata=metadata)
