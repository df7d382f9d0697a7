"""Measure how far a run's next-token distributions are from its baseline's, by length and by depth."""

from collections import defaultdict
from dataclasses import dataclass
from statistics import fmean, median
from typing import Any, NamedTuple

from ..formats.runs import Prediction
from ..results.score import Score
from ..scorers.divergence import grows, mean_interval, reply_divergence
from ..scorers.intervals import group_by_context
from ..scorers.rules import depth_band
from ..util.lengths import format_length


class LengthDivergence(NamedTuple):
    """The KL divergence at one length, with its 95% interval."""

    kl: float
    """The mean over the rows, in nats a token."""
    low: float
    high: float | None
    median: float
    rows: int
    by_depth: dict[int, float]
    """The mean for each fifth of the context, from 0 to 4, in which a row's evidence lies."""

    def __str__(self) -> str:
        high = "?" if self.high is None else format_kl(self.high)
        return f"{format_kl(self.kl)} [{format_kl(self.low)}, {high}]"


@dataclass(frozen=True, slots=True)
class Divergence:
    """A run's KL divergence from its baseline at each length, with the limit of --max-kl."""

    by_length: dict[int, LengthDivergence]
    grows: bool
    limit: float | None
    thin: list[int]
    """The lengths at which most replies came with log-probabilities for too few tokens to show a change."""

    @property
    def over(self) -> list[int]:
        return [n for n, level in self.by_length.items() if self.limit is not None and level.kl > self.limit]

    @property
    def note(self) -> str:
        note = "KL is how far the tokens' probabilities moved, in nats a token. It shows change, not harm."
        if not self.grows:
            return note
        first, last = (
            f"{format_kl(self.by_length[length].kl)} at {format_length(length)}"
            for length in (min(self.by_length), max(self.by_length))
        )
        return f"{note} It grows with length, from {first} to {last}."

    def to_json(self) -> dict[str, Any]:
        by_length = {str(length): level._asdict() for length, level in self.by_length.items()}
        return {
            "by_length": by_length,
            "grows_with_length": self.grows,
            "max_kl": self.limit,
            "over": self.over,
            "thin": self.thin,
        }


def format_kl(kl: float) -> str:
    """Write a divergence to two figures, and never with an exponent."""
    return f"{float(f'{kl:.2g}'):.6f}".rstrip("0").rstrip(".")


def divergence_of(new: Score, old: Score, limit: float | None) -> Divergence | None:
    """Measure the divergence on the rows that both runs answered, with log-probabilities, to one prompt."""
    before = {p.id: p for p in old.run.predictions if _is_usable(p)}
    rows: defaultdict[int, list[tuple[Prediction, float]]] = defaultdict(list)
    for p in filter(_is_usable, new.run.predictions):
        if (other := before.get(p.id)) and (other.input_tokens, other.outputs) == (p.input_tokens, p.outputs):
            rows[p.length].append((p, reply_divergence(other.logprobs or (), p.logprobs or ()) or 0.0))
    if not rows:
        return None
    by_length, contexts = {}, {}
    for length, at_length in sorted(rows.items()):
        by_depth = defaultdict(list)
        for p, kl in at_length:
            if p.depths:
                by_depth[depth_band(p.depths[0])].append(kl)
        by_context = group_by_context((p.context_id, kl) for p, kl in at_length)
        means = contexts[length] = list(map(fmean, by_context))
        depths = {band: fmean(values) for band, values in sorted(by_depth.items())}
        middle = median(kl for _, kl in at_length)
        by_length[length] = LengthDivergence(
            fmean(means), *mean_interval(means), middle, len(at_length), depths
        )
    thin = [
        length
        for length, at_length in sorted(rows.items())
        if 2 * sum(_is_thin(before[p.id], p) for p, _ in at_length) > len(at_length)
    ]
    return Divergence(by_length, grows(contexts), limit, thin)


def _is_thin(old: Prediction, new: Prediction) -> bool:
    """Return whether either reply has rivals at under half of the places that both should have."""
    places = [reply.logprobs or () for reply in (old, new)]
    whole = (max if old.pred == new.pred else min)(map(len, places))
    return 2 * min(sum(bool(place.top) for place in each) for each in places) < whole


def _is_usable(prediction: Prediction) -> bool:
    return bool(prediction.logprobs) and prediction.status in ("ok", "output_truncated", "empty")
