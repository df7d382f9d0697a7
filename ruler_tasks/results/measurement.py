"""Hold all the numbers of a scored run. The words for them are in the modules that import this one."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import fmean, median

import numpy as np

from ..formats.runs import Prediction, Run
from ..scorers.crossing import SETTLED, Crossing
from ..scorers.intervals import correlation
from ..scorers.rules import Effective
from ..scorers.verdict import Grade, Verdict, verdict_of
from ..util.lengths import parse_length
from ..util.text import printable
from .bare_scores import BareScores
from .cells import CellRows, CellScore
from .criteria import Criteria, Headline
from .cuts import Cut
from .judging import FittedCurve, JudgedLength
from .received import sizes_sent
from .rounds import ProbeRecord

GUESSED = ("guesses", "echo")  # the faults that recall gives credit to


@dataclass(frozen=True, slots=True, kw_only=True)
class TaskScore:
    effective: Effective
    estimate: Crossing | None
    metric: Headline


@dataclass(frozen=True, slots=True, kw_only=True)
class LengthScore:
    """This is the mean over all tasks, equally weighted. It is `None` if one of them has no scored row."""

    length: int
    n: int
    score: float | None
    """Each task counts by its headline metric."""
    low: float
    high: float
    recall: float | None
    strict: float | None
    passes: bool | None
    """It is `None` while the length is undecided."""
    missing: int


@dataclass(frozen=True, kw_only=True)
class Measurement:
    model: str
    claimed: int | None
    threshold: float | None
    """It is the bar. Under the margin rule it is the shortest length's score less the margin."""
    bare: BareScores | None = field(default=None, repr=False)
    """For a user's own questions, these scores without the long context have lowered the bar."""
    effective: Effective
    """By RULER's rule, it is the longest length at which it and every shorter one pass."""
    sent: Mapping[int, int] = field(repr=False)
    """It has the size really sent, for each length whose rows fall short. The verdict credits only that."""
    garbled: Mapping[int, str] = field(repr=False)
    """At these lengths nearly all replies are empty or one repeated token, so no verdict on them is sure."""
    curve: FittedCurve = field(repr=False)
    if_doubts_right: Effective | None = field(repr=False)
    """It is the verdict if unclear replies and refusals were right answers, where that is another one."""
    cut: Cut | None = field(repr=False)
    tasks: dict[str, TaskScore] = field(repr=False)
    lengths: list[LengthScore] = field(repr=False)
    between: list[LengthScore] = field(repr=False)
    """A probe sampled these lengths only for the estimate."""
    cells: list[CellScore] = field(repr=False)
    weakest_task: str | None
    criteria: Criteria
    run: Run = field(repr=False)
    probe: ProbeRecord | None = field(repr=False)
    levels: Mapping[int, JudgedLength] = field(repr=False)
    """It has each length that RULER's rule counts, as judged."""
    replies: Mapping[tuple[str, int], CellRows] = field(repr=False)

    @cached_property
    def verdict(self) -> Verdict:
        return self._verdict(self.effective, self.estimate, list(self.levels), self.sent)

    def size(self, length: int) -> int:
        """Return what the rows of a length count as. Every table and figure shows this."""
        return self.sent.get(length, length)

    @property
    def by_size(self) -> dict[int, LengthScore]:
        """Return the lengths whose scores measure the model, by the size that counts."""
        return {
            self.size(n.length): n for n in self.lengths if n.score is not None and not self.is_cut(n.length)
        }

    def grade(self, length: int | str) -> Grade:
        """Return `passes`, `probably`, `undecided` or `fails` for a length, such as 32768 or `32k`."""
        return self.verdict.grade(parse_length(length))

    def verdict_on(self, task: str) -> Verdict:
        result, cells = self.tasks[task], (cell for cell in self.replies.values() if cell.task == task)
        return self._verdict(
            result.effective, result.estimate, self.lengths_of(task), sizes_sent(self.run, cells)
        )

    def _verdict(
        self, effective: Effective, estimate: Crossing | None, lengths: list[int], sent: Mapping[int, int]
    ) -> Verdict:
        doubted = [sent.get(n, n) for n in (self.likely_cut_from, self.guessed_from, *self.garbled) if n]
        sizes = [sent.get(length, length) for length in lengths]
        failing = effective.first_failing
        effective = replace(effective, first_failing=failing and sent.get(failing, failing))
        return verdict_of(effective, estimate, sizes, self.claimed, doubted, self.cut_at, self.to_think)

    @property
    def to_think(self) -> int:
        """Return the room to think, if the longest length is all that the window leaves beside it."""
        room, top = self.run.header.tokens("thinking_tokens"), max(self.levels)
        spare = (self.claimed or 0) - room - self.size(top)
        return room if abs(spare) <= min(room // 2, 256) else 0

    @property
    def cut_at(self) -> int | None:
        """Return how many tokens the server keeps, if it is proven to cut prompts."""
        return self.cut.tokens if self.cut and self.cut.certainty == "proven" else None

    @property
    def metric(self) -> str:
        """Return `recall`, `strict`, `graded`, or `mixed` where each task has its own headline."""
        metrics = {task.metric for task in self.tasks.values()}
        return metrics.pop() if len(metrics) == 1 else "mixed"

    @property
    def metric_name(self) -> str:
        return self.metric if self.metric in ("recall", "strict") else "score"

    @property
    def label(self) -> str:
        """Return the name to show, which for a reference reader says that it is not a model."""
        name = self.run.header.label or self.model
        return f"{name} (a reference reader, not a model)" if self.run.header.reference else name

    @property
    def estimate(self) -> Crossing | None:
        """Return where the fitted curve crosses the bar, or `None` for a dip or a run with no scores."""
        return self.curve.estimate

    @property
    def auc(self) -> float | None:
        """Return the area under the scores in log length, from 0 to 1."""
        return self.curve.auc

    @property
    def waiting_for(self) -> int | None:
        """Return the length after the effective one, if it has neither passed nor failed."""
        if self.effective.at_least or self.effective.limited_by in ("score", "window"):
            return None
        return next(length for length in self.levels if self.size(length) > (self.effective.length or 0))

    @property
    def undecided(self) -> bool:
        """Return whether a length waits for its verdict, unless a probe has answered what it was asked."""
        probe, waiting = self.probe, self.waiting_for
        if probe and probe.require is not None:
            return self.grade(probe.require) == "undecided"
        if waiting is None or probe is None:
            return waiting is not None
        return not ((probe.precision or probe.budgeted) and self.is_narrow(probe.precision or SETTLED))

    def is_narrow(self, factor: float = SETTLED) -> bool:
        """Return whether the estimate's range is within this factor."""
        longest = max(
            (self.size(n) for n, judged in self.levels.items() if not judged.past_window), default=0
        )
        return self.estimate is not None and self.estimate.is_narrow(factor, self.curve.seen, longest)

    def is_cut(self, length: int) -> bool:
        """Return whether the server is known to cut prompts of this length, which voids its scores."""
        return self.cut is not None and self.cut.certainty == "proven" and length >= self.cut.length

    def lengths_of(self, task: str) -> list[int]:
        """Return the lengths at which this task was judged."""
        return list(self.levels) if self.probe else [cell.length for cell in self.cells if cell.task == task]

    @property
    def correlation(self) -> float | None:
        """Return how alike the scores of questions on one context are, if any context was shared."""
        clusters = [cell.sample.clusters for cell in self.replies.values()]
        return correlation(clusters) if any(each.size > 1 for each in clusters) else None

    @property
    def replies_scored(self) -> int:
        return sum(cell.n for cell in self.cells)

    @cached_property
    def error(self) -> str | None:
        """Return what went wrong at the endpoint, if that stopped the run or no request worked."""
        header, predictions = self.run.header, self.run.predictions
        if header.stopped != "error" and {p.status for p in predictions} != {"error"}:
            return None
        last = next((p.error for p in reversed(predictions) if p.status == "error" and p.error), None)
        return printable(header.error or last or "no reason was recorded")[:400]

    @property
    def likely_cut_from(self) -> int | None:
        return self.cut.length if self.cut and self.cut.certainty == "likely" else None

    @cached_property
    def guessed_from(self) -> int | None:
        """Return the shortest length that is over the bar only because recall credits guesses and echoes."""
        suspect = {(c.task, c.length) for c in self.cells if c.faults.keys() & GUESSED}
        for row in self.lengths if suspect else ():
            cells = [self.replies[key].scored for key in suspect if key[1] == row.length]
            credit = sum(fmean(r.value if r.reply.fault in GUESSED else 0 for r in rows) for rows in cells)
            if (row.score or 0) >= (self.threshold or 0) > (row.score or 0) - credit / len(self.tasks):
                return row.length
        return None

    @cached_property
    def costs(self) -> dict[int, float]:
        """Return the mean bill of one request by length, without what the cache saved or cost."""
        return self.by_length(self._cost_alone, fmean)

    def _cost_alone(self, reply: Prediction) -> float | None:
        tiers = [tier for tier in self.run.header.price if tier["above"] <= (reply.prompt_tokens or 0)]
        if reply.cost is None or not tiers:
            return reply.cost
        rate = tiers[-1]
        saved = (reply.cached_tokens or 0) * (rate["input"] - rate["cached"])
        return (
            reply.cost
            + (saved - (reply.cache_write_tokens or 0) * (rate["cache_write"] - rate["input"])) / 1e6
        )

    @cached_property
    def latencies(self) -> dict[int, float]:
        return self.by_length(lambda reply: None if was_cached(reply) else reply.latency, median)

    def by_length(
        self, value_of: Callable[[Prediction], float | None], summary: Callable[[list[float]], float]
    ) -> dict[int, float]:
        """Sum up a field of the replies. Cut prompts are left out, being cheaper and quicker than is true."""
        values = defaultdict(list)
        for cell in (cell for cell in self.replies.values() if not self.is_cut(cell.length)):
            for row in cell.scored:
                if (value := value_of(row.prediction)) is not None:
                    values[self.size(cell.length)].append(value)
        return {length: summary(values[length]) for length in sorted(values)}

    def price_at(self, length: int) -> float | None:
        """Return the price of one request. Outside the lengths tested it is in proportion to the nearest."""
        if not (costs := self.costs):
            return None
        nearest = min(max(length, min(costs)), max(costs))
        return float(np.interp(length, list(costs), list(costs.values()))) * length / nearest

    def latency_at(self, length: int) -> float | None:
        times = self.latencies
        return (
            float(np.interp(length, list(times), list(times.values())))
            if times and length <= max(times)
            else None
        )


def was_cached(reply: Prediction) -> bool:
    """Return whether the reply came sooner for being a further question on a shared context."""
    return reply.context_id != reply.id and 2 * (reply.cached_tokens or 0) > (reply.prompt_tokens or 0)
