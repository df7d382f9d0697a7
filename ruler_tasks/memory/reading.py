"""Cut a system's passages to the reading budget. What is left is the reading, which the reader gets."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from .protocol import SEPARATOR, Passage

Count = Callable[[str], int]
Piece = tuple[int, int, int] | tuple[int, str]
"""A passage as a receipt stores it: its rank, and its offsets in the context or else its text."""

# More characters than this to a token are only runs of padding. The limit spares counting a whole context.
CHARS_A_TOKEN = 16


@dataclass(frozen=True, slots=True)
class Reading:
    pieces: list[Piece]
    passages: list[tuple[int, str]]
    """The rank and text of each."""
    tokens: int
    over_budget: bool = False
    """Whether the system offered more, which was cut off."""

    @property
    def text(self) -> str:
        return SEPARATOR.join(text for _, text in self.passages)

    def outranks(self, fact: str, decoys: Sequence[str]) -> bool:
        """Say whether the fact was read in a passage that ranks strictly above every one with a decoy."""
        best = min((rank for rank, text in self.passages if fact in text), default=None)
        return best is not None and not any(
            rank <= best and decoy in text for rank, text in self.passages for decoy in decoys
        )


def reading_of(pieces: list[Piece], context: str, count: Count) -> Reading:
    passages = [(p[0], p[1] if len(p) == 2 else context[p[1] : p[2]]) for p in pieces]
    return Reading(pieces, passages, count(SEPARATOR.join(text for _, text in passages)))


def within_budget(offered: Iterable[str | Passage], context: str, budget: int, count: Count) -> Reading:
    """Return the start of what was offered, up to `budget` tokens. An endless supply is fine."""
    max_chars, passages = budget * CHARS_A_TOKEN, []
    size = -len(SEPARATOR)
    for item in [offered] if isinstance(offered, str | Passage) else offered:
        passages.append(_checked(item))
        size += len(SEPARATOR) + len(passages[-1].text)
        if size > max_chars:
            break
    chars = min(size, max_chars)
    # Once or twice round. A third time is for a cut that, by splitting a word, made more tokens.
    while (reading := reading_of(_pieces(passages, context, chars), context, count)).tokens > budget:
        chars = len(head(reading.text, budget, count))
    return replace(reading, over_budget=chars < size)


def _pieces(passages: list[Passage], context: str, chars: int) -> list[Piece]:
    """Return the first `chars` characters of the passages, separators included."""
    pieces: list[Piece] = []
    for place, passage in enumerate(passages):
        if chars <= 0:
            break
        # Half of a surrogate pair cannot be counted or sent.
        text, start = passage.text[:chars].encode(errors="replace").decode(), passage.start
        chars -= len(passage.text) + len(SEPARATOR)
        rank = place if passage.rank is None else int(passage.rank)
        if start is not None and start >= 0 and text and context.startswith(text, start):
            pieces.append((rank, int(start), int(start) + len(text)))
        else:
            pieces.append((rank, text))
    return pieces


def head(text: str, tokens: int, count: Count) -> str:
    """Return as much of the text's start as fits in that many tokens."""
    text = text[: max(tokens, 0) * CHARS_A_TOKEN]
    if count(text) <= tokens:
        return text
    return text[: bisect_right(range(len(text)), tokens, key=lambda end: count(text[:end])) - 1]


def _checked(item: object) -> Passage:
    passage = Passage(item) if isinstance(item, str) else item
    if not isinstance(passage, Passage) or not isinstance(passage.text, str):
        raise TypeError(f"retrieve gave a {type(item).__name__}: give strings, or Passages of text")
    return passage
