"""The words of `cwe`'s list: real ones, and as many made-up compounds as a long list needs."""

from itertools import chain
from statistics import fmean

from ..errors import InputError
from ..names import Names, word_list
from .haystack import HaystackSpec

_NUMBER_TOKENS = 3  # before each word of the list

# Words of the prompt and of a polite reply, which must never count for or against a model.
_TAKEN_WORDS = """
    above all analysis answer appear are based below being can common count done each end entry
    example following for frequency frequent give given help here hope item know let list more most name need
    note nothing number numbered occur occurrence often one order other provide question rank repeat reply
    rest result sure ten text that the there these this three time times top total twice two which word"""

# Harmless alone, but not in every compound.
_NEVER_JOINED = """
    abuse baby black bottom boy breast brown child crotch dead death dirty gay girl gun hate hole
    infant jew kid kill kitten lady lick man murder naked nude race rape sexy slave son suck teen thigh
    victim virgin white wife woman yellow young youth"""


def vocabulary(spec: HaystackSpec, room: int, repeats: int, fewest: int) -> list[str]:
    """Return enough words to fill `room` tokens if each comes `repeats` times, and `fewest` more."""
    if not spec.language.nouns:
        # An item takes at least three tokens, and four once its number has four digits.
        return _english(spec, (spec.size // 4 + 1000) // repeats)
    # All have the same number of parts, since a word inside a longer one would be counted as found.
    names = spec.language.names(1)
    firsts, nouns, lasts = names.key_words
    tokens = fmean(spec.tokenizer.count_short(f" {noun}") for noun in nouns)
    for parts in ([nouns], [firsts, lasts], [firsts, nouns, lasts]):
        wanted = fewest + int(1.2 * room / (len(parts) * tokens + _NUMBER_TOKENS) / repeats)
        words = list(Names(parts, names.places).distinct_keys(spec.rng("compounds"), wanted))
        if len(words) == wanted:
            return words
    raise InputError("cwe has too few words for this length: raise cwe.rare_count or shorten it")


def shortest_for_many(spec: HaystackSpec) -> int:
    """Return the length from which ten words can come 30 times each: 4K, as in RULER, if they are short."""
    return 8192 if spec.language.nouns else 4096


def is_long_enough(spec: HaystackSpec, word: str) -> bool:
    """Say whether the word may be an answer. A short English word could be part of any word of a reply."""
    return len(word) > 4 or bool(spec.language.nouns)


def _english(spec: HaystackSpec, wanted: int) -> list[str]:
    """Real words, then as many made-up compounds of two short ones (lampfrog) as the length needs."""
    real = sorted({*word_list("noun"), *word_list("adjective"), *word_list("verb")} - {*_TAKEN_WORDS.split()})
    real = [word for word in real if len(word) <= 12]
    unsafe = set(_NEVER_JOINED.split())
    short = [word for word in real if len(word) <= 6 and word not in unsafe]
    more = max(0, wanted - len(real))
    if more > len(short) ** 2:
        raise InputError("cwe has too few words for this length: raise cwe.rare_count or shorten it")
    pairs = spec.rng("compounds").choice(len(short) ** 2, more, replace=False)
    return list(dict.fromkeys(chain(real, (short[n // len(short)] + short[n % len(short)] for n in pairs))))
