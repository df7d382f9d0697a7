"""Find the rows that RULER's rule needs: to decide the lengths from the shortest up, and then to be sure."""

import math
from itertools import takewhile

from ..scorers.intervals import TAIL, evidence_per_reply
from ..scorers.sequential import next_guess
from .state import ProbeState

CHEAP_SHARE = 0.03  # of the budget, at most, to decide one length before narrowing
_GUESS_WEIGHT = 11  # rows that the guess from the length before is worth
_MAX_TO_FIRM = 600  # scores at one length: past this, a score is too near the bar to be worth it
_FLAT = 0.125  # a failing length this near the bar casts doubt on the pass before it
_SECOND_LOOK = 10  # times the usual evidence
_SURE = 1.92  # the evidence that a 95% range takes: half the square of 1.96


def next_to_decide(probe: ProbeState) -> int | None:
    """Return the length that the rule waits for."""
    ladder, (passed, following) = probe.ladder, _frontier(probe)
    if probe.goal.require in passed or not following:
        return None
    if ladder.passes(following) is None:
        return following
    # The length before a near miss may have passed by luck, and it is the cheaper one to retry.
    missed = ladder.tallies[following]
    if not passed or missed.total / missed.rows < ladder.design.bar - _FLAT:
        return None
    certain = (test := ladder.test(passed[-1])) and test.proves(True, _SECOND_LOOK)
    return passed[-1] if not certain and probe.can_sample(passed[-1], math.inf) else None


def refinement(probe: ProbeState) -> int | None:
    """Return a round length between the last pass and the first fail, once the rule waits for no other."""
    ladder = probe.ladder
    if len(ladder.tallies) - len(ladder.design.lengths) >= ladder.design.refine:
        return None
    passed, following = _frontier(probe)
    failing = following or probe.refused
    if not passed or probe.goal.require in passed or failing == math.inf or next_to_decide(probe):
        return None
    step = 1024 if failing - passed[-1] >= 2048 else 64
    middle = int((passed[-1] + failing) / 2 / step + 0.5) * step
    return middle if passed[-1] < middle < failing else None


def _frontier(probe: ProbeState) -> tuple[list[int], int | None]:
    """Return the lengths that have passed, from the shortest up, and the one after them."""
    passed = list(takewhile(probe.ladder.passes, probe.lengths))
    return passed, next(iter(probe.lengths[len(passed) :]), None)


def can_decide(probe: ProbeState, length: int, money: float, *, with_luck: bool) -> bool:
    test = probe.ladder.test(length)
    if not test or not probe.can_sample(length, money):
        return False
    guess = _guesses(probe)[length]
    passes = guess >= probe.ladder.design.bar_at(length)
    # An untried length that looks weak may well have collapsed, which one round would show.
    with_luck = with_luck or not (passes or test.rounds)
    rows = test.rows_needed(passes, float(passes) if with_luck else guess)
    return math.ceil(rows / probe.information(length)) * probe.cost(length) <= money


def cost_of_proof(probe: ProbeState, length: int) -> float:
    """Guess, with some luck, the cost of being sure which side of the bar a length is on."""
    tally, bar, guess = probe.tally(length), probe.ladder.design.bar_at(length), _guesses(probe)[length]
    luck = math.sqrt(bar * (1 - bar) / (tally.effective_rows + _GUESS_WEIGHT))
    hoped = min(max(guess + math.copysign(luck, guess - bar), 0), 1)
    rounds = (_SURE / evidence_per_reply(hoped, bar) - tally.effective_rows) / probe.information(length)
    return max(rounds, probe.questions(length)) * probe.cost(length)


def best_to_firm(probe: ProbeState, allowance: float, left: float) -> int | None:
    """Return the length whose bounds, brought clear of the bar, cut the rule's range most for the money."""
    ladder, budget, guesses, worth = probe.ladder, probe.goal.budget, _guesses(probe), []
    lengths = list(takewhile(lambda length: ladder.surely(length) is not False, guesses))
    unsure = [length for length in lengths if not ladder.surely(length)]
    for length in unsure:
        tally, bar, guess = ladder.tallies[length], ladder.design.bar_at(length), guesses[length]
        above = guess >= bar
        # The lower end rises only one length at a time; the upper end drops past every longer length.
        if (above and length != unsure[0]) or not probe.can_sample(length, left):
            continue
        saved = 1 if above else len(lengths) - lengths.index(length)
        needed = -math.log(TAIL if above else ladder.design.upper_tail) - tally.evidence(bar, above=above)
        if budget is not None:  # a bad start must not end the attempt while there is money
            error = math.sqrt(guess * (1 - guess) / (tally.effective_rows + _GUESS_WEIGHT))
            guess += (0.5 if above else -0.5) * error
        information, each = probe.information(length), probe.cost(length)
        rounds = max(
            math.ceil(needed / evidence_per_reply(guess, bar) / information), probe.questions(length)
        )
        in_all = len(tally.rounds) + rounds
        sensible = in_all * each <= CHEAP_SHARE * (budget or 0) or in_all * information <= _MAX_TO_FIRM
        affordable = rounds * each <= left and in_all * each <= allowance * saved
        if sensible and affordable and in_all <= probe.max_rounds:
            worth.append((saved / max(rounds * each, 1e-12), length))
    return max(worth)[1] if worth else None


def _guesses(probe: ProbeState) -> dict[int, float]:
    """Guess each length's score from its own rows and from the length before."""
    guesses: dict[int, float] = {}
    expected = 1.0
    for length in probe.lengths:
        tally = probe.ladder.tallies[length]
        weight = tally.effective_rows / max(tally.rows, 1)
        total, rows = weight * tally.total, weight * (tally.rows - tally.missing)
        if not rows and length == probe.ladder.design.lengths[-1]:
            total, rows = probe.glimpse or (0.0, 0)
        guesses[length] = (total + _GUESS_WEIGHT * expected) / (rows + _GUESS_WEIGHT)
        expected = next_guess(guesses[length])
    return guesses
