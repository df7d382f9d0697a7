"""Join the shards of a dataset into the bytes that one machine would have written."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path

from ..formats.dataset import Dataset, dataset_of
from ..formats.manifest import TOKENIZER, DataFile, Manifest, differs, earlier_work, read_manifest, writing
from ..util.errors import InputError
from ..util.files import StrPath, as_path, atomic_write


def merge_datasets(shards: Sequence[StrPath], out: StrPath) -> Dataset:
    folder, parts = as_path(out), _in_order([as_path(shard) for shard in shards])
    first_folder, first = parts[0]
    manifest = replace(first, shard=None, files=[])
    earlier_work(folder, manifest)
    with writing(folder, manifest, first_folder / TOKENIZER if "tokenizer" in first.sources else None):
        for task, length in product(first.settings["tasks"], first.settings["lengths"]):
            manifest.files.append(_join(folder, task, length, parts))
    return dataset_of(folder, manifest)


def _in_order(folders: list[Path]) -> list[tuple[Path, Manifest]]:
    shards: dict[int, tuple[Path, Manifest]] = {}
    first = read_manifest(folders[0])
    for folder in folders:
        manifest = read_manifest(folder)
        if not manifest.shard or not first.shard:
            raise InputError(f"{folder} is not a shard: merge only folders written with --shard")
        difference = differs(manifest, first)
        if manifest.shard[1] != first.shard[1] or manifest.package_version != first.package_version:
            difference = "number of shards or package version"
        if difference:
            raise InputError(f"{folder} is a foreign shard, with another {difference}: leave it out")
        if manifest.shard[0] in shards:
            raise InputError(f"shard {manifest.shard[0]} is given twice, once as {folder}: leave one out")
        shards[manifest.shard[0]] = folder, manifest
    count = first.shard[1] if first.shard else 0
    if missing := [
        f"{number}/{count}" for number in range(min(count, len(shards) + 10)) if number not in shards
    ]:
        raise InputError(f"missing shard {', '.join(missing)}: generate it, and merge again")
    return [shards[number] for number in range(count)]


def _join(folder: Path, task: str, length: int, parts: list[tuple[Path, Manifest]]) -> DataFile:
    pieces = [(shard, f) for shard, m in parts for f in m.files if (f.task, f.length) == (task, length)]
    if not pieces:
        raise InputError(f"no shard lists {task} at {length}: generate the shards again")
    whole = hashlib.sha256()
    with atomic_write(folder / pieces[0][1].path, sync=False) as joined:
        for shard, file in pieces:
            if not file.is_whole(shard):
                raise InputError(f"{shard / file.path} is missing, changed or cut: generate that shard again")
            with (shard / file.path).open("rb") as source:
                while block := source.read(1 << 20):
                    whole.update(block)
                    joined.write(block)
    return replace(pieces[0][1], rows=sum(file.rows for _, file in pieces), sha256=whole.hexdigest())
