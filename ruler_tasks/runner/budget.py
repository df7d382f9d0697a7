"""Money spent on a run, over all its attempts, and the cap on it.

Before a request leaves, the most that it can cost is held in `holds.jsonl`. Its reply swaps the hold for the
real cost. A hold that nothing released, as after kill -9 or a time-out, stays: the provider may have charged.
"""

from dataclasses import dataclass
from pathlib import Path

from ..formats.journal import Journal
from ..formats.run_folder import HOLDS
from ..util.files import parse_record, read_jsonl

# A control request has no line among the predictions, so its bill is kept here, under such a key.
BILL = "bill-"


@dataclass(frozen=True, slots=True)
class _Hold:
    key: str
    dollars: float
    """0 releases it."""


class Budget:
    def __init__(self, folder: Path, cap: float | None, billed: float, other_holds: dict[str, float]) -> None:
        """`other_holds` are those of a run that shares the cap."""
        self.cap = cap
        self._holds = read_holds(folder)
        holds = other_holds | self._holds
        self.billed = billed + sum(dollars for key, dollars in holds.items() if key.startswith(BILL))
        """What the provider's counts add up to."""
        self.held = sum(dollars for key, dollars in holds.items() if not key.startswith(BILL))
        """The most that requests with no known cost can add."""
        self._path = folder / HOLDS
        self._journal: Journal | None = None

    @property
    def left(self) -> float:
        return float("inf") if self.cap is None else self.cap - self.billed - self.held

    def hold(self, key: str, dollars: float) -> None:
        before = self._holds.get(key, 0.0)
        if dollars != before:
            self._write(key, dollars)
            self._holds[key] = dollars
            self.held = max(0.0, self.held + dollars - before)

    def held_for(self, key: str) -> float:
        return self._holds.get(key, 0.0)

    def release(self, key: str) -> None:
        self.hold(key, 0.0)
        self._holds.pop(key, None)

    def add_bill(self, key: str, dollars: float) -> None:
        if dollars:
            self._write(BILL + key, dollars)
            self.billed += dollars

    def close(self) -> None:
        if self._journal:
            self._journal.close()

    def _write(self, key: str, dollars: float) -> None:
        self._journal = self._journal or Journal(self._path)
        self._journal.append({"key": key, "dollars": dollars})


def read_holds(folder: Path) -> dict[str, float]:
    path = folder / HOLDS
    lines = read_jsonl(path, skip_torn_end=True) if path.exists() else ()
    holds = (parse_record(_Hold, record, f"{path}, line {number}") for number, record in lines)
    return {key: dollars for key, dollars in {hold.key: hold.dollars for hold in holds}.items() if dollars}
