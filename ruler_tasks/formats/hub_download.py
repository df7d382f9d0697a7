"""Read a published dataset from the Hub, through the client's cache."""

import logging
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ..util.errors import InputError
from ..util.files import StrPath, file_sha256
from .benchmark import INDEX
from .export_record import RECORD, parquet_name
from .hub_client import hub_errors, parse_repo
from .manifest import NAME, TOKENIZER, DataFile, read_manifest

log = logging.getLogger(__name__)


class NoSuchFileError(InputError):
    pass


@dataclass(frozen=True, slots=True)
class Snapshot:
    """One commit of a repository, so that a publish in the middle of a run changes nothing."""

    repo: str
    folder: Path
    """In the client's cache, where it is named after the commit."""
    under: str = ""
    """The dataset's folder, in a repository of several."""

    @property
    def dataset(self) -> Path:
        return self.folder / self.under

    def fetch(self, name: str) -> Path:
        return fetch(self.repo, f"{self.under}/{name}".lstrip("/"), self.folder.name)

    def __str__(self) -> str:
        return f"hf:{self.repo}@{self.folder.name}"

    def fetch_checked(self, file: DataFile) -> Path:
        path = self.fetch(file.path)
        if file_sha256(path) != file.sha256:
            raise InputError(
                f"{file.path} of {self.repo} is not the file that its manifest lists: "
                f"publish the dataset again, or if the download is damaged remove {path.resolve()}"
            )
        return path

    def fetch_all(self) -> Path:
        """What is missing is left for `verify` to report."""
        manifest = read_manifest(self.fetch(NAME).parent)
        names = [name for file in manifest.files for name in (file.path, parquet_name(file))]
        for name in (RECORD, *[TOKENIZER] * ("tokenizer" in manifest.sources), *names):
            with suppress(NoSuchFileError):
                self.fetch(name)
        return self.dataset


def on_hub(data: StrPath) -> bool:
    name = os.fspath(data)
    return name.startswith(("hf:", "https://huggingface.co/datasets/")) and not name.startswith("hf://")


def open_snapshot(location: str) -> Snapshot | None:
    """With its manifest or its index of datasets fetched. `None` if `publish` did not write it."""
    repo, revision = parse_repo(location)
    for name in (NAME, INDEX):
        with suppress(NoSuchFileError):
            return Snapshot(repo, fetch(repo, name, revision).parent)
    return None


def fetch_matching(location: str, wanted: Callable[[str], bool]) -> tuple[Snapshot, list[Path]]:
    """The files of anyone's repository whose paths are wanted."""
    from huggingface_hub import HfApi

    repo, revision = parse_repo(location)
    with hub_errors(repo, writing=False):
        names = sorted(filter(wanted, HfApi().list_repo_files(repo, repo_type="dataset", revision=revision)))
    folder, paths = fetch_some(repo, names, revision or "main")
    if not paths:
        raise InputError(f"{repo} has no {NAME}, and no such files of RULER's: check the name and --lengths")
    return Snapshot(repo, folder), paths


def fetch_some(repo: str, names: Sequence[str], revision: str) -> tuple[Path, list[Path]]:
    """The folder of one commit, and those of the files that it has."""
    folder, paths = Path(), []
    for name in names:
        try:
            paths.append(fetch(repo, name, folder.name or revision))
            folder = paths[-1].parents[name.count("/")]
        except NoSuchFileError:
            log.warning("warning: this revision of %s has no %s, so its rows are left out", repo, name)
    return folder, paths


def fetch(repo: str, name: str, revision: str | None) -> Path:
    from huggingface_hub import errors, hf_hub_download

    with hub_errors(repo, writing=False):
        try:
            return Path(hf_hub_download(repo, name, repo_type="dataset", revision=revision))
        except errors.RemoteEntryNotFoundError:
            raise NoSuchFileError(
                f"{repo} has no {name}: give a repository that `ruler-tasks publish` wrote"
            ) from None
