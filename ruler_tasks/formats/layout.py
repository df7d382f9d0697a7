"""Define the one interface to other tools' datasets: find their files, and read them as cells of rows."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Any

from ..generators.row import Row
from ..generators.tokenizer import load_tokenizer

BINS_TOKENIZER = "o200k_base"  # OpenAI's bins are counted in it
_SLICES, _SLICE = 16, 400  # of a long prompt, from which its tokens are guessed


@dataclass(frozen=True, slots=True)
class Cell:
    """The rows of one task at one length."""

    task: str
    length: int
    rows: int
    sha256: str
    read: Callable[[], Iterator[Row]] = field(repr=False, compare=False)
    sizes: Mapping[str, int] = field(default_factory=dict, repr=False, compare=False)
    """Each row's prompt tokens, by its id and in order, if the length is only a bin."""

    @property
    def usual_tokens(self) -> int:
        """Return the cell's length or, if that is only a bin, the mean size of its prompts."""
        return sum(self.sizes.values()) // len(self.sizes) if self.sizes else self.length

    def first(self, rows: int) -> "Cell":
        if self.rows <= rows:
            return self
        sizes = dict(islice(self.sizes.items(), rows))
        return replace(self, rows=rows, read=lambda: islice(self.read(), rows), sizes=sizes)

    def holds_conversations(self) -> bool:
        return any(row.messages for row in islice(self.read(), 1))


@dataclass(frozen=True, slots=True)
class Part:
    """Which rows of a dataset are wanted. `None` means all."""

    tasks: Sequence[str] | None = None
    lengths: Sequence[int] | None = None
    samples: int | None = None
    """How many of the first rows of each task and length."""
    needles: Sequence[int] | None = None


@dataclass(frozen=True, slots=True)
class HubSource:
    repo: str
    revision: str
    """The commit that is read unless the user names another, so that the rows never change."""
    files: Sequence[str]


@dataclass(frozen=True, slots=True, kw_only=True)
class Layout:
    """How to find and read the dataset of one other tool."""

    source: str
    """Whose dataset it is. A run keeps this name among its dataset's settings."""
    called: str = ""
    """What messages call the files, if not by their source."""
    find: Callable[[Path], list[Path]]
    """Returns the files at or under a path, and none if the path is not in this layout."""
    read: Callable[[Sequence[Path], Part], list[Cell]]
    """Returns at least the wanted cells, with their rows checked, so that a bad one costs nothing."""
    needs: Callable[[str, Part], bool] = lambda _name, _part: True
    """Returns false if a file's name shows that it holds no wanted row, so it need not be fetched."""
    hub: HubSource | None = None
    published: bool = False
    """Whether the rows are a fixed set, so that results must say which revision they are of."""
    by_needles: bool = False
    """Whether `read` chooses by `Part.needles`."""

    def settings(self, cells: Sequence[Cell], revision: str | None) -> dict[str, Any]:
        tasks, lengths = dict.fromkeys(cell.task for cell in cells), {cell.length for cell in cells}
        named = {"revision": revision} if revision else {}
        return {"source": self.source, **named, "tasks": list(tasks), "lengths": sorted(lengths)}


def imported_row(task: str, length: int, index: int, text: str, tokens: int, **more: Any) -> Row:
    """Return a prompt that no task of ours made as a row. `more` has its answers, scorer and spans."""
    name = f"{task}-{length}-{index}"
    unknown: dict[str, Any] = {
        "seed": 0,
        "tokenizer": "",
        "distractors": [],
        "depths": [],
        "answer_prefix": "",
    }
    return Row(
        id=name,
        index=index,
        task=task,
        task_version=0,
        length=length,
        input_tokens=tokens,
        reserve=max(0, length - tokens),
        context_id=name,
        input=text,
        **unknown | more,
    )


def guess_tokens(text: str) -> float:
    """Estimate the tokens in a text from a few slices of it."""
    count = load_tokenizer(BINS_TOKENIZER).count
    if len(text) <= _SLICES * _SLICE:
        return count(text)
    starts = (len(text) * n // _SLICES for n in range(_SLICES))
    return sum(count(text[at : at + _SLICE]) for at in starts) * len(text) / (_SLICES * _SLICE)
