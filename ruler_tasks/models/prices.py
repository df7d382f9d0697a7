"""Work out what a request costs, from litellm's table or from `--price`."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from ..util.errors import InputError
from ..util.lengths import parse_length

MILLION = 1_000_000


@dataclass(frozen=True, slots=True)
class Usage:
    """The provider's token counts. `prompt` includes the cache, and `completion` includes reasoning."""

    prompt: int
    completion: int | None
    cached: int | None = None
    cache_written: int = 0
    reasoning: int | None = None
    cost: float | None = None
    """In dollars, where the provider states it."""


@dataclass(frozen=True, slots=True)
class Tier:
    """A tier's dollars per million tokens apply to the whole of a request whose prompt is over `above`."""

    above: int
    input: float
    output: float
    cached: float
    cache_write: float


@dataclass(frozen=True, slots=True)
class OffPeak:
    """Some providers, such as DeepSeek, have lower rates at some hours."""

    tier: Tier
    spans: tuple[tuple[str, str, tuple[int, ...]], ...]
    """Each has a start and an end in UTC, such as 04:00, and its days of the week. Monday is 1."""
    zone: str
    """The time zone of those days."""

    def covers(self, time: datetime) -> bool:
        clock = time.astimezone(UTC).strftime("%H:%M")
        day = time.astimezone(UTC if self.zone == "UTC" else ZoneInfo(self.zone)).isoweekday()
        return any(
            day in days and (start <= clock < end if start < end else clock >= start or clock < end)
            for start, end, days in self.spans
        )


@dataclass(frozen=True, slots=True)
class Price:
    tiers: tuple[Tier, ...]
    """The lowest comes first."""
    batch: bool = False
    """Whether these are batch rates."""
    off_peak: "OffPeak | None" = None

    def at(self, time: str | None) -> "Price":
        """Return the rates for a reply that came at this time, in ISO 8601. Holds keep to the full price."""
        with suppress(ValueError):
            if self.off_peak and time and self.off_peak.covers(datetime.fromisoformat(time)):
                return Price((self.off_peak.tier,))
        return self

    def cost(self, usage: Usage) -> float:
        tier = self._tier(usage.prompt)
        cached = usage.cached or 0
        plain = max(0, usage.prompt - cached - usage.cache_written)
        read = plain * tier.input + cached * tier.cached + usage.cache_written * tier.cache_write
        return (read + (usage.completion or 0) * tier.output) / MILLION

    def max_cost(self, prompt: int, completion: int, writes_cache: bool) -> float:
        """Return the most that a request of this size can cost."""
        tier = self._tier(prompt)
        rate = max(tier.input, tier.cache_write) if writes_cache else tier.input
        return (prompt * rate + completion * tier.output) / MILLION

    def _tier(self, prompt: int) -> Tier:
        return next((tier for tier in reversed(self.tiers) if prompt > tier.above), self.tiers[0])


class Terms(NamedTuple):
    """What the settings ask for beyond plain service, in the words of litellm's table."""

    service: str = ""
    """A tier with rates of its own, such as `flex`."""
    surcharges: tuple[str, ...] = ()
    """Factors under `provider_specific_entry`, such as `fast`."""
    region: str = ""
    """The name of a factor that only some models have."""


PLAIN = Terms()


def dearest(prices: Iterable[Price | None]) -> Price | None:
    return max(filter(None, prices), key=lambda price: price.cost(Usage(MILLION, 10_000)), default=None)


def parse_price(price: str | tuple[float, float], *, batch: bool) -> Price:
    """Read `IN,OUT`, then any of `200k=IN/OUT`, `cached=IN`, `cache_write=IN` and `batch=IN/OUT`."""
    parts = [part.strip().lower() for part in price.split(",")] if isinstance(price, str) else list(price)

    def numbers(items: list[Any], count: int) -> list[float]:
        try:
            values = [float(str(item).strip().lstrip("$")) for item in items]
        except ValueError:
            values = []
        if len(values) != count or not all(0 <= value < math.inf for value in values):
            raise InputError(
                f"--price {str(price)[:80]!r} is not IN,OUT in dollars per million tokens: "
                "write it like 3,15 or 3,15,200k=6/22.5,cached=0.3,cache_write=3.75,batch=1.5/7.5"
            )
        return values

    base_in, base_out = numbers(parts[:2], 2)
    extras = {}
    for part in parts[2:]:
        name, _, value = str(part).partition("=")
        name = name.strip().replace("-", "_")
        known = name in ("cached", "cache_write", "batch") or name[:1].isdigit()
        extras[name] = numbers(value.split("/") if known else [], 1 if name.startswith("cache") else 2)
    [cached], [write] = extras.pop("cached", [base_in]), extras.pop("cache_write", [base_in])
    batch_rates = extras.pop("batch", None)
    base = Tier(0, base_in, base_out, cached, write)
    above = sorted((_threshold(name), rates) for name, rates in extras.items())
    tiers = [base, *(_with_rates(base, tokens, *rates) for tokens, rates in above)]
    return Price(_scaled(tiers, *batch_rates), batch=True) if batch and batch_rates else Price(tuple(tiers))


def table_price(entry: Mapping[str, Any], terms: Terms = PLAIN, *, batch: bool = False) -> Price | None:
    """Return the price in one entry of litellm's table, if it has one for these terms."""
    now = datetime.now(UTC)
    # A run may outlast today's price.
    return dearest(_price(_as_of(entry, time), terms, batch) for time in (now, now + timedelta(days=1)))


def _as_of(entry: Mapping[str, Any], time: datetime) -> dict[str, Any]:
    """Apply the changes of price that are due, which litellm does only inside its own look-ups."""
    due = dict(entry)
    for change in sorted(entry.get("scheduled_pricing") or (), key=lambda change: change["effective_at"]):
        start = datetime.fromisoformat(change["effective_at"])
        if start.replace(tzinfo=start.tzinfo or UTC) <= time:
            due |= change
    return {name: value for name, value in due.items() if value is not None}


def _price(entry: Mapping[str, Any], terms: Terms, batch: bool) -> Price | None:
    factors = [entry.get("provider_specific_entry", {}).get(name) for name in terms.surcharges]
    plain = _plain_tiers(entry)
    batched = _service_tiers(entry, plain, "batches") if batch and plain else ()
    tiers = batched or (_service_tiers(entry, plain, terms.service) if terms.service and plain else plain)
    if not tiers or None in factors:
        return None
    if (factor := math.prod(factors) * entry.get(terms.region, 1)) != 1:
        tiers = _scaled(tiers, factor * tiers[0].input, factor * tiers[0].output)
    off_peak = _off_peak(entry.get("off_peak_pricing", {})) if tiers == plain else None
    return Price(tiers, bool(batched), off_peak)


def _plain_tiers(entry: Mapping[str, Any]) -> tuple[Tier, ...]:
    if steps := [step for step in entry.get("tiered_pricing", []) if "range" in step]:
        candidates = [_table_tier(step, int(step["range"][0]), "") for step in steps]
    else:
        suffixes = [re.fullmatch(r"input_cost_per_token(_above_(\d+)k_tokens)", key) for key in entry]
        candidates = [_table_tier(entry, 0, "")]
        candidates += [_table_tier(entry, int(match[2]) * 1000, match[1]) for match in suffixes if match]
    tiers = sorted((tier for tier in candidates if tier), key=lambda tier: tier.above)
    return tuple(tiers) if len(tiers) == len(candidates) else ()


def _service_tiers(entry: Mapping[str, Any], plain: Sequence[Tier], service: str) -> tuple[Tier, ...]:
    """Return a service's own rates. Those that are not listed for long prompts keep their proportion."""
    if not (first := _table_tier(entry, 0, f"_{service}")):
        return ()
    rest = _scaled(plain, first.input, first.output)[1:]
    return first, *(
        _table_tier(entry, t.above, f"_above_{t.above // 1000}k_tokens_{service}") or t for t in rest
    )


def _off_peak(terms: Mapping[str, Any]) -> OffPeak | None:
    if not (tier := _table_tier(terms, 0, "")):
        return None
    spans = []
    for window in (terms, *terms.get("windows", ())):
        hours = window.get("hours_utc") or []
        for span in [hours] if isinstance(hours, str) else hours:
            start, _, end = span.partition("-")
            spans.append((start, end, tuple(window.get("weekdays") or range(1, 8))))
    return OffPeak(tier, tuple(spans), terms.get("weekday_timezone", "UTC"))


def _threshold(text: str) -> int:
    # Price lists mean 200,000 by 200k. Reading it as 204,800 would underprice the requests between.
    return int(text[:-1]) * 1000 if re.fullmatch(r"[0-9]{1,9}k", text) else parse_length(text)


def _table_tier(entry: Mapping[str, Any], above: int, suffix: str) -> Tier | None:
    rate_in = entry.get(f"input_cost_per_token{suffix}")
    rate_out = entry.get(f"output_cost_per_token{suffix}", entry.get("output_cost_per_token"))
    if rate_in is None or rate_out is None:
        return None
    rates = (
        rate_in,
        max(rate_out, entry.get(f"output_cost_per_reasoning_token{suffix}") or 0),
        entry.get(f"cache_read_input_token_cost{suffix}") or rate_in,
        entry.get(f"cache_creation_input_token_cost{suffix}") or rate_in,
    )
    return Tier(above, *(rate * MILLION for rate in rates))


def _with_rates(tier: Tier, above: int, rate_in: float, rate_out: float) -> Tier:
    """Return a tier with other rates. Its cache rates keep their proportion, as on price lists."""
    factor = rate_in / tier.input if tier.input else 1.0
    scaled = replace(tier, cached=tier.cached * factor, cache_write=tier.cache_write * factor)
    return replace(scaled, above=above, input=rate_in, output=rate_out)


def _scaled(tiers: Sequence[Tier], rate_in: float, rate_out: float) -> tuple[Tier, ...]:
    """Return every tier at the discount or surcharge that these rates give on the first."""
    share_in = rate_in / tiers[0].input if tiers[0].input else 1.0
    share_out = rate_out / tiers[0].output if tiers[0].output else 1.0
    return tuple(
        _with_rates(tier, tier.above, tier.input * share_in, tier.output * share_out) for tier in tiers
    )
