"""What every kind of text offers: its pieces, the places where a fact may go, and how it is written there."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median
from typing import NamedTuple

from ..languages.language import Language
from ..packer import Planted
from ..pool import Style

# `before` does not end like a sentence, so the packer counts every seam.
LINES = Style(lead="", before="f(x)")


class Document(NamedTuple):
    name: str
    """Its path, or the name of its dataset."""
    text: str


class Piece(NamedTuple):
    text: str
    """It begins with the white space that sets it off from the piece before."""
    site: bool = True
    """Whether a fact may stand just before it."""
    start: bool = True
    """Whether a context may begin with it."""


@dataclass(frozen=True, slots=True)
class Fact(Planted):
    """A needle, which each kind of text writes in its own way. `text` says it as a sentence."""

    key: str
    value: str
    number: int = 0
    """Which of its key's values this is, from 1, or 0 if the key has only one."""
    message: str = ""
    """The same as a log would say it."""


@dataclass(frozen=True, slots=True)
class Verbatim(Planted):
    """Text whose form the user chose."""


class Form:
    """A user's text of one kind. Each method writes what may stand just before the piece numbered `at`."""

    kind: str
    pieces: Sequence[Piece]
    style = LINES
    skips = True
    """Whether pieces may be left out at the end of a context, to make its length exact."""
    question: str | None = None
    """The name of the wording that asks for a fact, unless the needle tasks' usual question fits."""
    fields: tuple[str, ...] = ()
    """The fields of a record that hold a fact's key and its value."""

    def sentence(self, text: str, at: int) -> str:
        raise NotImplementedError

    def fact(self, fact: Fact, at: int) -> str:
        return self.sentence(fact.text, at)

    def verbatim(self, text: str, at: int) -> str:
        return f"\n{text}"

    def named(self, key: str, language: Language) -> str:
        """Return the key as a question gives it."""
        return language.quoted(key)

    def written(self, item: Planted, at: int) -> str:
        if isinstance(item, Fact):
            return self.fact(item, at)
        return (self.verbatim if isinstance(item, Verbatim) else self.sentence)(item.text, at)


def most_characters(sizes: Sequence[int], usual: int) -> float:
    """Return the size above which a record or exchange is left out. The smaller half always stays."""
    return max(usual, median(sizes)) if sizes else usual


def clipped(text: str, longest: int) -> str:
    return text if len(text) <= longest else f"{text[:longest].rstrip()} [...]"
