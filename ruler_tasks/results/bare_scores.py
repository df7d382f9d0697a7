"""Score a user's own questions without the long context, and lower the bar to match."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from ..formats.runs import Prediction, Run, read_bare_replies
from ..generators.bare import BARE
from ..scorers.intervals import estimate
from ..scorers.rules import falls_short
from .cells import CellRows, has_answer, sample_from
from .criteria import Criteria
from .received import is_garbled
from .row_scores import score_predictions

# Below this the bar is not lowered further, or a model that gets nothing right would pass at every length.
LEAST_BARE = 0.25
_FAR_UNDER = 0.1


@dataclass(frozen=True, slots=True)
class BareScores:
    score: float
    """The mean on the bare documents."""
    questions: int
    right_without: int
    asked_without: int
    """The number of replies with no document at all, of which `right_without` were right."""
    tasks: tuple[str, ...]
    in_doubt: bool = False
    """Whether the replies are garbled, or far worse than in long prompts, which points to the server."""

    def lowered(self, criteria: Criteria, tasks: Sequence[str]) -> Criteria:
        """Take the threshold as a share of the bare score. The margin rule is relative already."""
        ceiling = fmean(max(self.score, LEAST_BARE) if task in self.tasks else 1 for task in tasks)
        return (
            criteria
            if criteria.is_relative or self.in_doubt
            else replace(criteria, threshold=criteria.threshold * ceiling)
        )


def is_bare(reply: Prediction) -> bool:
    return reply.id.startswith(f"{reply.task}-{BARE}-")


def bare_scores(run: Run, criteria: Criteria, cells: Iterable[CellRows] = ()) -> BareScores | None:
    """Score the short forms of the run's questions, if it has any. `cells` hold the long prompts."""
    stored = read_bare_replies(run.path) if run.header.dataset.get("qa_source") else []
    latest = {prediction.id: prediction for prediction in stored}.values()
    scored = score_predictions([p for p in latest if has_answer(p, thinks=False)], criteria)
    bare, without = ([row for row in scored if is_bare(row.prediction) is kind] for kind in (True, False))
    if not bare:
        return None
    tasks = tuple(dict.fromkeys(row.prediction.task for row in bare))
    right = sum(row.value == 1 for row in without)
    padded = [cell for cell in cells if cell.task in tasks and cell.scored]
    shortest = min((cell.length for cell in padded), default=0)
    samples = [sample_from(cell.scored) for cell in padded if cell.length == shortest]
    garbled = sum(row.value == 0 and is_garbled(row.prediction.pred) for row in bare) > max(1, len(bare) / 10)
    under = bool(samples) and falls_short(estimate([sample_from(bare)]), estimate(samples), _FAR_UNDER)
    return BareScores(
        fmean(row.value for row in bare), len(bare), right, len(without), tasks, garbled or under
    )
