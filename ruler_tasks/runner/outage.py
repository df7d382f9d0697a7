"""Tell from requests and controls whether the server is up, and how long to wait if it is not."""

import logging

from ..models.failures import Failure, Kind
from ..models.model import Model
from ..util.lengths import format_duration
from .pacing import backoff

log = logging.getLogger(__name__)

# Seconds for a server that has never answered: with no connection, and with errors.
PATIENCE = 2.0
PATIENCE_WITH_ERRORS = 5.0
_FAILURES_IN_A_ROW = 3
_LONGEST_PAUSE = 10.0


class ServerHealth:
    """Follow a server's outages. Times are passed in, in seconds on any one clock."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self.last_good = float("-inf")
        """The latest request that succeeded was sent at this time."""
        self.in_doubt = False
        """It is true if only a control request may go."""
        self.failed_controls = 0
        self._failures = 0
        self._since: float | None = None

    def still_in_doubt(self, sent: float) -> bool:
        """Return whether a request sent at this time is too old to show that the trouble is over."""
        return self.in_doubt and self._since is not None and sent < self._since

    def succeeded(self, sent: float) -> None:
        if not self.still_in_doubt(sent):
            if self.failed_controls > 1 and self._model.answered:
                log.info("%s answers again", self._model.name)
            self.in_doubt, self.failed_controls, self._failures, self._since = False, 0, 0, None
            self._model.in_outage = False
        self._model.answered, self.last_good = True, max(self.last_good, sent)

    def failed(self, failure: Failure, now: float, *, costly: bool) -> None:
        """Note a failure. It is `costly` if it leaves a hold on a capped budget."""
        self._failures, self._since = self._failures + 1, self._since or now
        suspicious = self._model.answered and (costly or self._failures >= _FAILURES_IN_A_ROW)
        self.in_doubt = self.in_doubt or suspicious or failure.kind is Kind.UNREACHABLE

    def control_failed(self, failure: Failure, now: float) -> float | None:
        """Return the seconds until the next control, or `None` if it is time to give up."""
        self.in_doubt, self.failed_controls, self._since = True, self.failed_controls + 1, self._since or now
        self._model.in_outage = self.failed_controls > 1
        if self.failed_controls > 1 and now - self._since > self.patience(failure):
            self._model.in_outage = False
            return None
        if self.failed_controls == 2 and self._model.answered:
            wait = format_duration(self.patience(failure))
            log.warning("warning: waiting up to %s (--wait) for %s: %s", wait, self._model.name, failure)
        return max(min(backoff(min(self.failed_controls, 10), None), _LONGEST_PAUSE), failure.wait or 0)

    def patience(self, failure: Failure) -> float:
        if self._model.answered:
            return self._model.options.wait
        return PATIENCE if failure.kind is Kind.UNREACHABLE else PATIENCE_WITH_ERRORS
