"""What a probe would find and cost, for models of a few kinds. Nothing is sent."""

import math
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from random import Random
from typing import Any

from ..models.model import Model
from ..models.prices import Usage
from ..results.wording import length_range, short_length
from ..scorers.rules import Effective
from ..util.lengths import format_length
from ..util.text import aligned, format_dollars, printable
from .sampler import BASELINE_SCORES
from .setup import ProbeSetup
from .simulation import Outcome, simulate

_TRIALS = 9
_GOOD, _POOR = 0.7, 0.7  # of the way from the bar to 100%, and from 0 to the bar


@dataclass(frozen=True, slots=True)
class Scenario:
    """The median of a few simulated probes of one made-up model."""

    name: str
    effective: Effective
    requests: int
    input_tokens: int
    cost: float | None
    """At most: every reply is priced at its limit."""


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
        rows = [["if the model", "requests", "input tokens", "cost", "effective", "95% range"]]
        for scenario in self.scenarios:
            effective = scenario.effective
            found = short_length(effective, self.lengths)
            found += ", then undecided" if effective.length and effective.limited_by == "budget" else ""
            counts = [f"{scenario.requests:,}", f"{scenario.input_tokens:,}", format_dollars(scenario.cost)]
            rows.append([scenario.name, *counts, found, length_range(effective, self.lengths)])
        budget = "" if self.budget is None else f" with {format_dollars(self.budget)}"
        title = f"What a probe of {printable(self.model)} can find{budget}. Simulated: nothing was sent."
        return "\n".join([title, "", aligned(rows, left=(0, 4, 5)), "", *self.notes])


def forecast(model: Model, setup: ProbeSetup) -> Forecast:
    record, price, cap = setup.record, model.price, model.options.max_cost
    criteria, reply_tokens = record.criteria, setup.reply_limit(model)
    bar = criteria.threshold if criteria.rule == "threshold" else max(0.96 - criteria.margin, 0.01)
    good, poor = (bar + _GOOD * (1 - bar) if criteria.rule == "threshold" else 0.96), _POOR * bar
    # Paid before the climb: calibration, and the margin rule's baseline.
    first = [load.usage for load in setup.row_plan.unsent for _ in range(load.requests)]
    first += [Usage(record.lengths[0], reply_tokens)] * (BASELINE_SCORES if criteria.rule == "margin" else 0)
    first_cost = sum(price.cost(usage) for usage in first) if price else 0.0
    budget = None if cap is None else max(cap - first_cost, 0.0)

    def cost(length: int) -> float:
        return setup.round_cost(model, length, reply_tokens)

    def scenario(name: str, chance: Callable[[int], float]) -> Scenario:
        random = Random(0)

        def draw(length: int) -> list[float]:
            return [float(random.random() < chance(length)) for _ in range(setup.scores)]

        trials = [
            simulate(record.design(bar), draw, cost, setup.scores, budget, setup.most_rounds)
            for _ in range(_TRIALS)
        ]
        typical: Outcome = sorted(trials, key=lambda trial: trial.total(cost))[_TRIALS // 2]
        dollars = None
        if price:
            climb = setup.rows * typical.total(lambda length: price.cost(Usage(length, reply_tokens)))
            dollars = min(first_cost + climb, math.inf if cap is None else cap)
        return Scenario(
            name,
            typical.effective if typical.decided else replace(typical.effective, limited_by="budget"),
            requests=len(first) + round(setup.rows * typical.total(lambda length: 1)),
            input_tokens=sum(usage.prompt for usage in first) + round(setup.rows * typical.total(float)),
            cost=dollars,
        )

    def cliff(last: int) -> Scenario:
        return scenario(f"is good up to {format_length(last)}", lambda n: good if n <= last else poor)

    scenarios = [scenario("is always right", lambda length: 1.0), *map(cliff, reversed(record.lengths))]
    notes = [
        f"Assumed shapes: a good model scores {good:.0%} up to the length named "
        f"and {poor:.0%} beyond it. A score "
        "near the bar takes several times as many rows. The probe itself assumes no shape.",
        "The price is unknown: give --price IN,OUT."
        if price is None
        else "Replies are priced at their limit.",
    ]
    if cap is None:
        notes.append("With --max-cost, the probe plans from that budget and spends it on a narrower range.")
    return Forecast(model.name, list(record.lengths), cap, scenarios, notes)
