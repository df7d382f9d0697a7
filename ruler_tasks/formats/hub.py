"""Download from the Hugging Face Hub through its client's cache, and word the client's errors in one line."""

import logging
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from ..util.errors import InputError, WorkError
from ..util.files import StrPath, file_sha256
from .manifest import NAME, DataFile, read_manifest
from .repo_files import INDEX, RECORD, dataset_names

log = logging.getLogger(__name__)

_REPO = re.compile(r"\w[\w.-]{0,95}/\w[\w.-]{0,95}", re.ASCII)
_REVISION = re.compile(r"\w[\w./+-]{0,199}", re.ASCII)
_SECRET = re.compile(r"\bhf_\w{8,}|(?<=\?)\S+")  # a token, or the signature in an upload address

LOG_IN = "run `hf auth login` or set HF_TOKEN"


def parse_repo(text: str, revision: str | None = None) -> tuple[str, str | None]:
    """Return `USER/NAME` and the revision, given that name, `hf:USER/NAME@REVISION` or a web address."""
    name = re.sub(r"^(hf:|https://huggingface\.co/datasets/)", "", text.strip())
    repo, at, named = name.rstrip("/").partition("@")
    if not _REPO.fullmatch(repo) or re.search(r"\.\.|--|[.-](/|$)|\.git$", repo):
        raise InputError(f"{_hidden(text)[:120]!r} is not a Hub repository: write it like USER/NAME")
    if at and revision not in (None, named):
        raise InputError(f"{repo} is given two revisions: drop one")
    revision = named if at else revision
    if revision is not None and (not _REVISION.fullmatch(revision) or ".." in revision):
        raise InputError(f"{revision[:60]!r} is not a revision: give a branch, tag or commit, such as v2")
    return repo, revision


@contextmanager
def hub_errors(repo: str, *, writing: bool) -> Iterator[None]:
    """Turn any error of the Hub's client into one of ours, which names the cause and the fix."""
    try:
        yield
    except (InputError, WorkError):
        raise
    except Exception as error:  # the client raises its HTTP library's errors as well as its own
        raise _explained(error, repo, writing) from error


def status_of(error: BaseException) -> int | None:
    """Return the HTTP status behind an error. The client often wraps the error that has the response."""
    statuses = (getattr(getattr(cause, "response", None), "status_code", None) for cause in _causes(error))
    return next(filter(None, statuses), None)


def _explained(error: Exception, repo: str, writing: bool) -> Exception:
    from huggingface_hub import errors, get_token

    causes, status = list(_causes(error)), status_of(error)
    said = next(filter(None, (getattr(cause, "server_message", None) for cause in causes)), None)
    detail = _hidden(said or f"{type(causes[-1]).__name__}: {causes[-1]}", get_token())[:200]
    if isinstance(error, errors.RevisionNotFoundError):
        return InputError(f"{repo} has no such revision on the Hub: check the branch, tag or commit")
    if writing and status == 401:
        return InputError(f"the Hub does not accept your token: make a write token, then {LOG_IN}")
    if writing and status in (403, 404):
        return InputError(f"your token may not write to {repo} ({detail}): use a write token of its owner")
    if status in (401, 403, 404):
        return InputError(
            f"the Hub has no dataset {repo} that you may read: check the name; if it is private, {LOG_IN}"
        )
    if status == 412:
        return WorkError(f"{repo} was changed by someone else meanwhile: the same command continues")
    work = "upload to" if writing else "download"
    answer = f"status {status}, " if status else ""
    return WorkError(f"cannot {work} {repo} ({answer}{detail}): the same command continues")


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__


def _hidden(text: str, token: str | None = None) -> str:
    """Return a text on one line, without any token or signature in it."""
    text = _SECRET.sub("[hidden]", text.replace(token, "[hidden]") if token else text)
    return "".join(filter(str.isprintable, " ".join(text.split())))


class NoSuchFileError(InputError):
    pass


@dataclass(frozen=True, slots=True)
class Snapshot:
    """One commit of a repository, so that a publish in the middle of a run changes nothing."""

    repo: str
    folder: Path
    """The commit's folder in the client's cache, which is named after its hash."""
    under: str = ""
    """The dataset's own folder, in a repository of several."""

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
        """Fetch every file of the dataset, and return its folder. `verify` reports any that is missing."""
        folder = self.fetch(NAME).parent
        for name in (RECORD, *dataset_names(read_manifest(folder))):
            with suppress(NoSuchFileError):
                self.fetch(name)
        return folder


def on_hub(data: StrPath) -> bool:
    name = os.fspath(data)
    return name.startswith(("hf:", "https://huggingface.co/datasets/")) and not name.startswith("hf://")


def open_snapshot(location: str) -> Snapshot | None:
    """Fetch a repository's manifest or its index of datasets. Return `None` if it has neither."""
    repo, revision = parse_repo(location)
    for name in (NAME, INDEX):
        with suppress(NoSuchFileError):
            return Snapshot(repo, fetch(repo, name, revision).parent)
    return None


def fetch_matching(location: str, wanted: Callable[[str], bool]) -> tuple[Snapshot, list[Path]]:
    """Fetch those files of anyone's repository whose paths are wanted."""
    from huggingface_hub import HfApi

    repo, revision = parse_repo(location)
    with hub_errors(repo, writing=False):
        names = sorted(filter(wanted, HfApi().list_repo_files(repo, repo_type="dataset", revision=revision)))
    folder, paths = fetch_some(repo, names, revision or "main")
    if not paths:
        raise InputError(f"{repo} has no {NAME}, and no such files of RULER's: check the name and --lengths")
    return Snapshot(repo, folder), paths


def fetch_some(repo: str, names: Sequence[str], revision: str) -> tuple[Path, list[Path]]:
    """Fetch the named files that one commit has, and return its folder with their paths."""
    folder, paths = Path(), []
    for name in names:
        try:
            paths.append(fetch(repo, name, folder.name or revision))
            folder = paths[-1].parents[name.count("/")]
        except NoSuchFileError:
            log.warning("warning: this revision of %s has no %s, so its rows are left out", repo, name)
    return folder, paths


def fetch(repo: str, name: str, revision: str | None) -> Path:
    """Download one file of a dataset repository unless it is cached, and return its path in the cache."""
    from huggingface_hub import errors, hf_hub_download

    with hub_errors(repo, writing=False):
        try:
            return Path(hf_hub_download(repo, name, repo_type="dataset", revision=revision))
        except errors.RemoteEntryNotFoundError:
            raise NoSuchFileError(
                f"{repo} has no {name}: give a repository that `ruler-tasks publish` wrote"
            ) from None
