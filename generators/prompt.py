"""Put a task's instruction, directions and question around the context."""

import re
from dataclasses import dataclass

from .packer import Frame

_TEMPLATE = "{instruction}\n\n{context}\n\n{question}"


@dataclass(frozen=True, slots=True)
class PromptLayout:
    frame: Frame
    question_at: int
    """The question starts at this offset in the head and tail joined."""
    question_in_head: bool


def lay_out(
    template: str | None, instruction: str, directions: str, question: str, pad_at: int = 0
) -> PromptLayout:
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
    return PromptLayout(Frame(text[:context_at], text[context_at:], pad_at), question_at, question_first)
