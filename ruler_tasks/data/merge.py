"""Join the shards of a dataset into the bytes that one machine would have written."""

import hashlib
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

from ..formats.dataset import Dataset, dataset_of
from ..formats.dataset_folder import differs, earlier_work, writing
from ..formats.manifest import NAME, TOKENIZER, DataFile, Manifest, read_manifest
from ..util.errors import InputError
from ..util.files import StrPath, as_path, atomic_write, write_json


def merge_datasets(shards: Sequence[StrPath], out: StrPath) -> Dataset:
    folder, parts = as_path(out), _in_order([as_path(shard) for shard in shards])
    first_folder, first = parts[0]
    plan = replace(first, shard=None, files=[])
    earlier_work(folder, plan)
    with writing(folder, plan):
        files = [
            _join(folder, task, length, parts)
            for task in first.settings["tasks"]
            for length in first.settings["lengths"]
        ]
        if "tokenizer" in first.sources:
            with atomic_write(folder / TOKENIZER) as copy:
                copy.write((first_folder / TOKENIZER).read_bytes())
        manifest = replace(plan, files=files)
        write_json(folder / NAME, asdict(manifest))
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
    pieces = [
        (shard, f)
        for shard, manifest in parts
        for f in manifest.files
        if (f.task, f.length) == (task, length)
    ]
    if not pieces:
        raise InputError(f"no shard lists {task} at {length}: generate the shards again")
    whole = hashlib.sha256()
    with atomic_write(folder / pieces[0][1].path, sync=False) as joined:
        for shard, file in pieces:
            digest = hashlib.sha256()
            if (shard / file.path).is_file():
                with (shard / file.path).open("rb") as source:
                    while block := source.read(1 << 20):
                        digest.update(block)
                        whole.update(block)
                        joined.write(block)
            if digest.hexdigest() != file.sha256:
                raise InputError(f"{shard / file.path} is missing, changed or cut: generate that shard again")
    return replace(pieces[0][1], rows=sum(file.rows for _, file in pieces), sha256=whole.hexdigest())
