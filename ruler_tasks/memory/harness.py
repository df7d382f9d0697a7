"""Put one system through its trials: retrieve under the budget, ask the model, and judge the replies.

All requests, a system's own and the reader's, go through one run, so they share its cap and its resume.
"""

import hashlib
import json
import logging
import math
import time
import traceback
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ..formats.layout import imported_row
from ..formats.runs import NO_REPLY, Prediction, read_attempts
from ..generators.row import Row
from ..models.model import reply_tokens
from ..models.secrets import Secrets
from ..results.cells import has_answer
from ..runner.budget import cost_of
from ..runner.session import Session
from ..util.errors import InputError, WorkError
from .reading import Count, Reading, within_budget
from .receipt import SystemResult, TrialResult, Verdict, totals
from .systems import Factory
from .trials import Context, Trial

REQUESTS = "requests"
_STEP = 1024

log = logging.getLogger(__name__)

_NOTHING = Reading([], [], 0)


class NoReplyError(Exception):
    """A request that a system made for itself came back with nothing."""


@dataclass
class Tools:
    """The `MemoryTools` of one system, which also keep account of its requests."""

    count: Count
    system: str
    _session: Session | None
    own_requests: dict[str, int] = field(default_factory=dict)
    """The input tokens of each request that the system made, by the request's id."""

    def ask(self, prompts: Sequence[str], max_tokens: int) -> list[str]:
        if self._session is None:
            raise InputError(f"{self.system} asks a model: give --model")
        if self._session.model.options.batch:
            raise InputError(f"{self.system} needs its replies at once: drop --batch")
        if isinstance(prompts, str) or not isinstance(max_tokens, int) or max_tokens < 1:
            raise TypeError("ask takes a list of prompts, and a whole number of tokens above 0")
        rows = [self.request(_bare_row(prompt, max_tokens)) for prompt in prompts]
        self._session.send(rows)
        predictions = [self._session.predictions.get(row.id) for row in rows]
        self.own_requests |= {p.id: p.input_tokens or 0 for p in predictions if p and p.status != "error"}
        if reason := next(filter(None, map(no_reply, predictions)), None):
            raise NoReplyError(reason)
        return [prediction.pred for prediction in predictions if prediction]

    def request(self, row: Row) -> Row:
        """Return the row at its real size. Its id follows its text, so only the same request is reused."""
        tokens = self.count(row.input)
        length = math.ceil((tokens + reply_tokens(row)) / _STEP) * _STEP
        digest = hashlib.sha256(json.dumps([self.system, row.meta, row.input]).encode()).hexdigest()
        name = f"{row.id}-{digest[:16]}"
        return replace(
            row, id=name, context_id=name, input_tokens=tokens, length=length, reserve=length - tokens
        )


def no_reply(prediction: Prediction | None) -> str | None:
    """Return the reason why there is nothing to judge, or `None` if there is a reply."""
    if prediction is None:
        return "not sent: --max-cost was reached"
    if has_answer(prediction):
        return None
    if prediction.status == "output_truncated":
        return "the reply limit was used up before any answer"
    if prediction.status == "input_truncated":
        return "the server cut the prompt"
    return f"{prediction.status}: {prediction.error or 'no reply'}"


class Costs:
    """The dollars that each request cost, over all its attempts."""

    def __init__(self, session: Session | None) -> None:
        self._attempts: defaultdict[str, list[float | None]] = defaultdict(list)
        for attempt in read_attempts(session.folder) if session else []:
            if session and session.model.price and attempt.prompt_tokens is not None:
                self._attempts[attempt.id].append(cost_of(attempt, session.model))
            elif attempt.latency is not None or attempt.status not in NO_REPLY:
                self._attempts[attempt.id].append(attempt.cost)

    def of(self, ids: Iterable[str]) -> float | None:
        """Return the cost of these requests, or `None` if any reply has no known cost."""
        costs = [cost for name in ids for cost in self._attempts[name]]
        return None if None in costs else math.fsum(filter(None, costs))


def _bare_row(prompt: str, max_tokens: int) -> Row:
    meta = json.dumps({"reply_tokens": max_tokens})
    spans = {"context_span": (0, len(prompt)), "question_span": (0, 0)}
    row = imported_row("own", 0, 0, prompt, 0, outputs=["(not scored)"], scorer="all", meta=meta, **spans)
    return replace(row, id="own", task_version=1)  # as one of ours, it is sent just as it is


class Attempt(NamedTuple):
    trial: Trial
    reading: Reading
    failure: str | None = None


@dataclass
class SystemUnderTest:
    """A system, with what it has handed over so far."""

    make: Factory
    tools: Tools
    budget: int
    secrets: Secrets
    attempts: list[Attempt] = field(default_factory=list)
    seconds: float = 0.0
    _requests: dict[str, Row] = field(default_factory=dict)
    _warned: bool = False

    def retrieve_all(self, context: Context) -> None:
        """Put each question to the system, which gets it and the text as plain strings and nothing else."""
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
        """Return the rows to send, if the reader is a model."""
        self._requests = {
            trial.row.id: self.tools.request(trial.prompt(reading.text))
            for trial, reading, failure in self.attempts
            if not failure
        }
        return list(self._requests.values())

    def result(self, replies: Mapping[str, Prediction] | None, costs: Costs) -> SystemResult:
        """Judge every trial by the model's `replies`, or with none by the solver's."""
        results = [self._judge(attempt, replies) for attempt in self.attempts]
        own_requests = self.tools.own_requests
        return SystemResult(
            name=self.tools.system,
            **totals(results),
            seconds=round(self.seconds, 2),
            own_tokens=sum(own_requests.values()),
            own_cost=costs.of(own_requests),
            cost=costs.of([*own_requests, *(row.id for row in self._requests.values())]),
            results=results,
        )

    def _judge(self, attempt: Attempt, replies: Mapping[str, Prediction] | None) -> TrialResult:
        trial, reading, failure = attempt
        result = trial.solved(reading)
        if replies is not None and not failure:
            prediction = replies.get(self._requests[trial.row.id].id)
            if not (failure := no_reply(prediction)) and prediction:
                reply = prediction.pred
                score = trial.judge(reading, reply, cut_off=prediction.status == "output_truncated")
                verdict: Verdict = "pass" if score.strict else "fail"
                return replace(result, verdict=verdict, reply=reply, reason=score.fault)
        return replace(result, verdict="unanswered", reply=None, reason=failure) if failure else result

    def _failure(self, error: Exception) -> str:
        """Describe a fault of the system, which costs it only these trials. A fault of the run is raised."""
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
