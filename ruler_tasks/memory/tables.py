"""Put a receipt into tables and words, for both the command line and the report."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from statistics import fmean

from ..generators.tasks.near_copies import DRIFT_DEPTHS
from ..scorers.intervals import TAIL
from ..scorers.signs import chance_of_drop
from ..util.lengths import format_length
from ..util.text import aligned, format_dollars, plural, printable
from .receipt import SOLVER, Receipt, SystemResult, TrialResult

KINDS = {"decoys": "find a fact", "reference": "follow a reference", "gather": "gather entries"}

BOUNDS = (
    "Computed bound, not a result: the most that a flawless model could pass by reading the end of the text, "
    "with no retrieval and no limit on its reading."
)

Grouping = Callable[[TrialResult], str]


def text(receipt: Receipt) -> str:
    tables = [aligned(main_table(receipt))]
    if receipt.experiment == "budget":
        tables.append(aligned(table_by(receipt, kind_of)))
    tables.append(f"{aligned(bound_table(receipt))}\n{BOUNDS}")
    return "\n\n".join([headline(receipt), *tables, "\n".join(notes(receipt)), conclusion(receipt)])


def headline(receipt: Receipt) -> str:
    lengths = ", ".join(map(format_length, receipt.lengths))
    return (
        f"{receipt.experiment.capitalize()}: {plural(len(receipt.systems[0].results), 'trial')} at {lengths} "
        f"tokens, with {receipt.budget:,} tokens of reading each (seed {receipt.seed})."
    )


def conclusion(receipt: Receipt) -> str:
    """Say which of the ranked systems did best, and which are not ranked."""
    ranked = [system for system in receipt.systems if system.ranked]
    others = [
        f"{printable(system.name)} is not ranked: it answered {system.trials - system.unanswered} of "
        f"{plural(system.trials, 'trial')}."
        for system in receipt.systems
        if not system.ranked
    ]
    return " ".join([_winner(ranked), *others] if ranked else others)


def _winner(systems: list[SystemResult]) -> str:
    """Say which system passed the most trials. Among equals, the one that read least wins."""
    best, *others = sorted(systems, key=lambda system: (-system.passed, _tokens_used(system)))
    name, share = printable(best.name), passes(best.results)
    if not others:
        return f"{name} passed {share}."
    if not best.passed:
        return "No ranked system passed a trial."
    second = others[0]
    if equals := [printable(system.name) for system in others if system.passed == best.passed]:
        tied = f"ties with {' and '.join(equals)} at {share}"
        if round(_tokens_used(best)) == round(_tokens_used(second)):
            return f"{name} {tied}."
        return (
            f"Best: {name}, which {tied} and uses the fewest tokens ({_tokens_used(best):,.0f} a question)."
        )
    gaps = [
        (theirs.verdict == "pass") - (ours.verdict == "pass")
        for ours, theirs in zip(best.results, second.results, strict=True)
    ]
    doubt = "" if chance_of_drop(gaps) <= TAIL else ", a lead that may be chance"
    runner_up = f"{passes(second.results)} for {printable(second.name)}"
    return f"Best: {name}, which passed {share} against {runner_up}{doubt}."


def reader_line(receipt: Receipt) -> str:
    if receipt.reader == SOLVER:
        return (
            "The reader is the solver, which is not a model but a program that is right whenever it is "
            "handed the facts: these scores measure retrieval alone."
        )
    return f"The reader is {printable(receipt.reader)}."


def main_table(receipt: Receipt) -> list[list[str]]:
    columns: dict[str, Callable[[SystemResult], str]] = {
        "system": lambda system: printable(system.name),
        "passed": lambda system: passes(system.results),
        "kinds": _kinds,
        "by solver": lambda system: _share([result.solvable for result in system.results]),
        "fact first": lambda system: _share([r.outranked for r in system.results if r.outranked is not None]),
        "mean read": lambda system: f"{mean_read(system):,.0f}",
        "most read": lambda system: f"{system.max_tokens_read:,}",
        "own tokens": lambda system: f"{system.own_tokens:,}",
        "seconds": lambda system: f"{system.seconds:.1f}",
        "cost": lambda system: format_dollars(system.cost),
    }
    unused = {
        "kinds": receipt.experiment != "budget",
        "by solver": receipt.reader == SOLVER,
        "own tokens": not any(system.own_tokens for system in receipt.systems),
    }
    names = [name for name in columns if not unused.get(name)]
    rows = [[columns[name](system) for name in names] for system in receipt.systems]
    return [names, *rows]


def bound_table(receipt: Receipt) -> list[list[str]]:
    trials = len(receipt.systems[0].results)
    rows = ([f"{format_length(bound.window)} window", f"{bound.passed}/{trials}"] for bound in receipt.bounds)
    return [["computed bound", "at most"], *rows]


def table_by(receipt: Receipt, group_of: Grouping) -> list[list[str]]:
    groups = [grouped(system, group_of) for system in receipt.systems]
    rows = [
        [printable(system.name), *(passes(by_group.get(name, [])) for name in groups[0])]
        for system, by_group in zip(receipt.systems, groups, strict=True)
    ]
    return [["system", *map(printable, groups[0])], *rows]


def grouped(system: SystemResult, group_of: Grouping) -> dict[str, list[TrialResult]]:
    groups = defaultdict(list)
    for result in system.results:
        groups[group_of(result)].append(result)
    return dict(groups)


def kind_of(result: TrialResult) -> str:
    return KINDS.get(result.task, result.task)


def depth_of(result: TrialResult) -> str:
    """Return the depth that a drift trial aimed at. In a short context, other trials' sentences move it."""
    index = re.search(r"\d+$", result.id[-9:])
    return f"{DRIFT_DEPTHS[int(index[0]) % len(DRIFT_DEPTHS)] if index else round(result.depth)}%"


def answered(results: Sequence[TrialResult]) -> list[bool]:
    """Return, for each answered trial, whether it passed."""
    return [result.verdict == "pass" for result in results if result.verdict != "unanswered"]


def passes(results: Sequence[TrialResult]) -> str:
    """Write the share of trials passed. A star marks unanswered trials, which are left out."""
    marks = answered(results)
    return _share(marks) + ("*" if len(marks) < len(results) else "")


def mean_read(system: SystemResult) -> float:
    return fmean([result.tokens_read for result in system.results if result.read or result.reply] or [0])


def notes(receipt: Receipt) -> Iterator[str]:
    yield reader_line(receipt)
    yield "Fact first: the true fact was read, and ranked above all its decoys."
    if receipt.experiment == "budget":
        yield "Kinds: those of the three in which every trial passed."
    if any(system.own_tokens for system in receipt.systems):
        yield f"Own tokens: sent to {printable(receipt.model or '')} by the system itself, and in its cost."
    if any(system.cost is None for system in receipt.systems):
        yield "A cost is unknown without the model's price (--price IN,OUT) and token counts."
    for system in receipt.systems:
        name = printable(system.name)
        if cut := sum(result.over_budget for result in system.results):
            yield f"{name} offered more than the budget in {plural(cut, 'trial')}, and was cut off."
        if left := [result for result in system.results if result.verdict == "unanswered"]:
            reason = printable(left[0].reason or "")[:200]
            yield f"* {name} has {plural(len(left), 'unanswered trial')}, not counted as wrong ({reason})."


def _tokens_used(system: SystemResult) -> float:
    return mean_read(system) + system.own_tokens / len(system.results)


def _kinds(system: SystemResult) -> str:
    whole = [all(result.verdict == "pass" for result in kind) for kind in grouped(system, kind_of).values()]
    return _share(whole) + ("*" if system.unanswered else "")


def _share(marks: Sequence[bool | None]) -> str:
    return f"{sum(map(bool, marks))}/{len(marks)}"
