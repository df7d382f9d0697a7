"""The estimate, from a stored run to the table, the JSON, the leaderboard and the page."""

import json
import re
from random import Random

import numpy as np
import pytest
from made_up_runs import ANSWER, DISTRACTOR, K, curve, prediction, replies, write_run

from ruler_tasks import compare, report, score
from ruler_tasks.scorers.crossing import Bar, crossing
from ruler_tasks.scorers.curve import Curves
from ruler_tasks.scorers.evidence import Observation, find_dip, observe
from ruler_tasks.scorers.intervals import Sample, sample_of

LENGTHS = [4 * K << n for n in range(6)]
FALLING = [98, 96, 93, 88, 78, 60]  # crosses 85.6% at 37.8K
TRUTH = 32 * K * 2 ** (2.4 / 10)


def rows(rights, **fields):
    return curve(dict(zip(LENGTHS, rights, strict=False)), ("vt", "kv"), 100, **fields)


def scored(folder, predictions, **options):
    return score(write_run(folder, predictions), **options)


def width(found):
    return found.high / (found.low or 2 * K)


def test_it_leads_the_verdict_everywhere(cli, tmp_path):
    run = write_run(tmp_path / "run", rows(FALLING))
    data = json.loads(cli("score", run, "--json").out)
    found = data["estimate"]
    assert set(found) == {"length", "low", "high", "at_least"} and not found["at_least"]
    assert found["low"] < TRUTH < found["high"] < 4 * found["low"]
    assert found["length"] == pytest.approx(TRUTH, rel=0.15) and data["rule_length"]["length"] == 32 * K
    assert data["auc"] == pytest.approx((98 / 2 + 96 + 93 + 88 + 78 + 60 / 2) / 500)
    others = data["estimate_at"]
    assert others["0.95"]["length"] < found["length"] < others["0.7"]["length"] and others["0.5"]["at_least"]
    assert data["tasks"]["kv"]["estimate"]["high"] >= found["high"]
    headline = f"ffective length: about {round(found['length'] / K)}K (95%: "
    assert cli("score", run).out.splitlines()[1].startswith(f"E{headline}")
    assert headline in report(run, tmp_path / "report.html").read_text()
    assert compare([run]).to_json()[0]["estimate"] == found


def test_it_never_leaves_the_lengths_tested(tmp_path):
    perfect, poor = (
        scored(tmp_path, rows([100] * 3)).verdict.curve.estimate,
        scored(tmp_path, rows([50, 40])).verdict.curve.estimate,
    )
    assert (perfect.length, perfect.low, perfect.high, perfect.at_least) == (16 * K, 16 * K, 16 * K, True)
    assert (poor.length, poor.low, poor.high, poor.at_least) == (None, None, 4 * K, False)
    assert scored(tmp_path, curve(dict.fromkeys(LENGTHS, 1), rows=1)).verdict.curve.estimate.at_least


def test_a_length_that_surely_fails_closes_the_range(tmp_path):
    result = scored(tmp_path, rows([100, 100, 0]))
    assert result.verdict.curve.estimate.low == 8 * K and "(95%: 8K to 16K)." in str(result)


def test_an_estimate_with_an_open_end_never_sounds_surer_than_its_range(tmp_path):
    few = [
        p
        for n, right, rows in ((1, 24, 24), (2, 16, 16), (4, 8, 8), (8, 5, 6))
        for p in replies("vt", n * K, right, rows)
    ]
    result = scored(tmp_path, few)
    sure = re.search(r"safe up to (\S+)", str(result))[1]
    assert f"Effective length: probably at least 8K (95%: {sure} to 8K or more)." in str(result)
    assert "The fail at 8K may be chance, which is why the estimate is longer." in result.to_text(
        details=True
    )
    assert "Effective length: at least 16K (95%: 16K or more)." in str(scored(tmp_path, rows([100] * 3)))


def test_a_dip_is_named_and_gives_no_estimate(tmp_path):
    result = scored(tmp_path, rows([97, 97, 70, 97, 96]))
    assert result.to_json()["estimate"] is None and result.auc
    assert str(result).splitlines()[1].endswith("by RULER's rule, as the score dips at 16K.")


def test_a_dip_too_slight_to_prove_stays_inside_the_range(tmp_path):
    found = scored(
        tmp_path, curve(dict(zip(LENGTHS, [30, 24, 29, 29, 29, 29], strict=True)), rows=30)
    ).verdict.curve.estimate
    assert (found.low or 0) < 8 * K


@pytest.mark.parametrize("status", ["too_long", "input_truncated"])
def test_a_refused_or_cut_length_bounds_it(tmp_path, status):
    found = scored(
        tmp_path, rows([100, 100]) + curve({16 * K: 20}, ("vt", "kv"), status=status)
    ).verdict.curve.estimate
    assert (found.length, found.at_least) == (8 * K, False) and found.high < 16 * K


def test_failed_requests_widen_it_and_do_not_move_it(tmp_path):
    whole = scored(tmp_path, rows(FALLING)).verdict.curve.estimate
    failed = [prediction("vt", n, 100 + i, "", status="error") for n in LENGTHS for i in range(25)]
    found = scored(tmp_path, rows(FALLING) + failed).verdict.curve.estimate
    assert found.length == whole.length and width(found) > 1.5 * width(whole)


def test_rows_that_fail_together_count_once(tmp_path):
    few = curve(dict(zip(LENGTHS, [20, 20, 19, 17, 14, 10], strict=True)))
    copies = [
        prediction(p.task, p.length, 10 * p.index + n, p.pred, context_id=p.id)
        for p in few
        for n in range(10)
    ]
    shared, single = (scored(tmp_path, own).verdict.curve.estimate for own in (copies, few))
    assert (shared.length, shared.low, shared.high) == pytest.approx(
        (single.length, single.low, single.high), rel=0.12
    )


def test_unequal_tasks_and_partial_credit_narrow_it(tmp_path):
    means = dict(zip(LENGTHS, [1, 1, 0.75, 0.5, 0.25, 0], strict=True))
    parts = [ANSWER, DISTRACTOR, "1111111", "2222222"]
    steady = [
        prediction("vt", n, i, " ".join(parts[: round(4 * mean)]), outputs=parts, distractors=[])
        for n, mean in means.items()
        for i in range(40)
    ]
    by_task = [
        p for n, m in means.items() for t in range(4) for p in replies(f"t{t}", n, 10 * (t < 4 * m), 10)
    ]
    noisy = curve({n: round(40 * mean) for n, mean in means.items()}, rows=40)
    widths = [
        width(scored(tmp_path, run, threshold=0.6).verdict.curve.estimate) for run in (steady, by_task, noisy)
    ]
    assert max(widths[:2]) < widths[2]


def test_the_margin_rule_allows_for_an_uncertain_bar(tmp_path):
    run = rows([70, 70, 69, 55, 30])
    found = scored(tmp_path, run, rule="margin", margin=0.1).verdict.curve.estimate
    assert found.low < 16 * K * 2 ** (9 / 14) < found.high
    assert found.length == pytest.approx(25 * K, rel=0.2)
    assert scored(tmp_path, rows([30, 30]), rule="margin").verdict.curve.estimate.length is None


def test_published_scores_get_a_straight_line_and_no_range(tmp_path):
    (tmp_path / "t.csv").write_text("model,4K,16K,64K\nfalls,95,90.6,80.6\ndips,95,80,95\n")
    found = {entry["model"]: entry["estimate"] for entry in compare(tmp_path / "t.csv").to_json()}
    assert found == {"falls": {"length": 32 * K, "low": None, "high": None, "at_least": False}, "dips": None}


def test_the_range_covers_the_truth_and_dips_are_seldom_imagined():
    random, covered = Random(0), 0
    for _ in range(100):
        scores = [[float(100 * random.random() < mean) for _ in range(80)] for mean in FALLING]
        seen = observe({n: [sample_of(own)] for n, own in zip(LENGTHS, scores, strict=True)})
        found = crossing(seen, Bar(0.856))
        covered += not find_dip(seen) and (found.low or 0) <= TRUTH <= found.high
    assert covered >= 93


def test_a_million_rows_still_give_a_range_around_the_truth():
    seen = observe(
        {n: [Sample(1e4 * m, 10**6, squares=1e4 * m)] for n, m in zip(LENGTHS, FALLING, strict=True)}
    )
    found = crossing(seen, Bar(0.856))
    assert 32 * K <= found.low < TRUTH < found.high <= 64 * K


def test_the_covariance_is_how_far_one_more_row_moves_the_mean():
    seen = [Observation(4 * K, 0.95, 40), Observation(64 * K, 0.6, 20)]

    def mean_crossing(*more):
        curves = Curves([*seen, *more], 0.856, [16 * K])
        gaps = np.diff(curves.nodes)
        return (np.append(gaps / 2, 1) + np.append(1, gaps / 2)) @ curves.holds()

    curves = Curves(seen, 0.856, [16 * K])
    (levels, sway), node = curves.sway(1), curves.index[16 * K]
    moved = mean_crossing(Observation(16 * K, 1, 1)) - mean_crossing()
    assert moved == pytest.approx(sway[node] / (levels[node] @ curves.scores), rel=1e-4)
