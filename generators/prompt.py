"""Put a task's instruction, directions and question around the context."""

import re
from typing import NamedTuple

_TEMPLATE = "{instruction}\n\n{context}\n\n{question}"


class Frame(NamedTuple):
    """The part of a prompt around the context."""

    head: str
    tail: str
    question_at: int
    """Where the question starts in the head and tail joined."""
    question_in_head: bool
    pad_at: int
    """Where in the tail the sentences go that make up the length of a row with a shared context."""

    def padded(self, pad: str) -> "Frame":
        return self._replace(tail=self.tail[: self.pad_at] + pad + self.tail[self.pad_at :]) if pad else self


def lay_out(template: str | None, instruction: str, directions: str, question: str, pad_at: int = 0) -> Frame:
    """Fill the template in one pass, so that braces in anyone's text stay as they are."""
    text = ""
    context_at = question_at = -1
    question_first = False
    for part in re.split(r"(\{(?:instruction|context|question)\})", template or _TEMPLATE):
        if part == "{context}":
            context_at, question_first = len(text), question_at >= 0
        elif part == "{question}":
            # Directions stay beside the question: far above it, they would test memory of the format.
            text += f"{directions}\n\n" if directions else ""
            question_at = len(text)
            text += question
        else:
            text += instruction if part == "{instruction}" else part
    return Frame(text[:context_at], text[context_at:], question_at, question_first, pad_at)
