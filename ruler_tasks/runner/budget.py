"""Money spent on a run, over all its attempts, and the cap on it.

Before a request leaves, the most that it can cost is held in `holds.jsonl`. Its reply swaps the hold for the
real cost. A hold that nothing released, as after kill -9 or a time-out, stays: the provider may have charged.
"""

from dataclasses import dataclass
from pathlib import Path

from ..formats.journal import Journal
from ..formats.runs import Prediction, read_attempts
from ..models.prices import Price, Usage
from ..util.files import parse_record, read_jsonl

HOLDS = "holds.jsonl"


@dataclass(frozen=True, slots=True)
class _Hold:
    key: str
    dollars: float
    """0 releases it."""


class Budget:
    def __init__(self, folder: Path, cap: float | None, *, billed: float, held: float) -> None:
        self.cap = cap
        self.billed = billed
        """What the provider's counts add up to."""
        self._holds = read_holds(folder)
        self.held = held + sum(self._holds.values())
        """The most that requests with no known cost can add."""
        self._path = folder / HOLDS
        self._journal: Journal | None = None

    def allows(self, dollars: float) -> bool:
        return self.cap is None or self.billed + self.held + dollars <= self.cap

    def hold(self, key: str, dollars: float) -> None:
        before = self._holds.get(key, 0.0)
        if dollars != before:
            self._journal = self._journal or Journal(self._path)
            self._journal.append({"key": key, "dollars": dollars})
            self._holds[key] = dollars
            self.held = max(0.0, self.held + dollars - before)

    def release(self, key: str) -> None:
        self.hold(key, 0.0)
        self._holds.pop(key, None)

    def close(self) -> None:
        if self._journal:
            self._journal.close()


def read_holds(folder: Path) -> dict[str, float]:
    path = folder / HOLDS
    lines = read_jsonl(path, skip_torn_end=True) if path.exists() else ()
    holds = (parse_record(_Hold, record, f"{path}, line {number}") for number, record in lines)
    return {key: dollars for key, dollars in {hold.key: hold.dollars for hold in holds}.items() if dollars}


def billed_in(folder: Path, price: Price | None) -> float:
    return sum(cost_of(attempt, price) for attempt in read_attempts(folder))


def cost_of(attempt: Prediction, price: Price | None) -> float:
    """Replies from before the price was known are priced now, so that a later cap counts them."""
    if attempt.cost is not None or price is None or attempt.prompt_tokens is None:
        return attempt.cost or 0.0
    return price.cost(Usage(attempt.prompt_tokens, attempt.completion_tokens or 0, attempt.cached_tokens))
