"""What several solvers need to read notes."""

import re

CODE = r"[A-Z]+-[A-Z]+-\d{4}"
# In a user's text, a sentence may also follow a comment sign, a label or a quote.
_ENDS = '.!?。！？।؟\n#/:"'


def sentences_with(context: str, word: str) -> list[str]:
    """Each distinct sentence that holds the word, in order and without its full stop.

    Distinct, because a memory system's chunks may overlap.
    """
    return list(dict.fromkeys(every_sentence_with(context, word)))


def every_sentence_with(context: str, word: str) -> list[str]:
    found = []
    for match in re.finditer(rf"{re.escape(word)}\b", context):
        near = max(0, match.start() - 400)
        start = max(near - 1, *(context.rfind(end, near, match.start()) for end in _ENDS)) + 1
        end = context.find(".", match.end())
        if end > 0:  # a sentence that was cut off says nothing certain
            found.append(context[start:end].lstrip("\"'”’)）」』 \t-"))
    return found


def names_in(question: str) -> list[str]:
    """Capitalised words that do not start a sentence."""
    return re.findall(r"(?<=[a-z,] )[A-Z][a-z]+", question)
