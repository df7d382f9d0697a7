"""Score a user's own questions without the long context, and lower the bar to match."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from ..formats.runs import Run, read_bare_replies
from ..generators.bare import BARE, NO_DOCUMENT
from .cells import has_answer
from .criteria import Criteria
from .row_scores import score_predictions

# Below this the bar is not lowered further, or a model that gets nothing right would pass at every length.
LEAST_BARE = 0.25


@dataclass(frozen=True, slots=True)
class BareScores:
    score: float
    """It is the mean on the bare documents."""
    questions: int
    right_without: int
    asked_without: int
    """Of so many replies with no document at all, `right_without` were right."""
    tasks: tuple[str, ...]

    def lowered(self, criteria: Criteria, tasks: Sequence[str]) -> Criteria:
        """Take the threshold as a share of the bare score. The margin rule is relative already."""
        ceiling = fmean(max(self.score, LEAST_BARE) if task in self.tasks else 1 for task in tasks)
        return criteria if criteria.is_relative else replace(criteria, threshold=criteria.threshold * ceiling)


def bare_scores(run: Run, criteria: Criteria) -> BareScores | None:
    """Score the short forms of the run's questions, if it has any."""
    stored = read_bare_replies(run.path) if run.header.dataset.get("qa_source") else []
    latest = {prediction.id: prediction for prediction in stored}.values()
    scored = score_predictions([p for p in latest if has_answer(p, thinks=False)], criteria)
    bare, without = (
        [row for row in scored if row.prediction.id.startswith(f"{row.prediction.task}-{kind}-")]
        for kind in (BARE, NO_DOCUMENT)
    )
    if not bare:
        return None
    tasks = tuple(dict.fromkeys(row.prediction.task for row in bare))
    right = sum(row.value == 1 for row in without)
    return BareScores(fmean(row.value for row in bare), len(bare), right, len(without), tasks)
