"""One line of a leaderboard: a run, or a row of published scores."""

import re
from dataclasses import dataclass, field
from statistics import fmean

from ..formats.score_tables import Published, length_in
from ..results.cautions import Caution, cautions
from ..results.criteria import Criteria
from ..results.estimating import bar_of
from ..results.outcome import safe_length
from ..results.result import Score
from ..scorers.crossing import Crossing, interpolated
from ..scorers.evidence import area
from ..scorers.intervals import Estimate
from ..scorers.rules import Effective, Judgement, averages, by_margin, by_threshold, effective_length


@dataclass(frozen=True, slots=True, kw_only=True)
class Entry:
    model: str
    label: str
    """The name to show: it tells runs of one model apart, and marks reference readers."""
    claimed: int | None
    effective: Effective
    estimate: Crossing | None
    auc: float | None
    scores: dict[int, float]
    lengths: list[int]
    """Those judged, scored or not."""
    stated: str | None = None
    """The effective length that a published table gives."""
    contradicts: bool = False
    """Whether that disagrees with the table's own scores."""
    cautions: list[Caution] = field(default_factory=list)
    run: Score | None = field(default=None, repr=False)

    @property
    def averages(self) -> tuple[float | None, ...]:
        return averages(list(self.scores.values())) if self.scores else (None, None, None)

    @property
    def safe(self) -> int | None:
        return safe_length(self.run) if self.run else None

    @property
    def marks(self) -> str:
        return "; ".join(dict.fromkeys(caution.mark for caution in self.cautions))

    def task_scores(self, at: int | None) -> dict[str, float | None]:
        """At the first tested length that reaches `at`; without one, the mean over the lengths scored."""
        if not self.run:
            return {}
        chosen = [n for n in self.lengths if n >= at][:1] if at else self.lengths
        found: dict[str, list[float]] = {task: [] for task in self.run.tasks}
        for cell in self.run.cells:
            if cell.length in chosen and cell.score is not None and not self.run.is_cut(cell.length):
                found[cell.task].append(cell.score)
        return {task: fmean(scores) if scores else None for task, scores in found.items()}


def run_entry(run: Score) -> Entry:
    return Entry(
        model=run.model,
        label=run.label,
        claimed=run.claimed,
        effective=run.effective,
        estimate=run.estimate,
        auc=run.auc,
        scores={
            row.length: row.score
            for row in run.lengths
            if row.score is not None and not run.is_cut(row.length)
        },
        lengths=list(run.levels),
        cautions=cautions(run),
        run=run,
    )


def published_entry(row: Published, criteria: Criteria) -> Entry:
    lengths = [length for length in row.lengths if min(row.scores) <= length <= max(row.scores)]
    effective = _effective(row.scores, lengths, criteria)
    return Entry(
        model=row.model,
        label=row.model,
        claimed=row.claimed,
        effective=effective,
        estimate=interpolated(row.scores, bar_of(criteria)),
        auc=area(row.scores),
        scores=row.scores,
        lengths=lengths,
        stated=row.stated,
        # What a table states was found with RULER's rule, whatever rule we are asked to rank by.
        contradicts=_contradicts(row.stated, _effective(row.scores, lengths, Criteria())),
    )


def _effective(scores: dict[int, float], lengths: list[int], criteria: Criteria) -> Effective:
    def judge(length: int) -> Judgement:
        if length not in scores:
            return Judgement(None, None, "untested")
        here, start = (Estimate(scores[n], scores[n], scores[n], 0.0, 1.0) for n in (length, lengths[0]))
        if criteria.rule == "threshold":
            return by_threshold(here, criteria.threshold)
        return (
            by_threshold(here, criteria.floor)
            if length == lengths[0]
            else by_margin(here, start, criteria.margin)
        )

    return effective_length({length: judge(length) for length in lengths})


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
