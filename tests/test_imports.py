"""import-linter holds the levels of folders. This holds the files within them."""

import ast
from graphlib import CycleError, TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def imports_by_module(sources):
    """Every import counts: inside a function and under TYPE_CHECKING too."""
    graph = {}
    for name, text in sources.items():
        graph[name] = set()
        for node in ast.walk(ast.parse(text)):
            if isinstance(node, ast.ImportFrom):
                base = resolve_name("." * node.level + (node.module or ""), name.rpartition(".")[0])
                for alias in node.names:
                    homes = (
                        f"{base}.{alias.name}",
                        f"{base}.{alias.name}.__init__",
                        base,
                        f"{base}.__init__",
                    )
                    graph[name].update([home for home in homes if home in sources][:1])
    return graph


def test_no_files_import_each_other_in_a_circle():
    paths = (
        p
        for top in ("ruler_tasks", "generators", "scorers", "task_cards")
        for p in (ROOT / top).rglob("*.py")
    )
    names = {path: ".".join(path.relative_to(ROOT).with_suffix("").parts) for path in paths}
    sources = {
        f"ruler_tasks.{n.removeprefix('ruler_tasks.')}": p.read_text("utf-8") for p, n in names.items()
    }
    graph = imports_by_module(sources)
    assert "ruler_tasks.scorers.verdict" in graph["ruler_tasks.results.measurement"]
    TopologicalSorter(graph).prepare()


def test_a_circle_that_only_types_make_is_found():
    sources = {"p.a": "from . import b", "p.b": "if TYPE_CHECKING:\n    from .a import A"}
    with pytest.raises(CycleError):
        TopologicalSorter(imports_by_module(sources)).prepare()
