"""Find the values that a text names: the right ones, planted ones, and others of the same shape."""

import re
from collections.abc import Iterator
from functools import cache, lru_cache

_UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_SHAPES = re.compile(
    rf"(?P<digits>\d{{5,}})|(?P<uuid>{_UUID})|(?P<capitals>[A-Z]{{5,}})|(?P<hex>(?=.*\d)[0-9a-f]{{6,}})"
    r"|(?P<code>(?:[A-Za-z]+[-_]){0,3}[A-Za-z]+[-_]?(?P<tail>\d{2,}))"
)
ANY_CODE = re.compile(
    rf"(?<![0-9A-Za-z])(?:{_UUID}|\d{{5,}}|(?:[A-Z]{{1,20}}-){{1,4}}\d{{2,}})(?![0-9A-Za-z])"
)
NUMBER_NAMES = (  # noqa: SIM905
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen "
    "seventeen eighteen nineteen twenty"
).split()
NUMBER = re.compile(r"(?<![0-9a-z.])(?<![a-z]-)((?<![0-9])-)?(\d+)(\.\d+|,00(?!\d))?", re.I)
ANY_NUMBER = re.compile(rf"{NUMBER.pattern}|\b(?!one \w)(?:{'|'.join(NUMBER_NAMES)})\b", re.I)


def places(text: str, word: str) -> Iterator[int]:
    """Yield each offset at which `word` stands whole in `text`."""
    start = text.find(word) if word else -1
    while start >= 0:
        end = start + len(word)
        joined_before = start > 0 and _joined(text[start - 1], word[0])
        whole = not joined_before and not (end < len(text) and _joined(text[end], word[-1]))
        if whole:
            yield start
        start = text.find(word, end if whole else start + 1)


def has_word(text: str, word: str) -> bool:
    start = text.find(word) if word else -1
    if start < 0:
        return False
    around = text[start - 1 : start] + text[start + len(word) : start + len(word) + 1]
    return not around.strip(" ,.") or next(places(text, word), None) is not None


@lru_cache(maxsize=4096)
def _joined(outer: str, inner: str) -> bool:
    """Say whether two characters side by side are of one word. Arabic joins prepositions to numbers."""
    return _joins(outer) and _joins(inner) and (outer.isascii() or outer < "\u0590" or not inner.isascii())


def _joins(character: str) -> bool:
    # Scripts from Thai onwards (but for the Latin and Greek extensions) put no space around a word.
    return character.isalnum() and (character < "\u0e00" or "\u1e00" <= character < "\u2000")


@lru_cache(maxsize=1024)
def shape_of(value: str) -> re.Pattern[str] | None:
    """Return a pattern for other values that look like this one, or `None` for a plain phrase."""
    match = _SHAPES.fullmatch(value) if len(value) <= 64 else None
    if not match:
        return None
    if match["code"]:
        return _whole(re.sub("[A-Za-z]+", "[A-Za-z]{1,20}", value[: match.start("tail")]) + r"\d{2,}")
    if match["uuid"]:
        return _whole(f"(?i:{_UUID})")
    letters = r"\d" if match["digits"] else "[A-Z]" if match["capitals"] else "[0-9a-f]"
    return _whole(f"(?!FINAL|FOUND|VALUE){letters}{{{len(value)}}}")


def shape_in(value: str, letters: str) -> re.Pattern[str] | None:
    """Return a pattern for the variables of a row in another script, if the value is one."""
    return _run_of(letters) if len(value) == 5 and set(value) <= set(letters) else None


@cache
def _run_of(letters: str) -> re.Pattern[str]:
    letter = f"[{re.escape(letters)}]"
    return re.compile(f"(?<!{letter}){letter}{{5}}(?!{letter})")


@cache
def _whole(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![0-9A-Za-z])(?:{pattern})(?![0-9A-Za-z])")
