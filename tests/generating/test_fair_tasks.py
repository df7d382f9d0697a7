"""A task must fit its limits, have no tell, and read well."""

import re
from collections import Counter

import pytest
from counting import assert_exact, recount

from ruler_tasks import Settings
from ruler_tasks.data.audit import audit_rows
from ruler_tasks.generators.registry import all_tasks
from ruler_tasks.generators.rows import make_row, make_rows
from ruler_tasks.generators.solvers import frontier
from ruler_tasks.generators.solvers.knowledge import LINKS
from ruler_tasks.generators.solving import solve_row

PLAIN = Settings()
AUTO = Settings(questions_per_context="auto")


@pytest.mark.parametrize("length", [4096, 32_768, 262_144])
def test_a_list_of_the_ledgers_matches_fits_the_reply(length):
    for row in make_rows("ledger", length, range(6), PLAIN):
        goods = re.search(r"of ([a-z ]+?)(?: did|:)", row.question)[1]
        branches = [name for name in re.findall(r"\b[A-Z]\w+", row.question) if f" {name}:" in row.context]
        matches = [
            line
            for branch in branches
            for line in re.findall(rf".*, {branch}: .*", row.context)
            if frontier.solve_ledger(line, f"Purchases of {goods} by the {branch} branch?") == ["1"]
        ]
        listed = "".join(f"{number}. {line}\n" for number, line in enumerate(matches, 1))
        assert matches and recount(listed) + 100 < row.details["reply_tokens"]


@pytest.mark.parametrize("length", [4096, 32_768])
def test_ignoring_reverts_scores_chance(length):
    new = audit_rows(make_rows("diffs", length, range(64), AUTO), ["solver", "ignore-reverts"])
    assert new.score["solver"] == 1 and new.score["ignore-reverts"] == pytest.approx(new.chance, abs=0.06)


def test_the_audit_catches_the_version_that_ignoring_reverts_solved():
    rows = make_rows("diffs", 4096, range(40), Settings(task_versions={"diffs": 1}))
    assert audit_rows(rows, ["ignore-reverts"]).shortcuts == ["ignore-reverts"]


@pytest.mark.parametrize("task", ["mrcr", "agent"])
@pytest.mark.parametrize("length", [72_000, 96_000, 1_048_576])
def test_a_conversation_has_at_most_2000_turns(task, length):
    row = make_row(task, length, 0, AUTO)
    assert 1300 < len(row.messages) <= 2000 and solve_row(row, row.context) == row.outputs
    assert recount(row.outputs[0]) < row.details["reply_tokens"]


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
    assert_exact(make_row("latent", 4096, 0, Settings(seed=1, knobs={"latent": {"candidates": 12}})))


def test_a_latent_link_shares_no_word_with_its_topic():
    links = [link for family in LINKS.values() for link in family.items()]
    for topic, thing in links:
        assert not set(re.findall(r"\w{4,}", topic.lower())) & set(re.findall(r"\w+", thing.lower()))
        assert sum(bool(re.search(rf"\b{thing}\b", other)) for _, other in links) == 1


@pytest.mark.parametrize("task", ["niah_multikey_2", "kv", "diffs"])
def test_names_would_not_trip_a_content_filter(task):
    harsh = re.compile(
        r"(?<![a-z])(bombing|terrorist|suicide|murder|genocide|slavery|racist|erection)(?![a-z])"
    )
    assert not harsh.search(make_row(task, 262_144, 0, PLAIN).input)


def test_directions_do_not_point_at_a_question_that_is_still_to_come():
    assert [
        task.name for task in all_tasks() if re.search(r"\bthose\b|\bthat (one|whole)", task.directions)
    ] == []
