"""A receipt is one JSON file, from which `verify` can judge every trial of an experiment again."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import Field, TypeAdapter

from ..generators.checks import MAX_LENGTH, MAX_SEED, check_whole
from ..util.errors import InputError, unknown_name
from ..util.files import atomic_write, read_json, refuse_newer
from ..util.textfiles import parse_record
from ..util.version import VERSION
from .reading import Piece

FORMAT = 1
SOLVER = "baseline/solver"
MAX_BUDGET = 1 << 20
_MAX_LENGTHS = 16
_MAX_QUESTIONS = 64  # each takes place names of its own, and there are only so many
_M = 1024**2

Verdict = Literal["pass", "fail", "unanswered"]
Whole = Annotated[int, Field(ge=0, lt=1 << 53)]
Amount = Annotated[float, Field(ge=0, lt=1e15)]


class Experiment(NamedTuple):
    tasks: tuple[str, ...]
    lengths: tuple[int, ...]
    questions: int
    """The questions that each context is asked."""


EXPERIMENTS = {
    "drift": Experiment(("drift",), (2 * _M,), 72),
    # With fewer questions, all the pointers in a context would fit in the budget, and none need be followed.
    "budget": Experiment(("decoys", "reference", "gather"), (2 * _M, 4 * _M, 8 * _M), 24),
}


@dataclass(frozen=True, slots=True, kw_only=True)
class Setup:
    """All that the trials and their verdicts depend on, besides the systems."""

    experiment: str
    seed: int
    lengths: list[int]
    questions: int
    budget: int
    tokenizer: str
    reader: str
    """A model's name, or `baseline/solver`, which is no model and measures retrieval alone."""
    model: str | None
    """The model that systems could ask."""

    @property
    def cells(self) -> list[tuple[str, int]]:
        """Return each context's task and length. Those of one length are together, as they share filler."""
        return [(task, length) for length in self.lengths for task in EXPERIMENTS[self.experiment].tasks]

    @property
    def task_versions(self) -> dict[str, int]:
        """Return each task's version. All but `drift` keep their first, so that receipts stay comparable."""
        return {task: 3 if task == "drift" else 1 for task, _ in self.cells}

    def check(self) -> None:
        if self.experiment not in EXPERIMENTS:
            raise unknown_name("experiment", self.experiment[:40], EXPERIMENTS)
        check_whole("the seed", self.seed, 0, MAX_SEED)
        check_whole("--budget", self.budget, 16, MAX_BUDGET)
        if self.experiment != "drift":
            check_whole("--questions", self.questions, 1, _MAX_QUESTIONS)
        elif self.questions != EXPERIMENTS["drift"].questions:
            raise InputError("drift always has 72 questions: drop --questions")
        check_whole("the number of lengths", len(self.lengths), 1, _MAX_LENGTHS)
        for length in self.lengths:
            check_whole("a length", length, 1, MAX_LENGTH)
        if self.lengths != sorted(set(self.lengths)):
            raise InputError("lengths must rise, with none twice")


@dataclass(frozen=True, slots=True)
class ContextRecord:
    task: str
    task_version: int
    length: int
    tokens: Whole
    """The tokens of the context alone. The length also holds a question and its reply."""
    sha256: str


@dataclass(frozen=True, slots=True)
class Bound:
    """A limit that is computed, not run."""

    window: Whole
    passed: Whole
    """The most trials that a reader of the last `window` tokens can pass without guessing."""


@dataclass(frozen=True, slots=True, kw_only=True)
class TrialRecord:
    id: str
    task: str
    length: Whole
    depth: Amount
    position: int
    """Where the earliest evidence starts, in tokens. `depth` is the same place, from 0 to 100."""
    family: str | None
    layout: str | None


@dataclass(frozen=True, slots=True, kw_only=True)
class TrialResult(TrialRecord):
    verdict: Verdict
    """`unanswered` if the system or a request failed, which is not a wrong answer."""
    tokens_read: Whole
    over_budget: bool
    outranked: bool | None
    """Whether the true fact ranked above all its decoys. `None` for a task with no near-copies."""
    solvable: bool
    """Whether the solver passes on the same reading."""
    reply: str | None
    reason: str | None
    """Why the trial did not pass."""
    read: list[Piece] = field(repr=False)


@dataclass(frozen=True, slots=True, kw_only=True)
class SystemResult:
    name: str
    passed: int
    trials: int
    unanswered: int
    max_tokens_read: int
    seconds: Amount
    """The system's time to take in the contexts and retrieve, without the reader's."""
    own_tokens: Whole
    """The tokens that the system itself sent to the model, as for compression."""
    own_cost: Amount | None
    cost: Amount | None
    """The dollars for the system's own requests and the reader's. `None` means unknown."""
    results: list[TrialResult] = field(repr=False)

    @property
    def ranked(self) -> bool:
        """Whether the system answered every trial. A share of only some says nothing of the harder ones."""
        return all(result.verdict != "unanswered" for result in self.results)


def totals(results: Sequence[TrialResult]) -> dict[str, int]:
    return {
        "passed": sum(result.verdict == "pass" for result in results),
        "trials": len(results),
        "unanswered": sum(result.verdict == "unanswered" for result in results),
        "max_tokens_read": max((result.tokens_read for result in results), default=0),
    }


@dataclass(frozen=True, slots=True, kw_only=True)
class Receipt(Setup):
    format_version: int = FORMAT
    package_version: str = VERSION
    versions: dict[str, str]
    """The versions of Python and of the libraries that shape the result."""
    contexts: list[ContextRecord]
    bounds: list[Bound]
    systems: list[SystemResult]

    @property
    def task_versions(self) -> dict[str, int]:
        return {context.task: context.task_version for context in self.contexts}

    def summary(self) -> dict[str, Any]:
        """Return what `memory --json` prints, which is all but the single trials."""
        data = TypeAdapter(Receipt).dump_python(self)
        for shown, system in zip(data["systems"], self.systems, strict=True):
            del shown["results"]
            shown["ranked"] = system.ranked
        return dict(data)


def receipt_path(folder: Path, experiment: str) -> Path:
    return folder / f"{experiment}-receipt.json"


def receipts_in(path: Path) -> list[Path]:
    """Return the receipts in a folder, or the file itself."""
    return [path] if path.is_file() else sorted(path.glob("*-receipt.json"))


def write_receipt(path: Path, receipt: Receipt) -> None:
    data = TypeAdapter(Receipt).dump_python(receipt)  # `asdict` would spend seconds copying every offset
    with atomic_write(path) as file:
        file.write(_laid_out({"checksum": checksum(data), **data}, 0).encode() + b"\n")


def read_receipt(path: Path) -> tuple[Receipt, bool]:
    """Return the receipt, and whether it still matches its checksum."""
    data = read_json(path)
    if not isinstance(data, dict) or "experiment" not in data:
        raise InputError(f"{path} is not a receipt: give one that `ruler-tasks memory` wrote, or a folder")
    refuse_newer(data, FORMAT, path)
    receipt = parse_record(Receipt, data, str(path))
    try:
        receipt.check()
    except InputError as error:
        raise InputError(f"{path}: {error}; restore the receipt") from None
    planned = len(receipt.cells) * receipt.questions
    if not receipt.systems or any(len(system.results) != planned for system in receipt.systems):
        raise InputError(f"{path}: each system should have {planned} trials; restore the receipt")
    return receipt, data.get("checksum") == checksum(data)


def checksum(data: dict[str, Any]) -> str:
    """Hash the receipt's values, however the file is laid out. Some tools write 1.0 as 1."""
    values = json.loads(json.dumps({k: v for k, v in data.items() if k != "checksum"}), parse_int=float)
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()


def _laid_out(value: Any, depth: int) -> str:
    """Write indented JSON with one trial to a line."""
    if depth > 3 or not value or not isinstance(value, dict | list):
        return json.dumps(value, separators=(",", ":"))
    if isinstance(value, dict):
        items = [f"{json.dumps(key)}: {_laid_out(item, depth + 1)}" for key, item in value.items()]
    else:
        items = [_laid_out(item, depth + 1) for item in value]
    ends, indent = "{}" if isinstance(value, dict) else "[]", "\n" + "  " * depth
    return f"{ends[0]}{indent}  {f',{indent}  '.join(items)}{indent}{ends[1]}"
