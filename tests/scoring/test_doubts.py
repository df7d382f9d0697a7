"""Unclear replies, refusals and unfinished thoughts, from a stored run to its verdict."""

import pytest
from made_up_runs import ANSWER, DISTRACTOR, K, prediction, replies, write_run

from ruler_tasks import report, score

HEDGE = f"{ANSWER} or <i>{DISTRACTOR}"


def run_with(folder, right, *texts, **fields):
    odd = [prediction("kv", 8 * K, 100 + n, text, **fields) for n, text in enumerate(texts)]
    return write_run(folder, [*replies("kv", 4 * K, 20), *replies("kv", 8 * K, right, 16), *odd])


def test_the_verdict_says_when_they_could_change_it(tmp_path):
    result = score(run_with(tmp_path, 16, HEDGE, HEDGE, HEDGE, "I can't help with that."))
    cell = result.to_json()["cells"][1]
    assert (cell["score"], cell["unclear"], cell["refusals"], result.rule_length.length) == (0.8, 3, 1, 4 * K)
    assert "3 unclear replies and 1 refusal could change this" in str(result)
    page = report(result, tmp_path / "report.html").read_text()
    assert "could change this" in page and f"<blockquote>{ANSWER} or &lt;i&gt;" in page


def test_and_only_counts_them_when_they_could_not(tmp_path):
    result = score(run_with(tmp_path, 4, HEDGE))
    assert "Unclear" in result.to_text(details=True) and "could change" not in str(result)


@pytest.mark.parametrize(
    ("thought", "cut", "missing"),
    [
        (True, f"The note with {ANSWER} may be", 1),
        (False, f"Okay, so the user wants a number. I see {ANSWER}", 1),
        (False, f"The note with {ANSWER} may be", 0),
        (True, f"I see it.</think>It is {ANSWER}, as", 0),
    ],
)
def test_a_cut_thought_that_the_template_opened_is_a_missing_row(tmp_path, thought, cut, missing):
    rows = [*replies("kv", K, 3, 3, thought=thought), prediction("kv", K, 9, cut, status="output_truncated")]
    result = score(write_run(tmp_path, rows))
    assert (result.cells[0].missing, "--thinking-tokens" in str(result)) == (missing, bool(missing))


@pytest.mark.parametrize(("dataset", "recall"), [({}, 1), ({"source": "RULER"}, 0)])
def test_recall_folds_typography_except_on_rulers_own_files(tmp_path, dataset, recall):
    result = score(write_run(tmp_path, [prediction("vt", K, 0, "7,301,946")], dataset=dataset))
    assert (result.cells[0].recall, result.cells[0].strict) == (recall, 1)
    assert ("would raise it for 1 reply" in result.to_text(details=True)) == (not recall)
