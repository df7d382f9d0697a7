"""Notice a needle that stands out from its haystack by script or language, and is found without reading."""

import re
import unicodedata
from collections import Counter

from ..sentences import is_structured

_ENGLISH = frozenset(
    ["the", "of", "and", "is", "was", "for", "that", "with", "it", "this", "to", "on", "are"]
)
_EAST_ASIAN = ("CJK", "HIRAGANA", "KATAKANA", "KATAKANA-HIRAGANA")


def contrast(needle: str, haystack: str) -> str | None:
    """Say in words how the needle differs from the haystack in script or language, if it does."""
    needle = re.sub(r"\{\w+\}", " ", needle)
    needle_script, haystack_script = _script(needle), _script(haystack)
    if needle_script and haystack_script and needle_script != haystack_script:
        return f"the needles are in {needle_script} script and the haystack is in {haystack_script} script"
    if needle_script == haystack_script == "Latin" and not is_structured(haystack):
        english, among = _english_share(needle), _english_share(haystack)
        if english and among < 0.03:
            return "the needles are in English and the haystack seems to be in another language"
        if not english and among > 0.1 and len(needle.split()) > 3:
            return "the haystack is in English and the needles seem to be in another language"
    return None


def _script(text: str) -> str | None:
    names = (unicodedata.name(letter, "?").split()[0] for letter in text if letter.isalpha())
    counts = Counter("Chinese or Japanese" if name in _EAST_ASIAN else name.title() for name in names)
    return counts.most_common(1)[0][0] if counts else None


def _english_share(text: str) -> float:
    words = re.findall(r"[^\W\d]+", text.lower())
    return sum(word in _ENGLISH for word in words) / max(1, len(words))
