"""Define `run`, which sends a dataset as it is, and its dry run."""

from typing import Any

from ..formats.dataset import Dataset
from ..formats.run_folder import StoredRun, read_stored
from ..formats.runs import Run
from ..models.choosing import ModelLike
from ..models.model import Model
from ..options.table import RunOptions
from ..runner.estimates import CostEstimate, price_dataset, refuse_over_default_cap
from ..runner.running import open_part, send_dataset, warn_of_dataset
from ..runner.session import open_session, spent_in
from ..runner.summary import log_summary
from ..util.files import StrPath, local_path
from ..util.logs import progress_bar


def run(
    data: StrPath | Dataset, model: ModelLike, out: StrPath, options: RunOptions | None = None, **fields: Any
) -> Run:
    """Send a dataset to a model, and write each reply to `out` as it arrives. Calling again resumes.

    `model` is a litellm name, `local/NAME`, or a function from prompt to reply. Fields of `RunOptions` may be
    given by keyword, as may those of `open_dataset`, which choose a part. Rows that failed have the status
    `error`, and `header.stopped` says if the cap ended the run. What no retry can mend, such as a bad key,
    raises `WorkError`.
    """
    dataset, loaded = open_part(data, model, options, fields)
    if loaded.has_default_cap:
        stored = _stored(out, loaded)
        refuse_over_default_cap(
            price_dataset(dataset, loaded, stored).total.expected, spent_in(stored, loaded)
        )
    with open_session(out, loaded, dataset=dataset.settings) as session:
        warn_of_dataset(loaded, dataset)
        with progress_bar() as bar:
            send_dataset(session, dataset, bar)
        log_summary(session)
        return session.run


def estimate(
    data: StrPath | Dataset,
    model: ModelLike,
    out: StrPath | None = None,
    options: RunOptions | None = None,
    **fields: Any,
) -> CostEstimate:
    """Return what `run` with the same arguments would send and cost, less the rows finished in `out`."""
    dataset, loaded = open_part(data, model, options, fields)
    warn_of_dataset(loaded, dataset)
    return price_dataset(dataset, loaded, _stored(out, loaded))


def _stored(out: StrPath | None, model: Model) -> StoredRun:
    return read_stored(None if out is None or model.options.fresh else local_path(out))
