"""Settings hold everything that a row depends on besides its task, length and index."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Final, Literal

from .sizing_key import SizingKey

Knob = int | float | str | bool

# Part of the default reserve: room for a chat template and the answer prefix.
TEMPLATE_TOKENS = 64

AUTO: Final = "auto"
MAX_QUESTIONS_PER_CONTEXT = 256

HAYSTACK_VERSION = 4
OWN_DIGEST = "own_digest"
"""Stored settings keep a digest of the user's files under this key. It shapes no row, and is never shared."""

TRAIN: Final = "train"
PROSE = "prose"
KINDS = (PROSE, "code", "log", "records", "chat")


@dataclass(frozen=True, slots=True)
class Sizing:
    """A provider counts a task's prompts as `ratio * our count + offset` tokens."""

    ratio: float
    offset: int = 0

    def our_tokens(self, theirs: int) -> int:
        return math.floor((theirs - self.offset) / self.ratio)


@dataclass(frozen=True, kw_only=True)
class Settings:
    """These settings shape the rows. Each is also a keyword of `generate`, and a flag."""

    tokenizer: str = "cl100k_base"
    """Lengths are counted with this tiktoken encoding, Hugging Face model name or tokenizer.json."""
    seed: int = 0
    depths: tuple[float, ...] | None = None
    """Evidence is put on this grid of depths from 0 to 100. By default depths cover the range evenly."""
    reserve: int | None = None
    """So many tokens of each length are kept free. By default it is the reply plus a chat template."""
    haystack: str | None = None
    """This replaces a task's own prose. It is `noise`, `notes`, a file, a folder or `hf:ID`."""
    repeat_haystack: bool = False
    needle: str | None = None
    """This is the needle sentence, with `{value}` and optionally `{key}`."""
    question: str | None = None
    """This question goes with `needle`, optionally with `{key}`."""
    answer: str | None = None
    """This is the right answer, for a `needle` that has no `{value}`."""
    template: str | None = None
    """This is the whole prompt, with `{context}` and `{question}`."""
    qa_source: str | None = None
    questions_per_context: int | str = 1
    """So many consecutive rows share one context, so that prompt caching applies. With `auto`, dense tasks
    share as many as the length bears, and other tasks do not share."""
    knobs: Mapping[str, Mapping[str, Knob]] = field(default_factory=dict)
    """This sets each task's knobs, as in `{"vt": {"hops": 8}}`."""
    sizing: Mapping[SizingKey, Sizing] = field(default_factory=dict)
    """How to size the rows of each key, so that the provider's count plus the reserve is the length."""
    extra_reserve: Mapping[int, int] = field(default_factory=dict)
    """This maps a length to tokens that are added to its reserve, such as room to think."""
    lookalikes: float | None = None
    """The percentage of a context that is unasked puzzles of the same task. By default, the task's own."""
    task_versions: Mapping[str, int] = field(default_factory=dict)
    """This picks a version for each task, as in `{"vt": 1}`. By default it is the latest."""
    split: Literal["test", "train"] = "test"
    """Training rows share no puzzle with the test rows of any seed."""
    language: str | None = None
    """This is the code of a built-in language, or the path of a language file. By default it is your
    haystack's, or else English."""
    haystack_version: int | None = None
    """How your own text is read: 1 as prose, 2 with whole lines, 3 with facts in its form. 4, the default,
    also chooses among a folder's files, takes the text's language, and holds each fact to its depth."""
    haystack_kind: str | None = None
    """This is `prose`, `code`, `log`, `records` or `chat`. By default it is told from your text."""
    haystack_files: tuple[str, ...] | None = None
    """The files to read of a `haystack` folder. They are chosen when a dataset or run begins."""


def auto_limit(questions: int | str) -> int | None:
    """Return the most questions that `auto` or `auto:N` allows, or `None` for anything else."""
    match = re.fullmatch(rf"{AUTO}(?::([1-9][0-9]?))?", str(questions))
    # More would save little: at a tenth of the price, 32 cached reads already cost three times the write.
    return int(match[1] or 32) if match else None
