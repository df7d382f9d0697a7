"""Choose the length to sample next. The planner sees only scores and costs, so it can be simulated.

It climbs the lengths until each is decided. Given a budget or a precision it climbs only while that is cheap,
and otherwise samples where the estimate narrows most. Given a required length it spends mostly there. Its
guesses only choose where to spend.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import NamedTuple

from ..scorers.crossing import Bar, Crossing
from ..scorers.curve import Curves
from ..scorers.evidence import Observation
from ..scorers.intervals import TAIL, evidence_per_reply
from ..scorers.sequential import Ladder
from .questions import RoundCosts
from .state import FINEST, GUESS_WEIGHT, ProbeState

_MAX_TO_FIRM = 600  # scores at one length: past this, a score is too near the bar to be worth it
_MAX_IN_ALL = 5000  # scores, after which the estimate is left as wide as it is
_STEP_SCORES = 8  # with few tasks, several rounds go at once, so that requests overlap
_FLAT = 0.125  # a failing length this near the bar casts doubt on the pass before it
_SECOND_LOOK = 10  # times the usual evidence
_LOOK_SHARES = (0.1, 0.02, 0.02)  # of the budget, at most, for an early look of one row, two or three
_CHEAP_SHARE = 0.03  # of the budget, at most, to decide one length before narrowing
_SURE_SHARE = 0.005  # and to make one sure, for the range of RULER's rule
_SKIPPED = 0.2  # an undecided length may hide a dip, so it gets a share of the rows of the longer ones
_IN_REACH = 8  # times the length that surely passes
_NEAR = 1.25  # a length this near the required one tells nothing that the required one does not
_DIP_SHARE = 0.12  # of what the required length cost, for each shorter one, where a dip might hide
_DIP_SCORES = 30  # or so many scores there, if they come cheaper
_SURE = 1.92  # the evidence that a 95% range takes: half the square of 1.96
_ROUGH = 0.15  # of the money, to find roughly where the crossing is
_TO_THE_END = 0.6  # of the way from the crossing to an end of its range, in log length
_LEAST_WIDTH = 0.02
_STRIDE = 0.12  # a step spends about this share of what was spent before it
_HORIZON = 0.08  # and is chosen as if it spent this share
_BEYOND = 4.0  # doublings: what it is worth to know that the crossing lies outside the lengths tested


@dataclass(frozen=True, slots=True, kw_only=True)
class Goal:
    budget: float | None = None
    precision: float | None = None
    """Stop once the estimate's high end is at most this many times its low end."""
    require: int | None = None
    """Decide only whether this length of the ladder passes or fails."""

    @property
    def narrows(self) -> bool:
        return self.precision is not None or (self.budget is not None and self.require is None)


class Step(NamedTuple):
    length: int
    rounds: int
    cost: float
    look: int = 0
    """So many single rows go in place of rounds, as an early look at the longest length."""
    questions: int = 1


class Planner(ProbeState):
    def __init__(
        self,
        ladder: Ladder,
        costs: Callable[[int], RoundCosts],
        scores: int,
        goal: Goal,
        max_rounds: int | None = None,
        bar: Bar | None = None,
    ) -> None:
        super().__init__(ladder, costs, scores, max_rounds, bar, goal.precision)
        self.goal = goal

    @property
    def decided(self) -> bool:
        """Return whether the goal is answered, though more rows might still narrow a range."""
        goal, waiting = self.goal, self.waiting_for
        if goal.require is not None:
            return self.verdict.grade(goal.require) in ("passes", "fails")
        return waiting is None or (goal.narrows and self.is_narrow())

    def next_step(self, left: float = math.inf) -> Step | None:
        """Return the next step, or `None` if nothing worth doing is affordable. Asking changes nothing."""
        if self.goal.require is not None and not self.goal.narrows:
            return self._towards(self.goal.require, left)
        if look := self._look(left):
            return look
        goal, climb = self.goal, self._hopeful_climb(left)
        if goal.require is not None and climb is not None:
            return self.step_at(climb, left)
        if goal.narrows:
            estimate = self.estimate
            narrow = self.is_narrow(FINEST)
            if (length := self._skipped(left)) is not None:
                return self.step_at(length, left)
            if narrow and goal.precision:
                return None
            if climb is not None and self._is_cheap(climb):
                return self.step_at(climb, left)
            if cheap := max(self._firming(_SURE_SHARE * self._outlay(), left), default=None):
                return self.step_at(cheap[1], left)
            if not narrow and (estimate or not self.curve.seen) and (step := self._narrow(left)):
                return step
        if goal.budget is None:  # only what is nearly free: a quarter of a round at the top
            allowance = self._cost(self.ladder.design.lengths[-1]) / 4 * max(11 / self._scores, 1)
        else:
            climbing = climb is not None and self._can_decide(climb, left, with_luck=False)
            allowance = _CHEAP_SHARE * goal.budget if climbing else math.inf
        best = max(self._firming(allowance, left), default=None)
        length = best[1] if best else climb
        return None if length is None else self.step_at(length, left)

    def gain(self, step: Step) -> float:
        """Return how far the step should cut the variance of the estimate's log2, on one scale for all."""
        if step.length >= self.refused:
            return 0.0
        gains = Gains(self.curve.seen, self._open_lengths(), self.ladder.design.bar)
        return gains.gain(step.length, step.look or step.rounds * self._information(step.length))

    def step_at(self, length: int, left: float, wanted: int = 1) -> Step:
        room = self._max_rounds - len(self.tally(length).rounds)
        questions, cost = self.questions(length), self._cost(length)
        blocks = max(math.ceil(_STEP_SCORES / self._scores / questions), wanted // questions)
        affordable = sum(n * questions * cost <= left for n in range(1, blocks + 1))
        rounds = min(affordable * questions, room)
        return Step(length, rounds, rounds * cost, questions=questions)

    def _look(self, left: float) -> Step | None:
        """Look at a few of the longest rows, to see a refusal, cut or collapse before the money is gone."""
        ladder, budget = self.ladder, self.goal.budget
        longest = self.goal.require or ladder.design.lengths[-1]
        tried = (
            self.glimpse or ladder.tallies[longest].rows or longest >= self.refused or longest in self.closed
        )
        first = ladder.design.lengths[0]
        begun = (
            ladder.tallies[first].clears(ladder.design.bar_at(first))
            if self.goal.require
            else ladder.passes(first)
        )
        if budget is None or tried or not begun:
            return None
        each, shares = self._costs(longest).alone / self._scores, _LOOK_SHARES[: self._scores]
        rows = sum(n * each <= min(share * budget, left) for n, share in enumerate(shares, 1))
        return Step(longest, 0, rows * each, rows) if rows else None

    def _towards(self, require: int, left: float) -> Step | None:
        """Take the cheapest way to a pass or a fail at the required length, glancing at each shorter one."""
        if (grade := self.verdict.grade(require)) == "fails":
            return None
        if look := self._look(left):
            return look
        ladder = self.ladder
        lengths = [n for n in self._lengths() if n == require or _NEAR * n < require]
        lengths = [length for length in lengths if self.can_sample(length, left)]
        # A length under the bar may fail the required one for less, and must not be passed over.
        under = (n for n in lengths if ladder.tallies[n].clears(ladder.design.bar_at(n)) is False)
        proofs = sorted((self._cost_of_proof(n), n) for n in under if n < require or grade != "passes")
        unseen = [(self.step_at(n, left).cost, n) for n in lengths if not ladder.tallies[n].rows][:1]
        if cheapest := min((each for each in proofs + unseen if each[0] <= left), default=None):
            return self._stride(cheapest[1], left)
        outlay = _DIP_SHARE * len(self.tally(require).rounds) * self._cost(require)
        for length in (length for length in lengths if length < require):
            tally = ladder.tallies[length]
            after = (len(tally.rounds) + self.questions(length)) * self._cost(length)
            if tally.effective_rows < _DIP_SCORES and after <= outlay:
                return self.step_at(length, left)
        if grade == "passes":
            return None
        needed = self._cost_of_proof(require) if require in lengths else math.inf
        # Where the money will not buy certainty, RULER's rule may still give a "probably".
        if (needed > left or needed == math.inf) and (climb := self._hopeful_climb(left)):
            return self.step_at(climb, left)
        return self._stride(require, left) if require in lengths and needed <= 3 * left else None

    def _cost_of_proof(self, length: int) -> float:
        """Guess, with some luck, the cost of being sure which side of the bar a length is on."""
        tally, bar, guess = self.tally(length), self.ladder.design.bar_at(length), self._guesses()[length]
        luck = math.sqrt(bar * (1 - bar) / (tally.effective_rows + GUESS_WEIGHT))
        hoped = min(max(guess + math.copysign(luck, guess - bar), 0), 1)
        rounds = (_SURE / evidence_per_reply(hoped, bar) - tally.effective_rows) / self._information(length)
        return max(rounds, self.questions(length)) * self._cost(length)

    def _stride(self, length: int, left: float) -> Step:
        return self.step_at(length, left, int(_STRIDE * len(self.tally(length).rounds)))

    def _hopeful_climb(self, left: float) -> int | None:
        climb = self._climb()
        return climb if climb is not None and self._can_decide(climb, left, with_luck=True) else None

    def _outlay(self) -> float:
        """Return about what will be spent in all. Beside a precision, a budget is only a cap."""
        budget = math.inf if self.goal.budget is None else self.goal.budget
        return budget if self.goal.precision is None else min(budget, 4 * self._spent())

    def _is_cheap(self, length: int) -> bool:
        left = _CHEAP_SHARE * self._outlay() - len(self.tally(length).rounds) * self._cost(length)
        return self._can_decide(length, left, with_luck=False)

    def _skipped(self, left: float) -> int | None:
        """Return a length that the estimate passes on the word of longer ones alone."""
        tallies, estimate = self.ladder.tallies | self.between, self.estimate
        for length in takewhile(lambda n: estimate and n < (estimate.low or 0), self._lengths()):
            longer = {n: len(tally.rounds) for n, tally in tallies.items() if n >= 1.5 * length}
            fair = _SKIPPED * sum(rounds * math.sqrt(n / length) for n, rounds in longer.items())
            thin = len(tallies[length].rounds) < fair
            if thin and self.ladder.passes(length) is None and self.can_sample(length, left):
                return length
        return None

    def _narrow(self, left: float) -> Step | None:
        lengths, spent = self._open_lengths(), self._spent()
        affordable = [length for length in lengths if self.can_sample(length, left)]
        if not affordable or sum(self.tally(length).effective_rows for length in lengths) >= _MAX_IN_ALL:
            return None
        estimate, top = self.estimate, lengths[-1]
        # Where no crossing is in sight, only the longest length can settle it, and small steps waste money.
        in_reach = (
            estimate and estimate.at_least and (estimate.low or 0) >= top / _IN_REACH and top in affordable
        )
        if in_reach and self.questions(top) == 1:
            best = top
        elif estimate and estimate.length and spent >= _ROUGH * self._outlay() and self.questions(top) > 1:
            best = self._towards_an_end(estimate, estimate.length, affordable)
        else:
            best = self._most_telling(
                lengths, affordable, min(_HORIZON * max(spent, self._outlay() / 4), left)
            )
        return self.step_at(best, left, int(_STRIDE * spent / max(self._cost(best), 1e-12)))

    def _most_telling(self, lengths: list[int], affordable: list[int], money: float) -> int:
        gains = Gains(self.curve.seen, lengths, self.ladder.design.bar)

        def worth(length: int) -> float:
            each = max(self._cost(length), 1e-12)
            rounds = min(max(money // each, self.questions(length)), self._max_rounds)
            return gains.gain(length, rounds * self._information(length)) / max(rounds * each, money)

        return max(affordable, key=worth)

    def _towards_an_end(self, estimate: Crossing, middle: int, affordable: list[int]) -> int:
        """Sample on the side of the crossing that has had less money for its width.

        Rows at the crossing only confirm that the score is near the bar. Rows nearer an end move that end.
        """
        low, high = estimate.low or affordable[0], estimate.high or middle
        spent = {
            n: len(t.rounds) * self._cost(n)
            for n, t in (self.ladder.tallies | self.between).items()
            if t.rows
        }
        below = max(math.log(middle / low), _LEAST_WIDTH)
        above = max(below / 2 if estimate.at_least else math.log(high / middle), _LEAST_WIDTH)
        lower = sum(money for n, money in spent.items() if low <= n < middle) / below
        upper = sum(money for n, money in spent.items() if middle <= n <= high) / above
        # Once the longest length tried is about safe, more rows there add nothing.
        onward = estimate.at_least and _NEAR * low >= middle
        aim = middle * ((low if lower < upper and not onward else high) / middle) ** _TO_THE_END
        return min(affordable, key=lambda length: abs(math.log(length / aim)))

    def _climb(self) -> int | None:
        """Return the length whose verdict the effective length now waits for."""
        ladder, lengths = self.ladder, self._lengths()
        passed = list(takewhile(ladder.passes, lengths))
        following = lengths[len(passed)] if len(passed) < len(lengths) else None
        if self.goal.require in passed:
            return None
        if following is not None and ladder.passes(following) is None:
            return following
        if not passed:
            return None
        if following is not None and self._in_doubt(passed[-1], following):
            return passed[-1]
        failing = following or self.refused
        if failing == math.inf or len(ladder.tallies) - len(ladder.design.lengths) >= ladder.design.refine:
            return None
        step = 1024 if failing - passed[-1] >= 2048 else 64
        middle = int((passed[-1] + failing) / 2 / step + 0.5) * step
        if not passed[-1] < middle < failing:
            return None
        ladder.include(middle)
        return middle

    def _in_doubt(self, passing: int, failing: int) -> bool:
        """Return whether the length before a near miss may have passed by luck.

        It is the cheaper to retry.
        """
        tally, test = self.ladder.tallies[failing], self.ladder.test(passing)
        flat = tally.total / tally.rows >= self.ladder.design.bar - _FLAT
        return flat and self.can_sample(passing, math.inf) and not (test and test.proves(True, _SECOND_LOOK))

    def _firming(self, allowance: float, left: float) -> Iterator[tuple[float, int]]:
        """Yield the lengths whose bounds could be brought clear of the bar, with the range saved per cost."""
        ladder, guesses = self.ladder, self._guesses()
        lengths = list(takewhile(lambda length: ladder.surely(length) is not False, guesses))
        unsure = [length for length in lengths if not ladder.surely(length)]
        for length in unsure:
            tally, bar, guess = ladder.tallies[length], ladder.design.bar_at(length), guesses[length]
            above = guess >= bar
            # The lower end rises only one length at a time; the upper end drops past every longer length.
            if (above and length != unsure[0]) or not self.can_sample(length, left):
                continue
            saved = 1 if above else len(lengths) - lengths.index(length)
            needed = -math.log(TAIL if above else ladder.design.upper_tail) - tally.evidence(bar, above=above)
            if self.goal.budget is not None:  # a bad start must not end the attempt while there is money
                error = math.sqrt(guess * (1 - guess) / (tally.effective_rows + GUESS_WEIGHT))
                guess += (0.5 if above else -0.5) * error
            rounds = max(
                math.ceil(needed / evidence_per_reply(guess, bar) / self._information(length)),
                self.questions(length),
            )
            all_rounds, each = len(tally.rounds) + rounds, self._cost(length)
            cheap = all_rounds * each <= _CHEAP_SHARE * (self.goal.budget or 0)
            within = all_rounds <= self._max_rounds and (
                cheap or all_rounds * self._information(length) <= _MAX_TO_FIRM
            )
            if within and rounds * each <= left and all_rounds * each <= allowance * saved:
                yield saved / max(rounds * each, 1e-12), length


class Gains:
    """Predict by linear Bayes how far more scores will cut the variance of the estimate's log2."""

    def __init__(self, observations: Sequence[Observation], lengths: Iterable[int], bar: float) -> None:
        curves = Curves(observations, bar, lengths)
        weights, self._sway = curves.sway(_BEYOND)
        self._index, self._means = curves.index, weights @ curves.scores
        self._spreads = weights @ curves.scores**2 - self._means**2
        self._seen = observations

    def mean(self, length: int) -> float:
        return float(self._means[self._index[length]])

    def gain(self, length: int, scores: float) -> float:
        node, mean = self._index[length], self.mean(length)
        nearest = min(self._seen, key=lambda o: abs(math.log(o.length / length)), default=None)
        noise = (nearest.noise if nearest else 1.0) * (mean * (1 - mean) - self._spreads[node])
        return float(self._sway[node] ** 2 / (self._spreads[node] + noise / scores))
