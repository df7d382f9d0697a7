"""Find patterns in a run's scores, each with a title. One is named only when the data support it."""

import math
from collections import Counter
from collections.abc import Iterator
from itertools import combinations, pairwise
from statistics import fmean

from ..scorers.intervals import difference, paired_difference
from ..scorers.rules import DEPTH_BANDS, depth_band
from ..util.lengths import format_length
from ..util.text import percent
from .measurement import Measurement
from .wording import FAULTS

_SHARP = 0.15
_NOTICEABLE = 0.05
_SURE = 3.2  # standard errors: about 1% for the 14 stretches of depth together


def patterns(score: Measurement) -> Iterator[tuple[str, str]]:
    for look in (_sharp_drop, _blind_spot, _lenient_recall, _too_few_rows):
        yield from look(score)


def _sharp_drop(score: Measurement) -> Iterator[tuple[str, str]]:
    for (shorter, before), (longer, after) in pairwise(score.levels.items()):
        high, low = before.estimate.mean, after.estimate.mean
        if high is None or low is None or after.judgement.limit == "window":
            continue
        if high - low >= _SHARP and difference(before.estimate, after.estimate).low > _NOTICEABLE:
            yield (
                "A sharp drop",
                f"The score falls from {percent(high)} at {format_length(score.size(shorter))} to "
                f"{percent(low)} at {format_length(score.size(longer))}.",
            )


def _blind_spot(score: Measurement) -> Iterator[tuple[str, str]]:
    """Find the depths that are furthest below the rest of their cells, by Mantel and Haenszel's test."""
    cells = []
    for cell in score.replies.values():
        scored = [m for m in cell.scored if m.prediction.depths]
        if len({m.value for m in scored}) > 1:
            rows, totals = [0] * DEPTH_BANDS, [0.0] * DEPTH_BANDS
            for row in scored:
                band = depth_band(row.prediction.depths[0])
                rows[band] += 1
                totals[band] += row.value
            mean = sum(totals) / len(scored)
            spread = (
                sum((m.value - mean) ** 2 for m in scored) / (len(scored) - 1) * cell.sample.design_effect
            )
            cells.append((rows, totals, mean, spread))
    spots = []
    for start, end in combinations(range(DEPTH_BANDS + 1), 2):
        excess = variance = weight = inside = 0.0
        for rows, totals, mean, spread in cells:
            if count := sum(rows[start:end]):
                share = count * (1 - count / sum(rows))
                excess += sum(totals[start:end]) - count * mean
                inside += share * sum(totals[start:end]) / count
                variance += share * spread
                weight += share
        if variance and excess / math.sqrt(variance) < -_SURE and -excess / weight >= _NOTICEABLE:
            spots.append((excess / math.sqrt(variance), start, end, inside / weight, -excess / weight))
    if spots:
        _, start, end, inside, gap = min(spots)
        place = "at the start" if start == 0 else "at the end" if end == DEPTH_BANDS else "in the middle"
        yield (
            f"A blind spot {place}",
            f"Where the model makes mistakes, it scores {percent(max(inside, 0))} on evidence from "
            f"{100 * start // DEPTH_BANDS}% to {100 * end // DEPTH_BANDS}% of the "
            "way through the context, and "
            f"{percent(min(inside + gap, 1))} elsewhere.",
        )


def _lenient_recall(score: Measurement) -> Iterator[tuple[str, str]]:
    scored = [row for cell in score.replies.values() for row in cell.scored]
    gaps = [row.reply.recall - row.reply.strict for row in scored]
    if gaps and fmean(gaps) >= 2 * _NOTICEABLE and paired_difference([gaps])[1].low > _NOTICEABLE:
        faults = Counter(m.reply.fault for m in scored if m.reply.fault and m.reply.recall)
        recall, strict = fmean(m.reply.recall for m in scored), fmean(m.reply.strict for m in scored)
        yield (
            "Recall is far above strict",
            f"Over all rows, recall is {percent(recall)} but the strict score is "
            f"{percent(strict)}. Most often, "
            f"a reply that earned recall only {FAULTS[faults.most_common(1)[0][0]].did}.",
        )


def _too_few_rows(score: Measurement) -> Iterator[tuple[str, str]]:
    rule = score.rule_length
    # Where requests failed, the cure is to resume, and not to ask for more.
    if rule.low != rule.high and not score.verdict.is_narrow() and not score.error:
        advice = (
            "A budget (--max-cost) lets a probe narrow it."
            if score.probe
            else "More --samples, in a new --out, narrow it."
        )
        yield "Too few rows to tell exactly", f"The range of the effective length is wide. {advice}"
