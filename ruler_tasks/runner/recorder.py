"""Keep a run's journal of predictions, and which of its rows are finished."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from ..formats.journal import Journal, write_lines
from ..formats.runs import Prediction
from ..generators.row import Row
from ..generators.solving import check_scorer
from ..util.errors import InputError
from ..util.files import read_jsonl

_FIELDS = [entry.name for entry in fields(Prediction)]
_RARE = ("ceiling", "limit", "logprobs", "response_id", "created")  # left out of the lines that have none


class Recorder:
    def __init__(
        self, path: Path, attempts: Sequence[Prediction] = (), *, retry_refused: bool = False
    ) -> None:
        """Open the journal. `attempts` are the lines that it already has."""
        self.predictions = {attempt.id: attempt for attempt in attempts}
        """It has the last line for each id."""
        refused = {name for name, last in self.predictions.items() if last.status == "too_long"}
        self.to_try_again = refused if retry_refused else set()
        """These rows were refused, and the server may have a larger window by now."""
        self._path, self._journal = path, Journal(path)

    def close(self) -> None:
        self._journal.close()

    def write(self, prediction: Prediction) -> None:
        line = {name: getattr(prediction, name) for name in _FIELDS}
        self._journal.append({name: v for name, v in line.items() if v is not None or name not in _RARE})
        self.to_try_again.discard(prediction.id)
        self.predictions[prediction.id] = prediction

    def restate(self, changes: Mapping[str, Mapping[str, Any]]) -> None:
        """Change fields of these rows' last lines in place, since a further line would be a further bill."""
        if not changes:
            return
        lines = [line for _, line in read_jsonl(self._path, skip_torn_end=True)]
        last = {line["id"]: line for line in lines}
        for name, changed in changes.items():
            last[name].update(changed)
            self.predictions[name] = replace(self.predictions[name], **changed)
        self._journal.close()
        write_lines(self._path, lines)
        self._journal = Journal(self._path)

    def is_final(self, prediction: Prediction) -> bool:
        """Return whether its row is not to be sent again."""
        return prediction.status != "error" and prediction.id not in self.to_try_again

    def is_finished(self, row: Row) -> bool:
        known = self.predictions.get(row.id)
        if known and (known.task, known.length, known.outputs) != (row.task, row.length, row.outputs):
            raise InputError(
                f"{self._path.parent} holds a reply to another row named {row.id}: use a new --out"
            )
        return known is not None and self.is_final(known)

    def to_send(self, rows: Iterable[Row]) -> Iterator[Row]:
        for row in rows:
            check_scorer(row)
            if not self.is_finished(row):
                yield row
