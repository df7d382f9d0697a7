"""Check a dataset, a run, or the receipts of memory experiments."""

from typing import TYPE_CHECKING

from ..data.verify import Verification
from ..data.verify import verify as verify_dataset
from ..formats.dataset import open_dataset
from ..formats.manifest import NAME as MANIFEST
from ..formats.run_folder import runs_under
from ..formats.runs import HEADER
from ..util.errors import InputError
from ..util.files import StrPath, as_path, is_remote

if TYPE_CHECKING:
    from ..results.verifying import RunCheck


def verify(
    data: StrPath,
    *,
    workers: int | None = None,
    scheduler: str | None = None,
    tokenizer: str | None = None,
    dataset: StrPath | None = None,
) -> "Verification | RunCheck":
    """Check a dataset's hashes, and every row's length and answer. Of several, all or that of `tokenizer`.

    Given a run, make its rows again, or read them from `dataset`, and hold every stored reply's line to them.
    Given a receipt of `evaluate_memory` or its folder, make the contexts again and judge every trial afresh.
    """
    from ..memory.receipt import receipts_in

    path = as_path(data)
    local = not is_remote(path) and not (path / MANIFEST).exists()
    if local and (path / HEADER).is_file():
        from ..results.verifying import verify_run

        return verify_run(path, None if dataset is None else open_dataset(dataset, tokenizer=tokenizer))
    if dataset is not None:
        raise InputError(
            f"--data is for checking a run, and {path} has no {HEADER}: give the folder of a run"
        )
    if local and (receipts := receipts_in(path)):
        from ..memory.verify import verify_receipts

        return verify_receipts(receipts)
    if local and (runs := runs_under(path)):
        raise InputError(f"{path} holds several runs: verify each of {', '.join(map(str, runs))}")
    return verify_dataset(data, workers=workers, scheduler=scheduler, tokenizer=tokenizer)
