"""Ask a user's own questions on their bare documents and with none, since the verdict is relative to that."""

from collections.abc import Iterable
from contextlib import ExitStack, closing

from ..formats.runs import BARE_REPLIES, read_bare_replies
from ..generators.bare import bare_rows
from ..generators.row import Row
from .recorder import Recorder
from .session import Session


def ask_bare(session: Session, rows: Iterable[Row]) -> None:
    """Send the short forms of these rows' questions, under the run's cap. Those with a reply are not sent."""
    if not session.header.dataset.get("qa_source"):
        return
    short = {own.id: own for row in rows for own in bare_rows(row)}
    if not short:
        return
    model, earlier = session.model, read_bare_replies(session.folder)
    with ExitStack() as stack:
        stack.callback(model.change, batch=model.options.batch)
        model.change(batch=False)  # a batch could take a day
        recorder = stack.enter_context(closing(Recorder(session.folder / BARE_REPLIES, earlier)))
        session.send_aside(list(short.values()), recorder)
