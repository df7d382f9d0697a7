"""Find the systems that a user names: built-in recipes, and `module:name` for their own."""

import os
import runpy
import sys
from collections.abc import Callable, Iterable
from functools import reduce
from importlib import import_module
from typing import Any

from ..util.errors import InputError
from .protocol import MemorySystem
from .strategies import parse_recipe

Factory = Callable[[], MemorySystem]
SystemLike = str | Factory | MemorySystem
"""A built-in name, `module:name`, a class or function that makes a system, or a system."""

USUAL = "recent,bm25,ranked-window"


def find_systems(systems: SystemLike | Iterable[SystemLike] | None) -> dict[str, Factory]:
    """By name. A class or function makes a new system for each context."""
    if systems is None:
        systems = USUAL
    if isinstance(systems, str) or not isinstance(systems, Iterable) or hasattr(systems, "retrieve"):
        systems = [systems]  # type: ignore[list-item]
    found: dict[str, Factory] = {}
    for system in systems:
        if isinstance(system, str):
            found |= dict(_named(name.strip()) for name in system.split(",") if name.strip())
            continue
        name = getattr(system, "name", None) or getattr(system, "__name__", type(system).__name__)
        if name in found:
            raise InputError(f"two systems are called {name}: give each a `name` attribute of its own")
        found[str(name)] = _factory(system, name)
    if not found:
        raise InputError(f"no systems given: write them like {USUAL}")
    return found


def _named(text: str) -> tuple[str, Factory]:
    source, colon, name = text.rpartition(":")
    if not colon:
        recipe = parse_recipe(text)
        return recipe.name, recipe
    # The `ruler-tasks` command, unlike `python -m`, does not look in the working folder.
    folder = os.path.abspath(os.path.dirname(source))  # noqa: PTH100, PTH120
    if folder not in sys.path:
        sys.path.append(folder)
    first, *rest = name.split(".")
    try:
        names = runpy.run_path(source) if source.endswith(".py") else vars(import_module(source))
    except Exception as error:  # the user's code may raise anything
        raise InputError(
            f"cannot load {source} ({type(error).__name__}: {error}): write MODULE:NAME or FILE.py:NAME"
        ) from error
    try:
        return text, _factory(reduce(getattr, rest, names[first]), text)
    except (KeyError, AttributeError):
        raise InputError(f"{source} has no {name!r}: name a class with `ingest` and `retrieve`") from None


def _factory(given: Any, name: str) -> Factory:
    whole = all(callable(getattr(given, method, None)) for method in ("ingest", "retrieve"))
    if whole and not isinstance(given, type):
        return lambda: given
    if whole or (callable(given) and not isinstance(given, type)):
        factory: Factory = given
        return factory
    raise InputError(
        f"{name} is no memory system: it needs ingest(context, tools) and retrieve(question, budget)"
    )
