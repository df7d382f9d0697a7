"""The one interface to other tools' datasets: find their files, and read a part of them as cells of rows."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Any

from ..generators.row import Row


@dataclass(frozen=True, slots=True)
class Cell:
    """The rows of one task at one length."""

    task: str
    length: int
    rows: int
    sha256: str
    read: Callable[[], Iterator[Row]] = field(repr=False, compare=False)
    sizes: Mapping[str, int] = field(default_factory=dict, repr=False, compare=False)
    """Where the length is only a bin: each row's prompt tokens, by its id and in order."""

    @property
    def usual_tokens(self) -> int:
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
    """What is wanted of a dataset. `None` is all."""

    tasks: Sequence[str] | None = None
    lengths: Sequence[int] | None = None
    samples: int | None = None
    """The first so many rows of each task and length."""
    needles: Sequence[int] | None = None


@dataclass(frozen=True, slots=True)
class HubSource:
    repo: str
    revision: str
    """Used unless the user names another, so that the rows never change."""
    files: Sequence[str]


@dataclass(frozen=True, slots=True, kw_only=True)
class Layout:
    source: str
    """Whose dataset it is. A run keeps this among its dataset's settings."""
    called: str = ""
    """What messages call its files, if not by their source."""
    find: Callable[[Path], list[Path]]
    """Its files at or under a path. None if the path is not in this layout."""
    read: Callable[[Sequence[Path], Part], list[Cell]]
    """At least the cells that the part wants. It checks their rows, so that a bad one costs nothing."""
    needs: Callable[[str, Part], bool] = lambda _name, _part: True
    """False if a file's name shows that it holds nothing of the part, so it need not be fetched or read."""
    hub: HubSource | None = None
    published: bool = False
    """True for a fixed set of rows, whose results must say which revision they are of."""
    by_needles: bool = False
    """True if `read` chooses by `Part.needles`."""

    def settings(self, cells: Sequence[Cell], revision: str | None) -> dict[str, Any]:
        tasks, lengths = dict.fromkeys(cell.task for cell in cells), {cell.length for cell in cells}
        named = {"revision": revision} if revision else {}
        return {"source": self.source, **named, "tasks": list(tasks), "lengths": sorted(lengths)}


def imported_row(task: str, length: int, index: int, text: str, tokens: int, **more: Any) -> Row:
    """Another tool's prompt of so many `tokens`. `more` has its answers, scorer, meta and spans."""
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
