"""The datasets of one repository: one at its root, or several in folders named after their tokenizers."""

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
from ..util.files import file_sha256, read_json
from ..util.lengths import format_length
from ..util.text import printable

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Included:
    source: Path
    manifest: Manifest
    folder: str = ""

    @property
    def settings(self) -> dict[str, object]:
        return without_local_paths(self.manifest.settings)

    def path(self, name: str) -> str:
        return f"{self.folder}/{name}" if self.folder else name

    def config(self, task: str) -> str:
        return f"{self.folder}-{task}" if self.folder else task

    def manifest_bytes(self) -> bytes:
        if self.settings == self.manifest.settings:
            return (self.source / NAME).read_bytes()
        return json.dumps(asdict(replace(self.manifest, settings=self.settings)), indent=2).encode() + b"\n"


def arrange(sources: Sequence[Path]) -> list[Included]:
    datasets = [Included(source, read_manifest(source)) for source in sources]
    if len(datasets) == 1:
        return datasets
    if len({one.settings.get("split") for one in datasets}) > 1:
        raise InputError("a repository holds test sets or training sets, not both: publish them apart")
    by_tokenizer: dict[str, Included] = {}
    for one in datasets:
        name = str(one.settings.get("tokenizer"))
        identity = one.manifest.sources.get("tokenizer", name)
        if identity in by_tokenizer:
            raise InputError(
                f"{by_tokenizer[identity].source} and {one.source} both have the tokenizer {name}: a "
                "repository holds one dataset for each, so generate them as one"
            )
        short = one.source.absolute().name if name == TOKENIZER else name.removesuffix(".json").split("/")[-1]
        folder = re.sub(r"^-|[^\w-]", "_", short, flags=re.ASCII)
        taken = {other.folder.lower() for other in by_tokenizer.values()}
        by_tokenizer[identity] = replace(
            one, folder=folder + f"_{len(taken) + 1}" * (folder.lower() in taken)
        )
    return list(by_tokenizer.values())


def fingerprint(datasets: Sequence[Included]) -> str:
    """Of the manifests, which hold the hashes of all else."""
    digests = [file_sha256(one.source / NAME) for one in datasets]
    return hashlib.sha256("".join(digests).encode()).hexdigest() if digests[1:] else digests[0]


def say_what_is_replaced(
    earlier: ExportRecord, new: dict[str, str | None], fetch: Callable[[str], Path]
) -> None:
    """`new` has the SHA-256 of each manifest that is being published, by its path."""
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
