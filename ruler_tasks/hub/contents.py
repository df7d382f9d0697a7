"""Arrange the datasets of a repository: one at its root, or a folder for each tokenizer."""

import hashlib
import json
import logging
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from ..formats.manifest import NAME, TOKENIZER, Manifest, read_manifest, without_local_paths
from ..formats.repo_files import ExportRecord
from ..util.errors import InputError
from ..util.files import atomic_write, file_sha256, read_json, write_json
from ..util.lengths import format_length
from ..util.text import printable

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class RepoDataset:
    """A dataset at `source` that goes in a repository's `folder`, or at its root if that is empty."""

    source: Path
    manifest: Manifest
    folder: str = ""

    @property
    def settings(self) -> dict[str, object]:
        """Return the settings as they are published, without any path of this machine."""
        return without_local_paths(self.manifest.settings)

    def path(self, name: str) -> str:
        """Return the path in the repository of one of the dataset's files."""
        return f"{self.folder}/{name}" if self.folder else name

    def config(self, task: str) -> str:
        """Return the name by which `datasets` loads one of its tasks."""
        return f"{self.folder}-{task}" if self.folder else task

    def manifest_bytes(self) -> bytes:
        if self.settings == self.manifest.settings:
            return (self.source / NAME).read_bytes()
        return json.dumps(asdict(replace(self.manifest, settings=self.settings)), indent=2).encode() + b"\n"


def arrange(sources: Sequence[Path]) -> list[RepoDataset]:
    """Read the datasets, and give each a folder if there are several."""
    datasets = [RepoDataset(source, read_manifest(source)) for source in sources]
    if len(datasets) == 1:
        return datasets
    if len({dataset.settings.get("split") for dataset in datasets}) > 1:
        raise InputError("a repository holds test sets or training sets, not both: publish them apart")
    by_tokenizer: dict[str, RepoDataset] = {}
    for dataset in datasets:
        name = str(dataset.settings.get("tokenizer"))
        identity = dataset.manifest.sources.get("tokenizer", name)
        if identity in by_tokenizer:
            raise InputError(
                f"{by_tokenizer[identity].source} and {dataset.source} both have the tokenizer {name}: a "
                "repository holds one dataset for each, so generate them as one"
            )
        short = (
            dataset.source.absolute().name if name == TOKENIZER else name.removesuffix(".json").split("/")[-1]
        )
        folder = re.sub(r"^-|[^\w-]", "_", short, flags=re.ASCII)
        if folder.lower() in {other.folder.lower() for other in by_tokenizer.values()}:
            folder += f"_{len(by_tokenizer) + 1}"
        by_tokenizer[identity] = replace(dataset, folder=folder)
    return list(by_tokenizer.values())


def without_paths(dataset: RepoDataset, scratch: Path) -> Path:
    """Return the dataset's folder or, if its rows name a tokenizer by its path, a copy in which they do not.

    The copy is what `generate --tokenizer tokenizer.json` writes.
    """
    manifest, source = dataset.manifest, dataset.source
    if "tokenizer" not in manifest.sources:
        return source
    refuse_changed(source / TOKENIZER, manifest.sources["tokenizer"])
    folder, files = scratch / f"tokenizer-{manifest.sources['tokenizer'][:8]}", []
    was, now = (
        f'"tokenizer": {json.dumps(name)}'.encode() for name in (manifest.settings["tokenizer"], TOKENIZER)
    )
    for file in manifest.files:
        refuse_changed(source / file.path, file.sha256)
        with (source / file.path).open("rb") as lines, atomic_write(folder / file.path, sync=False) as copy:
            copy.writelines(line.replace(was, now, 1) for line in lines)
        files.append(replace(file, sha256=file_sha256(folder / file.path)))
    (folder / TOKENIZER).write_bytes((source / TOKENIZER).read_bytes())
    settings = manifest.settings | {"tokenizer": TOKENIZER}
    write_json(folder / NAME, asdict(replace(manifest, settings=settings, files=files)))
    return folder


def refuse_changed(path: Path, digest: str) -> None:
    if not path.is_file() or file_sha256(path) != digest:
        raise InputError(f"{path} was changed after it was made: generate the dataset again")


def fingerprint(datasets: Sequence[RepoDataset]) -> str:
    """Return a hash of the manifests, which hold the hashes of everything else."""
    digests = [file_sha256(dataset.source / NAME) for dataset in datasets]
    return hashlib.sha256("".join(digests).encode()).hexdigest() if digests[1:] else digests[0]


def say_what_is_replaced(
    earlier: ExportRecord, new: dict[str, str | None], fetch: Callable[[str], Path]
) -> None:
    """Warn of each published dataset that will be replaced. `new` has the new files' SHA-256, by path."""
    for name, written in earlier.files.items():
        if name.rpartition("/")[2] == NAME and written.sha256 not in (None, new.get(name)):
            what = name
            with suppress(InputError, LookupError, TypeError):  # a damaged one is replaced all the same
                old = read_json(fetch(name))["settings"]
                what = (
                    f"{', '.join(old['tasks'])} at {', '.join(map(format_length, old['lengths']))} "
                    f"({old['tokenizer']}, seed {old['seed']}, {old['samples']} samples)"
                )
            log.warning(
                "warning: this replaces the dataset that was published there: %s. To keep one for each "
                "tokenizer, give them all to one `publish`",
                printable(what),
            )
