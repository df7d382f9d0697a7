"""Working notes in a language other than English, composed from the sentences and slots of its file."""

from collections.abc import Iterator

import numpy as np

from ..dice import Dice
from ..languages.packs import SLOT
from ..pool import Pool, counted
from .haystack import Haystack, HaystackSpec, shuffled_pages

_TRIES = 8  # for a new sentence, before one may come a second time


def composed_notes(spec: HaystackSpec) -> Haystack:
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

    pool = Pool(spec.enough(counted(sentences(), spec.tokenizer, style.before)), spec.tokenizer)
    wording = " ".join([*language.notes, *(value for values in slots.values() for value in values)]).lower()
    return Haystack(shuffled_pages(pool, np.arange(len(pool))), style, lambda text: text.lower() in wording)
