"""Before wrong replies are laid to the model, ask again a few short rows that it got right.

If those now fail too, beyond chance, the server has changed, and the replies since say nothing of the model.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import cycle, dropwhile, islice
from uuid import uuid4

from ..formats.runs import Prediction
from ..generators.row import Row
from ..scorers.reply_score import score_reply

_RIGHT = 0.9
_AT_A_TIME = 3
_MAX_ASKED = 24
_KEPT = 6
_FALSE_ALARM = 0.003
_FALL = 3.5  # a level score reaches it at some point in about one run of twenty
_STREAK = 4  # wrong replies in a row, for which a run pauses at once
_PRICE = 20  # later controls wait until the run has sent this many times their tokens


class Controls:
    def __init__(
        self, predictions: Mapping[str, Prediction], find_row: Callable[[Prediction], Row | None]
    ) -> None:
        self._find_row = find_row
        self.is_due = False
        self._predictions, self._earlier = predictions, list(predictions.values())
        self._kept: dict[str, Row] = {}
        self._replies: list[tuple[Prediction, bool]] = []
        """It has the scored replies in the order of their coming, and whether each is right."""
        self._checked = self._right = 0
        """They count the replies before the last good control, and the right ones among all."""
        self._streak = self._tokens = self._cost = 0
        self._checked_lengths: set[int] = set()

    def note(self, row: Row) -> None:
        prediction = self._predictions.get(row.id)
        if prediction is None or (right := _is_right(prediction)) is None:
            return
        if self._earlier:  # scored only now, since a finished run needs none of this
            self._replies = [(p, was_right) for p in self._earlier if (was_right := _is_right(p)) is not None]
            self._checked, self._right = len(self._replies), sum(was_right for _, was_right in self._replies)
            self._earlier = []
        self._replies.append((prediction, right))
        self._tokens, self._right = self._tokens + row.length, self._right + right
        self._streak = 0 if right else self._streak + 1
        if right:
            self._kept[row.id] = row
            if len(self._kept) > _KEPT:
                del self._kept[max(reversed(self._kept), key=lambda name: self._kept[name].length)]
        affordable = row.length not in self._checked_lengths or self._tokens >= _PRICE * self._cost
        if self._streak >= _STREAK and affordable:
            self.is_due = self.is_due or _fell(
                self._right, len(self._replies) - self._streak, 0, self._streak
            )

    @property
    def saw_a_fall(self) -> bool:
        """Return whether the replies from some unchecked one on are worse than before, beyond luck."""
        total, later = len(self._replies), 0
        for split in reversed(range(self._checked, total)):
            later += self._replies[split][1]
            if _fell(self._right - later, split, later, total - split):
                return True
        return False

    def check(self, ask: Callable[[list[Row]], list[Prediction]]) -> tuple[list[str], str]:
        """Return the ids of the replies that a changed server gave, if any, and what showed it."""
        self.is_due, self._streak, self._tokens = False, 0, 0
        self._checked_lengths.add(self._replies[-1][0].length)
        unchecked = [(p, right) for p, right in self._replies[self._checked :] if self._is_current(p)]
        suspect = [p.id for p, _ in dropwhile(lambda reply: reply[1], unchecked)]
        rows, right, wrong = self._known_rows() if suspect else ((), 0, 0)
        turns, asked, failed = cycle(rows), 0, 0
        self._cost = _AT_A_TIME * rows[0].length if rows else 0
        while rows and asked < _MAX_ASKED:
            copies = [replace(row, id=f"{row.id}#{uuid4().hex[:6]}") for row in islice(turns, _AT_A_TIME)]
            if not (answers := [outcome for outcome in map(_is_right, ask(copies)) if outcome is not None]):
                return [], ""
            asked, failed = asked + len(answers), failed + answers.count(False)
            if _chance_of(failed, asked, right, wrong) < _FALSE_ALARM:
                self._checked = len(self._replies)
                return suspect, f"{failed} of {asked} short rows that it had got right now fail"
            if failed / asked <= wrong / (right + wrong) + 0.1:
                break
        self._checked = len(self._replies)
        return [], ""

    def _is_current(self, prediction: Prediction) -> bool:
        """Return whether a reply has not since been found to be cut or unfinished."""
        return self._predictions[prediction.id] is prediction

    def _known_rows(self) -> tuple[Sequence[Row], int, int]:
        """Return the shortest rows that were answered rightly, and the right and wrong replies to their like.

        Replies after the last right one are the ones in doubt, so they are not counted.
        """
        replies = [
            reply
            for reply in dropwhile(lambda r: not r[1], reversed(self._replies))
            if self._is_current(reply[0])
        ]
        right = sorted(
            (p for p, was_right in replies if was_right), key=lambda p: (p.length, p.id not in self._kept)
        )
        short = [p for p in right[:_KEPT] if p.length == right[0].length]
        pairs = [(p, self._kept.get(p.id) or self._find_row(p)) for p in short]
        rows = [row for p, row in pairs if row and row.outputs == p.outputs]
        cells = {(row.task, row.length) for row in rows}
        alike = [was_right for p, was_right in replies if (p.task, p.length) in cells]
        return rows, sum(alike), len(alike) - sum(alike)


def _is_right(p: Prediction) -> bool | None:
    """Return whether the reply is right by its most lenient rule, or `None` if it is not scored."""
    if p.status not in ("ok", "empty") and not (p.status == "output_truncated" and p.pred.strip()):
        return None
    scored = score_reply(p.pred, p.outputs, scorer=p.scorer, distractors=p.distractors, meta=p.meta)
    return max(scored.recall, scored.graded or 0) >= _RIGHT


def _fell(right_before: int, before: int, right_after: int, after: int) -> bool:
    """Return whether a lower share of the later replies is right, by a likelihood ratio test."""

    def fit(right: int, total: int) -> float:
        return sum(count * math.log(count / total) for count in (right, total - right) if count)

    apart = fit(right_before, before) + fit(right_after, after)
    gain = apart - fit(right_before + right_after, before + after)
    return right_after * before < right_before * after and gain > _FALL


def _chance_of(failed: int, asked: int, right: int, wrong: int) -> float:
    """Return the chance of so many failures or more, if the model is as it was: a beta-binomial tail."""

    def log_beta(a: int, b: int) -> float:
        return math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)

    before = log_beta(wrong + 1, right + 1)
    return sum(
        math.comb(asked, n) * math.exp(log_beta(wrong + 1 + n, right + 1 + asked - n) - before)
        for n in range(failed, asked + 1)
    )
