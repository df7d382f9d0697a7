import json
import re

import pytest

import ruler_tasks
from ruler_tasks import Settings
from ruler_tasks.data.audit import audit_rows
from ruler_tasks.generators.registry import select_tasks
from ruler_tasks.generators.rows import make_rows
from ruler_tasks.generators.solving import solve_row
from ruler_tasks.generators.tokenizer import load_tokenizer
from ruler_tasks.models.filters import words_of
from ruler_tasks.models.readers import _content_words, get_reader, last_tokens

HARD = select_tasks(suite="hard")
PLAIN = Settings()


@pytest.mark.parametrize("task", select_tasks(suite="core") + HARD)
def test_the_solver_scores_every_kind_of_question(task):
    """benchmarks/audits.py does this for a thousand rows, and holds the shortcuts to chance."""
    cell = audit_rows(make_rows(task, 1536, range(48), PLAIN), ["solver"])
    assert (cell.n, cell.strict, cell.recall) == (48, {"solver": 1}, {"solver": 1})


@pytest.mark.parametrize("task", ["niah_single_1", "niah_single_2", "niah_multikey_1", "niah_multikey_3"])
def test_the_same_shortcuts_pass_the_plain_needles(task):
    cell = audit_rows(make_rows(task, 4096, range(20), PLAIN), ["grep", "bm25", "echo"])
    assert cell.strict == {"grep": 1, "bm25": 1, "echo": 0} and cell.recall["echo"] == 1


def test_a_window_passes_just_the_rows_that_it_can_see():
    rows = list(make_rows("niah_single_2", 8192, range(5), Settings(depths=(0, 40, 70, 80, 100))))
    assert [row.outputs[0] in get_reader("baseline/window-2k")(row) for row in rows] == [0, 0, 0, 1, 1]
    assert 2020 < load_tokenizer("cl100k_base").count(last_tokens(rows[0], 2048)) <= 2048


def test_latent_facts_share_no_content_word_with_their_question():
    for row in make_rows("latent", 1024, range(300), PLAIN):
        fact = re.search(rf"[^.]*{row.outputs[0]}[^.]*", row.context)[0]
        assert not set(_content_words(row.question)) & set(words_of(fact))


def test_decoys_differ_from_the_fact_in_one_word_and_their_code():
    kinds = set()
    for row in make_rows("decoys", 2048, range(8), PLAIN):
        kinds.add((row.details["family"], row.details["layout"]))
        for code in row.distractors:
            decoy = re.search(rf"[^.]*{code}[^.]*", row.context)[0].split()
            differing = [
                word for word, other in zip(row.outputs[0].split(), decoy, strict=True) if word != other
            ]
            assert len(differing) == 2 and not any(word in row.question.split() for word in differing)
    assert len(kinds) == 8


def test_half_the_absent_rows_lack_the_fact_at_every_depth():
    rows = list(make_rows("absent", 1024, range(8), Settings(depths=(10, 90))))
    assert [row.outputs == ["NOT FOUND"] for row in rows] == [0, 0, 1, 1, 0, 0, 1, 1]


def test_drift_holds_72_trials_in_one_context():
    rows = list(make_rows("drift", 131_072, range(72), PLAIN))
    assert len({row.context for row in rows}) == 1
    assert len({(row.details["family"], row.details["layout"], row.details["depth"]) for row in rows}) == 72
    for row in rows:
        assert solve_row(row, row.context) == row.outputs
        assert row.depths[0] == pytest.approx(row.details["depth"], abs=0.5)


def test_the_audit_command_labels_its_readers(cli, tmp_path):
    ruler_tasks.generate(tmp_path, tasks="niah_single_1,kv", lengths="2k", samples=4)
    assert "not models" in cli("audit", tmp_path).out
    cells = json.loads(cli("audit", tmp_path, "--readers", "solver,baseline/grep", "--json").out)["cells"]
    assert [(cell["strict"], cell["shortcuts"]) for cell in cells] == [
        ({"solver": 1, "grep": 1}, ["grep"]),
        ({"solver": 1, "grep": 0}, []),
    ]
    assert "did you mean 'grep'" in cli("audit", tmp_path, "--readers", "grap").err
