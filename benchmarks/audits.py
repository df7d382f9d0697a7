"""Audit the tasks on thousands of rows: each is solvable, and no shortcut or tell beats chance.

    pytest benchmarks/audits.py

The tests pin every task's rows by their hash. So run this when a task, a solver or a reader changes.
"""

import re
from collections import Counter

import pytest

from ruler_tasks import Settings
from ruler_tasks.data.audit import audit_rows
from ruler_tasks.generators.registry import select_tasks
from ruler_tasks.generators.rows import make_row, make_rows
from ruler_tasks.generators.solving import solve_row
from ruler_tasks.generators.tokenizer import load_tokenizer

HARD = select_tasks(suite="hard")
PLAIN = Settings()
AUTO = Settings(questions_per_context="auto")


@pytest.mark.parametrize("task", select_tasks(suite="core") + HARD)
def test_the_solver_scores_every_one_of_a_thousand_rows(task):
    cell = audit_rows(make_rows(task, 1536, range(1000), Settings(seed=11)), ["solver"])
    assert (cell.n, cell.strict, cell.recall) == (1000, {"solver": 1}, {"solver": 1})


@pytest.mark.parametrize("task", HARD)
def test_no_shortcut_beats_chance(task):
    readers = ["grep", "bm25", "odd-one-out", "window-512", "echo", "no-context"]
    cell = audit_rows(make_rows(task, 2560, range(160), PLAIN), readers)
    assert cell.shortcuts == [] and cell.strict["echo"] == 0


@pytest.mark.parametrize(
    "task", ["decoys", "absent", "latent", "reference", "compare", "update", "kv", "recall_nth"]
)
def test_the_right_candidate_is_not_more_often_first_last_or_longest(task):
    seen, expected = Counter(), 0
    for row in make_rows(task, 2048, range(900), PLAIN):
        answer = re.search(r"[A-Z]+-[A-Z]+-\d+", row.outputs[0])[0] if task == "decoys" else row.outputs[0]
        # Of update's distractors only the first four belong to the place asked about.
        candidates = [answer, *row.distractors[: 4 if task == "update" else None]]
        if answer != "NOT FOUND":
            expected += 1 / len(candidates)
            in_order = sorted(candidates, key=row.context.index)
            seen["first"] += in_order[0] == answer
            seen["last"] += in_order[-1] == answer
            seen["longest"] += max(in_order, key=len) == answer
    for kind, count in seen.items():
        assert abs(count - expected) < 3.3 * expected**0.5, kind


def test_no_shortcut_counts_a_long_ledger():
    cell = audit_rows(make_rows("ledger", 65_536, range(9), PLAIN), ["window-32k", "vocabulary", "search"])
    assert max(cell.score.values()) <= cell.chance + 0.15


@pytest.mark.parametrize("length", [4096, 32_768])
def test_ignoring_reverts_scores_chance(length):
    new = audit_rows(make_rows("diffs", length, range(64), AUTO), ["solver", "ignore-reverts"])
    assert new.score["solver"] == 1 and new.score["ignore-reverts"] == pytest.approx(new.chance, abs=0.06)


@pytest.mark.parametrize("task", ["mrcr", "agent"])
@pytest.mark.parametrize("length", [72_000, 96_000, 1_048_576])
def test_a_conversation_has_at_most_2000_turns(task, length):
    row = make_row(task, length, 0, AUTO)
    assert 1300 < len(row.messages) <= 2000 and solve_row(row, row.context) == row.outputs
    assert load_tokenizer("cl100k_base").count(row.outputs[0]) < row.details["reply_tokens"]


@pytest.mark.parametrize("length", [4096, 16_384])
def test_the_asked_request_is_seldom_the_most_frequent(length):
    leads = 0
    for row in make_rows("mrcr", length, range(20), PLAIN):
        counts = Counter(turn["content"] for turn in row.messages[2:-1:2])
        asked = re.search(r"\d.. (.*) that you", row.question)[1]
        leads += counts[f"Write a {asked}."] == max(counts.values())
        assert not re.search(r"\b[Aa] [aeiou]", row.context)
    assert leads <= 7


def test_latent_has_hundreds_of_questions_with_one_answer_each():
    rows = list(make_rows("latent", 8192, range(960), AUTO))
    assert len({row.question for row in rows}) > 250
    assert all(solve_row(row, row.context) == row.outputs for row in rows)
