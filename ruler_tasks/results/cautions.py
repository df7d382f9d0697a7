"""The doubts that travel with a run's number into every table and chart."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from ..util.lengths import format_length
from ..util.text import percent, plural
from .outcome import endpoint_error, guessed_from
from .provenance import provenance_notes
from .wording import dip_line, doubt_line

if TYPE_CHECKING:
    from .result import Score

_NOTABLE = 0.05  # of the replies
_HABITS = {
    "guesses": ("lists guesses", "list guesses"),
    "echo": ("echoes", "echo the prompt"),
    "refusal": ("refuses", "are refusals"),
    "cut_off": ("replies cut off", "were cut off by the reply limit"),
    "empty": ("empty replies", "are empty"),
}


class Caution(NamedTuple):
    mark: str
    """A word or two, for a table or a legend."""
    text: str


def cautions(score: Score) -> list[Caution]:
    return [*_of_the_server(score), *_of_the_replies(score)]


def _of_the_server(score: Score) -> Iterator[Caution]:
    if error := endpoint_error(score):
        yield Caution("endpoint failed", f"The endpoint failed: {error.rstrip('.')}.")
    if cut := score.cut:
        marks = {"proven": "cuts prompts", "likely": "likely cuts prompts", "unchecked": "cuts unchecked"}
        yield Caution(marks[cut.certainty], cut.summary)
    if refused := [cell.length for cell in score.cells if "too_long" in cell.statuses]:
        length = format_length(min(refused))
        yield Caution(f"refuses {length}", f"The provider refused {length} as too long.")
    for note in provenance_notes(score.run):
        yield Caution("server changed", note)


def _of_the_replies(score: Score) -> Iterator[Caution]:
    within = [row for row in score.lengths if not score.levels[row.length].past_window]
    if (missing := sum(row.missing for row in within)) and not endpoint_error(score):
        yield Caution("rows missing", f"No reply to score for {plural(missing, 'row')}.")
    faults: Counter[str] = sum((Counter(cell.faults) for cell in score.cells), Counter())
    replies = sum(cell.n for cell in score.cells)
    for fault, (mark, words) in _HABITS.items():
        credited = fault in ("guesses", "echo") and guessed_from(score)
        if faults[fault] and (credited or faults[fault] >= _NOTABLE * replies):
            more = ", and recall gives them credit" if credited else ""
            yield Caution(mark, f"{percent(faults[fault] / replies)} of the replies {words}{more}.")
    if doubt := doubt_line(score):
        yield Caution("unclear replies", doubt)
    if dip := dip_line(score):
        yield Caution("dips", dip)
    if shard := score.run.header.shard:
        yield Caution("one shard", f"This is shard {shard[0]} of {shard[1]} only.")
