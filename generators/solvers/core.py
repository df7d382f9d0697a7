"""Solve the tasks of the `core` suite."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping

KEY = r"[a-z0-9]+(?:-[a-z0-9]+)+"
VALUE = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|\d{7}"


def solve_needles(context: str, question: str) -> list[str]:
    values = []
    for key in re.findall(KEY, question):
        values += re.findall(rf" for {key} is ({VALUE})\.", context)
    return list(dict.fromkeys(values))


_ITEM = r"[A-Z]{5}|\d{5}"
_ASSIGNMENTS = [
    re.compile(pattern.format(to="(?P<to>[A-Z]{5})", source=f"(?P<source>{_ITEM})"))
    for pattern in (
        r"Let {to} = {source}\.",
        r"setting {to} (?:was (?:given the value|fixed at|made equal to)|takes its value from) {source}\.",
        r"We (?:entered|copied the value of) {source} (?:as the value of|into) the setting {to}\.",
    )
]


def solve_tracing(context: str, question: str) -> list[str]:
    takers: dict[str, list[str]] = {}
    for pattern in _ASSIGNMENTS:
        for match in pattern.finditer(context):
            takers.setdefault(match["source"], []).append(match["to"])
    reached = re.findall(r"\d{5}", question)[:1]
    for item in reached:
        reached += dict.fromkeys(name for name in takers.get(item, []) if name not in reached)
    return reached[1:]


def solve_listed(context: str, question: str) -> list[str]:
    return most_often(re.findall(r"\d\. ([a-z]+)", context), question)


def solve_coded(context: str, question: str) -> list[str]:
    return most_often([word for word in context.split() if len(word) == 6 and word.isalpha()], question)


def most_often(words: Iterable[str] | Mapping[str, int], question: str) -> list[str]:
    """Return the commonest words. A tie for last place returns all in it, which `verify` then reports."""
    number = re.search(r"\d+", question)
    ranked = Counter(words).most_common()
    top = ranked[: int(number[0]) if number else 1]
    return [word for word, count in ranked if count >= top[-1][1]]
