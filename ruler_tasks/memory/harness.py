"""Put one system through its trials: retrieval under the budget, then verdicts on the replies."""

import logging
import time
import traceback
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import NamedTuple

from ..formats.runs import Prediction
from ..generators.row import Row
from ..models.secrets import Secrets
from ..util.errors import InputError, WorkError
from .asking import Costs, NoReplyError, Tools, no_reply
from .reading import Reading, within_budget
from .receipt import SystemResult, TrialResult, totals
from .systems import Factory
from .trials import Context, Trial

log = logging.getLogger(__name__)

_NOTHING = Reading([], [], 0)


class Attempt(NamedTuple):
    trial: Trial
    reading: Reading
    failure: str | None = None


@dataclass
class SystemUnderTest:
    """A system, and what it has handed over so far."""

    make: Factory
    tools: Tools
    budget: int
    secrets: Secrets
    attempts: list[Attempt] = field(default_factory=list)
    seconds: float = 0.0
    _requests: dict[str, Row] = field(default_factory=dict)
    _warned: bool = False

    def retrieve_all(self, context: Context) -> None:
        """The system gets the text and the questions as plain strings, and nothing else of a trial."""
        started = time.perf_counter()
        try:
            system = self.make()
            system.ingest(context.text, self.tools)
        except Exception as error:
            failure = self._failure(error)
            self.attempts += [Attempt(trial, _NOTHING, failure) for trial in context.trials]
        else:
            for trial in context.trials:
                try:
                    offered = system.retrieve(trial.row.question, self.budget)
                    reading = within_budget(offered, context.text, self.budget, self.tools.count)
                    self.attempts.append(Attempt(trial, reading))
                except Exception as error:
                    self.attempts.append(Attempt(trial, _NOTHING, self._failure(error)))
        self.seconds += time.perf_counter() - started

    def requests(self) -> list[Row]:
        """What to send, where the reader is a model."""
        self._requests = {
            trial.row.id: self.tools.request(trial.prompt(reading.text))
            for trial, reading, failure in self.attempts
            if not failure
        }
        return list(self._requests.values())

    def result(self, replies: Mapping[str, Prediction] | None, costs: Costs) -> SystemResult:
        """With no `replies`, the solver reads."""
        results = [self._judge(attempt, replies) for attempt in self.attempts]
        own = self.tools.own_requests
        return SystemResult(
            name=self.tools.system,
            **totals(results),
            seconds=round(self.seconds, 2),
            own_tokens=sum(own.values()),
            own_cost=costs.of(own),
            cost=costs.of([*own, *(row.id for row in self._requests.values())]),
            results=results,
        )

    def _judge(self, attempt: Attempt, replies: Mapping[str, Prediction] | None) -> TrialResult:
        trial, reading, failure = attempt
        reply = trial.solve(reading)
        score = solved = trial.judge(reading, reply)
        if replies is not None and not failure:
            prediction = replies.get(self._requests[trial.row.id].id)
            failure = no_reply(prediction)
            if prediction:
                reply = prediction.pred
                score = trial.judge(reading, reply, cut_off=prediction.status == "output_truncated")
        return TrialResult(
            **asdict(trial.record),
            verdict="unanswered" if failure else "pass" if score.strict else "fail",
            tokens_read=reading.tokens,
            over_budget=reading.over_budget,
            outranked=trial.outranked(reading),
            solvable=bool(solved.strict),
            reply=None if failure else reply,
            reason=failure or score.fault,
            read=reading.pieces,
        )

    def _failure(self, error: Exception) -> str:
        """A fault of the system costs it only those trials. One of the run, such as a bad key, ends it."""
        if isinstance(error, InputError | WorkError):
            raise error
        if isinstance(error, NoReplyError):
            return str(error)
        failure = self.secrets.hide_in_error(f"{type(error).__name__}: {error}")
        if not self._warned:
            self._warned = True
            where = traceback.extract_tb(error.__traceback__)[-1]
            log.warning(
                "warning: %s failed at %s:%s: %s", self.tools.system, where.filename, where.lineno, failure
            )
        return failure
