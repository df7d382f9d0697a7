import re
from collections import Counter
from collections.abc import Iterable, Mapping


def solve_listed(context: str, question: str) -> list[str]:
    return most_often(re.findall(r"\d\. ([a-z]+)", context), question)


def solve_coded(context: str, question: str) -> list[str]:
    return most_often([word for word in context.split() if len(word) == 6 and word.isalpha()], question)


def most_often(words: Iterable[str] | Mapping[str, int], question: str) -> list[str]:
    """A tie for the last place returns every word in it, which `verify` then sees as a wrong count."""
    number = re.search(r"\d+", question)
    ranked = Counter(words).most_common()
    top = ranked[: int(number[0]) if number else 1]
    return [word for word, count in ranked if count >= top[-1][1]]
