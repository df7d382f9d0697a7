"""Read the provider's token counts: tell a cut prompt from another tokenizer, and from a cache hit."""

from collections import defaultdict
from dataclasses import replace
from statistics import median

from ..formats.runs import Prediction
from ..models.model import Request
from ..models.prices import Usage
from ..results.server import token_ratio
from ..scorers.meta import read_meta

_KEPT = 25


class TokenRatios:
    """Learn how the provider's count compares with ours, by task and length, as replies come in."""

    def __init__(self) -> None:
        self._seen: dict[str, dict[int, list[tuple[int, int]]]] = defaultdict(dict)
        self._worst: dict[str, float] = {}
        self._cuts: set[int] = set()

    def learn(self, prediction: Prediction) -> None:
        ours, theirs = prediction.input_tokens, prediction.prompt_tokens
        if not ours or not theirs:
            return
        self._worst[prediction.task] = max(self._worst.get(prediction.task, 0), theirs / ours)
        if prediction.status == "input_truncated":
            self._cuts.add(theirs)
        elif len(pairs := self._seen[prediction.task].setdefault(prediction.length, [])) < _KEPT:
            pairs.append((ours, theirs))

    def expected(self, request: Request) -> int:
        return round(request.tokens * (self.ratio(request) or read_meta(request.row.meta).ratio))

    def max_tokens(self, request: Request) -> int:
        """Return a count that the provider's will not exceed, for the cost cap."""
        task = request.row.task
        if task in self._worst:
            # Rows of one task differ a little; those of a few repeated words, by more.
            ratios = [theirs / ours for pairs in self._seen[task].values() for ours, theirs in pairs]
            spread = max(ratios) - min(ratios) if len(ratios) > 2 else 0.1
            drift = 0.01 if request.row.length in self._seen[task] else 0.06
            ratio = max(1.0, self._worst[task]) * (1 + drift) + spread
        else:
            ratio = 1.5 * max(1.0, *self._worst.values()) if self._worst else 2.0
            ratio = max(ratio, 1.25 * read_meta(request.row.meta).ratio)  # a calibrated row says
        return round(max(request.tokens, request.row.input_tokens) * ratio) + 32

    def with_cache(self, request: Request, usage: Usage) -> Usage:
        """Add the cached tokens to the prompt's count, if the server has listed them apart."""
        apart = (usage.cached or 0) + usage.cache_written
        expected = request.tokens * (self.ratio(request) or 1.0)
        fits_better = abs(usage.prompt + apart - expected) < abs(usage.prompt - expected) / 3
        if apart > usage.prompt or (fits_better and not self._looks_like_a_limit(usage.prompt)):
            return replace(usage, prompt=usage.prompt + apart)
        return usage

    def was_cut(self, request: Request, counted: int) -> bool:
        ratio = self.ratio(request)
        share = counted / max(1.0, request.tokens * (ratio or 1.0))
        if self._looks_like_a_limit(counted):
            return share < (0.95 if ratio else 0.8)
        if ratio:
            return share < 0.75
        # With nothing to compare with, only a gap that no pair of tokenizers explains. In other scripts
        # one tokenizer can need a third of another's tokens.
        text = request.prompt.user
        middle = text[len(text) // 2 :][:1000]
        return share < (0.5 if len(middle.encode(errors="replace")) < 1.2 * len(middle) else 0.2)

    def ratio(self, request: Request) -> float | None:
        """Return the provider's tokens for each of ours, at the task's shortest length if that is shorter."""
        by_length = self._seen[request.row.task]
        shortest = min(by_length, default=request.row.length)
        if shortest >= request.row.length:
            return None
        added = request.tokens - request.row.input_tokens
        return median(token_ratio(ours + added, theirs) for ours, theirs in by_length[shortest])

    def _looks_like_a_limit(self, counted: int) -> bool:
        """Return whether a count is at an earlier cut or a power of two, give or take a start token."""
        return any(counted + gap in self._cuts or _is_power_of_two(counted + gap) for gap in range(-2, 3))


def _is_power_of_two(number: int) -> bool:
    return number >= 512 and number.bit_count() == 1
