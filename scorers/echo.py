"""Tell a reply that copies the prompt from one that quotes its evidence."""

import re
from collections.abc import Sequence

_WINDOW = 24  # characters: about five words, which seldom match by chance
_MOST_WINDOWS = 24  # each is one search of the prompt, which may be megabytes long
_SENTENCE = re.compile(r"[^.!?。\n]+")
_QUOTE_BYTES = 250  # the most that a quotation around one answer is excused


def echo_share(reply: str, prompt: str) -> float:
    """Return how much of the reply repeats the prompt, from 0 to 1, judged by evenly spaced windows."""
    reply = reply.strip()
    count = min(len(reply) // _WINDOW, _MOST_WINDOWS)
    if not count:
        return 0.0
    starts = [(len(reply) - _WINDOW) * n // max(count - 1, 1) for n in range(count)]
    flat = prompt.replace("\n", " ")
    copied = sum(reply[start : start + _WINDOW].replace("\n", " ") in flat for start in starts)
    return round(copied / count, 3)


def is_echo(text: str, share: float, outputs: Sequence[str]) -> bool:
    """Say whether the text copies much more of the prompt than the sentences that hold the answers.

    Sizes are in UTF-8 bytes, which follow tokens across scripts better than characters do.
    """
    if share < 0.5:
        return False
    sentences = _SENTENCE.findall(text.lower())
    excused = 0
    for output in outputs:
        answer = output.lower()
        quote = next((_size(sentence) for sentence in sentences if answer in sentence), 0)
        excused += max(min(quote, _QUOTE_BYTES), _size(answer))
    # A reply in its own words may also restate the question and quote a neighbouring sentence or two.
    return share * _size(text) - excused > (200 if share >= 0.95 else 350)


def _size(text: str) -> int:
    return len(text.encode(errors="replace"))
