"""Search many short texts by keyword, with BM25.

The scores are those of bm25s (Lucene's variant), and a test holds them to that. The index is built here, with
Arrow and NumPy: bm25s builds its own one text at a time, which is too slow for 400,000 sentences.
"""

import re
from collections.abc import Callable, Iterable
from functools import lru_cache
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Scores = NDArray[np.float32]

_K1, _B = 1.5, 0.75
_BATCH = 50_000  # texts split at once, to bound memory
_WORD = re.compile(r"\S+", re.ASCII)
_CORE = re.compile(r"\w(?:.*\w)?")

# Any edit here changes rankings, and so the results of memory systems and reference readers.
_PRONOUNS = """i me my myself we our ours ourselves you your yours yourself yourselves he him his himself
    she her hers herself it its itself they them their theirs themselves who whom what which"""
_DETERMINERS = "a an the this that these those all any both each few more most other own same some such no"
_AUXILIARIES = "am is are was were be been being have has had having do does did doing can will should"
_PREPOSITIONS = """about above after against at before below between by down during for from in into of off
    on out over through to under until up with"""
_LINKS = "and but or nor so if as than because while when where why how"
_ADVERBS = "not now then once again here there further just only too very"
_ENDINGS = "s t d m ll re ve"  # what is left of a word that is cut at its apostrophe
STOP_WORDS = frozenset(
    " ".join([_PRONOUNS, _DETERMINERS, _AUXILIARIES, _PREPOSITIONS, _LINKS, _ADVERBS, _ENDINGS]).split()
)


@lru_cache(maxsize=1 << 14)
def _term(word: str) -> str:
    core = _CORE.search(word.lower())
    return core[0] if core and core[0] not in STOP_WORDS else ""


def terms(text: str) -> list[str]:
    """Return the words in lower case, less stop words and outer punctuation. `AB-12` is one term."""
    return list(filter(None, map(_term, _WORD.findall(text))))


class KeywordIndex:
    def __init__(self, texts: Iterable[str], term: Callable[[str], str] = _term) -> None:
        """Index the texts. `term` makes a word into what is indexed, or into "" to leave it out."""
        self._term = term
        self._ids: dict[str, int] = {}
        pairs, self.size = self._pairs(texts)
        sizes = np.bincount(pairs & 0xFFFFFFFF, minlength=self.size)
        pairs, repeats = np.unique(pairs, return_counts=True)
        self._texts = (pairs & 0xFFFFFFFF).astype(np.int32)
        self._starts = np.searchsorted(pairs, np.arange(len(self._ids) + 1) << 32)
        holders = np.diff(self._starts)
        rarity = np.log1p((self.size - holders + 0.5) / (holders + 0.5))
        damping = _K1 * (1 - _B + _B * sizes * self.size / max(sizes.sum(), 1))
        self._weights = (np.repeat(rarity, holders) * repeats / (repeats + damping[self._texts])).astype("f4")

    def scores(self, query: str) -> Scores:
        scores = np.zeros(self.size, np.float32)
        for term in dict.fromkeys(map(self._term, _WORD.findall(query))):
            entries = self._entries(term)
            scores[self._texts[entries]] += self._weights[entries]
        return scores

    def holders(self, term: str) -> NDArray[np.int32]:
        """Return the numbers of the texts that hold the term."""
        return self._texts[self._entries(term)]

    def _entries(self, term: str) -> slice:
        number = self._ids.get(term)
        return slice(0) if number is None else slice(self._starts[number], self._starts[number + 1])

    def _pairs(self, texts: Iterable[str]) -> tuple[Ints, int]:
        """Return each use of a term, as its id above its text's number, and how many texts there are."""
        source, size, pairs = iter(texts), 0, [np.empty(0, np.int64)]
        while batch := list(islice(source, _BATCH)):
            words = pc.ascii_split_whitespace(pa.array(batch, pa.large_string()))
            # Each spelling is made into a term once, however often it occurs.
            spelt = words.flatten().dictionary_encode()
            indexed = map(self._term, spelt.dictionary.to_pylist())
            ids = np.array([self._ids.setdefault(t, len(self._ids)) if t else -1 for t in indexed], np.int64)
            used = ids[spelt.indices.to_numpy()] << 32 | (size + words.value_parent_indices().to_numpy())
            pairs.append(used[used >= 0])
            size += len(batch)
        return np.concatenate(pairs), size


def best_first(scores: Scores, count: int) -> list[int]:
    """Return the numbers of the `count` highest scores above zero. Ties go to the earlier text."""
    matching = np.flatnonzero(scores > 0)
    if len(matching) > count:
        matching = matching[scores[matching] >= np.partition(scores[matching], -count)[-count]]
    return list(map(int, matching[np.argsort(-scores[matching], kind="stable")[:count]]))
