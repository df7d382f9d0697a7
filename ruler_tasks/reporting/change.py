"""The page that holds a run against its baseline."""

from functools import partial
from pathlib import Path

from ..results.score import Score
from .chapters import Chapter, Picture, Section
from .figures import divergence_chart
from .gate import Gate
from .page import write_page
from .sections import run_chapter


def write_change_report(gate: Gate, new: Score, path: Path) -> Path:
    """Write the new run's page, opening on whether it has changed."""
    write_page([_change_chapter(gate), run_chapter(new.label, new, new.required, 1)], path)
    return path


def _change_chapter(gate: Gate) -> Chapter:
    pictures = []
    if gate.divergence:
        caption = "KL divergence from the baseline, by length and by the depth of the evidence"
        pictures.append(Picture("divergence", caption, partial(divergence_chart, gate.divergence)))
    values = {"lead": gate.verdict, "text": f"{gate.title}.", "table": gate.rows(), "notes": gate.notes}
    return Chapter(
        "Against the baseline",
        [Section("Has it changed?", values=values, pictures=pictures)],
        "Checking for a change",
    )
