"""Mark each reply, and gather the marks into cells of one task at one length."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any, NamedTuple

from ..formats.ruler import SOURCE
from ..formats.runs import Prediction, Run
from ..scorers.intervals import Sample, sample_of
from ..scorers.overlap import recall
from ..scorers.reading import visible_text
from ..scorers.registry import get_scorer
from ..scorers.replies import ReplyScore, score_reply
from ..util.errors import InputError
from .criteria import Criteria, Metric


class Mark(NamedTuple):
    prediction: Prediction
    reply: ReplyScore
    value: float
    """By the task's headline metric."""


def mark(prediction: Prediction, metric: Metric, *, as_ruler: bool = False) -> Mark | None:
    """`None` for a row that has no reply to score: a failed request is not a wrong answer.

    `as_ruler` lets an answer inside thinking text count for recall, as RULER's scorer does.
    """
    status = prediction.status
    if status in ("too_long", "filtered", "error"):
        return None
    if status == "output_truncated" and not visible_text(prediction.pred).strip():
        return None
    try:
        reply = score_reply(
            "" if status == "empty" else prediction.pred,
            prediction.outputs,
            scorer=prediction.scorer,
            distractors=prediction.distractors,
            meta=prediction.meta,
            echo=prediction.echo,
            cut_off=status == "output_truncated",
        )
    except ValueError as error:
        raise InputError(f"cannot score row {prediction.id}: {error}") from error
    if as_ruler and prediction.thought:
        found = recall(prediction.pred, prediction.outputs, any_one=get_scorer(prediction.scorer).any_one)
        reply = reply._replace(recall=found)
    return Mark(prediction, reply, reply.recall if metric == "recall" else reply.strict)


@dataclass(slots=True)
class Replies:
    """All that the run holds, and lacks, of one task at one length."""

    task: str
    length: int
    planned: int = 0
    marks: list[Mark] = field(default_factory=list)
    unscored: list[Prediction] = field(default_factory=list)
    statuses: Counter[str] = field(default_factory=Counter)

    @property
    def unsent(self) -> int:
        return max(self.planned - len(self.marks) - len(self.unscored), 0)

    @property
    def missing(self) -> int:
        return self.unsent + len(self.unscored)

    @property
    def sample(self) -> Sample:
        return sample_from(self.marks, self.missing)


def sample_from(marks: list[Mark], missing: int = 0) -> Sample:
    return sample_of([m.value for m in marks], [m.prediction.context_id for m in marks], missing)


def gather(run: Run, criteria: Criteria) -> dict[tuple[str, int], Replies]:
    """By task and length: tasks in the run's order, and lengths rising."""
    cells = {(c.task, c.length): Replies(c.task, c.length, c.rows) for c in run.header.cells if c.rows > 0}
    as_ruler = run.header.imported is not None and run.header.imported.source == SOURCE
    for prediction in run.predictions:
        key = prediction.task, prediction.length
        cell = cells.get(key) or cells.setdefault(key, Replies(*key))
        cell.statuses[prediction.status] += 1
        if marked := mark(prediction, criteria.metric_of(prediction.task), as_ruler=as_ruler):
            cell.marks.append(marked)
        else:
            cell.unscored.append(prediction)
    if not cells:
        raise InputError(f"{run.path} holds no rows: send some with `ruler-tasks run`")
    if min(length for _, length in cells) < 1:
        raise InputError(f"{run.path} has a row whose length is not a number of tokens: mend or remove it")
    order = {task: place for place, task in enumerate(dict.fromkeys(task for task, _ in cells))}
    return dict(sorted(cells.items(), key=lambda item: (order[item[0][0]], item[0][1])))


@dataclass(frozen=True, slots=True, kw_only=True)
class CellScore:
    task: str
    length: int
    n: int
    """Scored rows. With none, the scores are `None`."""
    recall: float | None
    strict: float | None
    low: float
    high: float
    """The 95% interval of the task's headline metric, allowing for missing rows and shared contexts."""
    statuses: dict[str, int]
    missing: int
    faults: dict[str, int]
    """Why replies failed strict scoring."""
    exact_match: float | None
    f1: float | None
    invented: float | None
    """Of the rows whose fact is absent, the share that were answered with a value."""
    input_tokens: float | None
    prompt_tokens: float | None
    """The mean prompt, by our count and by the provider's."""


def cell_score(cell: Replies, low: float, high: float) -> CellScore:
    replies = [m.reply for m in cell.marks]
    return CellScore(
        task=cell.task,
        length=cell.length,
        n=len(replies),
        recall=known_mean(reply.recall for reply in replies),
        strict=known_mean(reply.strict for reply in replies),
        low=low,
        high=high,
        statuses=dict(cell.statuses),
        missing=cell.missing,
        faults=dict(Counter(reply.fault for reply in replies if reply.fault)),
        exact_match=known_mean(reply.exact_match for reply in replies),
        f1=known_mean(reply.f1 for reply in replies),
        invented=known_mean(reply.invented for reply in replies),
        input_tokens=known_mean(m.prediction.input_tokens for m in cell.marks),
        prompt_tokens=known_mean(m.prediction.prompt_tokens for m in cell.marks),
    )


def known_mean(values: Iterable[Any]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None
