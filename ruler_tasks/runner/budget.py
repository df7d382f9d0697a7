"""Count the money spent on a run, over all its attempts, and hold it to the cap.

Before a request leaves, the most that it can cost is held in `holds.jsonl`. Its reply swaps the hold for the
real cost. A hold that nothing released, as after kill -9 or a time-out, stays: the provider may have charged.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..formats.journal import Journal
from ..formats.run_folder import HOLDS
from ..models.model import Model
from ..models.prices import Price
from ..util.files import read_records
from .bills import Size

# A control request has no line among the predictions, so its bill is kept here, under such a key.
BILL = "bill-"


@dataclass(frozen=True, slots=True)
class Hold:
    """A hold is a line of `holds.jsonl`. The last line for a key counts."""

    key: str
    dollars: float
    """A hold of 0 is released."""
    size: Size | None = None
    """It is the size of the request, so that the hold can be priced again."""

    def to_json(self) -> dict[str, Any]:
        return {"key": self.key, "dollars": self.dollars} | ({"size": self.size} if self.size else {})

    def at(self, price: Price | None) -> float:
        """Return the dollars at today's price, which may be a corrected one."""
        return price.max_cost(*self.size) if price and self.size else self.dollars


@dataclass(slots=True)
class Allowance:
    """One run may have spent this much, calibration included. It moves only while the run is idle."""

    dollars: float | None


class Budget:
    def __init__(
        self, folder: Path, model: Model, billed: float, shares_cap: Path, allowance: Allowance
    ) -> None:
        """Read the run's holds, and those of `shares_cap`, another run under the same cap."""
        self._allowance = allowance
        self._holds = held_in(folder, model)
        holds = held_in(shares_cap, model) | self._holds
        self.billed = billed + sum(dollars for key, dollars in holds.items() if key.startswith(BILL))
        """The provider's counts add up to this many dollars."""
        self.held = sum(dollars for key, dollars in holds.items() if not key.startswith(BILL))
        """Requests with no known cost can add at most this many."""
        self._path = folder / HOLDS
        self._journal: Journal | None = None

    @property
    def cap(self) -> float | None:
        return self._allowance.dollars

    @property
    def left(self) -> float:
        return float("inf") if self.cap is None else self.cap - self.billed - self.held

    def hold(self, key: str, dollars: float, size: Size | None = None) -> None:
        before = self._holds.get(key, 0.0)
        if dollars != before:
            self._write(Hold(key, dollars, size))
            self._holds[key] = dollars
            self.held = max(0.0, self.held + dollars - before)

    def held_for(self, key: str) -> float:
        return self._holds.get(key, 0.0)

    def release(self, key: str) -> None:
        self.hold(key, 0.0)
        self._holds.pop(key, None)

    def add_bill(self, key: str, dollars: float) -> None:
        if dollars:
            self._write(Hold(BILL + key, dollars))
            self.billed += dollars

    def close(self) -> None:
        if self._journal:
            self._journal.close()

    def _write(self, hold: Hold) -> None:
        self._journal = self._journal or Journal(self._path)
        self._journal.append(hold.to_json())


def read_holds(folder: Path) -> list[Hold]:
    """Return the holds that were not released."""
    path = folder / HOLDS
    lines = read_records(Hold, path, skip_torn_end=True) if path.exists() else ()
    return [hold for hold in {hold.key: hold for hold in lines}.values() if hold.dollars]


def held_in(folder: Path, model: Model) -> dict[str, float]:
    # Only direct requests have a size, whether or not the run now goes by batch.
    return {hold.key: hold.at(model.price_of(batch=False)) for hold in read_holds(folder)}
