"""Count a row's tokens from its text alone, faster than one pass of the tokenizer, and as exactly.

tiktoken first cuts text into words by a pattern. In the encodings below, no such word has a space after a
visible character, and no pattern looks back. So a text's count is the sum of its parts' when it is cut at
those spaces, and each different sentence or word needs counting only once.
"""

import math
from collections.abc import Callable
from functools import cache

from ..generators.tokenizer import Tokenizer, load_tokenizer

_ADD_UP = ("cl100k_base", "o200k_base", "o200k_harmony", "p50k_base", "p50k_edit")
_REMEMBERED = 4_000_000  # characters, of sentences and of words
_LEAST_SENTENCE = 20  # characters, on average. Shorter ones are a numbered list's, and do not come again
_STRETCH = 1_000_000  # characters at a time, since a list of words takes ten times their text


class _Remembered(dict[str, float]):
    def __init__(self, count: Callable[[str], float]) -> None:
        self._count, self._characters = count, 0

    def __missing__(self, text: str) -> float:
        self._characters += len(text) + 16
        if self._characters > _REMEMBERED:
            self.clear()
            self._characters = 0
        return self.setdefault(text, self._count(text))


def recounter(name: str) -> Tokenizer:
    return _by_parts(name) if name in _ADD_UP else load_tokenizer(name)


@cache
def _by_parts(name: str) -> Tokenizer:
    whole = load_tokenizer(name).count
    # A text may not be cut after a word that is empty, or ends in white space.
    words = _Remembered(lambda word: whole(f" {word}") if word[-1:].strip() else math.inf)

    def by_words(text: str) -> float:
        first, *rest = text.split(" ") if len(text) < _STRETCH else [text]
        if not rest or first[-1:].isspace():
            return whole(text)
        total = sum(map(words.__getitem__, rest), whole(first) if first else 0)
        return total if total < math.inf else whole(text)

    sentences = _Remembered(lambda sentence: by_words(f" {sentence}."))

    def count(text: str) -> int:
        total, start = 0.0, 0
        while start < len(text):
            end = text.find(". ", start + _STRETCH) + 1 or len(text)
            parts = text[start:end].split(". ")
            if len(parts) < 3 or end - start < _LEAST_SENTENCE * len(parts):
                total += by_words(text[start:end])
            else:
                total += by_words(f"{parts[0]}.") + by_words(f" {parts[-1]}")
                total += sum(map(sentences.__getitem__, parts[1:-1]))
            start = end
        return int(total)

    return Tokenizer(count)
