"""Write numbers, names and tables as text."""

import json
import math
from collections.abc import Iterable, Sequence


def percent(share: float) -> str:
    """Write a share with at most one decimal, but never as 0% or 100% if it is not quite that."""
    if 0 < share < 0.001:
        return "under 0.1%"
    return f"{min(share, 0.999) if share < 1 else share:.1%}".replace(".0%", "%")


def points(score: float | None) -> str:
    return "-" if score is None else f"{100 * score:.1f}"


def format_dollars(amount: float | None) -> str:
    if amount is None:
        return "unknown"
    if 0 < amount < 0.1:
        return f"${amount:.{1 - math.floor(math.log10(amount))}f}"
    return f"${amount:,.2f}"


def format_setting(value: object) -> str:
    text = "unset" if value is None else json.dumps(value, ensure_ascii=False)
    return printable(text if len(text) <= 70 else f"{text[:67]}...")


def plural(count: int, noun: str, nouns: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else nouns or noun + 's'}"


def items_of(value: str | Iterable[str]) -> list[str]:
    """Return the items of a list, or of text such as `a, b`."""
    return [item.strip() for item in (value.split(",") if isinstance(value, str) else value)]


def printable(text: str) -> str:
    """Blank out control characters, since names come from files and must not steer a terminal."""
    return "".join(c if c.isprintable() else " " for c in text)


def aligned(rows: Sequence[Sequence[str]], left: Sequence[int] = (0,)) -> str:
    """Lay out columns two spaces apart, flush right but for those in `left`. Rows may be short."""
    widths = [max(len(row[n]) for row in rows if n < len(row)) for n in range(max(map(len, rows)))]
    return "\n".join(
        "  ".join(
            text.ljust(widths[n]) if n in left else text.rjust(widths[n]) for n, text in enumerate(row)
        ).rstrip()
        for row in rows
    )
