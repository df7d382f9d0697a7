"""Sort a published benchmark's rows into its bins of length, and count only the rows that are wanted."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

from tqdm import tqdm

from ..generators.conversation import Message, text_tokens
from ..generators.row import Row
from ..generators.tokenizer import load_tokenizer
from ..util.errors import InputError, unknown_name
from ..util.lengths import format_length
from .layout import Cell, Part, imported_row

TOKENIZER = "o200k_base"  # OpenAI's bins are counted in it
_SLICES, _SLICE = 16, 400  # of a long prompt, from which its tokens are guessed
_GUESS_WITHIN = 1.4


@dataclass(frozen=True, slots=True, kw_only=True)
class Example:
    """One row of a published file."""

    task: str
    text: str
    question_at: int
    outputs: list[str]
    scorer: str
    reply_tokens: int
    meta: dict[str, str] = field(default_factory=dict)
    messages: list[Message] | None = None
    needles: int | None = None
    counted_too: str = ""
    """Text that counts towards its bin besides the prompt."""
    stated_tokens: int | None = None
    """Decides its bin, if the file has a count."""

    def tokens(self) -> int:
        tokenizer = load_tokenizer(TOKENIZER)
        return text_tokens(self.messages, tokenizer) if self.messages else tokenizer.count(self.text)


Examples = Callable[[Path, Container[int] | None], Iterator[tuple[int, Example]]]
"""Takes a file and the places wanted, or `None` for all. Gives those rows with their places."""


class _Chosen(NamedTuple):
    path: Path
    place: int
    tokens: int
    digest: bytes


def binned(examples: Examples, first_bin: int, paths: Sequence[Path], part: Part) -> list[Cell]:
    """A bin ends at a power of two, which it includes and is named after. The first has no low end."""
    chosen: dict[tuple[str, int], list[_Chosen]] = defaultdict(list)
    seen: set[bytes] = set()
    tasks: set[str] = set()
    lengths: set[int] = set()

    def bin_of(tokens: float) -> int:
        return max(first_bin, 1 << (round(tokens) - 1).bit_length())

    def has_room(task: str, length: int) -> bool:
        full = part.samples is not None and len(chosen.get((task, length), ())) >= part.samples
        return not full and (part.lengths is None or length in part.lengths)

    rows = ((path, *found) for path in paths for found in examples(path, None))
    for path, place, example in tqdm(rows, desc="counting", unit="row", delay=1, disable=None, leave=False):
        if not (example.text.strip() and all(example.outputs)):
            raise InputError(f"{path}, row {place} has no prompt or no answer: fetch the file again")
        tasks.add(task := example.task)
        if (part.tasks and task not in part.tasks) or (part.needles and example.needles not in part.needles):
            continue
        guess = example.stated_tokens or guess_tokens(example.text + example.counted_too)
        lengths.add(bin_of(guess))
        if not any(has_room(task, bin_of(guess * error)) for error in (1 / _GUESS_WITHIN, _GUESS_WITHIN)):
            continue
        tokens = example.tokens()
        length = bin_of(
            example.stated_tokens or tokens + load_tokenizer(TOKENIZER).count(example.counted_too)
        )
        digest = hashlib.sha256(json.dumps([example.text, example.outputs]).encode()).digest()
        if has_room(task, length) and digest not in seen:  # files may overlap
            seen.add(digest)
            chosen[task, length].append(_Chosen(path, place, tokens, digest))
    if not chosen:
        for name in set(part.tasks or ()) - tasks:
            raise unknown_name("task of this dataset,", name, sorted(tasks))
        choices = " or ".join(map(format_length, sorted(lengths)))
        fix = f"choose --lengths {choices}" if lengths else f"they hold {', '.join(sorted(tasks)) or 'none'}"
        raise InputError(f"these files have no such rows: {fix}")
    return [_cell(examples, task, length, own) for (task, length), own in sorted(chosen.items())]


def guess_tokens(text: str) -> float:
    count = load_tokenizer(TOKENIZER).count
    if len(text) <= _SLICES * _SLICE:
        return count(text)
    starts = (len(text) * n // _SLICES for n in range(_SLICES))
    return sum(count(text[at : at + _SLICE]) for at in starts) * len(text) / (_SLICES * _SLICE)


def _cell(examples: Examples, task: str, length: int, chosen: list[_Chosen]) -> Cell:
    sizes = {f"{task}-{length}-{index}": one.tokens for index, one in enumerate(chosen)}
    digest = hashlib.sha256(b"".join(one.digest for one in chosen)).hexdigest()
    return Cell(task, length, len(chosen), digest, partial(_rows, examples, length, chosen), sizes)


def _rows(examples: Examples, length: int, chosen: list[_Chosen]) -> Iterator[Row]:
    for path in dict.fromkeys(one.path for one in chosen):
        indices = {one.place: index for index, one in enumerate(chosen) if one.path == path}
        for place, example in examples(path, indices):
            index = indices.pop(place)
            meta = {"reply_tokens": example.reply_tokens, **example.meta, "file": path.name, "place": place}
            yield imported_row(
                *(example.task, length, index, example.text, chosen[index].tokens),
                tokenizer=TOKENIZER,
                outputs=example.outputs,
                scorer=example.scorer,
                meta=json.dumps(meta),
                context_span=(0, example.question_at),
                question_span=(example.question_at, len(example.text)),
                messages=example.messages,
            )
            if not indices:
                break
