"""A score as a table for the terminal. Its last line is the verdict."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from html import escape
from typing import TYPE_CHECKING

from ..util.lengths import format_length
from ..util.text import aligned, points, printable
from .cells import CellScore, known_mean
from .notes import notes
from .safe import safe_words
from .wording import (
    bars_line,
    basis_line,
    estimate_cell,
    length_range,
    relation_line,
    short_length,
    verdict_line,
)

if TYPE_CHECKING:
    from .result import Score

_VERDICTS = {True: "pass", False: "fail", None: "?"}


def score_rows(score: Score) -> list[list[str]]:
    """The header, a row for each task, an empty row, and the means."""
    lengths = list(score.levels)
    name = score.metric_name
    rows = [
        [f"{name}, %", *map(format_length, lengths), "effective", "95% range", "estimate"],
        *_task_rows(score),
        [],
    ]
    effective = [
        short_length(score.effective, lengths),
        length_range(score.effective, lengths),
        estimate_cell(score.estimate, lengths),
    ]
    rows.append([f"mean {name}", *(points(row.score) for row in score.lengths), *effective])
    rows.append(["  95% low", *(points(row.low if row.n else None) for row in score.lengths)])
    rows.append(["  95% high", *(points(row.high if row.n else None) for row in score.lengths)])
    for other in ("recall", "strict"):
        if other != name:
            rows.append([f"mean {other}", *(points(getattr(row, other)) for row in score.lengths)])
    rows.append(["rows scored", *(f"{row.n:,}" for row in score.lengths)])
    if any(cell.prompt_tokens for cell in score.cells):
        for label, count in (("tokens, our count", "input_tokens"), ("tokens, provider's", "prompt_tokens")):
            means = (known_mean(getattr(c, count) for c in score.cells if c.length == n) for n in lengths)
            rows.append([label, *("-" if mean is None else f"{mean:,.0f}" for mean in means)])
    rows.append(
        ["verdict", *(_VERDICTS[row.passes] if row.n or row.missing else "-" for row in score.lengths)]
    )
    return rows


def summary(score: Score) -> str:
    starred = ["* some rows are missing"] if any(cell.n and cell.missing for cell in score.cells) else []
    table = aligned(score_rows(score), left=(0, len(score.levels) + 2, len(score.levels) + 3))
    lines = [
        *notes(score),
        basis_line(score),
        bars_line(score),
        relation_line(score) if score.estimate else None,
    ]
    safe = ". ".join(safe_words(score))
    return "\n".join([table, *starred, "", *filter(None, lines), "", safe, verdict_line(score)])


def notebook_summary(score: Score) -> str:
    return as_html(verdict_line(score), score_rows(score), [*notes(score), basis_line(score)])


def as_html(title: str, rows: Sequence[Sequence[str]], lines: Iterable[str] = ()) -> str:
    """For a notebook. The classes keep MathJax from reading the text between two dollar signs as maths."""
    head = "".join(f"<th>{escape(cell)}</th>" for cell in rows[0])
    body = "".join(
        f"<tr>{''.join(f'<td>{escape(cell)}</td>' for cell in row)}</tr>" for row in rows[1:] if row
    )
    items = "".join(f"<li>{escape(line)}</li>" for line in lines)
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><p>{escape(title)}</p>'
        f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table><ul>{items}</ul></div>"
    )


def _task_rows(score: Score) -> Iterator[list[str]]:
    for task, result in score.tasks.items():
        cells = {cell.length: cell for cell in score.cells if cell.task == task}
        own = score.lengths_of(task)
        label = printable(task) + (f" ({result.metric})" if score.metric == "mixed" else "")
        shown = [_cell_text(cells.get(length)) for length in score.levels]
        yield [
            label,
            *shown,
            short_length(result.effective, own),
            length_range(result.effective, own),
            estimate_cell(result.estimate, own),
        ]
        extras = {"exact match": "exact_match", "token F1": "f1", "invented": "invented"}
        for name, extra in ({"lenient": "recall"} if result.metric == "graded" else extras).items():
            values = [getattr(cells.get(length), extra, None) for length in score.levels]
            if any(value is not None for value in values):
                yield [f"  {name}", *map(points, values)]


def _cell_text(cell: CellScore | None) -> str:
    if cell and "too_long" in cell.statuses:
        return "refused"
    if cell and "input_truncated" in cell.statuses:
        return "cut"
    if not cell or not cell.n:
        return "missing" if cell and cell.statuses else "-"
    return ("*" if cell.missing else "") + points(cell.score)
