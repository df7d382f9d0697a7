"""One line of a leaderboard: a run, or a row of published scores."""

from dataclasses import dataclass, field
from statistics import fmean

from ..results.cautions import Caution
from ..results.outcome import safe_length
from ..results.result import Score
from ..scorers.crossing import Crossing
from ..scorers.rules import Effective, averages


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
