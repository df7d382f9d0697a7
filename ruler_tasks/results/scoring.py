"""Score a run into its effective and claimed length. This reads files only, and never costs a request."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from statistics import fmean
from typing import Unpack

from ..formats.importing import any_run
from ..formats.litellm_table import listed_window
from ..formats.runs import Run
from ..scorers.rules import Effective
from ..util.files import StrPath
from ..util.lengths import format_length, parse_length
from .bare_scores import bare_scores
from .cells import CellScore, cell_score, gather, known_mean
from .criteria import ScoreOptions, criteria_from, usual_criteria
from .cuts import Cut, find_cut, with_cuts
from .judging import OTHER_BARS, Judge, JudgedLength, fit_curve
from .measurement import LengthScore, TaskScore
from .received import as_sent, effective_as_sent, garbled_lengths, in_doubt, sizes_sent
from .rounds import probe_record
from .score import Score


@contextmanager
def collector_paused() -> Iterator[None]:
    """Pause the garbage collector, which is slow to scan a run's million small objects and finds nothing."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


@collector_paused()
def score(
    run: StrPath | Run | Score, *, claimed: int | str | None = None, **options: Unpack[ScoreOptions]
) -> Score:
    """Score a run, per task and overall. It may also be what `import_replies` reads with no `data`.

    `claimed` is the window to compare with: by default the run's own, else that in litellm's table. `metric`
    is `recall` or `strict`. `rule` is `threshold`, with `threshold`, or `margin`, with `margin` and `floor`.
    A probe is judged by the criteria that it was run with, unless others are given.
    """
    window = None if claimed is None else parse_length(claimed)
    opened = with_cuts(run.run if isinstance(run, Score) else any_run(run))
    probe = probe_record(opened)
    usual = probe.criteria if probe else usual_criteria(opened.header.dataset)
    if isinstance(run, Score):
        usual, window = run.criteria, window or run.claimed
    criteria = criteria_from(options, usual)
    replies = gather(opened, criteria)
    names = list(dict.fromkeys(task for task, _ in replies))
    bare = bare_scores(opened, criteria)
    held_to = bare.lowered(criteria, names) if bare and names else criteria
    judge = Judge(opened, replies, held_to, probe)
    cells_of = {name: [cell for cell in replies.values() if cell.task == name] for name in names}
    garbled, sent = garbled_lengths(opened, replies.values()), sizes_sent(opened, replies.values())
    sent_of = {name: sizes_sent(opened, cells_of[name]) for name in names}
    by_task = {name: in_doubt(judge.levels([name])[0], garbled) for name in names}
    sampled, bar = judge.levels(names)
    sampled = in_doubt(sampled, garbled)
    levels = judge.ruled(sampled)
    effective = effective_as_sent(levels, sent)
    cells = [
        cell_score(cell, by_task[task][length].estimate.low, by_task[task][length].estimate.high, criteria)
        for (task, length), cell in replies.items()
    ]
    header = opened.header
    scorers = {task: cell.scored[0].prediction.scorer for (task, _), cell in replies.items() if cell.scored}
    metrics = {name: criteria.metric_of(name, scorers.get(name, "all")) for name in names}
    return Score(
        model=header.model,
        claimed=window or header.claimed or (None if header.reference else listed_window(header.model)),
        threshold=bar,
        bare=bare,
        effective=effective,
        sent=sent,
        garbled=garbled,
        curve=fit_curve(as_sent(sampled, sent), held_to, OTHER_BARS),
        tasks={
            name: TaskScore(
                effective=effective_as_sent(judge.ruled(judged), sent_of[name]),
                estimate=fit_curve(as_sent(judged, sent_of[name]), held_to).estimate,
                metric=metrics[name],
            )
            for name, judged in by_task.items()
        },
        if_doubts_right=_if_doubts_right(judge, names, effective, sent),
        lengths=[_length_score(length, level, cells) for length, level in levels.items()],
        between=[
            replace(_length_score(n, sampled[n], cells), passes=None) for n in sampled if n not in levels
        ],
        cells=cells,
        cut=find_cut(opened, replies, effective.first_failing) or _reported_cut(cells),
        weakest_task=_weakest(by_task, [n for n, level in levels.items() if level.estimate.mean is not None]),
        criteria=criteria,
        run=opened,
        probe=probe,
        levels=levels,
        replies=replies,
    )


def _reported_cut(cells: list[CellScore]) -> Cut | None:
    """Return the cut that a result records even though it gives only means."""
    length = min((cell.length for cell in cells if "input_truncated" in cell.statuses), default=None)
    return (
        Cut("proven", length, None, f"The server cut prompts from {format_length(length)} up.")
        if length
        else None
    )


def _if_doubts_right(
    judge: Judge, tasks: list[str], effective: Effective, sent: dict[int, int]
) -> Effective | None:
    raised = {
        key: replace(cell, scored=[row._replace(value=1.0) if row.in_doubt else row for row in cell.scored])
        for key, cell in judge.cells.items()
        if any(row.in_doubt for row in cell.scored)
    }
    if not raised:
        return None
    other = effective_as_sent(
        judge.ruled(replace(judge, cells={**judge.cells, **raised}).levels(tasks)[0]), sent
    )
    return other if (other.length, other.limited_by) != (effective.length, effective.limited_by) else None


def _length_score(length: int, level: JudgedLength, all_cells: list[CellScore]) -> LengthScore:
    cells = [cell for cell in all_cells if cell.length == length]
    whole = cells if level.estimate.mean is not None else []
    return LengthScore(
        length=length,
        n=sum(cell.n for cell in cells),
        score=level.estimate.mean,
        low=level.estimate.low,
        high=level.estimate.high,
        recall=known_mean(cell.recall for cell in whole),
        strict=known_mean(cell.strict for cell in whole),
        passes=level.judgement.passes,
        missing=sum(cell.missing for cell in cells),
    )


def _weakest(by_task: dict[str, dict[int, JudgedLength]], lengths: list[int]) -> str | None:
    """Return the task with the lowest mean over the lengths at which all were scored, if any is lower."""
    if not lengths:
        return None
    means = {task: fmean(levels[n].estimate.mean or 0 for n in lengths) for task, levels in by_task.items()}
    return min(means, key=means.__getitem__) if len(set(means.values())) > 1 else None
