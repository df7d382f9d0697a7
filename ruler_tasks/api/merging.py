"""Join shards, of a dataset or of a run."""

from collections.abc import Sequence

from ..data.merge import merge_datasets
from ..formats.dataset import Dataset
from ..formats.runs import HEADER, Run
from ..util.errors import InputError
from ..util.files import StrPath, as_path


def merge(shards: Sequence[StrPath], out: StrPath) -> Dataset | Run:
    """Join the shards in `out`. A missing, repeated or foreign shard is refused."""
    if isinstance(shards, str) or not shards:
        raise InputError("give a list with the folder of every shard")
    if not (as_path(shards[0]) / HEADER).is_file():
        return merge_datasets(shards, out)
    from ..runner.merge import merge_runs

    return merge_runs(shards, out)
