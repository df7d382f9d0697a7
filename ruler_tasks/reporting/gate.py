"""The regression gate: is a run worse than its baseline, on the rows that both answered?"""

from collections.abc import Iterator
from dataclasses import dataclass
from statistics import fmean, median
from typing import Any, Literal, NamedTuple

from ..results.provenance import FIELDS, dates_of, values_of
from ..results.score import Score
from ..scorers.intervals import paired_difference
from ..scorers.signs import FALSE_ALARMS, POWER, DropTest, drop_tests
from ..util.errors import InputError
from ..util.lengths import format_length
from ..util.text import aligned, percent, plural, points, printable
from .pairs import Gap, described, differences, row_gaps

# These change the filler or the number of rows, and leave each puzzle as it is.
_SAME_PUZZLES = ("samples", "tokenizer", "reserve", "sizing", "extra_reserve", "files")
_MOST_MISSING = 0.1  # of a length's rows, for a pass
_SLOWER, _SECONDS = 1.25, 0.05  # a smaller change of latency is the network's


class Change(NamedTuple):
    what: str
    was: Any
    now: Any
    text: str


class Drop(NamedTuple):
    gap: Gap
    test: DropTest

    def to_json(self) -> dict[str, Any]:
        test = self.test
        found = {"p": test.chance, "significant": test.significant, "smallest_visible_drop": test.visible}
        return self.gap._asdict() | found


@dataclass(frozen=True, slots=True)
class Gate:
    """It prints as a table whose last line is the verdict."""

    title: str
    overall: Drop | None
    by_length: dict[int, Drop]
    lost: int | None
    """The shortest length that the baseline answered, and that is now refused or cut."""
    incomplete: list[int]
    """Lengths where the new run lacks too many replies to pass."""
    error: str | None
    changes: list[Change]

    @property
    def regressed(self) -> bool:
        return bool(self.lost) or any(drop.test.significant for drop in self._drops().values())

    @property
    def outcome(self) -> Literal["pass", "fail", "undecided", "error"]:
        if self.regressed:
            return "fail"
        if self.overall and not self.incomplete:
            return "pass"
        return "error" if self.error else "undecided"

    @property
    def verdict(self) -> str:
        if self.regressed:
            falls = [
                f"{points(-drop.gap.difference)} points {'' if place == 'overall' else 'at '}{place}"
                for place, drop in self._drops().items()
                if drop.test.significant
            ]
            causes = [f"the score fell by {', '.join(falls)}"] if falls else []
            causes += [f"prompts of {format_length(self.lost)} are now refused or cut"] if self.lost else []
            return f"Regression: {'; '.join(causes)}."
        if self.outcome == "error":
            return f"No verdict, as the endpoint failed: {self.error}"
        if self.outcome == "undecided":
            lengths = ", ".join(map(format_length, self.incomplete))
            return f"Undecided: the new run lacks replies at {lengths}. Repeat its command to finish it."
        return "No regression found."

    def rows(self) -> list[list[str]]:
        return [["length", "rows", "change, points [95%]", "smallest visible drop", "verdict"]] + [
            [place, f"{gap.rows:,}", str(gap), points(test.visible), "worse" if test.significant else "ok"]
            for place, (gap, test) in self._drops().items()
        ]

    @property
    def notes(self) -> list[str]:
        lines = [change.text for change in self.changes]
        if self.overall:
            visible = self.overall.test.visible
            lines.append(
                f"These rows could show a drop of {points(visible)} points overall, "
                f"{percent(POWER)} of the time; more --samples show smaller ones."
                if visible
                else "These rows are too few to be likely to show any drop: raise --samples."
            )
            lines[-1] += f" False alarms are at most {percent(FALSE_ALARMS)} in all."
        return lines

    def to_json(self) -> dict[str, Any]:
        return {
            "outcome": self.outcome,
            "regression": self.regressed,
            "verdict": self.verdict,
            "error": self.error,
            "smallest_visible_drop": self.overall and self.overall.test.visible,
            "overall": self.overall and self.overall.to_json(),
            "by_length": {str(length): drop.to_json() for length, drop in self.by_length.items()},
            "lost_length": self.lost,
            "incomplete": self.incomplete,
            "changes": [change._asdict() for change in self.changes],
        }

    def __str__(self) -> str:
        table = [aligned(self.rows()), ""] if self.overall else []
        return "\n".join([self.title, "", *table, *self.notes, self.verdict])

    def _drops(self) -> dict[str, Drop]:
        each = {format_length(length): drop for length, drop in self.by_length.items()}
        return each | ({"overall": self.overall} if self.overall else {})


def hold_to_baseline(new: Score, old: Score, names: tuple[str, str]) -> Gate:
    _check_pairable(new, old)
    shared = [key for key, cell in old.replies.items() if cell.scored and key in new.replies]
    contexts: dict[int, list[list[float]]] = {}
    for key in sorted(shared, key=lambda key: key[1]):
        contexts.setdefault(key[1], []).extend(row_gaps(old.replies[key], new.replies[key]))
    gaps = {length: list(map(fmean, own)) for length, own in contexts.items() if own}
    lost = _window(new)
    if lost and not any(n >= lost and not old.levels[n].past_window for n in contexts):
        lost = None
    incomplete = [n for n in contexts if _lacks_rows(new, old, n)]
    error = new.error
    if not (gaps or lost or incomplete or error):
        raise InputError("the runs share no answered row, so they cannot be paired: give both the same rows")
    overall, by_length = None, {}
    if gaps:
        whole, tests = drop_tests(gaps)
        overall = _drop([context for own in contexts.values() for context in own], whole)
        by_length = {length: _drop(contexts[length], test) for length, test in tests.items()}
    title = f"{names[0]}, from {dates_of(new.run)}, against the baseline {names[1]}, from {dates_of(old.run)}"
    changes = [*_changes(new, old), *_latency(new, old)]
    return Gate(printable(title), overall, by_length, lost, incomplete, error, changes)


def _check_pairable(new: Score, old: Score) -> None:
    if new.probe or old.probe:
        raise InputError(
            "a probe cannot be paired, as it stops when its scores look decisive: make both runs with `eval`"
        )
    if new.run.means or old.run.means:
        raise InputError(
            "a file of mean scores has no rows, so it cannot be paired: give the runs themselves"
        )
    if not any(cell.scored for cell in old.replies.values()):
        raise InputError(f"the baseline {old.run.path} has no reply to pair with: finish that run first")
    if new.error and not any(cell.scored for cell in new.replies.values()):
        return  # it may have died before its rows were made
    other_rows = {
        name: pair
        for name, pair in differences(old, new).items()
        if name.startswith("data ") and name.removeprefix("data ") not in _SAME_PUZZLES
    }
    if other := described(other_rows, without=new.tasks.keys() ^ old.tasks.keys()):
        fix = "the baseline's flags" + " and --task-version TASK=N (unset is 1)" * ("task_versions" in other)
        raise InputError(f"the runs cannot be paired, as they differ in {other}: run again with {fix}")
    scored = (task for (task, _), cell in new.replies.items() if cell.scored and task in old.tasks)
    if new.criteria.metric != old.criteria.metric and any(
        new.tasks[task].metric != old.tasks[task].metric for task in scored
    ):
        raise InputError("the runs cannot be paired, as their metrics differ: give --metric")


def _drop(contexts: list[list[float]], test: DropTest) -> Drop:
    mean, interval = paired_difference([list(map(fmean, contexts))])
    return Drop(Gap(mean, *interval, sum(map(len, contexts))), test)


def _window(score: Score) -> int | None:
    return min((length for length, level in score.levels.items() if level.past_window), default=None)


def _lacks_rows(new: Score, old: Score, length: int) -> bool:
    """Rows that the baseline lacks too, such as those that a filter always withholds, do not count."""
    keys = [key for key in new.replies if key[1] == length and key in old.replies]
    answered = sum(len(new.replies[key].scored) for key in keys)
    wanted = sum(
        min(len(old.replies[key].scored), len(new.replies[key].scored) + new.replies[key].missing)
        for key in keys
    )
    return answered < (1 - _MOST_MISSING) * wanted


def _changes(new: Score, old: Score) -> Iterator[Change]:
    def change(what: str, name: str, was: Any, now: Any, shown: Any) -> Iterator[Change]:
        if was != now:
            yield Change(what, was, now, printable(f"The {name} changed from {shown(was)} to {shown(now)}."))

    def length(tokens: int | None) -> str:
        return format_length(tokens) if tokens else "none"

    yield from change("model", "model", old.model, new.model, str)
    for field, name in FIELDS.items():
        was, now = (sorted(values_of(score.run, field)) for score in (old, new))
        if was and now:  # an older run may not have recorded it
            yield from change(field, name, was, now, lambda values: ", ".join(values)[:200])
    yield from change("claimed", "claimed window", old.claimed, new.claimed, length)
    yield from change("window", "shortest length refused or cut", _window(old), _window(new), length)
    if new.cut and new.cut.certainty == "likely" and not (old.cut and old.cut.length <= new.cut.length):
        yield Change("cut", None, new.cut.length, new.cut.note)
    differs = differences(old, new)
    if text := described(differs):
        was_set, now_set = ({name: pair[side] for name, pair in differs.items()} for side in (0, 1))
        yield Change("settings", was_set, now_set, f"The runs differ in {text}.")
    times = [values_of(score.run, "time") for score in (old, new)]
    if times[0] and times[0] == times[1] and _timings(old) == _timings(new):
        text = "Both runs hold the very same replies: measure again with --fresh, or with a new --out."
        yield Change("nothing", None, None, text)


def _timings(score: Score) -> dict[str, float]:
    rows = (row.prediction for cell in score.replies.values() for row in cell.scored)
    return {row.id: row.latency for row in rows if row.latency is not None}


def _latency(new: Score, old: Score) -> Iterator[Change]:
    before, after = _timings(old), _timings(new)
    if ids := before.keys() & after.keys():
        was, now = (median(timings[row] for row in ids) for timings in (before, after))
        if max(was, now) > max(_SLOWER * min(was, now), min(was, now) + _SECONDS):
            rows = plural(len(ids), "row")
            text = f"The median latency changed from {was:.2f} s to {now:.2f} s, on the same {rows}."
            yield Change("latency", was, now, text)
