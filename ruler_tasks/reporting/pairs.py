"""Set two runs side by side: where their set-ups differ, and how their scores do on the rows they share."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from statistics import fmean
from typing import Any, NamedTuple

from ..generators.settings import OWN_DIGEST, changes
from ..results.cells import CellRows
from ..results.comparable import language_name, text_per_token
from ..results.public import own_text_key
from ..results.score import Score
from ..scorers.intervals import group_by_context, paired_difference
from ..util.lengths import format_length
from ..util.text import format_setting, plural, printable

_ALL_PAIRS_UP_TO = 4  # runs; with more, each is set against the first
_SAID_ELSEWHERE = ("tasks", "lengths", "haystack_files")
_FITTED = ("data sizing", "data extra_reserve")  # to each model's tokenizer, which `text_line` says in words

OTHER_ROWS = "The runs were made on different rows, so their scores are only roughly comparable."
SAME_PUZZLES = "Every model gets the same puzzles, each at the same number of its own tokens."


class Gap(NamedTuple):
    """The second run's score less the first's, with its 95% interval."""

    difference: float
    low: float
    high: float
    rows: int

    def __str__(self) -> str:
        return f"{100 * self.difference:+.1f} [{100 * self.low:+.1f}, {100 * self.high:+.1f}]"


@dataclass(frozen=True, slots=True)
class Pair:
    """What differs between two runs, and their gap in score if their rows can be paired."""

    first: str
    second: str
    differs: dict[str, tuple[Any, Any]]
    overall: Gap | None
    by_length: dict[int, Gap]

    def lines(self) -> Iterator[str]:
        names = printable(f"{self.second} against {self.first}")
        if differs := described(self.differs):
            yield f"{names}: the runs differ in {differs}."
        if gap := self.overall:
            reading = (
                "no clear difference" if gap.low <= 0 <= gap.high else "better" if gap.low > 0 else "worse"
            )
            lengths = ", ".join(f"{format_length(n)} {each}" for n, each in self.by_length.items())
            rows = plural(gap.rows, "row")
            yield f"{names}: paired difference {gap} points on {rows}, {reading}. By length: {lengths}."

    def to_json(self) -> dict[str, Any]:
        return {
            "label": self.first,
            "differs": {name: {"that": old, "this": new} for name, (old, new) in self.differs.items()},
            "paired": self.overall and self.overall._asdict(),
            "paired_by_length": {str(length): gap._asdict() for length, gap in self.by_length.items()},
        }


def pair_up(runs: Mapping[str, Score]) -> list[Pair]:
    """Compare every two of a few runs, or each of many with the first."""
    names = list(runs)
    chosen = combinations(names, 2) if len(names) <= _ALL_PAIRS_UP_TO else ((names[0], n) for n in names[1:])
    return [_pair(first, second, runs[first], runs[second]) for first, second in chosen]


def differences(first: Score, second: Score) -> dict[str, tuple[Any, Any]]:
    """Return each setting in which two runs differ, with its value in each."""
    differs = changes(_set_up(first), _set_up(second))
    # A setting that an older run did not record is at its default.
    data = changes(*(_data(run) for run in (first, second)))
    differs |= {f"data {name}": pair for name, pair in data.items()}
    if _other_files(first, second) and not data:
        differs["data files"] = ("one set", "another")
    if _other_text(first, second):
        differs["data text"] = ("one", "another")
    return differs


def described(differs: Mapping[str, tuple[Any, Any]], without: Collection[str] = ()) -> str:
    """Put differences into words. Of a mapping, only the keys that differ and are not `without` are named."""

    def each(name: str, old: Any, new: Any) -> Iterator[str]:
        if isinstance(old or {}, dict) and isinstance(new or {}, dict) and (old or new):
            for key in (key for key in {**(old or {}), **(new or {})} if key not in without):
                yield from each(f"{name}.{key}", (old or {}).get(key), (new or {}).get(key))
        elif old != new and isinstance(old, list) and isinstance(new, list) and len(old + new) > 6:
            only = (("with", new, old), ("without", old, new))
            sides = ((word, [str(item) for item in side if item not in other]) for word, side, other in only)
            listed = "; ".join(f"{word} {', '.join(items)}" for word, items in sides if items)
            yield f"{name} ({listed or 'in another order'})"
        elif old != new:
            yield f"{name} ({format_setting(new)} against {format_setting(old)})"

    texts = (text for name, pair in differs.items() if name not in _FITTED for text in each(name, *pair))
    return printable(", ".join(texts))


def text_line(runs: Sequence[Score]) -> str:
    """Say whether the models read the same text, or the same number of their own tokens."""
    # A run that got no reply was never sized.
    first, *others = [run for run in runs if any(cell.n for cell in run.cells)] or runs
    names = {name for other in others for name in differences(first, other) if name.startswith("data ")}
    names -= {"data samples", "data language"}
    shared = {str(run.run.header.dataset.get("questions_per_context", 1)).partition(":")[0] for run in runs}
    beyond_size = names - {*_FITTED, "data tokenizer", "data reserve", "data files"}
    if beyond_size == {"data questions_per_context"} and shared <= {"1", "auto"}:
        return "Every model gets the same tasks, with as many questions to a context as suit its cache."
    if beyond_size:
        return OTHER_ROWS
    if not all(_alike(first, other, n) for other in others for n in first.levels.keys() & other.levels):
        return (
            "Every model gets the same puzzles, but some rows are shorter, to leave more room for the reply."
        )
    if names and names != {"data files"}:
        return SAME_PUZZLES
    if (
        names
        or len({own_text_key(r.run) for r in runs}) > 1
        or not (tokenizer := first.run.header.dataset.get("tokenizer"))
    ):
        return "The runs do not show whether the models got the same text."
    if first.run.header.dataset.get("sizing"):
        return "Every model gets the same text, which is the same number of its own tokens too."
    return same_text_in(tokenizer)


def language_line(runs: Sequence[Score]) -> str | None:
    """Say how much text a token holds in each language, if the runs are in several."""
    if len({language_name(run.run) for run in runs}) < 2:
        return None
    held = []
    for run in runs:
        if size := text_per_token(run.run):
            share = f" ({size.of_english:.0%} of what it holds in English)" if size.of_english != 1 else ""
            held.append(f"{size.characters:.1f} characters of {language_name(run.run)}{share}")
    each = f" A token holds {'; '.join(dict.fromkeys(held))}." if held else ""
    return f"The runs are in different languages, at the same lengths in tokens.{each}"


def same_text_in(tokenizer: str) -> str:
    return printable(f"Every model gets the same text, with lengths in tokens of {tokenizer}.")


def _other_files(first: Score, second: Score) -> bool:
    """Return whether the runs sent different files for the same task and length."""
    hashes = [{(c.task, c.length, c.rows): c.sha256 for c in s.run.header.cells} for s in (first, second)]
    return any(digest and hashes[1].get(key) not in (None, digest) for key, digest in hashes[0].items())


def _other_text(first: Score, second: Score) -> bool:
    """Return whether the user's files differed, unless the runs sent the very same rows of them."""
    digests = {s.run.header.dataset.get(OWN_DIGEST) for s in (first, second)} - {None}
    return len(digests) > 1 and not {c.sha256 for c in first.run.header.cells if c.sha256} >= {
        c.sha256 for c in second.run.header.cells
    }


def _data(run: Score) -> dict[str, Any]:
    data = {name: value for name, value in run.run.header.dataset.items() if name not in _SAID_ELSEWHERE}
    # Runs from before versions had only the first.
    if isinstance(versions := data.get("task_versions"), dict):
        data["task_versions"] = {task: version for task, version in versions.items() if version != 1}
    # First versions have no look-alikes to leave out.
    same = data.get("lookalikes") == 0 and not data.get("task_versions")
    return data | ({"lookalikes": None} if same else {})


def _pair(first_name: str, second_name: str, first: Score, second: Score) -> Pair:
    differs = differences(first, second)
    # A probe stops when its scores look decisive, which would bias a fixed-size interval.
    if first.probe or second.probe or first.criteria.metric != second.criteria.metric:
        return Pair(first_name, second_name, differs, None, {})
    tasks = [task for task in first.tasks if task in second.tasks]
    gaps = {
        length: [
            row_gaps(first.replies.get((task, length)), second.replies.get((task, length))) for task in tasks
        ]
        for length in first.levels
        if _alike(first, second, length)
    }
    whole = {length: cells for length, cells in gaps.items() if cells and all(cells)}
    overall = gap_of([cell for cells in whole.values() for cell in cells]) if whole else None
    by_size = {first.size(n): gap_of(cells) for n, cells in whole.items()}
    return Pair(first_name, second_name, differs, overall, by_size)


def _alike(first: Score, second: Score, length: int) -> bool:
    """Return whether the runs' rows of a length were of about one size."""
    return math.isclose(first.size(length), second.size(length), rel_tol=0.05)


def _set_up(run: Score) -> dict[str, Any]:
    header = run.run.header
    return {
        "tasks": sorted(run.tasks),
        "lengths": list(run.levels),
        "metric": run.metric,
        "method": "probe" if run.probe else "all rows",
        **header.settings,
    }


def row_gaps(first: CellRows | None, second: CellRows | None) -> list[list[float]]:
    """Return the differences in score on rows with the same id and answers, grouped by context."""
    before = {m.prediction.id: m for m in first.scored} if first else {}
    gaps = []
    for reply in second.scored if second else ():
        row, other = reply.prediction, before.get(reply.prediction.id)
        if other and other.prediction.outputs == row.outputs:
            gaps.append((row.context_id, reply.value - other.value))
    return group_by_context(gaps)


def gap_of(cells: list[list[list[float]]]) -> Gap:
    """Return the mean gap of rows that are grouped by cell and then by context. Cells weigh the same."""
    mean, interval = paired_difference([[fmean(context) for context in cell] for cell in cells])
    return Gap(mean, *interval, sum(len(context) for cell in cells for context in cell))
