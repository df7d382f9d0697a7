"""Verify a dataset, then write it as a Hub repository to a folder or to the Hub."""

import logging
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from ..data.verify import WORTH_WORKERS, verify
from ..formats.dataset import whole_folders
from ..formats.hub import parse_repo
from ..formats.manifest import NAME, Manifest
from ..results.public import own_inputs, refuse_own_text
from ..util.errors import InputError, WorkError
from ..util.files import StrPath, is_remote, locked
from ..util.text import plural
from ..util.workers import choose_workers
from .card import Terms, checked_licence, terms_of
from .contents import RepoDataset, arrange, fingerprint, without_paths
from .repository import earlier_export, write_repository

log = logging.getLogger(__name__)

_VIEWER_SPLITS = 30
_MAX_WORKERS = 4  # by default: each holds a tokenizer, and together they must stay under 1 GB


@dataclass(frozen=True, slots=True)
class Publication:
    """Where a dataset went, and which configs and splits it has there."""

    location: str
    """The folder, or the repository's web address."""
    rows: int
    configs: list[str]
    splits: list[str]
    commit: str | None = None

    def __str__(self) -> str:
        configs = plural(len(self.configs), "config")
        commit = f" (commit {self.commit})" if self.commit else ""
        splits = ", ".join(self.splits)
        return f"{self.location}: {self.rows:,} verified rows in {configs}, splits {splits}{commit}"


def publish(
    data: StrPath | Sequence[StrPath],
    *more: StrPath,
    repo: str | None = None,
    export: StrPath | None = None,
    private: bool = False,
    revision: str | None = None,
    license: str | None = None,
    credit: str | None = None,
    include_own_text: bool = False,
    workers: int | None = None,
) -> Publication:
    """Verify a dataset, and upload it to the Hub as `repo` or write the same files to the folder `export`.

    Several datasets, one for each tokenizer, make one repository with a folder for each.

    Calling it again sends only what differs, and removes the files of an earlier publish that are no longer
    part of the dataset. `revision` is a branch, made if need be. `license` is one of the Hub's identifiers,
    and `credit` a sentence for the card. Rows made from your own text need `include_own_text`.
    """
    if (repo is None) == (export is None):
        raise InputError("say where the dataset goes: either --repo USER/NAME or --export DIR")
    if repo is None and (private or revision is not None):
        raise InputError("--private and --revision are about a repository: give --repo, or drop them")
    address = None if repo is None else parse_repo(repo, revision)
    license = None if license is None else checked_licence(license)
    given = [*([data] if isinstance(data, str | os.PathLike) else data), *more]
    if not (datasets := arrange([folder for source in given for folder in whole_folders(source)])):
        raise InputError("nothing to publish: give a dataset")
    for dataset in datasets:
        _check_dataset(dataset.source, dataset.manifest)
        refuse_own_text([] if include_own_text else own_inputs(dataset.manifest.settings), dataset.source)
    terms = terms_of(datasets, license, credit)

    with TemporaryDirectory() as scratch:
        folder = Path() if address else _export_folder(datasets, export or "")
        if not include_own_text:
            datasets = arrange([without_paths(dataset, Path(scratch)) for dataset in datasets])
        if address:
            from .upload import Target, check_access, upload

            target = Target(*address, private)
            check_access(target)
            with _staging(target.repo) as folder:
                any_remote = any(is_remote(dataset.source) for dataset in datasets)
                paths = _write(datasets, folder, terms, workers, copy=any_remote)
                location, commit = upload(target, paths)
        else:
            _write(datasets, folder, terms, workers, copy=True)
            location, commit = str(folder), None
    files = [(dataset, file) for dataset in datasets for file in dataset.manifest.files]
    return Publication(
        location,
        sum(file.rows for _, file in files),
        list(dict.fromkeys(dataset.config(file.task) for dataset, file in files)),
        list(dict.fromkeys(str(file.length) for _, file in files)),
        commit,
    )


def _verify(dataset: RepoDataset, workers: int | None) -> None:
    usual = min(_MAX_WORKERS, choose_workers(None, dataset.manifest.tokens > WORTH_WORKERS))
    result = verify(dataset.source, workers=usual if workers is None else workers)
    if not result.ok:
        more = f" (and {len(result.problems) - 1} more)" if result.problems[1:] else ""
        raise WorkError(
            f"nothing was published, as {dataset.source} fails verification: {result.problems[0]}{more}; "
            "generate it again"
        )


def _write(
    datasets: Sequence[RepoDataset], folder: Path, terms: Terms, workers: int | None, *, copy: bool
) -> dict[str, Path]:
    """Verify the datasets, unless an earlier attempt did, and write the repository's files."""
    earlier = earlier_export(folder, datasets)
    # A recount takes far longer than the rest, and the files' hashes are checked again in any case.
    if earlier.verified != fingerprint(datasets):
        for dataset in datasets:
            _verify(dataset, workers)
    try:
        return write_repository(datasets, folder, earlier, terms, copy=copy)
    except (PermissionError, NotADirectoryError, FileExistsError) as error:
        raise InputError(f"cannot write to {folder} ({error.strerror}): give another folder") from error
    except OSError as error:
        raise WorkError(f"cannot finish {folder} ({error}): the same command continues") from error


def _check_dataset(source: Path, manifest: Manifest) -> None:
    if manifest.shard:
        raise InputError(f"{source} is one shard: join them with `ruler-tasks merge`, and publish the whole")
    if not manifest.files:
        raise InputError(f"{source / NAME} lists no files: generate the dataset again")
    for file in manifest.files:
        if file.path != f"{file.task}/{file.length}.jsonl" or not re.fullmatch(r"\w+/\d+\.jsonl", file.path):
            raise InputError(f"{source / NAME} lists {file.path!r}, not TASK/LENGTH.jsonl: restore it")
    if (lengths := len({file.length for file in manifest.files})) > _VIEWER_SPLITS:
        log.warning(
            "warning: %s has %d lengths, and the Hub's viewer shows no config with over %d splits; "
            "`datasets` loads them all the same",
            *(source, lengths, _VIEWER_SPLITS),
        )


def _export_folder(datasets: Sequence[RepoDataset], export: StrPath) -> Path:
    if not os.fspath(export) or re.match(r"hf:|\w+://", os.fspath(export)):
        raise InputError("--export takes a folder on this machine; --repo uploads to the Hub")
    folder = Path(export).expanduser()
    sources = (dataset.source.resolve() for dataset in datasets if not is_remote(dataset.source))
    if any(map(folder.resolve().is_relative_to, sources)):
        raise InputError(f"{folder} is part of the dataset itself: export to a folder outside it")
    return folder


@contextmanager
def _staging(repo: str) -> Iterator[Path]:
    """Lend a folder in the client's cache. It outlives a failure, so that the next attempt resumes."""
    from huggingface_hub import cached_assets_path

    home = cached_assets_path("ruler-tasks", "publish", repo)
    with locked(home / ".lock", repo):
        yield home / "files"
        shutil.rmtree(home / "files")
