"""Write rows of text as CSV, Markdown or LaTeX, or cut them to a page's width. A name stays text in each."""

import csv
import io
import re
from collections.abc import Iterable, Sequence

Rows = Sequence[Sequence[str]]

_LATEX = {
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
    **{sign: f"{{{sign}}}" for sign in "[]*"},  # after a line's end these would be its options
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "|": r"\textbar{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "≥": r"$\geq$",
}


def as_csv(rows: Iterable[Iterable[object]]) -> str:
    """Return a table as CSV that is safe to open in a spreadsheet. A cell of `-` is left empty."""

    def safe(cell: object) -> object:  # a spreadsheet would run a name that begins like a formula
        return re.sub(r"^\s*(?=[-=+@])", "'", cell) if isinstance(cell, str) else cell

    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(
        [None if cell == "-" else safe(cell) for cell in row] for row in rows
    )
    return text.getvalue()


def as_markdown(rows: Rows, notes: Iterable[str]) -> str:
    def escaped(text: str) -> str:
        return re.sub(r"[\\`*_\[\]<>|~&$#!]", r"\\\g<0>", text)

    head, *body = (f"| {' | '.join(map(escaped, row))} |" for row in rows)
    rule = "|---|" + "---:|" * (len(rows[0]) - 1)
    return "\n".join([head, rule, *body, "", *(f"- {escaped(note)}" for note in notes)]) + "\n"


def as_latex(rows: Rows, notes: Iterable[str], footnotes: Sequence[str] = ()) -> str:
    """Return a `tabular` for the booktabs package. Footnotes are printed, and other notes are comments."""

    def escaped(text: str) -> str:
        return "--" if text == "-" else text.replace(">=", "≥").translate(str.maketrans(_LATEX))

    head, *body = (" & ".join(map(escaped, row)) + r" \\" for row in rows)
    begin = rf"\begin{{tabular}}{{l{'r' * (len(rows[0]) - 1)}}}"
    span = rf"\multicolumn{{{len(rows[0])}}}{{l}}"
    foot = " ".join([r"\bottomrule", *(rf"{span}{{\footnotesize {escaped(note)}}} \\" for note in footnotes)])
    table = [begin, r"\toprule", head, r"\midrule", *body, foot, r"\end{tabular}"]
    return "\n".join([*table, *(f"% {note}" for note in notes if note not in footnotes)]) + "\n"


def in_parts(rows: Rows, letters: int = 128) -> list[list[list[str]]]:
    """Split a wide table into parts that each fit a sheet of paper, and each repeat the first column."""
    widths = [max(len(row[n]) for row in rows if n < len(row)) + 2 for n in range(max(map(len, rows)))]
    parts: list[list[int]] = [[]]
    for column in range(1, len(widths)):
        if parts[-1] and min(widths[0], 30) + sum(widths[n] for n in [*parts[-1], column]) > letters:
            parts.append([])
        parts[-1].append(column)
    pieces = ([[row[n] for n in (0, *part) if n < len(row)] for row in rows] for part in parts)
    return [piece if not n else [row for row in piece if len(row) != 1] for n, piece in enumerate(pieces)]
