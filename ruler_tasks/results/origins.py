"""Tell from a reply's own marks that it is not the named model's fresh answer to its prompt.

The marks are the model that it names and the id of its response. `runner/controls.py` finds, by experiment,
the faults that leave no mark.
"""

import re
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from ..formats.litellm_table import model_key
from ..formats.runs import Prediction
from ..scorers.reply_score import score_reply
from .cells import has_answer

_RIGHT = 0.9
_VOTES = 5  # first replies: more would let a fallback that lasts outvote the model
_RANDOM_ID = re.compile(r"[A-Za-z0-9]{16}|[0-9a-f]{8}-[0-9a-f]{4}-")


class Fault(NamedTuple):
    cause: str
    cure: str

    def __str__(self) -> str:
        return f"{self.cause}: {self.cure}"


STORED = Fault(
    "a gateway gave a stored reply, or one that was meant for another request",
    "turn off its cache of replies, or go to the server directly",
)
OTHER_MODEL = Fault(
    "another model answered", "turn off the gateway's fallbacks, or name the model that answers with --model"
)
UNCHECKED = Fault(
    "the run ended on wrong replies that no control followed, so the server may have broken",
    "the same command sends them again",
)


class Origins:
    """What a server's replies have shown of where they come from."""

    def __init__(self, model: str, replies: Iterable[Prediction] = ()) -> None:
        self._asked = model_key(model)
        self._names: dict[str | None, tuple[int, Counter[str]]] = {}
        """By endpoint, the shortest length that was answered, and the models that answered there."""
        self._first: dict[tuple[object, ...], Prediction] = {}
        """By a response's id, time and text, the request that it was really for."""
        self._ids: set[str] = set()
        for reply in replies:
            self.learn(reply)

    def learn(self, reply: Prediction) -> None:
        if reply.served_model:
            # An alias is known by who answers its shortest prompts, since a fallback takes the long ones.
            length = 0 if model_key(reply.served_model) == self._asked else reply.length
            if reply.endpoint not in self._names or length < self._names[reply.endpoint][0]:
                self._names[reply.endpoint] = length, Counter()
            shortest, names = self._names[reply.endpoint]
            names[model_key(reply.served_model)] += length == shortest and names.total() < _VOTES
        self.remember(reply)

    def remember(self, reply: Prediction) -> None:
        """Note a response that must not come again, such as one of the baseline's."""
        if reply.response_id:
            self._ids.add(reply.response_id)
            first = self._first.setdefault(_response(reply), reply)
            # A copy can overtake its original, which alone is right.
            if first.id != reply.id and is_right(reply) and is_right(first) is False:
                self._first[_response(reply)] = reply

    def known_from(self, endpoint: str | None) -> int:
        """Return the length whose replies gave the model's name, or 0 if it is the name that we asked for."""
        return self._names[endpoint][0] if endpoint in self._names else 0

    def fault_of(self, reply: Prediction) -> Fault | None:
        """Return why a reply that has been learned is not the model's own, if it is not."""
        served = reply.served_model
        if served and model_key(served) != self._names[reply.endpoint][1].most_common(1)[0][0]:
            return OTHER_MODEL._replace(cause=f"{OTHER_MODEL.cause} ({served[:100]})")
        # Some servers give every response one id.
        if reply.response_id and (len(self._ids) > 1 or _RANDOM_ID.search(reply.response_id)):
            first = self._first[_response(reply)]
            if (first.id, first.time, first.latency) != (reply.id, reply.time, reply.latency):
                return STORED
        return None

    def strays(self, replies: Iterable[Prediction]) -> dict[str, Fault]:
        """Return, by id, the replies that passed for the model's own before later ones showed otherwise."""
        faults = ((p.id, self.fault_of(p)) for p in replies if p.status != "error")
        return {name: fault for name, fault in faults if fault}


def is_right(p: Prediction) -> bool | None:
    """Return whether a reply is right by its most lenient rule, or `None` if it is not scored."""
    if not has_answer(p):
        return None
    scored = score_reply(p.pred, p.outputs, scorer=p.scorer, distractors=p.distractors, meta=p.meta)
    return max(scored.recall, scored.graded or 0) >= _RIGHT


def is_unguessable(outputs: list[str], scorer: str) -> bool:
    """Return whether an answer is a long number or a list, which no model knows without reading its row."""
    text = "".join(outputs)
    return scorer != "any" and (sum(map(str.isdigit, text)) > 6 or (len(outputs) > 2 and len(text) > 14))


def _response(reply: Prediction) -> tuple[object, ...]:
    # Ollama draws its ids from a thousand, so an id alone shows nothing.
    return reply.response_id, reply.created, reply.pred
