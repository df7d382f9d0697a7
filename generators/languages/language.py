"""What a language gives the tasks: its punctuation, names, filler and wording."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from ..names import CONSONANTS, Names, english_names, names_from
from ..pool import SHORT_SENTENCES, Style
from ..tokenizer import Tokenizer

Words = Mapping[str, str | Sequence[str]]

# A stand-in tokenizer can take five times English's tokens where the model's own takes two.
_MOST_REPLY_FACTOR = 2


@dataclass(frozen=True, eq=False, kw_only=True)
class Language:
    """docs/your-own-input.md describes each field."""

    code: str
    name: str
    marker: str
    stop: str
    space: str
    quotes: str
    comma: str
    last_comma: str
    letters: str
    closers: tuple[str, ...]
    noise: tuple[str, ...]
    nouns: str = ""
    notes: tuple[str, ...] = ()
    slots: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    words: Mapping[str, Mapping[str, str | tuple[str, ...]]] = field(default_factory=dict)

    def names(self, version: int) -> Names:
        return self._own_names if self.nouns else english_names(version)

    @cached_property
    def _own_names(self) -> Names:
        return names_from(self.nouns.split(), self.letters)

    @cached_property
    def prose(self) -> Style:
        """How the sentences of running text are set off."""
        if self.space:
            # Only the English notes have paragraphs.
            return Style(lead=self.space, closers=self.closers, spaced=self.space == " " and bool(self.notes))
        # With no space between sentences, a token can join a full stop to the word after it, but not to
        # the word before. So each piece begins with the stop of the one before it.
        before = self.closers[0].removesuffix(self.stop)
        return Style(lead=self.stop, joint=self.stop, ending=self.stop, before=before, closers=self.closers)

    @property
    def understood(self) -> str:
        """What an assistant says to a fact."""
        return self.closers[-4]

    def closers_or(self, english: tuple[str, ...]) -> tuple[str, ...]:
        """Return short sentences for a task that has English ones of its own."""
        return english if self is ENGLISH else self.closers

    def quoted(self, text: str) -> str:
        return self.quotes.replace("{}", text)

    def listed(self, items: Sequence[str]) -> str:
        return self.last_comma.join(filter(None, [self.comma.join(items[:-1]), items[-1]]))

    def tokens_for_english(self, tokenizer: Tokenizer) -> float:
        """Measure how many tokens this language takes for each of English's, on the same five sentences."""
        own, english = (tokenizer.count_short(each.space.join(each.noise)) for each in (self, ENGLISH))
        return own / max(1, english)

    def reply_factor(self, tokenizer: Tokenizer) -> float:
        """Return how many times English's room a reply in this language gets."""
        return min(max(1, self.tokens_for_english(tokenizer)), _MOST_REPLY_FACTOR)


# Its wording is in the tasks, its names in names.py, and its notes in haystacks/phrases.py.
ENGLISH = Language(
    code="en",
    name="English",
    marker="Answer",
    stop=".",
    space=" ",
    quotes="{}",
    comma=", ",
    last_comma=" and ",
    letters=CONSONANTS,
    closers=SHORT_SENTENCES,
    noise=(
        "The tide comes in slowly over the flat grey sand.",
        "A lamp stays lit at the far end of the long wooden pier.",
        "Nothing moves on the water, and nobody walks along the shore.",
        "Then the tide goes out again.",
        "The next day is much like the one that came before it.",
    ),
)
