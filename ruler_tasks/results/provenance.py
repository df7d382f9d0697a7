"""When a run's replies came and who served them, and whether that changed on the way."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from ..formats.runs import FAILED, Run
from ..util.text import plural, printable

FIELDS = {
    "endpoint": "endpoint",
    "served_by": "provider behind the router",
    "served_model": "served model",
    "fingerprint": "system fingerprint",
}


def values_of(run: Run, field: str) -> Counter[str]:
    """The replies with each value, in order of arrival. Those from before it was recorded have none."""
    return Counter(
        [value for p in run.predictions if (value := getattr(p, field)) and p.status not in FAILED]
    )


def first_and_last_day(*runs: Run) -> list[str]:
    """One day if they are the same, and none if no time was recorded."""
    days = sorted({printable(time[:10]) for run in runs for time in values_of(run, "time")})
    return days[:1] + days[1:][-1:]


def dates_of(run: Run) -> str:
    return " to ".join(first_and_last_day(run)) or "an unknown date"


def provenance(run: Run) -> dict[str, Any]:
    times = sorted(values_of(run, "time")) or [""]
    return {"first": times[0] or None, "last": times[-1] or None} | {
        f: list(values_of(run, f)) for f in FIELDS
    }


def provenance_notes(run: Run) -> Iterator[str]:
    for field, name in FIELDS.items():
        if len(counts := values_of(run, field)) > 1:
            shown = [f"{value[:100]} ({plural(n, 'reply', 'replies')})" for value, n in counts.items()]
            more = f" and {len(shown) - 4} more" if shown[4:] else ""
            yield printable(f"The {name} changed within this run: {', '.join(shown[:4])}{more}.")
