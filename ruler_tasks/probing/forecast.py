"""What a probe would find and cost, for models of a few kinds. Nothing is sent."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace
from random import Random
from typing import Any

from ..models.model import Model
from ..models.prices import Usage
from ..results.wording import estimate_cell, estimate_range, length_range, short_length
from ..scorers.crossing import Crossing
from ..scorers.rules import Effective
from ..util.lengths import format_length
from ..util.text import aligned, format_dollars, percent, printable
from .sampler import BASELINE_SCORES
from .setup import ProbeSetup
from .simulation import simulate

_GOOD, _POOR = 0.7, 0.7  # of the way from the bar to 100%, and from 0 to the bar
_START = 0.96  # a good model's score, where the bar follows from that
_GROWTH = 1.5  # of a fading model's errors, for each doubling of length
_QUESTIONS = 8  # to a context, in the note on cached input


@dataclass(frozen=True, slots=True)
class Scenario:
    """A simulated probe of one made-up model, with average luck."""

    name: str
    effective: Effective
    requests: int
    input_tokens: int
    cost: float | None
    """At most: every reply is priced at its limit."""
    estimate: Crossing | None = None


@dataclass(frozen=True, slots=True)
class Forecast:
    """It prints as the table of `probe --dry-run`."""

    model: str
    lengths: list[int]
    budget: float | None
    scenarios: list[Scenario]
    notes: list[str]

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        rows = [["if the model", "requests", "input tokens", "cost", "estimate (95% range)", "RULER's rule"]]
        for scenario in self.scenarios:
            effective, estimate = scenario.effective, scenario.estimate
            found = short_length(effective, self.lengths)
            found += ", then undecided" if effective.length and effective.limited_by == "budget" else ""
            fitted = estimate_cell(estimate, self.lengths)
            counts = [f"{scenario.requests:,}", f"{scenario.input_tokens:,}", format_dollars(scenario.cost)]
            rule = f"{found} ({length_range(effective, self.lengths)})"
            rows.append([scenario.name, *counts, fitted if estimate else "-", rule])
        budget = "" if self.budget is None else f" with {format_dollars(self.budget)}"
        title = f"What a probe of {printable(self.model)} can find{budget}. Simulated: nothing was sent."
        return "\n".join([title, "", aligned(rows, left=(0, 4, 5)), "", *self.notes])


def forecast(model: Model, setup: ProbeSetup) -> Forecast:
    record, cap = setup.record, setup.budget
    criteria, lengths = record.criteria, record.judged
    bar = max(criteria.bar_after(_START) or 0, 0.01)
    good, poor = (_START if criteria.is_relative else bar + _GOOD * (1 - bar)), _POOR * bar
    middle = lengths[len(lengths) // 2]

    def fading(length: int) -> float:
        return max(1 - (1 - bar) * math.pow(_GROWTH, math.log2(length / middle) - 0.25), 0)

    def cliff(last: int) -> Scenario:
        name = f"is good up to {format_length(last)}"
        return _scenario(model, setup, bar, name, lambda length: good if length <= last else poor)

    scenarios = [
        _scenario(model, setup, bar, "is always right", lambda length: 1.0),
        *map(cliff, lengths[::-1]),
    ]
    scenarios.append(_scenario(model, setup, bar, f"fades, and fails past {format_length(middle)}", fading))
    notes = [
        f"Each line is a made-up model. A good one scores {good:.0%} up to the length named and {poor:.0%} "
        f"beyond it. A fading one makes {_GROWTH:g} times as many errors each time that the length doubles. "
        "A model that scores near the bar takes several times as many rows.",
        "Replies are priced at their limit." if model.price else "The price is unknown: give --price IN,OUT.",
        *_cache_note(model, setup, bar, fading),
    ]
    if cap is None and record.precision is None and record.require is None:
        notes.append("With --max-cost or --precision, the probe spends on a narrower range for the estimate.")
    return Forecast(model.name, list(lengths), cap, scenarios, notes)


def _scenario(
    model: Model, setup: ProbeSetup, bar: float, name: str, chance: Callable[[int], float]
) -> Scenario:
    record, price, cap = setup.record, model.price, setup.budget
    reply_tokens, random, owed = setup.reply_limit(model), Random(0), defaultdict[int, float](lambda: 0.5)
    # Paid before the climb: calibration, and the margin rule's baseline.
    first = [load.usage for load in setup.row_plan.unsent for _ in range(load.requests)]
    if record.criteria.is_relative:
        first += [Usage(record.lengths[0], reply_tokens)] * BASELINE_SCORES
    first_cost = sum(price.cost(usage) for usage in first) if price else 0.0
    sizes = [record.group(task) for task in record.tasks for _ in range(record.depths)]

    def draw(length: int) -> list[float]:
        """Wrong replies come at an even pace, each in a random place."""
        count, owed[length] = divmod(owed[length] + (1 - chance(length)) * setup.rows, 1)
        wrong = iter(random.sample([1] * int(count) + [0] * (setup.rows - int(count)), setup.rows))
        return [1 - sum(next(wrong) for _ in range(size)) / size for size in sizes]

    outcome = simulate(
        record.design(bar),
        draw,
        lambda length: setup.round_cost(model, length, reply_tokens),
        setup.scores,
        None if cap is None else max(cap - first_cost, 0.0),
        setup.most_rounds,
        precision=record.precision,
        require=record.tested_for,
    )
    climb = outcome.total(lambda length: setup.round_price(price, length, reply_tokens)) if price else 0.0
    effective = outcome.effective
    if not effective.at_least and (effective.first_failing is None or not outcome.decided):
        effective = replace(effective, limited_by="untested" if outcome.decided else "budget")
    return Scenario(
        name,
        effective,
        requests=len(first) + round(setup.rows * outcome.total(lambda length: 1)),
        input_tokens=sum(usage.prompt for usage in first) + round(setup.rows * outcome.total(float)),
        cost=min(first_cost + climb, math.inf if cap is None else cap) if price else None,
        estimate=outcome.estimate,
    )


def _cache_note(model: Model, setup: ProbeSetup, bar: float, fading: Callable[[int], float]) -> Iterator[str]:
    price, top, reply_tokens = model.price, setup.record.lengths[-1], setup.reply_limit(model)
    shared = setup.sharing(_QUESTIONS)
    if not price or not price.cost(Usage(top, 0, top)) < price.cost(Usage(top, 0)):
        return
    rate = f"Cached input costs {percent(price.cost(Usage(top, 0, top)) / price.cost(Usage(top, 0)))} as much"
    if setup.record.shared > 1:
        yield f"{rate}. These costs assume that each shared context is read from the cache."
    elif shared.rows > setup.rows:
        before, after = (format_dollars(s.round_price(price, top, reply_tokens)) for s in (setup, shared))
        found = _scenario(model, shared, bar, "", fading)
        yield (
            f"{rate}. With --questions-per-context {_QUESTIONS}, one context of each task at "
            f"{format_length(top)} gives {shared.rows:,} rows for {after}, in place of {setup.rows:,} for "
            f"{before}. The fading model's range "
            f"would be {estimate_range(found.estimate, setup.record.judged)} for "
            f"{format_dollars(found.cost)}, if questions on one context fail independently."
        )
