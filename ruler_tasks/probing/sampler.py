"""Carry out the planner's steps: make rows, send them, and feed back complete rounds in row order."""

import logging
import math
from collections import defaultdict
from collections.abc import Mapping
from typing import NoReturn

from tqdm import tqdm

from ..formats.runs import PlannedCell, Prediction
from ..generators.rows import make_rows
from ..results.cells import ScoredReply, has_answer, known_mean, score_prediction, usually_thinks
from ..runner.session import Session
from ..scorers.sequential import Ladder
from ..util.lengths import format_length
from ..util.text import format_dollars, percent, plural
from .planner import Planner
from .setup import ProbeSetup

log = logging.getLogger(__name__)

BASELINE_SCORES = 300  # the margin rule's bar comes from the shortest length, which must be known well


class Sampler:
    def __init__(self, session: Session, setup: ProbeSetup, bar: "tqdm[NoReturn]") -> None:
        self._session, self._setup, self._bar = session, setup, bar
        self._record = setup.record
        self._replies: defaultdict[int, dict[str, ScoredReply | Prediction]] = defaultdict(dict)
        self._reply_tokens = setup.reply_limit(session.model)
        self._announced: dict[int, bool] = {}
        for prediction in session.predictions.values():
            self._remember(prediction)

    def run(self) -> None:
        session, criteria = self._session, self._record.criteria
        for length in sorted({cell.length for cell in session.header.cells}):  # what an earlier attempt began
            self._send(length, {c.task: c.rows for c in session.header.cells if c.length == length})
        planner = self._after_baseline() if criteria.rule == "margin" else self._planner(criteria.threshold)
        looked = False
        while step := planner.next_step(self._left):
            self._sample(planner, *step)
            if not looked and (rows := planner.look_rows(self._setup.rows)):
                looked = True
                self._look(planner, rows)
        waiting = planner.waiting_for
        capped = session.model.options.max_cost is not None
        session.update(stopped="budget" if capped and waiting and not planner.exhausted(waiting) else None)

    @property
    def _left(self) -> float:
        cap = self._session.model.options.max_cost
        return math.inf if cap is None else cap - (self._session.spent or 0)

    def _cost(self, length: int) -> float:
        return self._setup.round_cost(self._session.model, length, self._reply_tokens)

    def _planner(self, bar: float, first_bar: float | None = None) -> Planner:
        setup, ladder = self._setup, Ladder(self._record.design(bar, first_bar))
        budget = self._session.model.options.max_cost
        planner = Planner(ladder, self._cost, setup.scores, budget, setup.most_rounds)
        for length in sorted(self._replies):
            self._feed(planner, length)
        return planner

    def _after_baseline(self) -> Planner:
        """Measure the shortest length, hold it against the floor, and set the bar from it."""
        criteria, shortest = self._record.criteria, self._record.lengths[0]
        planner = self._planner(criteria.floor, criteria.floor)
        ladder, tally = planner.ladder, planner.ladder.tallies[shortest]

        def unfinished() -> bool:
            passes = ladder.passes(shortest)
            return shortest < planner.refused and (
                passes is None or (passes and tally.rows < BASELINE_SCORES)
            )

        while unfinished() and planner.can_sample(shortest, self._left):
            self._sample(planner, shortest, planner.rounds_at(shortest, self._left))
        bar = (tally.estimate().mean or 0) - criteria.margin
        if bar <= 0 or (unfinished() and not planner.exhausted(shortest)):
            planner.closed.update(ladder.tallies)
            return planner
        planner = self._planner(bar, criteria.floor)
        planner.closed.add(shortest)  # more rows there would move the bar
        return planner

    def _sample(self, planner: Planner, length: int, rounds: int) -> None:
        tally = planner.ladder.tallies[length]
        wanted = len(tally.rounds) + rounds
        self._send(length, dict.fromkeys(self._record.tasks, wanted * self._record.rows))
        self._feed(planner, length)
        if len(tally.rounds) < wanted:  # the cap kept rows back
            planner.closed.add(length)
        passes = planner.ladder.passes(length)
        if passes is not None and self._announced.get(length) != passes and length < planner.refused:
            self._announced[length] = passes
            mean, rows = percent(tally.estimate().mean or 0), plural(len(self._replies[length]), "row")
            log.info("%s %s: %s on %s", format_length(length), "passes" if passes else "fails", mean, rows)

    def _look(self, planner: Planner, rows: int) -> None:
        """A few rows at the longest length show a refusal, a cut or a collapse before the money is gone."""
        tasks, length = self._record.tasks, self._record.lengths[-1]
        chosen = [tasks[(2 * n + 1) * len(tasks) // (2 * rows)] for n in range(rows)]
        self._send(length, {task: chosen.count(task) for task in chosen})
        self._feed(planner, length)
        if values := [
            reply.value for reply in self._replies[length].values() if isinstance(reply, ScoredReply)
        ]:
            planner.glimpse = sum(values), len(values)
            seen = f"{percent(sum(values) / len(values))} on {plural(len(values), 'row')}"
            log.info("a first look at %s: %s", format_length(length), seen)

    def _send(self, length: int, rows_by_task: Mapping[str, int]) -> None:
        """Bring each task up to so many rows. Rows that failed are sent again."""
        session, settings = self._session, self._setup.settings_at(length)
        held = [_prediction(reply) for reply in self._replies[length].values()]
        done = {(p.task, p.index) for p in held if session.recorder.stands(p)}
        rows = [
            row
            for task, count in rows_by_task.items()
            if (indices := [index for index in range(count) if (task, index) not in done])
            for row in make_rows(task, length, indices, settings)
        ]
        if not rows:
            return
        planned = {cell.task: cell.rows for cell in session.header.cells if cell.length == length}
        session.plan(
            PlannedCell(task=task, length=length, rows=max(count, planned.get(task, 0)))
            for task, count in rows_by_task.items()
        )
        rows.sort(key=lambda row: row.index // self._record.shared)
        session.stream(lambda: rows, lambda row: self._progress(row.length))
        for row in rows:
            if prediction := session.predictions.get(row.id):
                self._remember(prediction)
        if replied := known_mean(_prediction(r).completion_tokens for r in self._replies[length].values()):
            self._reply_tokens = math.ceil(replied)

    def _progress(self, length: int) -> None:
        spent = f", {format_dollars(self._session.spent)}" if self._session.spent else ""
        self._bar.set_postfix_str(f"at {format_length(length)}{spent}", refresh=False)
        self._bar.update(length)

    def _remember(self, prediction: Prediction) -> None:
        thinks = prediction.status == "output_truncated" and usually_thinks(
            self._session.predictions.values()
        )
        answered = has_answer(prediction, thinks=thinks)
        reply = score_prediction(prediction, self._record.criteria) if answered else prediction
        self._replies[prediction.length][prediction.id] = reply

    def _feed(self, planner: Planner, length: int) -> None:
        replies = self._replies[length].values()
        unscored = [reply for reply in replies if isinstance(reply, Prediction)]
        if any(prediction.status in ("too_long", "input_truncated") for prediction in unscored):
            planner.refused = min(planner.refused, length)
        rounds = self._record.rounds(
            self._record.tasks, [r for r in replies if isinstance(r, ScoredReply)], unscored
        )
        tally = planner.ladder.include(length)
        for scores in rounds[len(tally.rounds) :]:
            tally.add(scores)


def _prediction(reply: ScoredReply | Prediction) -> Prediction:
    return reply.prediction if isinstance(reply, ScoredReply) else reply
