"""Which replies the provider finished. An unknown ending counts only if it is the server's usual one."""

from collections import Counter
from collections.abc import Iterable

from ..formats.runs import Prediction
from ..models.quirks import ending_kind

_NORMAL = "stop"


class Endings:
    """Of one endpoint. Until it is known how that ends its replies, any unknown word is let through."""

    def __init__(self, endpoint: str | None) -> None:
        self._endpoint = endpoint
        self._usual: str | None = None

    def learn(self, prediction: Prediction) -> None:
        if prediction.endpoint == self._endpoint and ending_kind(prediction.ending) == _NORMAL:
            self._usual = _NORMAL

    def is_finished(self, word: str | None) -> bool:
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
        return [p for p in unknown if not self.is_finished(p.ending)]
