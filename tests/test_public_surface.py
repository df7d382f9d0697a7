"""What users import is there, and the scorers stand alone."""

import ast
import re
from pathlib import Path

import ruler_tasks

ROOT = Path(__file__).parents[1]


def test_every_name_that_the_docs_use_is_public_and_imports():
    text = "".join(page.read_text("utf-8") for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")))
    used = {*re.findall(r"\bruler_tasks\.(\w+)\(", text)}
    used.update(*(names.split(", ") for names in re.findall(r"from ruler_tasks import (.+)", text)))
    assert "evaluate" in used <= set(ruler_tasks.__all__)
    assert all(getattr(ruler_tasks, name) for name in ruler_tasks.__all__)


def test_scorers_import_nothing_else_of_ours():
    root = Path(__file__).parents[1]
    for path in root.glob("scorers/**/*.py"):
        depth = len(path.relative_to(root).parents) - 1
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom):
                assert node.level <= depth and "ruler_tasks" not in (node.module or ""), path
            elif isinstance(node, ast.Import):
                assert not any("ruler_tasks" in name.name for name in node.names), path
