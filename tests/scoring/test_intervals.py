import math
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ruler_tasks.scorers.intervals import Sample, estimate, paired_difference, sample_of, wilson
from ruler_tasks.scorers.rules import Judgement, averages, rule_length


@pytest.mark.parametrize(("right", "low", "high"), [(20, 0.84, 1.0), (18, 0.70, 0.97), (15, 0.53, 0.89)])
def test_wilson(right, low, high):
    assert [round(end, 2) for end in wilson(right / 20, 20)] == [low, high]


@pytest.mark.parametrize("n", [1, 3, 8, 20, 55, 220])
@pytest.mark.parametrize("lengths", [1, 6, 12])
def test_bounds_for_all_lengths_miss_at_most_5_percent(n, lengths):
    """Exactly, in the worst case: every length on the bar."""
    p = 0.856
    chances = [math.comb(n, k) * p**k * (1 - p) ** (n - k) for k in range(n + 1)]
    bounds = [estimate([Sample(k, n)], lengths) for k in range(n + 1)]
    assert sum(c for c, b in zip(chances, bounds, strict=True) if b.low >= p) <= 0.025
    assert lengths * sum(c for c, b in zip(chances, bounds, strict=True) if b.high < p) <= 0.025


@given(st.integers(0, 30), st.integers(0, 30), st.integers(0, 30))
def test_interval_holds_every_outcome_of_the_missing_rows(right, wrong, missing):
    partial = estimate([Sample(right, right + wrong, missing)])
    for extra in range(missing + 1):
        whole = estimate([Sample(right + extra, right + wrong + missing)])
        assert 0 <= partial.low <= whole.low + 1e-12
        assert whole.high - 1e-12 <= partial.high <= 1


def test_tasks_weigh_the_same_whatever_their_rows():
    assert estimate([Sample(100, 100), Sample(0, 4)]).mean == 0.5


@pytest.mark.parametrize("together", [0, 0.3, 0.55])  # its square is the correlation
def test_shared_contexts_keep_their_coverage(together):
    random, covered = Random(0), 0
    for _ in range(500):
        scores = []
        for _ in range(8):
            common = random.random() < 0.8
            scores += [common if random.random() < together else random.random() < 0.8 for _ in range(10)]
        result = estimate([sample_of(scores, [f"c{n // 10}" for n in range(80)])])
        covered += result.low <= 0.8 <= result.high
    assert covered >= 0.93 * 500  # as Wilson's does on eight rows


def test_shared_contexts_with_no_mistake_count_by_the_prior_and_those_that_fail_whole_count_about_once():
    assert estimate([sample_of([1] * 40, "abcd" * 10)]).low == pytest.approx(wilson(1, 40 / 3.7).low)
    whole = estimate([sample_of([1, 1, 1, 0] * 200, [f"c{n % 80}" for n in range(800)])])
    assert whole.low == pytest.approx(wilson(0.75, 80).low, abs=0.005)


def test_paired_difference():
    mean, (low, high) = paired_difference([[1] * 10 + [0] * 90])
    assert mean == 0.1
    assert (round(low, 2), round(high, 2)) == (0.03, 0.16)
    assert paired_difference([[0] * 20])[1].high > 0.1


@given(st.lists(st.sampled_from([(True, True), (True, None), (None, None), (False, None), (False, False)])))
def test_the_range_holds_the_length(verdicts):
    found = rule_length({n: Judgement(*verdict) for n, verdict in enumerate(verdicts, 1)})
    assert (found.low or 0) <= (found.length or 0) <= (found.high or 0)
    assert all(passes for passes, _ in verdicts[: found.length or 0])


def test_averages():
    assert averages([0.9, 0.6, 0.3]) == pytest.approx((0.6, 0.5, 0.7))
