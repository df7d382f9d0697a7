"""Which replies the provider finished. An unknown ending counts only if it is the server's usual one."""

from collections import Counter
from collections.abc import Iterable

from ..formats.runs import Prediction
from ..models.failures import Failure, Kind
from ..models.model import Model, Reply
from ..models.quirks import ending_kind

_NORMAL = "stop"


class Endings:
    """Of one endpoint. Until it is known how that ends its replies, any unknown word is let through."""

    def __init__(self, model: Model) -> None:
        self._model, self._endpoint = model, model.endpoint
        self._usual: str | None = None

    def learn(self, prediction: Prediction) -> None:
        if prediction.endpoint == self._endpoint and ending_kind(prediction.ending) == _NORMAL:
            self._usual = _NORMAL

    def failure(self, reply: Reply, thought: bool) -> Failure | None:
        """If the provider did not finish this reply."""
        kind, usage = ending_kind(reply.ending), reply.usage
        if not self._model.remote or kind == "filter":
            return None
        wrote = thought or reply.text.strip() or (usage.completion if usage else kind == "length")
        if not wrote and kind != "failure":
            return Failure(Kind.REJECTED, "the server sent status 200 with no output at all", billed=True)
        if self._is_finished(reply.ending):
            return None
        return Failure(
            Kind.UNFINISHED, self._model.secrets.hide_in_error(ended_by(reply.ending)), billed=True
        )

    def _is_finished(self, word: str | None) -> bool:
        kind = ending_kind(word)
        return kind != "failure" if kind else self._usual in (None, word or "")

    def let_through_in_error(self, predictions: Iterable[Prediction]) -> list[Prediction]:
        """Those that were taken for finished before the usual ending was known."""
        unknown = [
            p
            for p in predictions
            if p.endpoint == self._endpoint and p.status != "error" and p.ending is not None
            if ending_kind(p.ending) is None
        ]
        words = Counter(p.ending for p in unknown)
        if self._usual is None and len(words) > 1:
            self._usual = words.most_common(1)[0][0]
        return [p for p in unknown if not self._is_finished(p.ending)]


def ended_by(word: str | None) -> str:
    return (
        f"the provider did not finish the reply: it ended with {repr(word) if word else 'no finish reason'}"
    )
