"""What a page is made of."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from .chart import Chart


class Picture(NamedTuple):
    name: str
    """For its file."""
    caption: str
    draw: Callable[[], Chart]
    on_page: bool = True


@dataclass(frozen=True, slots=True)
class Section:
    title: str
    template: str = "plain.html"
    """In templates/. This one shows `banners`, `lead`, `text`, pictures, `table`, `notes` and `facts`."""
    values: Mapping[str, Any] = field(default_factory=dict)
    pictures: list[Picture] = field(default_factory=list)
    printed: bool = True


class Chapter(NamedTuple):
    """The sections about one thing, such as a run."""

    title: str
    sections: list[Section]
    topic: str = "Effective context length"
