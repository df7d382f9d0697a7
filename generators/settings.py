"""Everything that a row depends on besides its task, length and index."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Final, Literal

Knob = int | float | str | bool

# Part of the default reserve: room for a chat template and the answer prefix.
TEMPLATE_TOKENS = 64

AUTO: Final = "auto"
MAX_QUESTIONS_PER_CONTEXT = 256

TRAIN: Final = "train"
PROSE = "prose"
KINDS = (PROSE, "code", "log", "records", "chat")


@dataclass(frozen=True, slots=True)
class Sizing:
    """How a provider counts a task's prompts: `ratio * our count + offset`."""

    ratio: float
    offset: int = 0

    def our_tokens(self, theirs: int) -> int:
        return math.floor((theirs - self.offset) / self.ratio)


@dataclass(frozen=True, kw_only=True)
class Settings:
    tokenizer: str = "cl100k_base"
    """A tiktoken encoding, a Hugging Face model name, or the path of a tokenizer.json."""
    seed: int = 0
    depths: tuple[float, ...] | None = None
    """A grid of depths from 0 to 100. By default depths cover the whole range evenly."""
    reserve: int | None = None
    """Tokens of each length kept free. By default the task's reply plus room for a chat template."""
    haystack: str | None = None
    """`noise`, `notes`, a file, a folder or `hf:ID`, in place of a task's own prose."""
    repeat_haystack: bool = False
    needle: str | None = None
    """The needle sentence, with `{value}` and optionally `{key}`."""
    question: str | None = None
    """The question that goes with `needle`, optionally with `{key}`."""
    answer: str | None = None
    """The right answer, for a `needle` that has no `{value}`."""
    template: str | None = None
    """The whole prompt, with `{context}` and `{question}`."""
    qa_source: str | None = None
    questions_per_context: int | str = 1
    """Consecutive rows that share one context, so that prompt caching applies. With `auto`, dense tasks
    share as many as the length bears, and other tasks do not share."""
    knobs: Mapping[str, Mapping[str, Knob]] = field(default_factory=dict)
    """By task, such as `{"vt": {"hops": 8}}`."""
    sizing: Mapping[str, Sizing] = field(default_factory=dict)
    """By `TASK`, or `TASK@LENGTH`: the provider's count plus the reserve is then the length.
    `TASK@LENGTH#CONTEXT` trims the filler of one context, and leaves its puzzles as they are."""
    extra_reserve: Mapping[int, int] = field(default_factory=dict)
    """By length: tokens added to the reserve, such as room to think at the top length."""
    lookalikes: float | None = None
    """The percentage of a context that is unasked puzzles of the same task. By default the task's own.
    0 also selects each task's first version, which had none."""
    task_versions: Mapping[str, int] = field(default_factory=dict)
    """By task, such as `{"vt": 1}`. By default the latest."""
    split: Literal["test", "train"] = "test"
    """Training rows share no puzzle with the test rows of any seed."""
    language: str | None = None
    """The code of a built-in language, or the path of a language file. By default English."""
    haystack_version: int | None = None
    """How your own text is cut. By default 3: facts take its form. 2 keeps lines and records whole."""
    haystack_kind: str | None = None
    """`prose`, `code`, `log`, `records` or `chat`. By default it is told from your text."""


def auto_limit(questions: int | str) -> int | None:
    """Return the most questions that `auto` or `auto:N` allows, or `None` for anything else."""
    match = re.fullmatch(rf"{AUTO}(?::([1-9][0-9]?))?", str(questions))
    # More would save little: at a tenth of the price, 32 cached reads already cost three times the write.
    return int(match[1] or 32) if match else None
