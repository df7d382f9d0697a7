"""Find a stretch of the prompt in which all evidence is missed, as when a server drops that part.

Such a server keeps so many tokens of the start and so many of the end, at every length. Each way of doing
that which would have kept the evidence of all right replies is a candidate.
"""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from math import comb, prod

from .cells import CellRows
from .row_scores import ScoredRow

_CHANCE = 0.003  # that misses fall so neatly by luck: once for the start, and once for all other places
_ELSEWHERE = 0.2  # of the rows outside the stretch may be wrong too
_ENOUGH = 200  # rows of a cell


def unseen_stretch(cells: Iterable[CellRows]) -> tuple[int, str] | None:
    """Return the shortest length that shows such a stretch, and words for where it lies."""
    rows = [[row for row in cell.scored[:_ENOUGH] if row.prediction.depths] for cell in cells]
    wrong = [sum(row.value < 1 for row in cell) for cell in rows]
    heads, tails = _candidates(
        [place for cell in rows for row in cell if row.value == 1 for place in _places(row)]
    )
    lost: defaultdict[int, Counter[int]] = defaultdict(Counter)
    for number, cell in enumerate(rows):
        # A cell that is wrong throughout says nothing of a place.
        for row in (row for row in cell if row.value < 1 and wrong[number] < len(cell)):
            spans = (
                range(bisect_left(tails, 1 - after), bisect_left(heads, before))
                for before, after in _places(row)
            )
            for candidate in set().union(*spans):
                lost[candidate][number] += 1
    found = []
    for candidate, counts in lost.items():
        # Within a cell, one row is as likely as another to be wrong.
        chance = prod(comb(wrong[n], count) / comb(len(rows[n]), count) for n, count in counts.items())
        chance *= len(heads) if candidate else 1
        outside = sum(len(rows[n]) for n in counts) - counts.total()
        if chance < _CHANCE and sum(wrong[n] for n in counts) - counts.total() <= _ELSEWHERE * outside:
            place = (
                "near the start"
                if not candidate
                else "in the middle"
                if tails[candidate] < 0
                else "near the end"
            )
            found.append((chance, min(rows[n][0].prediction.length for n in counts), place))
    return min(found)[1:] if found else None


def _places(row: ScoredRow) -> Iterator[tuple[int, int]]:
    """Yield about how many tokens lie before and after each piece of a row's evidence."""
    length = row.prediction.length
    return (
        (round(length * depth / 100), round(length * (1 - depth / 100))) for depth in row.prediction.depths
    )


def _candidates(seen: list[tuple[int, int]]) -> tuple[list[int], list[int]]:
    """Return the tokens kept at the start, rising, and for each those kept at the end, negated."""
    heads, tails, tail = [], [], -1
    for before, after in sorted(seen, reverse=True):
        if after > tail:
            heads.append(before)
            tails.append(-tail)
            tail = after
    return [-1, *reversed(heads)], [-tail, *reversed(tails)]
