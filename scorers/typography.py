"""Fold a reply's typography, which is the second step of reading it. The right answer is folded too."""

import re
import unicodedata
from collections.abc import Collection, Sequence

_CHARACTERS = str.maketrans(
    dict.fromkeys("‐‑‒–—―−⁃﹘", "-")
    | dict.fromkeys("‘’‚‛ʼ", "'")
    | dict.fromkeys("“”„‟«»「」", '"')
    | dict.fromkeys("\u00ad\u200b\u200c\u200d\u200e\u200f\u2060\ufeff\ufe0f")
    | dict.fromkeys("\u2028\u2029\x85", "\n")
    | dict.fromkeys("\u061c\u0640\u202a\u202b\u202c\u2066\u2067\u2068\u2069")  # direction marks and tatweel
    | {
        "।": ". ",
        "॥": ". ",
        "،": ", ",
        "؛": "; ",
        "؟": "?",
        "٬": ",",
        "٫": ".",
        "・": ", ",
        "『": '"',
        "』": '"',
    }
    | {"。": ". ", "、": ", ", "•": "-", "→": "->", "İ": "I"}  # that I would grow longer in lower case
)
_PAUSE = re.compile(r"—(?=[A-Za-z][a-z]*[ ,'’])")  # an em dash between words, and not inside a code
_FOREIGN_DIGIT = re.compile(r"(?![0-9])\d")
_HAN_DIGITS = re.compile("[〇零一二三四五六七八九]{5,}")
_FROM_HAN = str.maketrans("〇零一二三四五六七八九", "00123456789")
_MYRIADS = re.compile(r"(?<![\d.,])(\d{1,4}) ?[万萬만] ?(\d,\d{3}|\d{1,4})(?![\d万萬만千천])")
_ARABIC_AND = re.compile(r"(?<![\w-])و+(?=\w)")  # it is written as part of the word after it
_JSON_ESCAPE = re.compile(r"\\u(?!d[89a-f])([0-9a-f]{4})", re.I)
_MATH = re.compile(r"\$(\\[^$]{0,2000})\$")
_LATEX_TEXT = re.compile(r"\\(?:text|math)[a-z]{0,4}\{([^{}]*)\}")
_LATEX_MARKS = re.compile(r"\\[()\[\]!]|\\(?=[-_*#$%&.{}])|\\(?:left|right)\b")
_LATEX_SPACES = re.compile(r"\\[,;: ]|\\q?quad")
_HTML = re.compile(r"</?(?:b|i|u|em|strong|code|mark|p)>")
_SPACES = re.compile(r"[^\S\n]+")
_BULLET = re.compile(r"^( ?)[*+] ", re.M)
_NUMBERING = re.compile(r"^( ?)\d{1,3}[.)] ", re.M)
_QUOTED_LINE = re.compile(r"^ ?(?:> ?)+", re.M)
_FENCE = re.compile(r"^ ?(?:```|~~~)[a-z]{0,12} ?$", re.M)
_TIMES = re.compile(r"(?<=\d)(?:\*| \* | ?\\times ?| ?\\cdot ?)(?=\d)")
_UNDERSCORES = re.compile(r"_+")
_GROUPED = re.compile(
    r"(?<![\w.])(?<!\d,)(?<![A-Za-z]-)[1-9]\d{0,2}(?:(?:,\d{3}){1,6}|(?: \d{3}){1,6}|(?:'\d{3}){1,6}"
    r"|(?:\.\d{3}){2,6}|,\d\d(?:,\d\d){0,3},\d{3})(?!\d)",
    re.A,
)
_MAY_BE_GROUPED = re.compile(r"[0-9][,.' ]\d\d")
_STYLED = re.compile(r"[\x00-\x1f\\<>*_`{]")
_PLAIN = re.compile(r"[-|0-9A-Za-z]*")

_QUOTES = "\"'“”„‟‘’‚«»‹›「」『』《》〈〉＂＇"
_STOPS = ".!?…,;:。｡．！？，、；：।॥؟۔،؛։።။។"

FENCE = "~~~"


def fold(text: str, apart: Collection[str] = ()) -> str:
    """Return the text with plain characters, single spaces, ungrouped digits and no emphasis.

    Lines and lists remain. `apart` are values that may be listed, so that `100,200` is not taken for one
    number.
    """
    plain = text.replace("**", "")
    if plain.isascii() and not (_STYLED.search(plain) or "  " in plain or _MAY_BE_GROUPED.search(plain)):
        return plain.strip()
    if "\\" in text:
        text = _MATH.sub(r"\1", _JSON_ESCAPE.sub(lambda escape: chr(int(escape[1], 16)), text))
        text = _LATEX_TEXT.sub(r"\1", text)
        text = _LATEX_MARKS.sub("", _LATEX_SPACES.sub(" ", text)).replace("{-}", "-")
    if not text.isascii():
        text = unicodedata.normalize("NFKC", _PAUSE.sub(" - ", text)).translate(_CHARACTERS)
        text = _FOREIGN_DIGIT.sub(lambda digit: str(int(digit[0])), text)
        text = _ARABIC_AND.sub("", _HAN_DIGITS.sub(lambda digits: digits[0].translate(_FROM_HAN), text))
        text = _MYRIADS.sub(lambda number: number[1] + number[2].replace(",", "").zfill(4), text)
    if "<" in text:
        text = _HTML.sub("", text).replace("<br>", "\n")
    if "  " in text or not text.isprintable():
        text = _SPACES.sub(" ", text.replace("\r\n", "\n"))
    if "\n" in text or text.startswith((">", "* ")):
        text = _FENCE.sub(FENCE, _BULLET.sub(r"\1- ", _QUOTED_LINE.sub("", text)))
    if "*" in text or "\\" in text:
        text = _TIMES.sub(" × ", text).replace("*", "")
    if "_" in text:
        text = _UNDERSCORES.sub(_unless_emphasis, text)
    text = text.replace("`", "").replace("{,}", ",").replace("  ", " ")
    if "\n" in text:
        listed, items = _NUMBERING.subn(r"\1- ", text)
        text = (listed if items > 1 else text).replace(" \n", "\n")
    if _MAY_BE_GROUPED.search(text):
        text = _GROUPED.sub(lambda number: _ungrouped(number[0], apart), text)
    return text.strip()


def trimmed(answer: str) -> str:
    """Return a right answer without the quotes around it, or the signs that end its sentence."""
    return answer.lstrip(f"{_QUOTES}¿¡ ").rstrip(f"{_QUOTES}{_STOPS} ") or answer


def fold_all(values: Sequence[str]) -> Sequence[str]:
    return values if _PLAIN.fullmatch("|".join(values)) else [fold(value) for value in values]


def _unless_emphasis(run: re.Match[str]) -> str:
    before, after = run.string[run.start() - 1 : run.start()], run.string[run.end() : run.end() + 1]
    return run[0] if before.isalnum() and after.isalnum() else ""


def _ungrouped(number: str, apart: Collection[str]) -> str:
    groups = re.split(r"\D", number)
    return number if len(apart) > 1 and all(group in apart for group in groups) else "".join(groups)
