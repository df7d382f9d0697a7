"""Tell a text's language, since a fact in another one stands out and is found without reading.

Only evidence counts: a log or a list of English words has no small words, and is not foreign for that.
"""

import re
import unicodedata
from collections import Counter

OTHER = "other"
"""A language that the tasks have no words for."""

# Common words that the neighbouring languages of the same script lack, or seldom use.
_SMALL_WORDS = {
    "en": "the of and is was for that with it this on are from not have which you",
    "de": "der die das und ist nicht ein eine einen mit dem den von zu auf für sich auch im wird sind über",
    "fr": "le les des est une dans pour qui pas sur avec sont du au aux ce cette et elle il à été",
    "es": "el los las y del una por con es su sus más pero fue muy también hay está",
    "pt": "os não uma um com da dos das do é são em ao mais foi também seu sua muito está",
    "ru": "и что это как он она они был была было его из к с для только если очень",
    "ar": "في على إلى أن التي الذي هذا هذه عن كان مع من",
    "hi": "है हैं और में के की से को था यह नहीं",
    OTHER: """di che della delle gli è sono nel anche het een van niet zijn voor och att är inte og ikke på
    się nie jest że oraz jsou který ve bir için bu yang dan dengan untuk của và là những ja että oli az hogy
    és și în este amb els і що це від який ще са че това је су از است که را این کے میں ہے आहे आणि छ""",
}
_WORDS = {code: frozenset(words.split()) for code, words in _SMALL_WORDS.items()}
_BY_SCRIPT = {"HANGUL": "ko", "HIRAGANA": "ja", "KATAKANA": "ja", "CJK": "zh"}
# A character of Chinese, Japanese or Korean counts as a word. Python's \w lacks the vowel signs of India.
_WORD = re.compile(r"(?=\w)[\u3040-\ud7ff]|(?:(?![\u3040-\ud7ff])[^\W\d_]|[\u0900-\u0963\u0970-\u0dff])+")
_ASCII_RUN = re.compile(r"[!-~]+")
_ACCENTED = 0.15  # of all words, which English never has
_LOANS = 3  # different words with accents, such as café, show nothing
_LEAST_SHARE = 0.04  # of all words
_FEWEST_KINDS = 2  # of small words, since one may be a name or a column
_LEAD = 1.5  # times the next language's count


def language_of(text: str) -> str | None:
    """Return the code of the text's language, `OTHER`, or `None` if nothing shows one."""
    words = Counter(_WORD.findall(_ASCII_RUN.sub(_unless_a_name, text).lower()))
    scripts = Counter[str]()
    for word, count in words.items():
        script = unicodedata.name(word[0], "?").split()[0]
        scripts[_BY_SCRIPT.get(script, script)] += count
    if 10 * scripts["ja"] > scripts["zh"]:  # Japanese is written with Chinese characters too
        scripts["ja"] += scripts.pop("zh", 0)
    script = scripts.most_common(1)[0][0] if words else "LATIN"
    if script in _BY_SCRIPT.values():
        return script
    seen = {code: [words[word] for word in small & words.keys()] for code, small in _WORDS.items()}
    counts = Counter({code: sum(each) * (len(each) >= _FEWEST_KINDS) for code, each in seen.items()})
    (best, most), (_, next_most) = counts.most_common(2)
    if most <= _LEAST_SHARE * words.total() or (best == "en" and script != "LATIN"):
        accented = [count for word, count in words.items() if not word.isascii()]
        is_foreign = script != "LATIN" or (
            len(accented) > _LOANS and sum(accented) > _ACCENTED * words.total()
        )
        return OTHER if is_foreign else None
    return best if best == "en" or most >= _LEAD * next_most else OTHER


def _unless_a_name(run: re.Match[str]) -> str:
    """Blank out an address, an identifier or an acronym, since `example.com` and `OS` are not Portuguese."""
    return "x" if run[0].isupper() or re.search(r"\w[-./@_=\\]\w", run[0]) else run[0]
