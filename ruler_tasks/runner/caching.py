"""Mark a shared context for the provider's cache only where another request will read it."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace

from ..models.model import Request


def marked_where_read(requests: Iterable[Request], cached: set[str]) -> Iterator[Request]:
    """A context's rows follow each other within their task, so one row of look-ahead for each task tells."""
    ahead: deque[Request] = deque()
    source, written = iter(requests), set(cached)

    def next_of_task(request: Request) -> Request | None:
        row, place = request.row, 0
        while True:
            if place == len(ahead):
                if (following := next(source, None)) is None:
                    return None
                ahead.append(following)
            if ahead[place].row.task == row.task or ahead[place].row.length != row.length or place > 256:
                return ahead[place]
            place += 1

    while request := ahead.popleft() if ahead else next(source, None):
        context = request.row.context_id
        if request.prompt.shared and context not in written:
            if (following := next_of_task(request)) and following.row.context_id == context:
                written.add(context)
            else:
                request = replace(request, prompt=replace(request.prompt, shared=0))
        yield request
