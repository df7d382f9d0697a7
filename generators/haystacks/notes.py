"""Make the built-in haystacks: `noise`, a few sentences repeated, and `notes`, generated working notes."""

import re
from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import chain, repeat

import numpy as np
from numpy.typing import NDArray

from ..dice import Dice
from ..languages.language import SLOT
from ..pool import SPARE_PIECES, Filler, Ints, Pool, counted
from ..tokenizer import Tokenizer
from .haystack import Haystack, HaystackSpec, shuffled_pages
from .phrases import BODY, BY_TRADE, OPENERS, SLOTS, TRADES

_TEMPLATES = [f"\n\n{text}" for text in OPENERS] + [f" {text}" for text in BODY]
_VALUES = {**SLOTS, **{slot: [value for trade in TRADES for value in trade[slot]] for slot in BY_TRADE}}
PROJECTS = _VALUES["project"]
_RUN = 5
_BATCH = 40_000  # paragraphs made at once, to bound memory

_TRIES = 8  # for a new sentence, before one may come a second time


def noise(spec: HaystackSpec) -> Haystack:
    style = spec.language.prose
    sentences = [style.set_off(sentence) for sentence in spec.language.noise]
    cycle = list(counted(sentences, spec.tokenizer, style.before))
    cycle_tokens = sum(size for _, size in cycle)
    pool = Pool.of(chain.from_iterable(repeat(cycle, spec.pool_tokens // cycle_tokens + 1)), spec.tokenizer)
    text = "".join(sentences).lower()

    def fill(_: np.random.Generator, room: int) -> Filler:
        return Filler(pool, np.arange(min(len(pool), room // cycle_tokens * len(cycle) + SPARE_PIECES)))

    return Haystack(fill, style, lambda value: value.lower() in text)


def notes(spec: HaystackSpec) -> Haystack:
    """Generate paragraphs on one project each, in which no sentence occurs twice."""
    if spec.language.notes:
        return _composed_notes(spec)
    openers: list[NDArray[np.bool_]] = []

    def sentences() -> Iterator[tuple[str, int]]:
        rng, left = spec.rng("notes"), spec.pool_tokens
        seen: list[Ints] = [np.empty(0, np.int64)] * len(_TEMPLATES)
        while left > 0:
            texts, counts, opens = _paragraphs(rng, min(_BATCH, left // 100 + 8), spec.tokenizer, seen)
            openers.append(opens)
            left -= int(counts.sum())
            yield from zip(texts.tolist(), counts.tolist(), strict=True)

    pool = Pool.of(sentences(), spec.tokenizer)
    pages = np.flatnonzero(np.concatenate(openers))
    return Haystack(shuffled_pages(pool, pages), may_hold=_may_hold)


def paragraph(dice: Dice, project: str, sentences: int) -> str:
    """Write a few sentences on a project, for tasks that write in the notes' style."""
    number = PROJECTS.index(project)

    def value(match: re.Match[str]) -> str:
        return _VALUES[match[1]][int(_choose(match[1], number, dice.rng.random()))]

    return re.sub(r"\{(\w+)\}", value, " ".join(dice.sample(BODY, sentences)))


def _choose(slot: str, project: int | Ints, chance: float | NDArray[np.float64]) -> Ints:
    """Choose a slot's value. A paragraph keeps to its project, and to the things of that project's trade."""
    if slot == "project":
        return np.asarray(project)
    if slot in BY_TRADE:
        per_trade = len(_VALUES[slot]) // len(TRADES)
        return np.asarray(project * len(TRADES) // len(PROJECTS) * per_trade + chance * per_trade, np.int64)
    return np.asarray(chance * len(_VALUES[slot]), np.int64)


def _paragraphs(
    rng: np.random.Generator, count: int, tokenizer: Tokenizer, seen: list[Ints]
) -> tuple[NDArray[np.object_], Ints, NDArray[np.bool_]]:
    """Return new sentences, their counts, and which of them open a paragraph. Add them to `seen`."""
    sizes = rng.integers(4, 9, count)
    place = np.arange(sizes.sum()) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    project = np.repeat(rng.integers(0, len(PROJECTS), count), sizes)
    # A paragraph steps through the templates by less than a full circle, so it uses none twice.
    steps = np.cumsum(rng.integers(1, len(BODY) // 7, len(place)))
    body = (steps + np.repeat(rng.integers(0, len(BODY), count), sizes)) % len(BODY)
    body = rng.permutation(len(BODY))[body] + len(OPENERS)
    template = np.where(place == 0, rng.integers(0, len(OPENERS), len(place)), body)

    texts, counts = np.empty(len(place), object), np.zeros(len(place), np.int64)
    for number, text in enumerate(_TEMPLATES):
        rows = np.flatnonzero(template == number)
        fingerprints, total = np.zeros(len(rows), np.int64), np.zeros(len(rows), np.int64)
        columns = []
        for slot, options, option_counts in _parts(text, tokenizer):
            picks = _choose(slot, project[rows], rng.random(len(rows))) if slot else np.zeros_like(rows)
            fingerprints = fingerprints * len(options) + picks
            total += option_counts[picks]
            columns.append(options[picks].tolist())
        distinct, first = np.unique(fingerprints, return_index=True)
        new = first[~np.isin(distinct, seen[number], assume_unique=True)]
        seen[number] = np.concatenate([seen[number], fingerprints[new]])
        texts[rows] = list(map("".join, zip(*columns, strict=True)))
        counts[rows[new]] = total[new]
    kept = counts > 0
    return texts[kept], counts[kept], place[kept] == 0


def _parts(template: str, tokenizer: Tokenizer) -> list[tuple[str, NDArray[np.object_], Ints]]:
    """Cut a template only at spaces, where counts add up. Each slot keeps the punctuation that touches it."""
    parts = re.split(r"((?:\n\n| )[^ {\n]*\{\w+\}[^ ]*)", template)
    return [_part(part, tokenizer) for part in parts if part]


@lru_cache(maxsize=2048)
def _part(part: str, tokenizer: Tokenizer) -> tuple[str, NDArray[np.object_], Ints]:
    match = re.search(r"\{(\w+)\}", part)
    options = [part.replace(match[0], value) for value in _VALUES[match[1]]] if match else [part]
    counts = [count for _, count in counted(options, tokenizer)]
    return match[1] if match else "", np.array(options, object), np.array(counts)


def _may_hold(text: str) -> bool:
    vocabulary, runs = _vocabulary()
    text = text.lower()
    return (len(text) < _RUN or text[-_RUN:] in runs) and text in vocabulary


def wording() -> str:
    """Return every template and every value of the notes as one text."""
    return " ".join([*_TEMPLATES, *(value for values in _VALUES.values() for value in values)])


@cache
def _vocabulary() -> tuple[str, set[str]]:
    """Return all the wording, and its short runs of characters, which spare most values the search."""
    text = wording().lower()
    return text, {text[at : at + _RUN] for at in range(len(text))}


def _composed_notes(spec: HaystackSpec) -> Haystack:
    """Compose notes in a language other than English, from the sentences and slots of its file."""
    language, dice, style = spec.language, Dice(spec.rng("notes")), spec.language.prose
    slots = {"number": [str(number) for number in range(11, 100)], **language.slots}

    def sentences() -> Iterator[str]:
        seen: set[int] = set()
        while True:
            for _ in range(_TRIES):
                text = SLOT.sub(lambda slot: dice.pick(slots[slot[1]]), dice.pick(language.notes))
                if hash(text) not in seen:
                    break
            seen.add(hash(text))
            yield style.set_off(text[:1].upper() + text[1:])

    pool = Pool.of(spec.enough(counted(sentences(), spec.tokenizer, style.before)), spec.tokenizer)
    wording = " ".join([*language.notes, *(value for values in slots.values() for value in values)]).lower()
    return Haystack(shuffled_pages(pool, np.arange(len(pool))), style, lambda text: text.lower() in wording)
