"""Check a dataset, or the receipts of memory experiments."""

from ..data.verify import Verification
from ..data.verify import verify as verify_dataset
from ..formats.manifest import NAME as MANIFEST
from ..util.files import StrPath, as_path, is_remote


def verify(
    data: StrPath, *, workers: int | None = None, scheduler: str | None = None, tokenizer: str | None = None
) -> Verification:
    """Check a dataset's hashes, and every row's length and answer. Of several, all or that of `tokenizer`.

    Given a receipt of `evaluate_memory` or its folder, make the contexts again and judge every trial afresh.
    """
    from ..memory.receipt import receipts_in

    path = as_path(data)
    if not is_remote(path) and not (path / MANIFEST).exists() and (receipts := receipts_in(path)):
        from ..memory.verify import verify_receipts

        return verify_receipts(receipts)
    return verify_dataset(data, workers=workers, scheduler=scheduler, tokenizer=tokenizer)
