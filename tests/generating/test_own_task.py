import os
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

import ruler_tasks
from ruler_tasks.generators import registry

GUIDE = Path(__file__).parents[2] / "docs" / "adding-a-task.md"


def test_the_guides_example_works_as_an_entry_point(tmp_path):
    example = re.search(r"```python\n(.*?)```", GUIDE.read_text("utf-8"), re.S)[1]
    assert example.count("\n") < 40
    (tmp_path / "lockers.py").write_text(example)
    (tmp_path / "lockers.md").write_text("# My own card\n")
    (tmp_path / "mine-1.dist-info").mkdir()
    (tmp_path / "mine-1.dist-info/METADATA").write_text("Metadata-Version: 2.1\nName: mine\nVersion: 1\n")
    (tmp_path / "mine-1.dist-info/entry_points.txt").write_text(
        "[ruler_tasks.tasks]\na = lockers\nb = gone\n"
    )

    def command(line):
        words = [sys.executable, "-m", "ruler_tasks", *line.split()]
        env = {**os.environ, "PYTHONPATH": str(tmp_path)}
        return subprocess.run(words, cwd=tmp_path, env=env, check=True, capture_output=True, text=True)

    card = command("tasks lockers")
    assert card.stdout == "# My own card\n" and "cannot load the tasks of gone" in card.stderr
    command(
        "generate --tasks lockers --lengths 1k,2k --samples 4 --knob lockers.lockers=9 --workers 2 --out data"
    )
    assert "8 solved again" in command("verify data").stdout
    assert re.search(r"lockers +2K +4 +0% +100%", command("audit data --readers solver").stdout)


@pytest.fixture
def plug_in(monkeypatch):
    def install(meta, **changes):
        names = {}
        exec(re.search(r"```python\n(.*?)```", GUIDE.read_text("utf-8"), re.S)[1], names)
        task = replace(names["TASKS"][0], build=lambda d: replace(names["build"](d), meta=meta), **changes)
        monkeypatch.setattr(registry, "_plugged_in", lambda: {task.name: (task, registry)})

    return install


@pytest.mark.parametrize(
    ("meta", "scorer", "message"),
    [({"ratio": 3}, "all", "'ratio'"), ({"depth": "deep"}, "all", "'depth'"), ({}, "mine", "unknown scorer")],
)
def test_a_task_that_would_mislead_later_stages_is_refused(meta, scorer, message, plug_in, tmp_path):
    plug_in(meta, scorer=scorer)
    with pytest.raises(ruler_tasks.InputError, match=message):
        ruler_tasks.generate(tmp_path / "data", tasks="lockers", lengths="1k")
    assert not (tmp_path / "data").exists()


def test_a_task_keeps_its_solver_whatever_it_calls_a_needle(plug_in, tmp_path):
    plug_in({"needle": "the locker"})
    result = ruler_tasks.verify(ruler_tasks.generate(tmp_path, tasks="lockers", lengths="1k", samples=2))
    assert (result.ok, result.solved) == (True, 2)
