"""Two runs side by side: where their set-ups differ, and the paired difference on the rows they share."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import combinations
from statistics import fmean
from typing import Any, NamedTuple

from ..options.keywords import changes
from ..results.cells import Replies
from ..results.result import Score
from ..scorers.intervals import paired_difference
from ..util.lengths import format_length
from ..util.text import format_setting, plural, printable

_ALL_PAIRS_UP_TO = 4  # runs; with more, each is set against the first
_SAID_ELSEWHERE = ("tasks", "lengths")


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
    first: str
    second: str
    differs: dict[str, tuple[Any, Any]]
    overall: Gap | None
    by_length: dict[int, Gap]

    def lines(self) -> Iterator[str]:
        names = printable(f"{self.second} against {self.first}")
        if self.differs:
            each = (
                f"{name} ({format_setting(new)} against {format_setting(old)})"
                for name, (old, new) in self.differs.items()
            )
            yield printable(f"{names}: the runs differ in {', '.join(each)}.")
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
    names = list(runs)
    chosen = combinations(names, 2) if len(names) <= _ALL_PAIRS_UP_TO else ((names[0], n) for n in names[1:])
    return [_pair(first, second, runs[first], runs[second]) for first, second in chosen]


def _pair(first_name: str, second_name: str, first: Score, second: Score) -> Pair:
    differs = changes(_set_up(first), _set_up(second))
    hashes = [{(cell.task, cell.length): cell.sha256 for cell in s.run.header.cells} for s in (first, second)]
    other_files = any(
        digest and hashes[1].get(key) not in (None, digest) for key, digest in hashes[0].items()
    )
    if other_files and not any(name.startswith("data ") for name in differs):
        differs["data files"] = ("one set", "another")
    # A probe stops when its scores look decisive, which would bias a fixed-size interval.
    if first.probe or second.probe or first.criteria.metric != second.criteria.metric:
        return Pair(first_name, second_name, differs, None, {})
    tasks = [task for task in first.tasks if task in second.tasks]
    gaps = {
        length: [
            _gaps(first.replies.get((task, length)), second.replies.get((task, length))) for task in tasks
        ]
        for length in first.levels
    }
    whole = {length: cells for length, cells in gaps.items() if cells and all(cells)}
    overall = _gap([cell for cells in whole.values() for cell in cells]) if whole else None
    return Pair(first_name, second_name, differs, overall, {n: _gap(cells) for n, cells in whole.items()})


def _set_up(run: Score) -> dict[str, Any]:
    header = run.run.header
    return {
        "tasks": sorted(run.tasks),
        "lengths": list(run.levels),
        "metric": run.metric,
        "method": "probe" if run.probe else "all rows",
        **{f"data {name}": value for name, value in header.dataset.items() if name not in _SAID_ELSEWHERE},
        **header.settings,
    }


def _gaps(first: Replies | None, second: Replies | None) -> list[list[float]]:
    """The differences on rows with the same id and answers, grouped by context."""
    before = {m.prediction.id: m for m in first.scored} if first else {}
    contexts = defaultdict(list)
    for reply in second.scored if second else ():
        row, other = reply.prediction, before.get(reply.prediction.id)
        if other and other.prediction.outputs == row.outputs:
            contexts[row.context_id or row.id].append(reply.value - other.value)
    return list(contexts.values())


def _gap(cells: list[list[list[float]]]) -> Gap:
    mean, interval = paired_difference([[fmean(context) for context in cell] for cell in cells])
    return Gap(mean, *interval, sum(len(context) for cell in cells for context in cell))
