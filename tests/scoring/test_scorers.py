import json
import os
import re
import subprocess
import sys

import pytest
from made_up_runs import ANSWER, K, prediction, write_run

from ruler_tasks import Scorer, score
from ruler_tasks.scorers import registry
from ruler_tasks.scorers.meta import LATER_KEYS, Meta, read_meta
from ruler_tasks.scorers.registry import get_scorer
from ruler_tasks.scorers.reply_score import score_reply

PLUG_IN = """
from ruler_tasks import Scorer

TASKS = []
SCORERS = [
    Scorer(name="backwards", compare=lambda answer, key: answer == key.details["word"][::-1]),
    Scorer(name="all", compare=lambda answer, key: 0),
]
"""


def test_another_package_adds_a_scorer_but_cannot_replace_ours(tmp_path):
    (tmp_path / "mine.py").write_text(PLUG_IN)
    (tmp_path / "mine-1.dist-info").mkdir()
    (tmp_path / "mine-1.dist-info/METADATA").write_text("Metadata-Version: 2.1\nName: mine\nVersion: 1\n")
    (tmp_path / "mine-1.dist-info/entry_points.txt").write_text("[ruler_tasks.tasks]\na = gone\nb = mine\n")
    program = """
from ruler_tasks.scorers.reply_score import score_reply
for scorer, word in (("backwards", "tac"), ("backwards", "cat"), ("all", "cat")):
    print(score_reply(f"Answer: {word}", ["cat"], scorer=scorer, meta='{"word": "cat"}').strict)
"""
    env = {**os.environ, "PYTHONPATH": str(tmp_path)}
    printed = subprocess.check_output([sys.executable, "-c", program], env=env, text=True)
    assert printed.split() == ["1.0", "0.0", "1.0"]


def test_an_unknown_scorer_is_refused_with_the_choices():
    with pytest.raises(ValueError, match=r"unknown scorer 'nope'.*verbatim"):
        get_scorer("nope")


@pytest.mark.parametrize("value", [{}, True, float("nan"), float("-inf")])
def test_unusable_values_in_meta_keep_their_defaults(value):
    reserved = set(Meta._fields) - {"mistyped", *LATER_KEYS}
    meta = read_meta(json.dumps(dict.fromkeys([*reserved, *LATER_KEYS], value)))
    assert set(meta.mistyped) == reserved and meta._replace(mistyped=()) == Meta()


def test_meta_is_parsed_and_not_searched():
    assert read_meta('{"note": "\\"depth\\"", "own": {"given": [1]}}') == read_meta("[") == Meta()
    assert read_meta('{"given": [7], "needle": null}') == Meta(given=("7",), needle="")


def test_a_graded_scorer_is_the_headline_with_the_lenient_reading_beside_it(tmp_path, monkeypatch):
    graded = Scorer(
        name="exacting",
        compare=lambda answer, key: float(key.outputs[0] in answer),
        grade=lambda reply, key: 0.75 * reply.startswith(key.outputs[0]),
    )
    monkeypatch.setitem(registry._BUILT_IN, graded.name, graded)
    rows = [
        prediction("mine", K, n, text, scorer=graded.name) for n, text in enumerate([ANSWER, f" {ANSWER}"])
    ]
    result = score(write_run(tmp_path, rows))
    assert (result.metric, result.cells[0].score, result.cells[0].recall) == ("graded", 0.375, 1)
    assert re.search(r"mine +37.5.*\n +lenient +100.0", result.to_text(details=True))
    assert score(tmp_path, metric="strict").cells[0].score == 1


def test_a_full_stop_in_the_key_is_not_asked_of_the_reply_unless_by_rulers_own_rule():
    assert score_reply("It is Ada Fenn", ["Ada Fenn."])[:2] == (1, 1)
    assert score_reply("Ada Fenn", ["Ada Fenn."], as_ruler=True).recall == 0
    assert score_reply("Ada", ["Ada Fenn."])[:2] == score_reply("C", ["C++"])[:2] == (0, 0)
