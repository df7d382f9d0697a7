from random import Random
from statistics import fmean

import pytest
from probing_helpers import simulate

from ruler_tasks.probing.planner import Planner
from ruler_tasks.probing.questions import RoundCosts
from ruler_tasks.probing.state import Goal
from ruler_tasks.scorers.sequential import Design, Ladder, Profile, SequentialTest, Tally

K = 1024
MILLION = [4 * K << n for n in range(9)]


def tokens(length):
    return 11 * length


def probes(chance, trials=20, lengths=MILLION[:6], budget=None, **design):
    random = Random(0)

    def draw(length):
        return [float(random.random() < chance(length)) for _ in range(11)]

    return [simulate(Design(lengths=tuple(lengths), **design), draw, 11, budget) for _ in range(trials)]


@pytest.mark.parametrize(
    ("chance", "truth"),
    [
        (lambda n: 1.0, 128 * K),
        (lambda n: 0.3, None),
        (lambda n: 0.99 if n <= 16 * K else 0.2, 16 * K),
        (lambda n: 0.6 if n == 16 * K else 0.99, 8 * K),
    ],
)
def test_finds_cliffs_and_dips_cheaply(chance, truth):
    outcomes = probes(chance)
    assert {outcome.planner.verdict.rule_length.length for outcome in outcomes} == {truth}
    assert fmean(outcome.total(tokens) for outcome in outcomes) < 8e6


def test_refines_between_powers_of_two():
    (outcome,) = probes(lambda n: float(n <= 45 * K), 1, refine=3)
    assert (
        outcome.planner.verdict.rule_length.length,
        outcome.planner.verdict.rule_length.first_failing,
    ) == (44 * K, 48 * K)


def test_asking_for_a_step_does_not_change_the_ladder():
    planner = Planner(Ladder(Design(lengths=(4 * K, 8 * K), refine=1)), RoundCosts.unshared, 11, Goal())
    for _ in range(20):
        planner.tally(4 * K).add([1.0] * 11)
        planner.tally(8 * K).add([0.0] * 11)
    assert [planner.next_step().length for _ in range(2)] == [6 * K] * 2 and not planner.decided
    assert planner.verdict.lengths == (4 * K, 8 * K)


def test_200_dollars_confirm_a_perfect_million():
    (outcome,) = probes(lambda n: 1.0, 1, MILLION, budget=200e6 / 3)
    assert (
        outcome.planner.decided,
        outcome.planner.verdict.rule_length.length,
        outcome.planner.estimate.low,
    ) == (True, K * K, K * K)


@pytest.mark.parametrize("budget", [0, 1e5, 3e6, 2e7])
def test_never_spends_past_the_budget(budget):
    for outcome in probes(lambda n: 0.9, 2, MILLION, budget):
        assert outcome.total(tokens) <= budget
        assert outcome.planner.verdict.rule_length.length != K * K


def test_a_budget_narrows_the_estimate():
    def width(budget):
        found = [o.planner.estimate for o in probes(lambda n: 1 - 0.144 * n / (40 * K), 5, budget=budget)]
        assert sum((f.low or 0) < 40 * K < f.high for f in found) >= 4
        return fmean(f.high / (f.low or 2 * K) for f in found)

    assert width(3e7) < 2.2 < width(None)


@pytest.mark.parametrize("wrongly", [True, False])
@pytest.mark.parametrize("lesson", [None, Profile([1.0] * 4, 1.0, 50), Profile([1, 1, 1, 0], 0.75, 50)])
def test_error_rate_holds_even_if_the_shorter_length_misleads(wrongly, lesson):
    random, errors = Random(1), 0
    chances = [4 * (0.826 if wrongly else 0.886) - 3, 1, 1, 1]
    for _ in range(200):
        test = SequentialTest(0.856, 0.15, 0.15, lesson)
        while not (test.proves(True) or test.proves(False) or test.rounds > 200):
            test.add([float(random.random() < chance) for chance in chances])
        errors += test.proves(wrongly)
    assert errors <= 0.18 * 200  # the stated 15%, and the simulation's own noise


def test_intervals_survive_a_look_after_every_round():
    random, misses = Random(2), 0
    for _ in range(200):
        tally = Tally()
        while tally.rows < 400 and tally.surely(0.8, 0.025) is None:
            tally.add([random.choice([0.2, 0.8, 1, 1, 1]) for _ in range(8)])
        bounds = tally.estimate()
        misses += not bounds.low <= 0.8 <= bounds.high
    assert misses <= 10


def test_missing_scores_never_decide():
    ladder = Ladder(Design(lengths=(K,)))
    for _ in range(100):
        ladder.tallies[K].add([1.0, 1.0, None])
    assert ladder.passes(K) is None
