"""What a run would send and cost. Nothing is sent or written."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from itertools import groupby
from typing import Any

from ..formats.dataset import Dataset
from ..formats.run_folder import read_stored
from ..formats.runs import FAILED, Prediction
from ..generators.conversation import framing_tokens
from ..models.choosing import ModelLike
from ..models.model import Model
from ..models.prices import Usage
from ..options.table import RunOptions
from ..scorers.meta import read_meta
from ..util.files import StrPath, local_path
from ..util.lengths import format_length
from ..util.text import aligned, format_dollars
from .resuming import check_resume
from .running import open_part, rows_in_shard, warn_of_dataset
from .session import check_ready


@dataclass(frozen=True, slots=True)
class Bill:
    """Some requests, with every reply at its limit. A cost of `None` is unknown."""

    length: int | None
    """`None` for calibration and for the total."""
    requests: int
    input_tokens: int
    output_tokens: int
    input_cost: float | None
    cost: float | None


@dataclass(frozen=True, slots=True)
class CostEstimate:
    model: str
    claimed: int | None
    lengths: list[Bill]
    total: Bill
    notes: list[str]

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        table = [["length", "requests", "input tokens", "output at most", "input cost", "cost at most"]]
        for bill in (*self.lengths, self.total):
            name = (
                format_length(bill.length)
                if bill.length
                else "total"
                if bill is self.total
                else "calibration"
            )
            counts = (f"{count:,}" for count in (bill.requests, bill.input_tokens, bill.output_tokens))
            table.append([name, *counts, format_dollars(bill.input_cost), format_dollars(bill.cost)])
        window = f"{self.claimed:,} tokens" if self.claimed else "unknown"
        title = f"Dry run of {self.model} (window {window}): nothing was sent."
        return "\n".join([title, "", aligned(table, left=()), "", *self.notes])


@dataclass(frozen=True, slots=True)
class Load:
    """Requests of one size."""

    length: int | None
    requests: int
    usage: Usage


def estimate(
    data: StrPath | Dataset,
    model: ModelLike,
    out: StrPath | None = None,
    options: RunOptions | None = None,
    **fields: Any,
) -> CostEstimate:
    """What `run` with the same arguments would send and cost. Rows already finished in `out` are left out."""
    dataset, loaded = open_part(data, model, options, fields)
    warn_of_dataset(loaded, dataset)
    stored = read_stored(None if out is None or loaded.options.fresh else local_path(out))
    check_resume(stored, loaded, dataset.settings)
    finished = finished_rows(stored.predictions)
    loads = []
    for cell in dataset.cells:
        # Only the first row is read, since the rest may be gigabytes. They have its size, or a listed one.
        row = next(iter(cell.read()), None)
        left = rows_in_shard(cell.rows, loaded.options.shard) - finished[cell.task, cell.length]
        if row and left > 0:
            request, meta = loaded.request(row), read_meta(row.meta)
            tokens = round(request.tokens * meta.ratio + meta.offset)
            tokens += 0 if meta.ratio != 1 else framing_tokens(row.messages or [])
            if not cell.sizes:
                loads.append(Load(cell.length, left, Usage(tokens, request.max_tokens)))
            shard = loaded.options.shard or (0, 1)
            for size in list(cell.sizes.values())[shard[0] :: shard[1]][-left:]:
                scaled = round(tokens * size / max(1, row.input_tokens))
                loads.append(Load(cell.length, 1, Usage(scaled, request.max_tokens)))
    notes = []
    tokenizer = dataset.settings.get("tokenizer") or "the rows' own tokenizer"
    if loaded.remote and tokenizer != loaded.info.tokenizer and not dataset.settings.get("sizing"):
        notes.append(
            f"Tokens are counted by {tokenizer}. The provider bills by its own count, which may be higher."
        )
    return price_loads(loaded, loads, notes, finished.total())


def finished_rows(predictions: Mapping[str, Prediction]) -> Counter[tuple[str, int]]:
    return Counter((p.task, p.length) for p in predictions.values() if p.status not in FAILED)


def price_loads(model: Model, loads: Iterable[Load], notes: list[str], finished: int = 0) -> CostEstimate:
    check_ready(model)
    ordered = sorted(loads, key=lambda load: load.length or 0)
    bills = [
        _bill(model, length, list(group)) for length, group in groupby(ordered, lambda load: load.length)
    ]
    total = _bill(model, None, ordered)
    if finished:
        notes = [*notes, f"Rows already finished, and left out: {finished:,}."]
    return CostEstimate(model.name, model.window, bills, total, [*_price_notes(model, total), *notes])


def _bill(model: Model, length: int | None, loads: list[Load]) -> Bill:
    def cost(*, replies: bool) -> float | None:
        if model.price is None:
            return None
        usages = (load.usage if replies else Usage(load.usage.prompt, 0) for load in loads)
        return sum(load.requests * model.price.cost(usage) for load, usage in zip(loads, usages, strict=True))

    return Bill(
        length,
        requests=sum(load.requests for load in loads),
        input_tokens=sum(load.requests * load.usage.prompt for load in loads),
        output_tokens=sum(load.requests * (load.usage.completion or 0) for load in loads),
        input_cost=cost(replies=False),
        cost=cost(replies=True),
    )


def _price_notes(model: Model, total: Bill) -> Iterable[str]:
    price, options = model.price, model.options
    if price is None:
        yield "The price is unknown: give --price IN,OUT in dollars per million tokens."
        return
    rates = "; ".join(
        f"${tier.input:g} in and ${tier.output:g} out"
        + (f" above {tier.above:,} tokens" if tier.above else "")
        for tier in price.tiers
    )
    if options.price or model.remote:
        source = "--price" if options.price else "litellm's table"
        yield f"{'Batch prices' if price.batch else 'Prices'} per million tokens, from {source}: {rates}."
    if price.tiers[0].cache_write > price.tiers[0].input or price.tiers[0].cached < price.tiers[0].input:
        yield "Cache discounts and cache-write charges are not counted."
    if options.batch and not price.batch:
        yield "No batch rate is known, so these are full prices: give --price IN,OUT,batch=IN/OUT."
    if options.max_cost is not None and total.cost and total.cost > options.max_cost:
        yield f"--max-cost {options.max_cost:g} may stop the run early. Short lengths go first."
