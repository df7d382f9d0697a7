"""One line of a leaderboard: a run, or a row of published scores."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from statistics import fmean

from ..formats.score_tables import Published, length_in
from ..results.criteria import Criteria
from ..results.findings import Finding
from ..results.score import Score, marks_of
from ..results.wording import short_safe
from ..scorers.crossing import Crossing, interpolated
from ..scorers.evidence import area
from ..scorers.intervals import Estimate
from ..scorers.rules import Effective, Judgement, averages, effective_length
from ..scorers.verdict import Verdict, verdict_of
from ..util.lengths import format_length


@dataclass(frozen=True, slots=True, kw_only=True)
class Entry:
    model: str
    label: str
    """The name to show: it tells runs of one model apart, and marks reference readers."""
    verdict: Verdict
    estimate: Crossing | None
    scores: dict[int, float]
    averaged: tuple[int, ...] = ()
    """The lengths that means are taken over: the same for all, and none if this entry lacks one of them."""
    stated: str | None = None
    """The effective length that a published table gives."""
    contradicts: bool = False
    """Whether that disagrees with the table's own scores."""
    run: Score | None = field(default=None, repr=False)

    @property
    def claimed(self) -> int | None:
        return self.verdict.claimed

    @property
    def effective(self) -> Effective:
        return self.verdict.effective

    @property
    def safe(self) -> int | None:
        return self.verdict.safe

    @property
    def lengths(self) -> list[int]:
        """Return those that were judged, scored or not."""
        return list(self.verdict.lengths)

    @property
    def averages(self) -> tuple[float | None, ...]:
        return averages([self.scores[n] for n in self.averaged]) if self.averaged else (None, None, None)

    @property
    def auc(self) -> float | None:
        whole = self.run and self.averaged == tuple(self.scores)
        return self.run.auc if self.run and whole else area({n: self.scores[n] for n in self.averaged})

    @property
    def cautions(self) -> list[Finding]:
        return self.run.cautions if self.run else []

    @property
    def marks(self) -> str:
        return marks_of(self.cautions)

    @property
    def safe_words(self) -> str:
        return short_safe(self.safe, self.lengths) if self.run else "-"

    @property
    def claimed_words(self) -> str:
        return format_length(self.claimed) if self.claimed else "unknown"

    def task_scores(self, at: int | None) -> dict[str, float | None]:
        """Return each task's score at the first tested length that reaches `at`, or else its mean."""
        if not self.run:
            return {}
        chosen = [n for n in self.lengths if n >= at][:1] if at else self.averaged
        found: dict[str, list[float]] = {task: [] for task in self.run.tasks}
        for cell in self.run.cells:
            if cell.length in chosen and cell.score is not None and not self.run.is_cut(cell.length):
                found[cell.task].append(cell.score)
        return {task: fmean(scores) if scores else None for task, scores in found.items()}


def grouped_cautions(entries: Iterable[Entry]) -> list[tuple[str, str]]:
    """Return each caution once, after the names of those that it concerns."""
    names: dict[str, list[str]] = {}
    for entry in entries:
        for caution in entry.cautions:
            names.setdefault(caution.text, []).append(entry.label)
    return [(", ".join(own), text) for text, own in names.items()]


def run_entry(run: Score) -> Entry:
    scores = {
        row.length: row.score for row in run.lengths if row.score is not None and not run.is_cut(row.length)
    }
    return Entry(
        model=run.model, label=run.label, verdict=run.verdict, estimate=run.estimate, scores=scores, run=run
    )


def published_entry(row: Published, criteria: Criteria) -> Entry:
    lengths = [length for length in row.lengths if min(row.scores) <= length <= max(row.scores)]
    return Entry(
        model=row.model,
        label=row.model,
        # With no counts of rows there is no range, so nothing is sure.
        verdict=verdict_of(
            _effective(row.scores, lengths, criteria), None, lengths, row.claimed, lengths[:1]
        ),
        estimate=interpolated(row.scores, criteria.bar),
        scores=row.scores,
        stated=row.stated,
        # What a table states was found with RULER's rule, whatever rule we are asked to rank by.
        contradicts=_contradicts(row.stated, _effective(row.scores, lengths, Criteria())),
    )


def _effective(scores: dict[int, float], lengths: list[int], criteria: Criteria) -> Effective:
    judged = criteria.judge({length: Estimate(*[score] * 5) for length, score in scores.items()})
    return effective_length({n: judged.get(n, Judgement(None, None, "untested")) for n in lengths})


def _contradicts(stated: str | None, found: Effective) -> bool:
    text = stated or ""
    length = length_in(text.strip("<>=≥+* "))
    if length is None:
        return False
    if text.startswith("<"):
        return found.outcome_at(length) == "pass"
    if found.outcome_at(length) == "fail":
        return True
    return not re.search("[>≥+]", text) and (found.length or 0) > length
