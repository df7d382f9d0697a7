"""`publish`: verify a dataset, then write it as a Hub repository to a folder or to the Hub."""

import logging
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

from ..data.verify import WORTH_WORKERS, verify
from ..data.workers import choose_workers
from ..formats.dataset import dataset_of, whole_folders
from ..formats.hub_client import parse_repo
from ..formats.manifest import NAME, Manifest, read_manifest
from ..generators.registry import get_task
from ..scorers.meta import read_meta
from ..util.errors import InputError, WorkError
from ..util.files import StrPath, file_sha256, is_remote, locked
from .card import Terms, question_credits
from .repository import earlier_export, write_repository

log = logging.getLogger(__name__)

_MOST_WORKERS = 4  # by default: each holds a tokenizer, and together they must stay under 1 GB


@dataclass(frozen=True, slots=True)
class Publication:
    location: str
    """The folder, or the repository's web address."""
    rows: int
    configs: list[str]
    splits: list[str]
    commit: str | None = None

    def __str__(self) -> str:
        configs = f"{len(self.configs)} config{'s' * (len(self.configs) > 1)}"
        commit = f" (commit {self.commit})" if self.commit else ""
        splits = ", ".join(self.splits)
        return f"{self.location}: {self.rows:,} verified rows in {configs}, splits {splits}{commit}"


def publish(
    data: StrPath,
    *,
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

    Calling it again sends only what differs, and removes the files of an earlier publish that are no longer
    part of the dataset. `revision` is a branch, made if need be. `license` is one of the Hub's identifiers,
    and `credit` a sentence for the card. Rows made from your own text need `include_own_text`.
    """
    if (repo is None) == (export is None):
        raise InputError("say where the dataset goes: either --repo USER/NAME or --export DIR")
    if repo is None and (private or revision is not None):
        raise InputError("--private and --revision are about a repository: give --repo, or drop them")
    address = None if repo is None else parse_repo(repo, revision)
    source = whole_folders(data)[0]
    manifest = read_manifest(source)
    _check_dataset(source, manifest)
    if not include_own_text:
        _refuse_own_text(manifest, uploading=repo is not None)
    terms = _terms(source, manifest, license, credit)

    if address:
        from .upload import Target, check_access, upload

        target = Target(*address, private)
        check_access(target)
        with _staging(target.repo) as folder:
            paths = _write(source, manifest, folder, terms, workers, copy=is_remote(source))
            location, commit = upload(target, paths)
    else:
        folder = _export_folder(source, export or "")
        _write(source, manifest, folder, terms, workers, copy=True)
        location, commit = str(folder), None
    return Publication(
        location,
        sum(file.rows for file in manifest.files),
        list(dict.fromkeys(file.task for file in manifest.files)),
        list(dict.fromkeys(str(file.length) for file in manifest.files)),
        commit,
    )


def _write(
    source: Path, manifest: Manifest, folder: Path, terms: Terms, workers: int | None, *, copy: bool
) -> dict[str, Path]:
    earlier = earlier_export(folder, manifest)
    # A recount takes far longer than the rest, and the files' hashes are checked again in any case.
    if earlier.verified != file_sha256(source / NAME):
        tokens = sum(file.rows * file.length for file in manifest.files)
        usual = min(_MOST_WORKERS, choose_workers(None, tokens > WORTH_WORKERS))
        result = verify(source, workers=usual if workers is None else workers)
        if not result.ok:
            more = f" (and {len(result.problems) - 1} more)" if result.problems[1:] else ""
            raise WorkError(
                f"nothing was published, as {source} fails verification: {result.problems[0]}{more}; "
                "generate it again"
            )
    try:
        return write_repository(source, manifest, folder, earlier, terms, copy=copy)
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


def _refuse_own_text(manifest: Manifest, *, uploading: bool) -> None:
    own = {"haystack": "haystack"} | ({"qa_source": "questions"} if uploading else {})
    for name in [name for name in own if name in manifest.sources]:
        raise InputError(
            f"these rows hold your own {own[name]} ({manifest.settings.get(name)}): if you may share that "
            "text, add --include-own-text, with its --license and --credit"
        )


def _terms(source: Path, manifest: Manifest, license: str | None, credit: str | None) -> Terms:
    if license is not None and not re.fullmatch(r"[a-z0-9][a-z0-9.+_-]{0,60}", license := license.lower()):
        raise InputError("--license takes one of the Hub's identifiers, such as mit or cc-by-sa-4.0")
    questions = _question_sources(source, manifest)
    own = [str(manifest.settings.get(name)) for name in ("haystack", "qa_source") if name in manifest.sources]
    if own and license is None:
        log.warning("warning: the rows hold text of %s, so the licence is unknown: give --license", own[0])
    if question_credits(questions) and license not in (None, "cc-by-sa-4.0"):
        log.warning("warning: the QA rows are CC BY-SA 4.0 whatever --license says, and the card says so")
    for name in manifest.sources:
        if PureWindowsPath(path := str(manifest.settings.get(name))).root:
            log.warning("warning: the manifest and the card show the path %s", path)
    usual = "unknown" if own else "cc-by-sa-4.0" if question_credits(questions) else "mit"
    return Terms(license=license or usual, credit=credit, questions=questions)


def _question_sources(source: Path, manifest: Manifest) -> list[str]:
    """The rows of one file have one source. A row that cannot be read is left for `verify` to report."""
    sources = []
    for cell in dataset_of(source, manifest).cells:
        try:
            if get_task(cell.task).needs_questions:
                sources.append(read_meta(next(cell.read()).meta).source)
        except (ValueError, TypeError, LookupError, StopIteration):
            continue
    return list(dict.fromkeys(filter(None, sources)))


def _export_folder(source: Path, export: StrPath) -> Path:
    if not os.fspath(export) or re.match(r"hf:|\w+://", os.fspath(export)):
        raise InputError("--export takes a folder on this machine; --repo uploads to the Hub")
    folder = Path(export).expanduser()
    if not is_remote(source) and folder.resolve().is_relative_to(source.resolve()):
        raise InputError(f"{folder} is part of the dataset itself: export to a folder outside it")
    return folder


@contextmanager
def _staging(repo: str) -> Iterator[Path]:
    """A folder in the client's cache. It outlives a failure, so that the next attempt resumes."""
    from huggingface_hub import cached_assets_path

    home = cached_assets_path("ruler-tasks", "publish", repo)
    with locked(home / ".lock", repo):
        yield home / "files"
        shutil.rmtree(home / "files")
