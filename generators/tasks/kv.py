"""Look up a path in one large nested JSON object."""

import json
from collections.abc import Callable, Iterator
from itertools import product
from typing import Any

from .. import names
from ..dice import Dice
from ..haystacks.haystack import Haystack, HaystackSpec, belongs_to_filler, of_lines
from ..pool import Style
from ..solvers.kv import solve
from ..task import FINAL_LINE, Dial, Draw, Puzzle, Task

# Every branch has the same inner keys, so that only the whole path picks out a value.
_LEVELS = (("primary", "backup"), ("read", "write"), ("current", "previous"), ("day", "night"), ("in", "out"))
_FLAGS = {
    "active": True,
    "owner": "the planning group",
    "reviewed": False,
    "region": "north and west",
    "tier": 2,
}
_STYLE = Style(
    lead="  ",
    trail=",\n",  # tokenizers join a line break to the punctuation before it, so it must stay with that
    before='x",\n',
    closers=tuple(json.dumps({key: value})[1:-1] for key, value in _FLAGS.items()),
    opening="{\n",
    ending='  "complete": true\n}',
)


def _tree(dice: Dice, levels: int, leaf: Callable[[], str], level: int = 0) -> Any:
    if level == levels:
        return leaf()
    keys = _LEVELS[level][:: dice.pick((1, -1))]
    return {key: _tree(dice, levels, leaf, level + 1) for key in keys}


def _members(spec: HaystackSpec) -> Haystack:
    dice, levels = Dice(spec.rng("members")), int(dict(spec.knobs)["levels"])

    def leaf() -> str:
        return next(filter(belongs_to_filler, iter(lambda: names.code(dice), None)))

    def lines() -> Iterator[str]:
        for key in filter(
            belongs_to_filler, spec.names.distinct_word_pairs(spec.rng("keys"), spec.pool_tokens // 8)
        ):
            # Some members are shallower. They also serve to close the last tokens.
            yield f'"{key}": {json.dumps(_tree(dice, min(levels, dice.number(0, 2 * levels)), leaf))}'

    return of_lines(spec, lines(), _STYLE)


def _build(draw: Draw) -> Puzzle:
    levels, key = draw.knobs["levels"], draw.fresh(draw.names.word_pair)
    tree = _tree(draw, levels, lambda: draw.fresh(names.code))
    paths = draw.shuffled(list(product(*_LEVELS[:levels])))
    values = []
    for path in paths:
        node = tree
        for step in path:
            node = node[step]
        values.append(node)
    return Puzzle(
        question=f"What is the value at the path {'.'.join([key, *paths[0]])}?",
        outputs=values[:1],
        distractors=values[1:],
        evidence=draw.plant([f'"{key}": {json.dumps(tree)}']),
        meta={"chance": 1 / len(values)},
    )


TASKS = [
    Task(
        name="kv",
        summary="Look up a path in a large nested JSON object",
        build=_build,
        solve=solve,
        instruction="Below is one JSON object. A path such as a.b.c names a key at each level in turn.",
        directions=f"{FINAL_LINE} that one value.",
        haystack=_members,
        knobs={"levels": Dial(3, "levels of nesting under the top key", high=len(_LEVELS))},
        suites=("hard",),
        unique_answers=True,
        can_share=True,
    ).densified(
        directions=f"{FINAL_LINE} the one value asked for.",
        suites=("hard", "quick"),
        asked_share=0.25,  # asked members have every level, and some of the others do not
    )
]
