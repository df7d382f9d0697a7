"""Log lines beside progress bars, and beside those of other models that run at once."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

from tqdm.contrib.logging import logging_redirect_tqdm

_speaker: ContextVar[str | None] = ContextVar("speaker", default=None)


@contextmanager
def speaking_of(label: str) -> Iterator[None]:
    """Log lines from this thread start with the label."""
    for logger in _loggers():
        logger.addFilter(_with_label)
    token = _speaker.set(label)
    try:
        yield
    finally:
        _speaker.reset(token)


def logs_above_bars() -> AbstractContextManager[None]:
    """So that log lines do not tear a progress bar."""
    return logging_redirect_tqdm([logging.getLogger("ruler_tasks")])


def _loggers() -> Iterable[logging.Logger]:
    names = list(logging.root.manager.loggerDict)
    return (logging.getLogger(name) for name in names if name.startswith("ruler_tasks."))


def _with_label(record: logging.LogRecord) -> bool:
    if label := _speaker.get():
        record.msg, record.args = f"{label}: {record.getMessage()}", ()
    return True
