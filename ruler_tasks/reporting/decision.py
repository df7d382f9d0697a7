"""Which model to choose for one length: how each stands there, and the sentence that decides."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean, median
from typing import Any, NamedTuple

import numpy as np

from ..results.outcome import endpoint_error, guessed_from, likely_cut_from, outcome_json, surely_at
from ..results.result import Score
from ..results.wording import short_estimate, short_safe
from ..util.lengths import format_length
from ..util.text import aligned, format_dollars, points, printable
from .entry import Entry

WORDS = {True: "pass", False: "fail", None: "undecided"}
_SURE = 3  # standard errors, which allows for many lengths or many looks
_MOST_ROWS = 5000


class Standing(NamedTuple):
    """One model at the length in question."""

    entry: Entry
    passes: bool | None
    """With 95% confidence, which published scores never have."""
    price: float | None
    latency: float | None
    """Of one request of that length."""
    measured: bool
    """Whether those are from rows of that very length."""

    @property
    def name(self) -> str:
        return printable(self.entry.label)

    @property
    def cost(self) -> str:
        return "~" * (bool(self.price) and not self.measured) + format_dollars(self.price)


@dataclass(frozen=True, slots=True)
class Decision:
    at: int
    standings: list[Standing]
    """Those that pass, then the undecided, then those that fail; the cheapest first."""

    @property
    def choice(self) -> Standing | None:
        """`None` if no model surely passes, or several do and none has a price."""
        passing = [each for each in self.models if each.passes]
        return passing[0] if passing and (passing[0].price is not None or not passing[1:]) else None

    @property
    def sentence(self) -> str:
        return " ".join([self.headline, *self.advice])

    @property
    def headline(self) -> str:
        at, best, models = f"{format_length(self.at)} tokens", self.choice, self.models
        passing = [each for each in models if each.passes]
        if best:
            price = "" if best.price is None else f", for {best.cost.replace('~', 'about ')} a request"
            which = "cheapest" if passing[1:] else "only one"
            return f"Choose {best.name}: the {which} that surely passes at {at}{price}."
        if passing:
            return f"{_names(passing)} surely pass at {at}: to find the cheapest, run each with its --price."
        if not models:
            return f"Published scores have no range, so they cannot show that a model surely works at {at}."
        if any(each.passes is None for each in models):
            return f"No model surely passes at {at} yet."
        return f"No model passes at {at}."

    @property
    def advice(self) -> list[str]:
        """What could still change the choice."""
        best, models, lines = self.choice, self.models, []
        rivals = [each for each in models if each.passes is None]
        if best:
            if unpriced := [
                each for each in models if each.passes and each.price is None and each is not best
            ]:
                lines.append(f"No price is known for {_names(unpriced)}, which passed too.")
            rivals = [each for each in rivals if each.price is not None and each.price < (best.price or 0)]
            lines += [f"Cheaper, but undecided: {_names(rivals)}."] if rivals else []
        if rivals:
            lines.append(self.next_step(max(rivals, key=self._promise)))
        elif models and all(each.passes is False for each in models):
            furthest = max(models, key=lambda each: each.entry.safe or 0)
            if safe := furthest.entry.safe:
                length = short_safe(safe, furthest.entry.lengths)
                lines.append(f"{furthest.name} goes furthest: it is safe up to {length}.")
        return lines

    @property
    def alone(self) -> tuple[str, str]:
        """For one model: how it stands, and what follows from that."""
        (own,), need = self.standings, f"at the {format_length(self.at)} tokens that you need"
        if own.passes is None:
            so_far = {"pass": ": it passes so far", "fail": ": it fails so far"}
            lean = so_far.get(own.entry.effective.outcome_at(self.at))
            return f"It is undecided {need}{f'{lean}, but not surely' if lean else ''}.", self.next_step(own)
        cost = (
            f"One such request costs {own.cost.replace('~', 'about ')}." if own.passes and own.price else ""
        )
        return f"It {'passes' if own.passes else 'fails'} {need}.", cost

    def _promise(self, standing: Standing) -> tuple[float, int]:
        entry = standing.entry
        return next((score for n, score in entry.scores.items() if n >= self.at), 0), entry.safe or 0

    def next_step(self, standing: Standing) -> str:
        """What would settle a model that is undecided."""
        run, name, at = standing.entry.run, standing.name, format_length(self.at)
        assert run
        if endpoint_error(run):
            return f"To settle {name}, mend its endpoint and repeat the command, which resumes."
        if (guessed_from(run) or math.inf) <= self.at:
            return f"To settle {name}, whose score rests on lists of guesses or echoes, give --metric strict."
        if (likely_cut_from(run) or math.inf) <= self.at:
            return f"To settle {name}, raise its server's context size and measure again with --fresh."
        row = next((row for row in run.lengths if row.length >= self.at), None)
        more = "raise --max-cost and repeat the command" if run.run.header.stopped == "budget" else None
        if row is None or row.score is None or run.threshold is None:
            return f"To settle {name}, which has no score at {at}, {more or f'run probe --require {at}'}."
        bar = run.threshold
        rows = _SURE**2 * bar * (1 - bar) / max(abs(row.score - bar), 1e-6) ** 2
        scores = f"scores {points(row.score)}% at {format_length(row.length)} against a bar of {points(bar)}%"
        if rows > _MOST_ROWS:
            return f"{name} {scores}, which is too close to settle with under {_MOST_ROWS:,} rows."
        extra = int(float(f"{max(rows - row.n, row.n / 2, 10):.1g}"))
        cost = f" ({format_dollars(extra * standing.price)})" if standing.price else ""
        more = more or _more(run, row.length)
        return f"{name} {scores}: roughly {extra:,} more rows{cost} should settle it, so {more}."

    def rows(self) -> list[list[str]]:
        at = format_length(self.at)
        rows = [["model", f"at {at}", "claimed", "safe up to", "estimate", "price", "latency", "cautions"]]
        for each in self.standings:
            entry = each.entry
            rows.append(
                [
                    each.name,
                    WORDS[each.passes]
                    if entry.run
                    else f"{entry.effective.outcome_at(self.at)}, as published",
                    format_length(entry.claimed) if entry.claimed else "unknown",
                    short_safe(entry.safe, entry.lengths) if entry.run else "-",
                    short_estimate(entry.estimate, entry.lengths),
                    each.cost,
                    "-" if each.latency is None else f"{'~' * (not each.measured)}{each.latency:.2f} s",
                    entry.marks,
                ]
            )
        return rows

    def __str__(self) -> str:
        return f"{self.sentence}\n\n{aligned(self.rows(), left=(0, 1, 7))}"

    @property
    def models(self) -> list[Standing]:
        """A reference reader is no model to choose, unless there is nothing else."""
        runs = [(each, each.entry.run.run.header.reference) for each in self.standings if each.entry.run]
        return [each for each, reference in runs if not reference] or [each for each, _ in runs]


def decide(entries: Sequence[Entry], at: int) -> Decision:
    def order(each: Standing) -> tuple[int, float]:
        return (True, None, False).index(each.passes), math.inf if each.price is None else each.price

    return Decision(at, sorted((standing_of(entry, at) for entry in entries), key=order))


def standing_of(entry: Entry, at: int) -> Standing:
    if not entry.run:
        return Standing(entry, None, None, None, False)
    costs, times = _by_length(entry.run, "cost", fmean), _by_length(entry.run, "latency", median)
    price = latency = None
    if costs:  # outside the lengths tested, in proportion to the nearest
        nearest = min(max(at, min(costs)), max(costs))
        price = float(np.interp(at, list(costs), list(costs.values()))) * at / nearest
    if times and at <= max(times):
        latency = float(np.interp(at, list(times), list(times.values())))
    return Standing(entry, surely_at(entry.run, at), price, latency, at in costs or at in times)


def standing_json(entry: Entry, decision: Decision | None) -> dict[str, Any]:
    at = decision.at if decision else None
    if entry.run:
        found = outcome_json(entry.run, at)
    else:
        found = {
            "outcome": entry.effective.outcome_at(at) if at else "decided",
            "surely_passes": None,
            "error": None,
        }
    if decision is None:
        return found
    own = next(each for each in decision.standings if each.entry is entry)
    return found | {"at": at, "price": own.price, "latency": own.latency, "chosen": own is decision.choice}


def telling_length(runs: Sequence[Score]) -> int:
    """Where nobody named one: the longest tested at which any model surely passes, or else the shortest."""
    models = [run for run in runs if not run.run.header.reference] or runs
    passed = (length for run in models for length in run.levels if surely_at(run, length))
    return max(passed, default=min(min(run.levels) for run in models))


def _by_length(run: Score, name: str, summary: Callable[[list[float]], float]) -> dict[int, float]:
    """Of whole prompts only: a cut one is cheaper and quicker than it should be."""
    found = defaultdict(list)
    for cell in run.replies.values():
        for row in cell.scored:
            if (value := getattr(row.prediction, name)) is not None:
                found[cell.length].append(value)
    return {length: summary(found[length]) for length in sorted(found)}


def _more(run: Score, length: int) -> str:
    if not run.probe:
        return "run it with more --samples, in a new --out"
    # A probe that has its own answer would send nothing more.
    return "raise --max-cost or --samples" if run.undecided else f"run eval --lengths {format_length(length)}"


def _names(standings: Iterable[Standing]) -> str:
    *others, last = (each.name for each in standings)
    return f"{', '.join(others)} and {last}" if others else last
