"""Before wrong replies are laid to the model, choose a few rows to ask again as controls.

- After wrong replies, short rows that were right. If those now fail, the server has changed.
- If cache hits score worse than misses, wrong hits. If those are right without the cache, it is at fault.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import dropwhile
from typing import NamedTuple

import numpy as np

from ..formats.runs import Prediction
from ..generators.row import Row
from ..results.origins import Fault, is_right, is_unguessable
from .trials import FALSE_ALARM, Ask, Question, try_again

_FEW = 3  # rows, where one would not do: a server may break only in part
_KEPT = 6
_FALL = 3.5  # log-likelihood: a level score reaches it at some point in about one run of twenty
_STREAK = 4  # wrong replies in a row, for which a run pauses
_SHARE = 0.02  # of the bill, for the controls that nothing but caution calls for
# Chances that hits are so far behind by luck: under the first, controls may cost anything.
_SURE, _MAYBE = 0.0001, 0.3
_FIRST = 12  # rows


class Voided(NamedTuple):
    """Replies that controls have shown not to be the model's."""

    ids: list[str]
    fault: Fault


class _Reply(NamedTuple):
    prediction: Prediction
    right: bool
    hit: bool
    """Whether a cache may have served it: the server says so, or its context had been sent before."""


class Controls:
    def __init__(
        self, predictions: Mapping[str, Prediction], find_row: Callable[[Prediction], Row | None], ask: Ask
    ) -> None:
        """`predictions` is the run's living record, and `find_row` makes one of its rows again."""
        self._predictions, self._find_row, self._send = predictions, find_row, ask
        self._earlier = list(predictions.values())
        self._replies: list[_Reply] = []
        """The scored replies, in the order in which they came."""
        self._kept: dict[str, Row] = {}
        """The shortest rows that were answered rightly."""
        self._contexts: set[str] = set()
        self._checked = 0
        """The number of replies before the last good control."""
        self._right = self._streak = self._wrong_hits = 0
        self._next_look = _STREAK
        """The number of wrong hits at which they are next held against the misses."""
        self._bill = self._spent = 0.0
        self._tried_cache = False

    def note(self, row: Row) -> None:
        if self._earlier:  # scored only now, since a finished run needs none of this
            for earlier in self._earlier:
                self._add(earlier)
            self._earlier, self._checked, self._streak = [], len(self._replies), 0
        if (prediction := self._predictions.get(row.id)) and self._add(prediction):
            self._kept[row.id] = row
            if len(self._kept) > _KEPT:
                del self._kept[max(reversed(self._kept), key=lambda name: self._kept[name].length)]

    def _add(self, p: Prediction) -> bool | None:
        if (right := is_right(p)) is not None:
            hit = p.context_id in self._contexts or 2 * (p.cached_tokens or 0) > (p.prompt_tokens or 0)
            self._replies.append(_Reply(p, right, hit))
            self._contexts.add(p.context_id or p.id)
            self._right, self._streak = self._right + right, 0 if right else self._streak + 1
            self._wrong_hits += hit and not right
            self._bill += _weight(p)
        return right

    @property
    def in_doubt(self) -> list[str]:
        """Return the wrong replies that end the run so far, if they are more than luck explains."""
        streak = self._streak
        if not streak or not _fell(self._right, len(self._replies) - streak, 0, streak):
            return []
        return [reply.prediction.id for reply in self._replies[-streak:]]

    @property
    def next_row(self) -> Row | None:
        """Return a row like those of the last control, if money and time must be kept for one."""
        wanted = self._checked < len(self._replies) and self._right < len(self._replies)
        return min(self._kept.values(), key=lambda row: row.length, default=None) if wanted else None

    @property
    def is_due(self) -> bool:
        """Return whether the run should pause for `check`."""
        return self._wrong_hits >= self._next_look or self._should_pause

    @property
    def _should_pause(self) -> bool:
        return self._streak >= _STREAK and self._spent <= _SHARE / 2 * self._bill and bool(self.in_doubt)

    def check(self, *, last: bool = False, every_reply: bool = False) -> Voided | None:
        """Run the experiments that are due, or with `last` all that the replies call for.

        With `every_reply`, right replies are in doubt too, since a cache may hold those of an earlier run.
        """
        if self._checked == len(self._replies) and not (last and self._replies):
            self._next_look = 2 * self._wrong_hits + _STREAK
            return None
        if (last or self._should_pause) and (voided := self._check_server(last, every_reply)):
            return voided
        if last or self._wrong_hits >= self._next_look:
            self._next_look = 2 * self._wrong_hits + _STREAK
            return self._check_cache()
        return None

    def _check_server(self, last: bool, every_reply: bool) -> Voided | None:
        unchecked, fell = self._current(self._replies[self._checked :]), last and self._saw_a_fall
        suspects = unchecked if every_reply else list(dropwhile(lambda reply: reply.right, unchecked))
        # Those after the last right one are in doubt, so they say nothing of what the model can do.
        before = self._current(dropwhile(lambda reply: not reply.right, reversed(self._replies)))
        right = sorted(
            (reply.prediction for reply in before if reply.right),
            key=lambda p: (
                -p.length if every_reply and not self._streak else p.length,
                p.id not in self._kept,
            ),
        )
        if right and suspects and (fell or self._streak or every_reply):
            known = [p for p in right[:_KEPT] if p.length == right[0].length]
            cells = {(p.task, p.length) for p in known}
            alike = [reply.right for reply in before if _cell(reply) in cells]
            least = _FEW if fell and not self._streak else 1
            trial = try_again(self._ask, self._rows_of(known), Question(False, alike), least)
            if trial is None:  # the replies stay in doubt
                self._spent = math.inf
                return None
            if trial.is_proof:
                cause = f"the server changed during the run, as {trial} rows that it had got right now fail"
                cure = "restart or mend the server, and turn off any cache of replies before it"
                return Voided([reply.prediction.id for reply in suspects], Fault(cause, cure))
        self._checked, self._streak = len(self._replies), 0
        return None

    def _check_cache(self) -> Voided | None:
        cells = defaultdict(list)
        for reply in self._current(self._replies) if self._wrong_hits else ():
            cells[_cell(reply)].append(reply)
        if not (sign := self._sign_of_a_bad_cache(list(cells.values()))):
            return None
        spoilt = {(p.task, p.length) for p in (r.prediction for r in self._replies if r.hit and not r.right)}
        hits = [reply.prediction.id for cell in spoilt for reply in cells[cell] if reply.hit]
        cure = "turn off the cache of the server or its gateway, or add --cold"
        return Voided(hits, Fault(f"the server's cache gives wrong replies, as {sign}", cure))

    def _sign_of_a_bad_cache(self, cells: list[list[_Reply]]) -> str | None:
        behind = [reply for cell in cells if _hits_are_behind(cell) for reply in cell]
        wrong = sorted((r.prediction for r in behind if r.hit and not r.right), key=lambda p: p.length)
        # With no miss to compare with, only the experiment can tell.
        chance = _MAYBE if all(reply.hit for reply in behind) else _chance_of_hits(cells)
        if len(wrong) < _FEW or chance > _MAYBE:
            return None
        if _repeat_first_reply(behind, wrong, beyond_chance=chance < FALSE_ALARM):
            return "later questions on a context get the reply to its first"
        # The scores are evidence too, though less than they seem after several looks.
        false_alarm = min(max(FALSE_ALARM / (10 * chance + 1e-9), FALSE_ALARM), 0.05)
        question = Question(True, [reply.right for reply in behind], false_alarm)
        rows = [p for p in wrong if p.length <= wrong[_FEW - 1].length]
        # A probe can fail its shortest length on one context, so the first trial there need not be cheap.
        is_first = not self._tried_cache and rows[-1].length == min(
            r.prediction.length for r in self._replies
        )
        cost = question.fewest * self._cold_weight(rows[-1])
        affordable = self._spent + cost <= _SHARE * self._bill or (is_first and question.fewest <= _FIRST)
        if chance > _SURE and not affordable:
            return None
        self._tried_cache = True
        trial = try_again(self._ask, self._rows_of(rows), question, 1 if chance > _SURE else _FEW)
        proven = trial and trial.is_proof
        return f"{trial} rows that were wrong from the cache are right without it" if proven else None

    @property
    def _saw_a_fall(self) -> bool:
        """Return whether the replies from some unchecked one on are worse than before, beyond luck."""
        total, later = len(self._replies), 0
        for split in reversed(range(self._checked, total)):
            later += self._replies[split].right
            if _fell(self._right - later, split, later, total - split):
                return True
        return False

    def _current(self, replies: Iterable[_Reply]) -> list[_Reply]:
        """Leave out the replies that have since been found to be cut, unfinished or another's."""
        return [reply for reply in replies if self._predictions[reply.prediction.id] is reply.prediction]

    def _rows_of(self, replies: Sequence[Prediction]) -> Iterator[Row]:
        pairs = ((p, self._kept.get(p.id) or self._find_row(p)) for p in replies)
        return (row for p, row in pairs if row and row.outputs == p.outputs)

    def _ask(self, rows: list[Row]) -> list[Prediction]:
        replies = self._send(rows)
        self._spent += sum(map(_weight, replies))
        return replies

    def _cold_weight(self, like: Prediction) -> float:
        """Return what a request of this length costs with no cache."""
        return max(_weight(r.prediction) for r in self._replies if r.prediction.length == like.length)


def _cell(reply: _Reply) -> tuple[str, int]:
    return reply.prediction.task, reply.prediction.length


def _weight(p: Prediction) -> float:
    """Return a request's cost, or with no price the tokens that the server had to read."""
    return p.cost or max(p.length - (p.cached_tokens or 0), 1) / 1e6


def _hits_are_behind(cell: list[_Reply]) -> bool:
    hits, misses = ([reply.right for reply in cell if reply.hit is hit] for hit in (True, False))
    return bool(hits) and sum(hits) / len(hits) < (sum(misses) / len(misses) if misses else 0.5)


def _chance_of_hits(cells: Iterable[list[_Reply]]) -> float:
    """Return the chance that the misses hold so many of each cell's right replies: Fisher's test, by cell."""
    chances, seen = np.ones(1), 0
    for cell in cells:
        right, misses = sum(reply.right for reply in cell), sum(not reply.hit for reply in cell)
        if 0 < misses < len(cell):
            ways = (math.comb(right, n) * math.comb(len(cell) - right, misses - n) for n in range(misses + 1))
            total = math.comb(len(cell), misses)
            chances = np.convolve(chances, [count / total for count in ways])
            seen += sum(reply.right and not reply.hit for reply in cell)
    return float(chances[seen:].sum())


def _repeat_first_reply(replies: list[_Reply], wrong: list[Prediction], *, beyond_chance: bool) -> bool:
    """Return whether the wrong hits copy a right first reply, as from a cache that ignores our marks.

    A model that gives one answer to a whole context is right at first only by luck, or at either end of it.
    """
    firsts = (reply.prediction for reply in replies if reply.right and not reply.hit)
    telling = {
        (p.context_id, p.pred)
        for p in firsts
        if beyond_chance
        or (is_unguessable(p.outputs, p.scorer) and all(5 < depth < 95 for depth in p.depths))
    }
    return sum((p.context_id, p.pred) in telling for p in wrong) >= 0.9 * len(wrong)


def _fell(right_before: int, before: int, right_after: int, after: int) -> bool:
    """Return whether a lower share of the later replies is right, by a likelihood ratio test."""

    def fit(right: int, total: int) -> float:
        return sum(count * math.log(count / total) for count in (right, total - right) if count)

    apart = fit(right_before, before) + fit(right_after, after)
    gain = apart - fit(right_before + right_after, before + after)
    return right_after * before < right_before * after and gain > _FALL
