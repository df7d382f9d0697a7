"""Name the rows that a `Sizing` is for."""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple


class SizingKey(NamedTuple):
    """All of a task's rows, those of one length, or those of one context at that length.

    A context's sizing only trims its filler, and leaves its puzzles as they are. Files spell a key `TASK`,
    `TASK@LENGTH` or `TASK@LENGTH#CONTEXT`.
    """

    task: str
    length: int | None = None
    context: int | None = None

    def __str__(self) -> str:
        cell = self.task if self.length is None else f"{self.task}@{self.length}"
        return cell if self.context is None else f"{cell}#{self.context}"

    @classmethod
    def parse(cls, stored: object) -> "SizingKey":
        if not (match := re.fullmatch(r"(\w+)(?:@(\d+)(?:#(\d+))?)?", str(stored))):
            raise ValueError(f"sizing: {str(stored)[:40]!r} is not TASK, TASK@LENGTH or TASK@LENGTH#CONTEXT")
        return cls(match[1], *(int(number) for number in match.groups()[1:] if number))

    @classmethod
    def __get_pydantic_core_schema__(cls, _source: Any, _handler: Any) -> Any:
        from pydantic_core import core_schema

        return core_schema.no_info_plain_validator_function(cls.parse)


def is_counted(task: str, keys: Iterable[SizingKey]) -> bool:
    """Say whether each of the task's contexts is fitted to the server's count. Its first then has a key."""
    return any(key.task == task and key.context is not None for key in keys)
