"""Look-alikes are unasked puzzles of a task, which are part of its filler or all of it.

They are drawn once for each length, as the asked puzzle is, so nothing but the question tells them apart.
Each row takes some, leaves out any that share a name with its own puzzle, and gives them new places.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import count

import numpy as np
from numpy.typing import NDArray

from ..packer import Planted
from ..pool import SPARE_PIECES, Filler, Ints, Pool, counted, ranges
from ..task import Draw, OutOfNamesError, Task
from .haystack import SLACK_PIECES, Haystack, HaystackSpec

_TOGETHER = 1e-6  # texts whose depths differ by less stand side by side


def unasked(task: Task, asked: Draw) -> Iterator[list[Planted]]:
    """Yield the texts of one further puzzle after another, for the context of the draw that was `asked`."""
    # A name of the haystack's does no harm in a puzzle that is never asked.
    draw = replace(asked, grid=0, haystack=replace(asked.haystack, may_hold=lambda _: False))
    with suppress(OutOfNamesError):
        for number in count():
            puzzle = (task.build_lookalike or task.build)(
                replace(draw, index=number, depth=100 * draw.rng.random())
            )
            if not (planted := [*puzzle.evidence, *puzzle.decoys]):
                return
            yield planted


class Lookalikes:
    def __init__(
        self, task: Task, haystack: Haystack, spec: HaystackSpec, length: int, room: int, percent: float
    ) -> None:
        """Draw the puzzles for rows of this `length`, whose prompts have about `room` tokens."""
        self._share, self._haystack = percent / 100, haystack
        self._users: dict[str, tuple[int, ...]] = {}
        """The numbers of the puzzles that took each name."""
        sizes: list[int] = []
        together: list[bool] = []
        style, rng = haystack.style, spec.rng(f"look-alikes of {task.name} at {length}")
        # A name of the haystack's does no harm in a puzzle that is never asked.
        others = replace(haystack, may_hold=self._users.__contains__)

        def pieces() -> Iterator[tuple[str, int]]:
            left = self._share * (1.25 * room + 16_384)
            for number in count():
                draw = Draw(rng, number, length, 100 * rng.random(), 0, spec, others, set(), room)
                try:
                    puzzle = (task.build_lookalike or task.build)(draw)
                except OutOfNamesError:
                    return
                planted = sorted([*puzzle.evidence, *puzzle.decoys], key=lambda item: item.depth)
                if left <= 0 or not planted:
                    return
                sizes.append(len(planted))
                together.append(planted[-1].depth - planted[0].depth < _TOGETHER)
                this = (number,)  # one tuple for all its names, of which a long row has a million
                self._users.update({name: self._users.get(name, ()) + this for name in draw.taken})
                for piece in counted((style.set_off(p.text) for p in planted), spec.tokenizer, style.before):
                    self._regular &= style.has_usual_ending(piece[0])
                    left -= piece[1]
                    yield piece

        self._regular = style.lead is not None
        self._pool = puzzles = Pool.of(pieces(), spec.tokenizer)
        if haystack.fill:
            self._pool = haystack.fill(rng, 0).pool + puzzles
            self._pool.adds_up &= self._regular
        self._sizes, self._together = np.array(sizes, np.int64), np.array(together, bool)
        self._starts = len(self._pool) - len(puzzles) + np.cumsum(self._sizes) - self._sizes

    def fill(self, rng: np.random.Generator, taken: set[str], asked: int, room: int) -> Filler:
        """Return one row's filler, without the puzzles that share a name in `taken` with the asked ones.

        `asked` is the tokens of the asked puzzles, which count towards the share of look-alikes.
        """
        clashing = [number for name in taken for number in self._users.get(name, ())]
        order = rng.permutation(np.delete(np.arange(len(self._sizes)), clashing))
        tokens = self._pool.tokens
        if not self._haystack.fill:
            # The last tokens are made up of the openings of further puzzles, which depend on nothing.
            openings = self._starts[order]
            ids, _, used = self._scattered(rng, order, room - SLACK_PIECES * tokens[openings].mean())
            return Filler(self._pool, np.concatenate([ids, openings[used:][:SPARE_PIECES]]), keep=len(ids))
        ids, places, _ = self._scattered(rng, order, self._share * room - (1 - self._share) * asked)
        rest = room - int(tokens[ids].sum())
        prose = self._haystack.fill(rng, rest).ids
        return Filler(self._pool, np.insert(prose, tokens[prose].cumsum().searchsorted(places * rest), ids))

    def _scattered(
        self, rng: np.random.Generator, order: Ints, room: float
    ) -> tuple[Ints, NDArray[np.float64], int]:
        """Return the pieces of the first puzzles that fit, their places from 0 to 1, and how many puzzles.

        The places rise. Each puzzle's pieces keep their order, and the last puzzle may lack its end.
        """
        ids = ranges(self._starts[order], self._sizes[order])
        ids = ids[: self._pool.tokens[ids].cumsum().searchsorted(room, "right")]
        puzzle = np.repeat(np.arange(len(order)), self._sizes[order])[: len(ids)]
        places = np.sort(puzzle + rng.random(len(ids))) - puzzle
        places = np.where(self._together[order[puzzle]], rng.random(len(order))[puzzle], places)
        by_place = places.argsort(kind="stable")
        return ids[by_place], places[by_place], int(puzzle.max(initial=-1)) + 1
