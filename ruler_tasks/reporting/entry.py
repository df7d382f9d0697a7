"""Give runs and published scores one shape, as the entries of a leaderboard."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from statistics import fmean

from ..formats.score_tables import Published, length_in
from ..results.comparable import bar_line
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
    """An entry is one line of a leaderboard. It has a `run` unless its scores were published elsewhere."""

    model: str
    label: str
    """This is the name to show. It tells runs of one model apart, and marks reference readers."""
    verdict: Verdict
    estimate: Crossing | None
    scores: dict[int, float]
    averaged: tuple[int, ...] = ()
    """Means are taken over these lengths. They are the same for all, and none if this entry lacks one."""
    stated: str | None = None
    """This is the effective length that a published table gives."""
    contradicts: bool = False
    """This is true if the stated length disagrees with the table's own scores."""
    run: Score | None = field(default=None, repr=False)
    own_input: int | None = None
    """A number for its input of the user's, if the entries have several."""

    @property
    def bar(self) -> str | None:
        """Return the bar, and the test that it was held on."""
        which = f" Own input {self.own_input}." if self.own_input else ""
        return bar_line(self.run) + which if self.run else None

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
        """Return the lengths that were judged, whether or not they have a score."""
        return list(self.verdict.lengths)

    @property
    def averages(self) -> tuple[float | None, ...]:
        """Return the plain mean, and RULER's means weighted to long lengths and to short ones."""
        return averages([self.scores[n] for n in self.averaged]) if self.averaged else (None, None, None)

    @property
    def auc(self) -> float | None:
        """Return the area under the scores, over the lengths that the means use."""
        whole = self.run and self.averaged == tuple(self.scores)
        return self.run.auc if self.run and whole else area({n: self.scores[n] for n in self.averaged})

    @property
    def cautions(self) -> list[Finding]:
        return self.run.cautions if self.run else []

    @property
    def marks(self) -> str:
        """Return the short names of the entry's cautions, for a table's cell."""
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
        by_task: dict[str, list[float]] = {task: [] for task in self.run.tasks}
        for cell in self.run.cells:
            if (
                self.run.size(cell.length) in chosen
                and cell.score is not None
                and not self.run.is_cut(cell.length)
            ):
                by_task[cell.task].append(cell.score)
        return {task: fmean(scores) if scores else None for task, scores in by_task.items()}


def grouped_cautions(entries: Iterable[Entry]) -> list[tuple[str, str]]:
    """Return each caution once, after the names of those that it concerns."""
    names: dict[str, list[str]] = {}
    for entry in entries:
        for caution in entry.cautions:
            names.setdefault(caution.text, []).append(entry.label)
    return [(", ".join(labels), text) for text, labels in names.items()]


def run_entry(run: Score) -> Entry:
    scores = {size: row.score or 0.0 for size, row in run.by_size.items()}
    return Entry(
        model=run.model, label=run.label, verdict=run.verdict, estimate=run.estimate, scores=scores, run=run
    )


def published_entry(row: Published, criteria: Criteria) -> Entry:
    """Judge a row of published scores by RULER's rule, or by the rule that the criteria name."""
    lengths = [length for length in row.lengths if min(row.scores) <= length <= max(row.scores)]
    return Entry(
        model=row.model,
        label=row.model,
        # With no counts of rows there is no range, so nothing is sure.
        verdict=replace(
            verdict_of(_effective(row.scores, lengths, criteria), None, lengths, row.claimed, lengths[:1]),
            published=True,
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


def _contradicts(stated: str | None, effective: Effective) -> bool:
    """Return whether a stated length, such as `32K`, `<4K` or `>128K`, disagrees with the scores."""
    text = stated or ""
    length = length_in(text.strip("<>=≥+* "))
    if length is None:
        return False
    if text.startswith("<"):
        return effective.outcome_at(length) == "pass"
    if effective.outcome_at(length) == "fail":
        return True
    return not re.search("[>≥+]", text) and (effective.length or 0) > length
