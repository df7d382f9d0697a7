"""Compute the posterior over curves of score by length that never rise.

A curve is a Markov chain over lengths. Its logit starts anywhere and falls by gamma-distributed steps, at
one of a few paces that it may switch between, with rare cliffs. On a grid of scores the posterior is exact
(the forward-backward algorithm), so it needs no random draws and holds for any number of rows.
"""

import math
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from .evidence import Observation

Array = NDArray[np.float64]

_STEP = 0.05
_TOP, _LEVELS = 6.5, 220  # the grid of logits runs down from here, so a fall moves to a later index
_NODES_A_DOUBLING = 4

# The prior, chosen on made-up curves (benchmarks/estimate.py). Rates are for one doubling of length.
_PACES = np.array([0.003, 0.15, 0.4, 0.8, 1.6])  # the mean fall in logit; the first is level
_PACE_SHARES = np.array([0.15, 0.15, 0.3, 0.28, 0.12])
_SWITCHES = 0.7
_EASING = 0.1  # curves tend to steepen, so a switch to a slower pace is this much less likely
_SMOOTHNESS = 30.0  # the gamma's shape
_CLIFFS = 0.025
# A curve that levels off on the bar is the hardest case, so the prior expects it more than chance would:
# at these rates on the bar itself and on the score just under it, and from the start with these weights.
_HOLDS = (1.3, 1.5)
_STARTS_LEVEL = (2.0, 0.5)


class Curves:
    """The posterior after some observations. The curves are carried on to the lengths in `also`."""

    def __init__(self, observations: Sequence[Observation], bar: float, also: Iterable[int] = ()) -> None:
        on_bar = min(max(round((_TOP - _logit(bar)) / _STEP), 1), _LEVELS - 3)
        centre = min(max(_logit(bar), _TOP - _LEVELS * _STEP), _TOP)
        self._logits = centre + (on_bar - np.arange(_LEVELS)) * _STEP
        self.scores = 1 / (1 + np.exp(-self._logits))
        self._passes = np.tile(self.clears(self.scores[on_bar]), (len(_PACES), 1))
        self._passes[0, on_bar] = 1  # a score exactly on the bar passes
        self._start = _PACE_SHARES[:, None] / (1 + ((self._logits - 2.5) / 2.5) ** 2)
        self._start[0, on_bar : on_bar + 2] += _STARTS_LEVEL

        fixed = sorted({*(o.length for o in observations), *also})
        nodes = [math.log2(fixed[0])]
        self.index = {fixed[0]: 0}
        for shorter, longer in pairwise(fixed):
            parts = math.ceil(_NODES_A_DOUBLING * math.log2(longer / shorter) - 0.4) or 1
            nodes += np.linspace(math.log2(shorter), math.log2(longer), parts + 1)[1:].tolist()
            self.index[longer] = len(nodes) - 1
        self.nodes = np.array(nodes)
        """The lengths at which a curve has a score, in log2."""
        self._moves = [_move(round(gap, 2), on_bar) for gap in np.diff(self.nodes).tolist()]
        self._fits = np.ones((len(nodes), _LEVELS))
        for observation in observations:
            self._fits[self.index[observation.length]] = _likelihood(observation, self.scores)
        # How well each state explains what was seen at longer lengths.
        self._later = np.ones((len(nodes), len(_PACES), _LEVELS))
        self._scales = np.ones(len(nodes))
        for n in reversed(range(len(self._moves))):
            pulled = self._moves[n].back(self._later[n + 1] * self._fits[n + 1])
            self._scales[n] = pulled.max()
            self._later[n] = pulled / self._scales[n]

    def clears(self, bar: float) -> Array:
        """Return, for each score of the grid, the share of its cell that reaches a bar."""
        return np.asarray(np.clip((self._logits - _logit(bar)) / _STEP + 0.5, 0, 1))

    def first_scores(self) -> Array:
        """Return the chance of each score of the grid at the shortest length."""
        chances = (self._start * self._fits[0] * self._later[0]).sum(0)
        return np.asarray(chances / chances.sum())

    def holds(self, start: Array | float = 1.0, bar: float | None = None) -> Array:
        """Return the chance at each node of reaching the bar. `start` weights the first node's scores."""
        passes = self._passes if bar is None else self.clears(bar)
        state, chances = self._start * self._fits[0] * start, []
        for n, later in enumerate(self._later):
            if n:
                state = self._moves[n - 1].on(state / state.sum()) * self._fits[n]
            both = state * later
            chances.append((both * passes).sum() / both.sum())
        return np.array(chances)

    def sway(self, beyond: float) -> tuple[Array, Array]:
        """Return each score's chance at each node, and the score's covariance with the log2 of the crossing.

        The crossing is a sum over the nodes that reach the bar, so one more pass each way gives its mean for
        every state. A curve that reaches it at the last node, or at none, is `beyond` doublings outside.
        """
        gaps = np.diff(self.nodes)
        adds = (np.append(gaps / 2, beyond) + np.append(beyond, gaps / 2))[:, None, None] * self._passes
        ahead = np.zeros_like(self._later)
        for n in reversed(range(len(self._moves))):
            carried = (ahead[n + 1] + adds[n + 1] * self._later[n + 1]) * self._fits[n + 1]
            ahead[n] = self._moves[n].back(carried) / self._scales[n]
        state = self._start * self._fits[0]
        behind, chances, sums = np.zeros_like(state), [], []
        for n, later in enumerate(self._later):
            if n:
                fit = self._fits[n] / state.sum()
                state, behind = (self._moves[n - 1].on(array) * fit for array in (state, behind))
            behind = behind + adds[n] * state
            both = (state * later).sum(0)
            chances.append(both / both.sum())
            sums.append((behind * later + state * ahead[n]).sum(0) / both.sum())
        levels, weighted = np.array(chances), np.array(sums)
        return levels, weighted @ self.scores - weighted.sum(1) * (levels @ self.scores)


def _logit(score: float) -> float:
    score = min(max(score, 1e-6), 1 - 1e-6)
    return math.log(score / (1 - score))


def _likelihood(seen: Observation, scores: Array) -> Array:
    mean = min(max(seen.mean, 1e-9), 1 - 1e-9)
    right, wrong = np.log(mean / scores), np.log((1 - mean) / (1 - scores))
    # Low noise sharpens the binomial, but never rules out scores of the worst kind that were not drawn yet.
    surprise = np.minimum((mean * right + (1 - mean) * wrong) / seen.noise, np.maximum(right, wrong))
    finest = 2 / (_STEP**2 * max(mean * (1 - mean), 1e-3))  # more rows than this, the grid cannot resolve
    surprise = min(seen.n, finest * seen.noise) * (surprise - surprise.min())
    return np.asarray(np.exp(-np.minimum(surprise, 100 + np.log1p(surprise))))  # and nothing underflows


class _Move:
    """The step of an array of pace by score from one node to the next. No fall passes the last score."""

    def __init__(self, gap: float, on_bar: int) -> None:
        order, stays = np.arange(len(_PACES)), math.exp(-_SWITCHES * gap)
        chosen = _PACE_SHARES * np.where(order < order[:, None], _EASING, 1)
        self._switch = stays * np.eye(len(_PACES)) + (1 - stays) * chosen / chosen.sum(1, keepdims=True)
        self._near, self._holds = slice(on_bar, on_bar + 2), 1 - np.exp(-gap * np.array(_HOLDS))
        cliff = 1 - math.exp(-_CLIFFS * gap)
        self._cliffs = cliff / np.arange(_LEVELS, 0, -1)  # to any lower score alike
        self._falls = []
        for pace in _PACES:  # the negative binomial is the gamma on a grid
            shape, odds, steps = _SMOOTHNESS * gap, pace / _STEP / _SMOOTHNESS, np.arange(1, _LEVELS)
            fall = np.cumprod(np.append(1.0, (steps + shape - 1) / steps * odds / (1 + odds)))
            fall = fall[: np.flatnonzero(fall > 1e-5 * fall.max())[-1] + 1]
            self._falls.append(fall / fall.sum() * (1 - cliff))

    def on(self, state: Array) -> Array:
        moved = (state * self._cliffs).cumsum(1)
        for row, at_pace, fall in zip(moved, state, self._falls, strict=True):
            spread = np.correlate(at_pace, fall[::-1], "full")
            row += spread[:_LEVELS]
            row[-1] += spread[_LEVELS:].sum()
        held = moved[:, self._near] * self._holds
        moved[:, self._near] -= held
        moved[0, self._near] += held.sum(0)
        return np.asarray(self._switch.T @ moved)

    def back(self, later: Array) -> Array:
        later = self._switch @ later
        later[:, self._near] += self._holds * (later[0, self._near] - later[:, self._near])
        pulled = later[:, ::-1].cumsum(1)[:, ::-1] * self._cliffs
        padded = np.concatenate([later, later[:, -1:].repeat(len(self._falls[-1]), 1)], axis=1)
        for row, at_pace, fall in zip(pulled, padded, self._falls, strict=True):
            row += np.correlate(at_pace[: _LEVELS + len(fall) - 1], fall)
        return np.asarray(pulled)


@lru_cache(maxsize=1024)
def _move(gap: float, on_bar: int) -> _Move:
    return _Move(max(gap, 0.005), on_bar)
