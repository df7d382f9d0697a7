"""The built-in scorers. Each compares a final answer with the right one."""

import re
from collections.abc import Sequence

from .absence import says_not_there
from .scorer import AnswerKey, Match, Scorer
from .values import ANY_CODE, NUMBER, NUMBER_NAMES, has_word, shape_of

NOT_FOUND = "NOT FOUND"

_ITEM_BREAK = re.compile(r"[,;:\n|]|\d[.)]|\.\s|\b(?:and|or|und|et|y|e|и|और|و|및)\b|\s[-–—•]\s")
_ASIDE = re.compile(r"\([^()]*\)")
_LETTERS = r"(?:[^\W\d_]|[\u0900-\u0963\u0981-\u0df3])+"  # the vowel signs of India's scripts are not \w
_WORD = re.compile(rf"{_LETTERS}(?:[-']{_LETTERS})*")
_DOTTED = re.compile(r"(?<![\d.])([1-9]\d{0,2})\.(\d{3})(?!\d)")


def _wrong_values(answer: str, key: AnswerKey, shape: re.Pattern[str] | None) -> tuple[int, int]:
    """How many distractors the answer offers, and how many further values of this shape."""
    text = answer.lower()
    right = set(map(str.lower, key.outputs))
    planted = {wrong for wrong in map(str.lower, key.distractors) if wrong in text}
    for wrong in list(planted):
        rest = text
        for output in right:  # a distractor may be part of a right answer
            rest = rest.replace(output, " ") if wrong in output else rest
        if not has_word(rest, wrong):
            planted.remove(wrong)
    others = {value.lower() for value in shape.findall(answer)} - right - planted if shape else set()
    return len(planted), len(others)


def _share_found(text: str, outputs: Sequence[str]) -> float:
    return sum([has_word(text, output.lower()) for output in outputs]) / len(outputs)


def match_all(answer: str, key: AnswerKey) -> Match:
    found = _share_found(answer.lower(), key.outputs)
    return Match(found, *_wrong_values(answer, key, key.shape))


def _any(answer: str, key: AnswerKey) -> Match:
    return Match(_share_found(answer.lower(), key.outputs) > 0, *_wrong_values(answer, key, None))


def _words(answer: str, key: AnswerKey) -> Match:
    """A polite sentence may use any plain word, so only the items of a list count as offered."""
    text = answer.lower()
    right = {output.lower() for output in key.outputs}
    words = set(_WORD.findall(text))
    found = 1.0 if right <= words else _share_found(text, key.outputs)
    if words <= right:
        return Match(found)
    offered: set[str] = set()
    for item in _ITEM_BREAK.split(_ASIDE.sub(" ", text)):
        parts = _WORD.findall(item)
        if len(parts) == 1:
            offered.add(parts[0])
        elif len(right.intersection(parts)) > 1:  # a list with only spaces, after a lead-in of some words
            places = [place for place, part in enumerate(parts) if part in right]
            offered.update(parts[: max(places[0] - 12, 0)], parts[places[0] : places[-1]])
            offered.update(parts[places[-1] + 8 :])
    wrong = (words - right).intersection(map(str.lower, key.distractors))
    offered -= right
    planted = wrong if len(wrong) > 2 else wrong & offered
    others = len(offered - planted)
    # "Sure," is an item too, so a few strays beside a whole answer are not a list of guesses.
    return Match(found, len(planted), 0 if found == 1 and others <= max(2, len(right) // 3) else others)


def _verbatim(answer: str, key: AnswerKey) -> Match:
    output = key.outputs[0]
    codes = ANY_CODE.findall(output)
    whole = has_word(answer, output)
    rest = answer.replace(output, " ")
    planted, _ = _wrong_values(rest, key, None)
    others = set(ANY_CODE.findall(rest)) - set(codes) if codes and not planted else set()
    nearly = output.lower() in answer.lower() or any(code in answer for code in codes)
    return Match(1 if whole else nearly / 2, planted, len({code.lower() for code in others}))


def match_number(answer: str, key: AnswerKey) -> Match:
    if "." not in key.outputs[0]:  # where a whole number is asked for, 1.204 is how many countries write 1204
        answer = _DOTTED.sub(
            lambda m: m[0] if m[2] == "000" and m[1] == key.outputs[0] else m[1] + m[2], answer
        )
    said = numbers_in(answer) or {
        str(value) for value, name in enumerate(NUMBER_NAMES) if has_word(answer.lower(), name)
    }
    right = numbers_in(key.outputs[0])
    wrong = said - right
    planted = wrong & numbers_in("; ".join(key.distractors)) if wrong else wrong
    return Match(bool(said & right), len(planted), len(wrong - planted))


def numbers_in(text: str) -> set[str]:
    """Each number in one spelling: no leading zeros or zero fraction."""
    return {
        sign + (whole.lstrip("0") or "0") + fraction.rstrip("0").rstrip(".,")
        for sign, whole, fraction in NUMBER.findall(text)
    }


def _absent(answer: str, key: AnswerKey) -> Match:
    if key.outputs[0] != NOT_FOUND:
        return match_all(answer, key)
    shape = shape_of(key.distractors[0]) if key.distractors else None
    planted, others = _wrong_values(answer, key, shape)
    others = others or _wrong_values(answer, key, ANY_CODE)[1]
    return Match(says_not_there(answer), planted, others, invented=bool(planted or others))


SCORERS = [
    Scorer(name="all", compare=match_all),
    Scorer(name="words", compare=_words),
    Scorer(name="any", compare=_any, any_one=True),
    Scorer(name="verbatim", compare=_verbatim, verbatim=True),
    Scorer(name="number", compare=match_number, reworded=True),
    Scorer(name="absent", compare=_absent, reworded=True),
]
