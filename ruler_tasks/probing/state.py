"""What a probe's rounds have shown so far: RULER's rule on its own lengths, and the estimate from all."""

import math

from ..scorers.crossing import SETTLED, Bar, Crossing, crossing
from ..scorers.evidence import Observation, Stratum, find_dip, observe
from ..scorers.rules import Effective, Judgement, effective_length
from ..scorers.sequential import Ladder, Tally
from .narrowing import lengths_between

FINEST = 1.25  # with a budget alone, the precision past which money goes to RULER's rule


class ProbeState:
    def __init__(self, ladder: Ladder, bar: Bar | None, precision: float | None) -> None:
        self.ladder, self._precision = ladder, precision
        self._bar = bar or Bar(ladder.design.bar)
        # `refine` chooses its own lengths between, and those count for RULER's rule.
        between = [] if ladder.design.refine else lengths_between(ladder.design.lengths, precision or FINEST)
        self.between = {length: Tally() for length in between if length not in ladder.tallies}
        """Lengths that serve only the estimate."""
        self.refused: float = math.inf
        """The shortest length that the provider refused, or cut."""
        self._seen: tuple[dict[int, list[Stratum]], list[Observation]] = ({}, [])
        self._estimate: tuple[list[Observation], float, Crossing | None] = ([], math.inf, None)

    def tally(self, length: int) -> Tally:
        if length in self.ladder.tallies or self.ladder.design.refine:
            return self.ladder.include(length)
        return self.between.get(length) or self.between.setdefault(length, Tally())

    @property
    def estimate(self) -> Crossing | None:
        """`None` before the first round, and where a dip contradicts it."""
        seen, limit = self._observations(), self.refused
        if (seen, limit) != self._estimate[:2]:
            usable = seen and not find_dip(seen)
            longest, window = int(min(limit, max(self.ladder.tallies))), limit < math.inf
            found = crossing(seen, self._bar, longest, window=window) if usable else None
            self._estimate = seen, limit, found
        return self._estimate[2]

    @property
    def effective(self) -> Effective:
        ladder = self.ladder
        judged = {
            n: Judgement(ladder.passes(n), ladder.surely(n)) for n in ladder.tallies if n < self.refused
        }
        refused = {n: Judgement(False, False, "window") for n in ladder.tallies if n >= self.refused}
        return effective_length(judged | refused)

    @property
    def waiting_for(self) -> int | None:
        """The first length that has not passed, if it has not failed either."""
        following = next((length for length in self._lengths() if not self.ladder.passes(length)), None)
        return following if following is not None and self.ladder.passes(following) is None else None

    def _lengths(self) -> list[int]:
        return sorted(length for length in self.ladder.tallies if length < self.refused)

    def _open_lengths(self) -> list[int]:
        """Those worth sampling: up to the last of the ladder's that was not refused."""
        top = max((n for n in self.ladder.tallies if n < self.refused), default=0)
        return sorted(n for n in (*self.ladder.tallies, *self.between) if n <= top)

    def _observations(self) -> list[Observation]:
        tallies = self.ladder.tallies | self.between
        strata = {n: t.strata() for n, t in tallies.items() if t.rows and n < self.refused}
        if strata != self._seen[0]:
            self._seen = strata, observe(strata)
        return self._seen[1]

    def is_narrow(self, otherwise: float = SETTLED) -> bool:
        """By the goal's precision, or else by this one."""
        if not (estimate := self.estimate):
            return False
        lengths = self._open_lengths() or [self.ladder.design.lengths[0]]
        return estimate.is_narrow(self._precision or otherwise, self._observations(), lengths[-1])
