"""Give runs and published scores one shape, as the entries of a leaderboard."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from statistics import fmean

from ..formats.score_tables import Published, length_in
from ..results.comparable import bar_line
from ..results.criteria import Criteria
from ..results.findings import Finding
from ..results.score import Score, marks_of
from ..results.wording import short_safe
from ..scorers.crossing import FittedCurve, interpolated
from ..scorers.evidence import area
from ..scorers.intervals import Estimate
from ..scorers.rules import Judgement, RuleLength, averages, rule_length
from ..scorers.verdict import Verdict
from ..util.lengths import format_length


@dataclass(frozen=True, slots=True, kw_only=True)
class Entry:
    """An entry is one line of a leaderboard. It has a `run` unless its scores were published elsewhere."""

    model: str
    label: str
    """This is the name to show. It tells runs of one model apart, and marks reference readers."""
    verdict: Verdict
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
    def means(self) -> dict[str, float | None]:
        """Return the area under the scores, their mean, and RULER's two weighted means."""
        scores = {length: self.scores[length] for length in self.averaged}
        auc = self.run.auc if self.run and scores == self.scores else area(scores)
        means = averages(list(scores.values())) if scores else (None, None, None)
        return dict(zip(("auc", "avg", "wavg_inc", "wavg_dec"), (auc, *means), strict=True))

    @property
    def cautions(self) -> list[Finding]:
        return self.run.cautions if self.run else []

    @property
    def marks(self) -> str:
        """Return the short names of the entry's cautions, for a table's cell."""
        return marks_of(self.cautions)

    @property
    def safe_words(self) -> str:
        return short_safe(self.verdict.safe, self.verdict.lengths) if self.run else "-"

    @property
    def claimed_words(self) -> str:
        return format_length(self.verdict.claimed) if self.verdict.claimed else "unknown"

    def task_scores(self, at: int | None) -> dict[str, float | None]:
        """Return each task's score at the first tested length that reaches `at`, or else its mean."""
        if not self.run:
            return {}
        chosen = [n for n in self.verdict.lengths if n >= at][:1] if at else self.averaged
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
    return Entry(model=run.model, label=run.label, verdict=run.verdict, scores=scores, run=run)


def published_entry(row: Published, criteria: Criteria) -> Entry:
    """Judge a row of published scores by RULER's rule, or by the rule that the criteria name."""
    curve = FittedCurve([], None, interpolated(row.scores, criteria.bar))
    return Entry(
        model=row.model,
        label=row.model,
        verdict=Verdict(_judgements(row, criteria), curve, row.claimed, published=True),
        scores=row.scores,
        stated=row.stated,
        # What a table states was found with RULER's rule, whatever rule we are asked to rank by.
        contradicts=_contradicts(row.stated or "", rule_length(_judgements(row, Criteria()))),
    )


def _judgements(row: Published, criteria: Criteria) -> dict[int, Judgement]:
    judged = criteria.judge({length: Estimate(*[score] * 5) for length, score in row.scores.items()})
    lengths = (length for length in row.lengths if min(row.scores) <= length <= max(row.scores))
    return {length: judged.get(length, Judgement(None, None, "untested")) for length in lengths}


def _contradicts(stated: str, rule: RuleLength) -> bool:
    """Return whether a stated length, such as `32K`, `<4K` or `>128K`, disagrees with the scores."""
    if not (length := length_in(stated.strip("<>=≥+* "))):
        return False
    if stated.startswith("<"):
        return (rule.length or 0) >= length
    if rule.first_failing and rule.first_failing <= length:
        return True
    return not re.search("[>≥+]", stated) and (rule.length or 0) > length
