"""`compare NEW --baseline OLD --fail-on-regression`."""

import json
from itertools import product
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_up_runs import K, curve, replies, write_run

from ruler_tasks import compare, evaluate, probe
from ruler_tasks.scorers.signs import chance_of_drop, drop_tests

LENGTHS = [4 * K, 8 * K, 16 * K, 32 * K]


def noisy(seed, scores, rows=200, **fields):
    random = Random(seed)
    return [
        row
        for length, score in zip(LENGTHS, scores, strict=False)
        for row in replies("vt", length, lambda _, score=score: random.random() < score, rows, **fields)
    ]


@pytest.fixture
def gate(cli, tmp_path):
    def call(new, old, *flags, **header):
        write_run(tmp_path / "old", old)
        write_run(tmp_path / "new", new, **header)
        return cli(
            "compare", tmp_path / "new", "--baseline", tmp_path / "old", "--fail-on-regression", *flags
        )

    return call


@given(st.lists(st.sampled_from([-1, -0.5, -0.25, 0, 0.25, 0.75, 1]), max_size=8))
def test_the_chance_is_that_of_every_choice_of_signs(gaps):
    sums = [sum(signed) for signed in product(*((gap, -gap) for gap in gaps))]
    assert chance_of_drop(gaps) == pytest.approx(sum(total <= sum(gaps) for total in sums) / len(sums))


def test_the_approximation_for_many_rows_joins_the_exact_test():
    exact, near = chance_of_drop([1] * 225 + [-1] * 275), chance_of_drop([1] * 225 + [-1] * 275 + [0.01])
    assert near == pytest.approx(exact, rel=0.02)


def test_false_alarms_are_rare_and_the_stated_drop_is_caught():
    random = Random(0)

    def trial(drop):
        gaps = {
            n: [(random.random() < 0.8 - drop) - (random.random() < 0.8) for _ in range(60)] for n in LENGTHS
        }
        overall, each = drop_tests(gaps)
        return any(test.significant for test in [overall, *each.values()]), overall.visible

    alarms, stated = zip(*(trial(0) for _ in range(400)), strict=True)
    assert sum(alarms) <= 20
    assert 75 <= sum(trial(sorted(stated)[200])[0] for _ in range(100)) <= 97


def test_a_drop_of_seven_points_fails_and_noise_does_not(gate, cli, tmp_path):
    old = noisy(0, [0.95] * 4)
    same = gate(noisy(1, [0.95] * 4), old)
    assert same.code == 0
    assert same.out.splitlines()[-1].startswith("No regression found. These 800 rows could show a drop of 3.")
    worse = gate(noisy(1, [0.88] * 4), old, "--json")
    found = json.loads(worse.out)
    assert (worse.code, found["outcome"], found["overall"]["significant"]) == (1, "fail", True)
    assert found["overall"]["difference"] == pytest.approx(-0.07, abs=0.025)
    assert cli("compare", tmp_path / "new", "--baseline", tmp_path / "old").code == 0
    assert gate(old, noisy(1, [0.88] * 4)).code == 0


def test_a_drop_at_one_length_is_not_hidden_by_gains_at_others(gate):
    result = gate(noisy(1, [1, 1, 1, 0.65]), noisy(0, [0.9] * 4))
    assert result.code == 1 and "points at 32K." in result.err


def test_rows_of_one_context_count_once(gate):
    old, new = (curve({K: right}, context_id="one") for right in (20, 0))
    result = gate(new, old)
    assert result.code == 1 and "Undecided" in result.out and "too few" in result.out


@pytest.mark.parametrize(
    ("status", "outcome", "words"),
    [
        ("too_long", "fail", "8K are now refused or cut"),
        ("input_truncated", "fail", "8K are now refused or cut"),
        ("error", "undecided", "lacks replies at 8K"),
    ],
)
def test_lost_rows_are_no_wrong_answers_and_no_pass(gate, status, outcome, words):
    new = curve({4 * K: 20}) + curve({8 * K: 0}, status=status)
    result = gate(new, curve({4 * K: 20, 8 * K: 20}), "--json")
    found = json.loads(result.out)
    assert (result.code, found["outcome"], found["overall"]["difference"]) == (1, outcome, 0)
    assert words in found["verdict"]
    assert gate(new, new).code == 0


def test_a_length_that_the_new_run_lacks_is_a_regression(gate):
    old = curve({4 * K: 20, 8 * K: 20})
    for new in ([], curve({8 * K: 0}, status="error", limit="time")):
        result = gate(curve({4 * K: 20}) + new, old)
        assert result.code == 1 and "Regression: the baseline answered at 8K" in result.out


def test_a_check_that_could_not_see_the_drop_is_undecided_and_says_how_many_rows_would(gate):
    def same(rows):
        result = gate(
            *[curve({K: rows // 2, 2 * K: rows // 2}, rows=rows // 2)] * 2, "--detect", "5", "--json"
        )
        return result.code, json.loads(result.out)

    code, found = same(40)
    assert (code, found["outcome"]) == (1, "undecided") and f"{found['rows_needed']} rows" in found["verdict"]
    assert [same(found["rows_needed"] + more)[0] for more in (-4, 2)] == [1, 0]


def test_a_baseline_with_nothing_to_lose_passes_nothing(gate):
    result = gate(curve({K: 0}), curve({K: 0}))
    assert result.code == 1 and "scores 0" in result.out


def test_a_dead_endpoint_is_told_from_a_regression(gate):
    result = gate(
        curve({K: 0}, status="error", error="HTTP 401"), curve({K: 20}), "--json", dataset={"seed": 7}
    )
    found = json.loads(result.out)
    assert (result.code, found["outcome"], found["regression"], found["error"]) == (
        1,
        "error",
        False,
        "HTTP 401",
    )


def test_changes_of_server_window_and_latency_are_reported(gate):
    old, new = (curve({K: 20}, served_model=f"m-{n}", latency=n) for n in (1, 2))
    result = gate(new, old, claimed=64 * K)
    assert result.code == 0
    for words in ("model changed from m-1 to m-2", "from 128K to 64K", "from 1.00 s to 2.00 s"):
        assert words in result.out
    old = curve({K: 20}, time="2026-01-05T10:00:00Z")
    assert "--fresh" in gate(old, old).out


def test_runs_that_cannot_be_paired_are_refused(gate, cli, tmp_path):
    rows = curve({K: 20})
    for other in (curve({2 * K: 20}), curve({K: 20}, outputs=["1"])):
        assert gate(other, rows).code == 2
    knobs = gate(rows, rows, dataset={"knobs": {"vt": {"hops": 8}}})
    assert knobs.code == 2 and "knobs.vt.hops (8 against unset)" in knobs.err
    assert cli("compare", tmp_path / "new", "--fail-on-regression").code == 2
    assert cli("compare", tmp_path / "new", tmp_path / "new", "--baseline", tmp_path / "old").code == 2


def test_with_real_rows(cli, tmp_path):
    rows = {"tasks": "niah_single_1", "lengths": "1k", "samples": 8}
    old = evaluate("baseline/solver", tmp_path / "old", **rows).score
    more = rows | {"tasks": "niah_single_1,vt", "samples": 9, "lengths": "1k,2k"}
    new = evaluate(lambda prompt: "No idea.", tmp_path / "new", **more).score
    gate = compare(new, baseline=old).gate
    assert (gate.outcome, gate.overall.gap.rows, gate.overall.test.chance) == ("fail", 8, 2**-8)
    evaluate("baseline/solver", tmp_path / "seed", seed=1, **rows)
    probe("baseline/solver", tmp_path / "probe", **rows)
    for name in ("seed", "probe"):
        result = cli("compare", tmp_path / name, "--baseline", tmp_path / "old")
        assert result.code == 2 and name in result.err


def test_a_baseline_from_before_a_task_was_revised(gate):
    rows = curve({K: 20})
    assert gate(rows, rows, dataset={"task_versions": {"vt": 1}, "lookalikes": 0}).code == 0
    revised = gate(rows, rows, dataset={"task_versions": {"vt": 2}})
    assert revised.code == 2 and "eval --like" in revised.err
