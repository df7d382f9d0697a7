"""In any text of a user's, a fact lies at the depth that was asked for, or there is no row."""

import json
import re
from pathlib import Path

import pytest

import ruler_tasks
from ruler_tasks import InputError

DEPOT = Path(__file__).parents[1] / "fixtures" / "depot.rb"


def times(unit, count=1500):
    return "".join(unit.replace("NN", str(n)) for n in range(count))


def turn(role, words):
    return json.dumps({"role": role, "content": "Order NN " + "is fine " * words}) + "\n"


MET = {
    "depot.rb": DEPOT.read_text(),
    "function.py": "def f():\n" + times("    xNN = g(NN)\n"),
    "function.sh": "set -e\n\nmain() {\n" + times("  cp aNN bNN\n") + "}\n",
    "class.ts": "let a = 1;\nlet b = 1;\nclass A {\n" + times("  mNN(x) {\n    return NN;\n  }\n\n") + "}\n",
    "line.txt": times("word NN "),
    "app.log": times("2026-03-01 10:00:00 ERROR job NN failed\n" + "  at a.b.C(C.java:1)\n" * 9, 200),
    "wide.jsonl": times(json.dumps({"name": "nNN"} | {f"f{k}": k for k in range(25)}) + "\n", 200),
    "chat.jsonl": times(turn("user", 10) + turn("assistant", 150), 100),
}
UNMET = {
    "method.rb": "require 'set'\n\ndef run\n" + times("  xNN = g(NN)\n") + "end\n",
    "table.js": "let a = 1;\nlet b = 2;\nlet table = [\n" + times("  [NN, 'row NN'],\n") + "];\n",
    "trace.log": "ERROR one\nERROR two\n" + times("  at a.b.C(C.java:NN)\n"),
}


def rows(tmp_path, name, text, **more):
    (tmp_path / name).write_text(text)
    options = {"tasks": "niah_single_2", "lengths": "4k", "samples": 10, "haystack": tmp_path / name} | more
    return ruler_tasks.generate(tmp_path / "data", **options)


@pytest.mark.parametrize("name", MET)
def test_a_fact_lies_at_its_depth(name, tmp_path):
    data = rows(tmp_path, name, MET[name], depths="0,50,100", samples=3)
    for row in data:
        assert row.depths[0] == pytest.approx(row.details["depth"], abs=5)
        place = row.context.index(row.outputs[0]) / len(row.context)
        assert 100 * place == pytest.approx(row.details["depth"], abs=8)
    assert ruler_tasks.verify(data).ok


@pytest.mark.parametrize("name", MET)
def test_the_usual_depths_reach_every_quarter(name, tmp_path):
    assert {min(row.depths[0] // 25, 3) for row in rows(tmp_path, name, MET[name])} == {0, 1, 2, 3}


@pytest.mark.parametrize("depths", [None, 50])
@pytest.mark.parametrize("name", UNMET)
def test_a_depth_that_cannot_be_met_is_refused(name, depths, tmp_path):
    with pytest.raises(InputError, match=rf"cannot put a fact at depth \d+ .*{name} .*--haystack-kind prose"):
        rows(tmp_path, name, UNMET[name], depths=depths)
    assert len(rows(tmp_path, name, UNMET[name], depths=depths, haystack_kind="prose")) == 10


def test_a_probe_is_refused_before_it_asks(tmp_path):
    (tmp_path / "method.rb").write_text(UNMET["method.rb"])
    asked, chosen = [], {"tasks": "niah_single_2", "lengths": "2k,4k", "haystack": tmp_path / "method.rb"}
    with pytest.raises(InputError, match="cannot put a fact"):
        ruler_tasks.probe(lambda prompt: asked.append(prompt) or "no", tmp_path / "run", **chosen)
    assert asked == []


def test_a_reader_of_the_first_tenth_is_not_safe(tmp_path):
    def reader(prompt):
        name = re.findall(r"[A-Z]+_[A-Z]+", prompt.splitlines()[-1])[0]
        found = re.search(name + r" = (\d{7})", prompt[: len(prompt) // 10])
        return found[1] if found else "I do not know."

    chosen = {"tasks": "niah_single_2", "lengths": "4k", "samples": 30, "haystack": DEPOT, "claimed": "4k"}
    assert 0 < ruler_tasks.evaluate(reader, tmp_path / "run", **chosen).score.lengths[0].score < 0.2
