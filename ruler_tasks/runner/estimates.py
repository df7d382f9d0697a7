"""Work out what a run would send and cost. Nothing is sent or written."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import groupby
from typing import Any

from ..formats.dataset import Dataset
from ..formats.manifest import rows_in_shard
from ..formats.run_folder import StoredRun
from ..formats.runs import FAILED, Prediction, read_bare_replies
from ..generators.row import Row
from ..models.model import Model, Request
from ..models.prices import Usage
from ..options.table import DEFAULT_CAP
from ..scorers.meta import read_meta
from ..util.errors import InputError
from ..util.lengths import format_length
from ..util.text import aligned, format_dollars, percent
from .resuming import check_resume
from .running import short_forms, shortest_rows
from .session import check_ready

UNKNOWN_PRICE = "Advice: the price is unknown, so give --price IN,OUT in dollars per million tokens."


@dataclass(frozen=True, slots=True)
class Bill:
    """A bill prices some requests. `cost` has every reply at its limit and every cache read missing."""

    length: int | None
    """It is `None` for the total, and for calibration, which includes questions on their bare documents."""
    requests: int
    input_tokens: int
    output_tokens: int
    input_cost: float | None
    cost: float | None
    expected: float | None
    """The cost with the cache hit, and with replies of a quarter of their limit."""


@dataclass(frozen=True, slots=True)
class CostEstimate:
    model: str
    claimed: int | None
    lengths: list[Bill]
    total: Bill
    notes: list[str]
    advice: str = ""

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        table = [["length", "requests", "input tokens", "output at most", "input cost", "cost at most"]]
        for bill in (*self.lengths, self.total):
            name = "total" if bill is self.total else "calibration"
            counts = (f"{count:,}" for count in (bill.requests, bill.input_tokens, bill.output_tokens))
            costs = map(format_dollars, (bill.input_cost, bill.cost))
            table.append([format_length(bill.length) if bill.length else name, *counts, *costs])
        window = f"{self.claimed:,} tokens" if self.claimed else "unknown"
        title = f"Dry run of {self.model} (window {window}): nothing was sent."
        return "\n".join(
            [title, "", aligned(table, left=()), "", *self.notes, "", total_of([self.total]), self.advice]
        )


@dataclass(frozen=True, slots=True)
class Load:
    """A load is a number of requests of one size."""

    length: int | None
    requests: int
    usage: Usage


def price_dataset(dataset: Dataset, model: Model, stored: StoredRun) -> CostEstimate:
    """Return the bill for the rows of a dataset that a run has not finished."""
    check_resume(stored, model, dataset.settings)
    finished = finished_rows(stored.predictions)
    loads = []
    if dataset.settings.get("qa_source"):
        loads += bare_loads(model, shortest_rows(dataset, model.options.shard), stored)
    for cell in dataset.cells:
        # Only the first row is read, since the rest may be gigabytes. They have its size, or a listed one.
        row = next(iter(cell.read()), None)
        left = rows_in_shard(cell.rows, model.options.shard) - finished[cell.task, cell.length]
        if row and left > 0:
            request, meta = model.request(row), read_meta(row.meta)
            tokens = round(request.tokens * meta.ratio + meta.offset)
            tokens += 0 if meta.ratio != 1 else request.framing
            if not cell.sizes:
                loads.append(Load(cell.length, left, Usage(tokens, request.max_tokens)))
            shard = model.options.shard or (0, 1)
            for size in list(cell.sizes.values())[shard[0] :: shard[1]][-left:]:
                scaled = round(tokens * size / max(1, row.input_tokens))
                loads.append(Load(cell.length, 1, Usage(scaled, request.max_tokens)))
    notes = []
    tokenizer = dataset.settings.get("tokenizer") or "the rows' own tokenizer"
    if model.remote and tokenizer != model.info.tokenizer and not dataset.settings.get("sizing"):
        notes.append(
            f"Tokens are counted by {tokenizer}. The provider bills by its own count, which may be higher."
        )
    return price_loads(model, loads, notes, finished.total())


def bare_loads(model: Model, rows: Iterable[Row], stored: StoredRun) -> list[Load]:
    """Return the requests for the short forms of these rows' questions that have no stored reply."""
    replies = read_bare_replies(stored.folder) if stored.folder and stored.header else []
    done = {reply.id for reply in replies if reply.status != "error"}
    requests = (model.request(row) for row in short_forms(rows) if row.id not in done)
    return [Load(None, 1, Usage(request.tokens, request.max_tokens)) for request in requests]


def shared_loads(request: Request, rows: int, questions: int) -> list[Load]:
    """Return so many requests like this one, with so many questions to a context."""
    length, usage = request.row.length, Usage(request.tokens, request.max_tokens)
    if questions == 1 or rows == 1:
        return [Load(length, rows, usage)]
    contexts, shared = math.ceil(rows / questions), max(request.tokens - 128, 0)
    return [
        Load(length, contexts, replace(usage, cache_written=shared)),
        Load(length, rows - contexts, replace(usage, cached=shared)),
    ]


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
    advice = cap_advice(total.cost, model.cap, total.expected if model.has_default_cap else None)
    if any(load.usage.cached for load in ordered):
        notes = [*notes, "The input cost assumes that the cache is hit, and the most that every read misses."]
    elif total.cost and (saving := cache_advice(model)):
        notes = [*notes, saving]
    return CostEstimate(model.name, model.window, bills, total, [*_price_notes(model), *notes], advice)


def total_of(bills: Sequence[Bill]) -> str:
    if any(bill.cost is None for bill in bills):
        return f"Total: {sum(bill.input_tokens for bill in bills):,} input tokens, at an unknown price."
    usual, max_cost = (
        format_dollars(sum(getattr(bill, name) for bill in bills)) for name in ("input_cost", "cost")
    )
    return f"Total: about {usual} before replies, and at most {max_cost}."


def cap_advice(max_cost: float | None, cap: float | None, by_default: float | None = None) -> str:
    """Say which cap to give. `by_default` is the expected cost of what has only the default cap."""
    if max_cost is None:
        return UNKNOWN_PRICE
    if cap is None or cap >= max_cost:
        return "Advice: go ahead, with the same command less --dry-run."
    enough = f"--max-cost {math.ceil(100 * max_cost) / 100:.10g}"
    if (by_default or 0) > DEFAULT_CAP:
        return f"Advice: the default cap of ${DEFAULT_CAP:g} will refuse this, and {enough} lets it finish."
    return f"Advice: --max-cost {cap:g} may stop it after the short lengths, and {enough} lets it finish."


def refuse_over_default_cap(expected: float | None, spent: float = 0.0) -> None:
    """Refuse fixed rows that the default cap would stop half-way, while refusing still costs nothing."""
    if expected and spent + expected > DEFAULT_CAP:
        so_far = f", after {format_dollars(spent)} so far" if spent else ""
        raise InputError(
            f"this would cost about {format_dollars(expected)}{so_far}, which is over the default cap of "
            f"${DEFAULT_CAP:g}, so nothing was sent. Give --max-cost USD or --max-cost none to go ahead, "
            "or ask for fewer --lengths or --samples. --dry-run shows the bill"
        )


def cache_advice(model: Model) -> str:
    """Point to the suite that gains from the cache, if its reads are much cheaper."""
    tier = model.price and model.price.tiers[0]
    if not tier or not tier.cached < tier.input / 3:
        return ""
    share = percent(tier.cached / tier.input)
    return f"Cached input costs {share} as much, so --suite quick tells more for the money."


def _bill(model: Model, length: int | None, loads: list[Load]) -> Bill:
    def cost(billed: Callable[[Usage], Usage]) -> float | None:
        if model.price is None:
            return None
        return sum(load.requests * model.price.cost(billed(load.usage)) for load in loads)

    return Bill(
        length,
        requests=sum(load.requests for load in loads),
        input_tokens=sum(load.requests * load.usage.prompt for load in loads),
        output_tokens=sum(load.requests * (load.usage.completion or 0) for load in loads),
        input_cost=cost(lambda usage: replace(usage, completion=0)),
        cost=cost(_at_most),
        expected=cost(lambda usage: replace(usage, completion=(usage.completion or 0) // 4)),
    )


def _at_most(usage: Usage) -> Usage:
    """Return the usage if every read of the cache misses, and so is written again."""
    return replace(usage, cached=0, cache_written=usage.cache_written or usage.cached or 0)


def _price_notes(model: Model) -> Iterable[str]:
    price, options = model.price, model.options
    if price is None:
        return
    rates = "; ".join(
        f"${tier.input:g} in and ${tier.output:g} out"
        + (f" above {tier.above:,} tokens" if tier.above else "")
        for tier in price.tiers
    )
    if options.price or model.remote:
        looked_up = "the server or litellm's table" if model.info.server else "litellm's table"
        source = "--price" if options.price else looked_up
        yield f"{'Batch prices' if price.batch else 'Prices'} per million tokens, from {source}: {rates}."
    if options.batch and not price.batch:
        yield "No batch rate is known, so these are full prices: give --price IN,OUT,batch=IN/OUT."
