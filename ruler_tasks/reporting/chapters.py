"""Define the parts of a page: chapters, their sections, and the pictures in those."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from .plots import Draw


class Picture(NamedTuple):
    name: str
    """The picture's file is named after this."""
    caption: str
    draw: Draw
    on_page: bool = True
    """This is false for a picture that is only written as a file."""


@dataclass(frozen=True, slots=True)
class Section:
    """A section is one titled part of a chapter: a template, its values and its pictures."""

    title: str
    template: str = "plain.html"
    """This file in templates/ shows the `values`. See plain.html for the names that it takes."""
    values: Mapping[str, Any] = field(default_factory=dict)
    pictures: list[Picture] = field(default_factory=list)
    printed: bool = True
    """This is false for a section that is left out on paper."""


class Chapter(NamedTuple):
    """A chapter holds the sections about one thing, such as a run."""

    title: str
    sections: list[Section]
    topic: str = "Effective context length"
