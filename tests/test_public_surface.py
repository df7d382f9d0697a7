"""Programs written against a release keep working: public_surface.txt may grow, but never shrink."""

import ast
import dataclasses
import inspect
from pathlib import Path
from typing import get_args

import pytest

import ruler_tasks
from ruler_tasks.api.keywords import EvalKeywords, ProbeKeywords
from ruler_tasks.cli import COMMANDS, flags_of
from ruler_tasks.options.table import OPTIONS

PINNED = Path(__file__).with_name("public_surface.txt")
# Users get these from our calls and never build them. Their fields are those of the files and of --json.
RECEIVED = {"Draw", "InputError", "Leaderboard", "Score", "WorkError", "__version__"}


def arguments(function):
    for place, (name, argument) in enumerate(inspect.signature(function).parameters.items()):
        if argument.kind is argument.VAR_KEYWORD:
            options = get_args(argument.annotation)
            yield from (f"{option}=" for option in options[0].__annotations__) if options else ["**"]
        else:
            position = f"{place}:" * (argument.kind is argument.POSITIONAL_OR_KEYWORD)
            yield f"{position}{name}{'=' * (argument.default is not argument.empty)}"


def surface():
    for name in ruler_tasks.__all__:
        value = getattr(ruler_tasks, name)
        yield name, []
        if name in RECEIVED:
            continue
        if inspect.isfunction(value) or dataclasses.is_dataclass(value):
            yield name, arguments(value)
        else:
            yield from ((f"{name}.{n}", arguments(m)) for n, m in vars(value).items() if n[0] != "_")
    for command in COMMANDS:
        yield (
            f"ruler-tasks.{command}",
            ["--help", "--config", "--debug", *(f.name for f in flags_of(command))],
        )


def test_the_api_and_flags_are_those_pinned():
    pinned = [(line.split()[0], line.split()[1:]) for line in PINNED.read_text().splitlines()]
    was, now = (
        {(name, part) for name, parts in lines for part in ["", *parts]} for lines in (pinned, surface())
    )
    assert sorted(was - now) == [], "this breaks users' programs"
    assert sorted(now - was) == [], "if it is meant to be public for good, add it to public_surface.txt"


def test_type_checkers_see_every_public_name():
    tree = ast.parse(Path(ruler_tasks.__file__).read_text())
    seen = {name.asname for node in ast.walk(tree) if isinstance(node, ast.ImportFrom) for name in node.names}
    assert seen - {None} == set(ruler_tasks.__all__)
    homes = {
        n.name: f".{node.module}"
        for node in ast.walk(tree)
        if isinstance(node, ast.ImportFrom)
        for n in node.names
    }
    assert ruler_tasks._HOMES.items() <= homes.items()


@pytest.mark.parametrize(("command", "typed"), [("eval", EvalKeywords), ("probe", ProbeKeywords)])
def test_an_editor_sees_every_option_as_a_keyword(command, typed):
    flags = {flag.name for flag in flags_of(command)}
    options = {name for name, option in OPTIONS.items() if option.flag in flags}
    assert typed.__annotations__.keys() == options | {"options", "settings"}


def test_scorers_import_nothing_else_of_ours():
    root = Path(__file__).parents[1]
    for path in root.glob("scorers/**/*.py"):
        depth = len(path.relative_to(root).parents) - 1
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom):
                assert node.level <= depth and "ruler_tasks" not in (node.module or ""), path
            elif isinstance(node, ast.Import):
                assert not any("ruler_tasks" in name.name for name in node.names), path
