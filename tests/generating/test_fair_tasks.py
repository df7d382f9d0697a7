"""A task must fit its limits, have no tell, and read well."""

import re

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


def test_the_audit_catches_the_version_that_ignoring_reverts_solved():
    rows = make_rows("diffs", 4096, range(40), Settings(task_versions={"diffs": 1}))
    assert audit_rows(rows, ["ignore-reverts"]).shortcuts == ["ignore-reverts"]


@pytest.mark.parametrize("task", ["mrcr", "agent"])
def test_a_conversations_turns_grow_longer_and_not_more(task):
    row = make_row(task, 96_000, 0, AUTO)
    assert 1300 < len(row.messages) <= 2000 and solve_row(row, row.context) == row.outputs
    assert recount(row.outputs[0]) < row.details["reply_tokens"]


def test_latent_has_enough_candidates_for_another_seed():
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
