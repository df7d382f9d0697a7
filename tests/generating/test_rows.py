import json
import re
from collections import Counter
from itertools import pairwise, permutations

import pytest
from counting import recount

from ruler_tasks import InputError, Settings
from ruler_tasks.generators import names
from ruler_tasks.generators.registry import get_task, select_tasks
from ruler_tasks.generators.rows import make_row, make_rows
from ruler_tasks.generators.solving import solve_row

CORE = select_tasks(suite="core")
PLAIN = Settings()


def test_the_suites():
    assert [
        *(f"niah_{kind}_{n}" for kind in ("single", "multikey") for n in (1, 2, 3)),
        *("niah_multivalue", "niah_multiquery", "vt", "cwe", "fwe"),
    ] == CORE
    assert select_tasks(suite="ruler") == [*CORE, "qa_1", "qa_2"]
    assert len(select_tasks(suite="hard")) == 12


@pytest.mark.parametrize("task", CORE)
def test_seeds_share_no_row(task):
    one, two = ({row.input for row in make_rows(task, 2048, range(10), Settings(seed=s))} for s in (1, 2))
    assert len(one | two) == 20


@pytest.mark.parametrize("rows", [5, 13, 50])
def test_any_first_rows_cover_the_depths_evenly(rows):
    depths = sorted(row.depths[0] for row in make_rows("niah_single_2", 16_384, range(rows), PLAIN))
    assert max(b - a for a, b in pairwise([0, *depths, 100])) < 200 / rows


@pytest.mark.parametrize("task", ["niah_single_1", "niah_single_2", "niah_multikey_2", "niah_multivalue"])
def test_depth_is_where_the_needle_starts_in_tokens(task):
    for row, asked in zip(
        make_rows(task, 8192, range(3), Settings(depths=(0, 50, 100))), (0, 50, 100), strict=True
    ):
        start = re.search(rf"(The|One) vault number for \S+ is {row.outputs[0]}\.", row.context).start()
        before = row.context[:start]
        assert 100 * recount(before) / recount(row.context) == pytest.approx(row.depths[0], abs=0.4)
        assert row.depths[0] == pytest.approx(asked, abs=0.3) and row.details["depth"] == asked
        assert before == "" or before.endswith((". ", ".\n")), "evidence must sit on a sentence boundary"


def test_notes_never_repeat_a_sentence():
    sentences = re.split(r"(?<=\.)\s+", make_row("niah_single_2", 1_000_000, 0, PLAIN).context)
    assert len(set(sentences)) == len(sentences) > 40_000


@pytest.mark.parametrize("task", ["niah_multikey_2", "niah_multikey_3"])
def test_a_haystack_of_needles_has_no_collisions(task):
    row = make_row(task, 131_072, 3, PLAIN)
    keys, values = zip(*re.findall(r"for (\S+) is (\S+)\.", row.context), strict=True)
    assert len(set(keys)) == len(set(values)) == len(keys) > 1500
    assert row.input.count(row.details["given"][0]) == 2


def test_no_name_is_part_of_another():
    for listed in (names.PEOPLE, names.PLACES[::30] + [p for p in names.PLACES if p.endswith("ford")]):
        assert not [(a, b) for a, b in permutations(set(listed), 2) if a.lower() in b.lower()]


def test_questions_are_singular_or_plural():
    assert make_row("niah_multikey_1", 1024, 0, PLAIN).question.startswith("What is the vault number for")
    assert make_row("niah_multiquery", 1024, 0, PLAIN).question.startswith(
        "What are all the vault numbers for"
    )


@pytest.mark.parametrize(("length", "common", "rare"), [(2048, 6, 1), (4096, 30, 3), (131_072, 30, 3)])
def test_common_words_have_rulers_counts(length, common, rare):
    row = make_row("cwe", length, 0, PLAIN)
    numbers, words = zip(*re.findall(r"(\d+)\. ([a-z]+)", row.context), strict=True)
    counts = Counter(words)
    assert list(map(int, numbers)) == list(range(1, len(words) + 1))
    assert [counts.pop(word) for word in row.outputs] == [common] * 10
    assert max(counts.values()) == rare and sum(count < rare for count in counts.values()) <= 1


def test_frequent_words_follow_zipf():
    row = make_row("fwe", 32_768, 0, PLAIN)
    counts = Counter(row.context.split())
    assert [counts["..."] / counts[word] for word in row.outputs] == pytest.approx([4, 9, 16], rel=0.05)


@pytest.mark.parametrize(
    ("task", "knobs", "answers", "wrong"),
    [
        ("niah_multikey_1", {"keys": 9}, 1, 8),
        ("niah_multiquery", {"keys": 5, "queries": 3, "values": 2}, 6, 4),
        ("vt", {"hops": 9, "chains": 3}, 10, 23),
        ("cwe", {"words": 4, "common_count": 9, "rare_count": 8}, 4, 6),
        ("fwe", {"words": 5, "alpha": 1.5}, 5, 20),
        ("kv", {"levels": 5}, 1, 31),
    ],
)
def test_knobs(task, knobs, answers, wrong):
    row = make_row(task, 8192, 0, Settings(knobs={task: knobs}))
    assert (len(row.outputs), len(row.distractors)) == (answers, wrong)
    assert sorted(solve_row(row, row.context)) == sorted(row.outputs)


@pytest.mark.parametrize("task", select_tasks(suite="hard") + select_tasks(suite="frontier"))
def test_the_one_knob_works_at_both_ends(task):
    ((name, dial),) = get_task(task).knobs.items()
    length = 40_000 if "frontier" in get_task(task).suites else 32_768
    for value in dial.choices or (dial.low, dial.high):
        rows = list(make_rows(task, length, range(3), Settings(knobs={task: {name: value}})))
        assert all(sorted(solve_row(row, row.context)) == sorted(row.outputs) for row in rows)
        # Every other row of graphwalks asks for parents, whatever the depth.
        for row in rows[::2] if task == "graphwalks" else rows:
            assert (row == make_row(task, length, row.index, PLAIN)) == (value == dial.default)


@pytest.mark.parametrize(
    ("knobs", "message"),
    [({"vt": {"hop": 2}}, "did you mean 'hops'"), ({"vt": {"hops": 0}}, "from 1 to"), ({"vtt": {}}, "'vt'")],
)
def test_bad_knobs(knobs, message):
    with pytest.raises(InputError, match=message):
        make_row("vt", 4096, 0, Settings(knobs=knobs))


def test_own_needle_question_and_template():
    settings = Settings(
        needle="Order {key} ships with {tracking} id {value}!",
        question="Tracking id of {key}?",
        template='Q: {question}\n{"role": "doc"}<doc>{context}</doc>',
    )
    for task in ("niah_single_2", "niah_multikey_2", "niah_multiquery"):
        row = make_row(task, 3000, 1, settings)
        assert row.input == f'Q: {row.question}\n{{"role": "doc"}}<doc>{row.context}</doc>'
        assert f"ships with {{tracking}} id {row.outputs[0]}!" in row.context
        assert solve_row(row, row.context) == row.outputs
        assert recount(row.input) == row.input_tokens


def test_a_fixed_needle_with_its_answer():
    settings = Settings(
        needle="The best soup is leek and miso.", question="Best soup?", answer="leek and miso"
    )
    row = make_row("niah_single_2", 2000, 0, settings)
    assert (row.outputs, row.input.count("leek and miso"), row.question) == (
        ["leek and miso"],
        1,
        "Best soup?",
    )
    with pytest.raises(InputError, match="--needle"):
        make_row("niah_multikey_1", 2000, 0, settings)


def test_kv_is_valid_json():
    for row in make_rows("kv", 3000, range(40), PLAIN):
        node = json.loads(row.context)
        for key in row.question.split()[-1].rstrip("?").split("."):
            node = node[key]
        assert [node] == row.outputs
