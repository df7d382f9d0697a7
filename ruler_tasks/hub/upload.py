"""Upload a repository's files: only those that differ, and in one commit where the Hub allows it."""

import hashlib
import json
import logging
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi, errors, get_token
from huggingface_hub.hf_api import RepoFile

from ..formats.hub import LOG_IN, fetch, hub_errors, status_of
from ..formats.manifest import NAME
from ..formats.repo_files import CARD, INDEX, RECORD, SCORER, ExportedFile, ExportRecord, read_record
from ..util.errors import InputError
from ..util.files import file_sha256
from ..util.textfiles import read_text
from ..util.version import VERSION
from .contents import say_what_is_replaced
from .repository import ATTRIBUTES, kept_name, with_attributes

log = logging.getLogger(__name__)

# The Hub gives a commit 60 seconds, and advises at most 100 files in one. Files that it does not take as
# large ones travel inside the commit, for which the client holds them in memory about five times over.
COMMIT_FILES = 100
COMMIT_BYTES = 40_000_000
_AT_ONCE = 8


@dataclass(frozen=True, slots=True)
class Target:
    """The repository and the branch to publish to."""

    repo: str
    revision: str | None
    private: bool

    @property
    def where(self) -> dict[str, Any]:
        """Return the keywords by which the Hub's client names this repository."""
        return {"repo_id": self.repo, "repo_type": "dataset"}


def check_access(target: Target) -> None:
    """Refuse now a token that would otherwise fail after minutes of verifying. Nothing is created."""
    if not get_token():
        raise InputError(f"no Hugging Face token was found: make a write token, then {LOG_IN}")
    api = HfApi()
    with hub_errors(target.repo, writing=True):
        try:
            account = api.whoami()
        except errors.HfHubHTTPError as error:
            if status_of(error) == 401:
                raise
            account = {}  # this call has a strict rate limit, and the upload will tell anyway
        role = account.get("auth", {}).get("accessToken", {}).get("role")
        if role == "read":
            raise InputError(f"your Hugging Face token may only read: make a write token, then {LOG_IN}")
        owners = [str(owner.get("name")) for owner in (account, *account.get("orgs", []))]
        # A fine-grained token may reach organisations that are not listed.
        if role == "write" and target.repo.partition("/")[0].lower() not in map(str.lower, owners):
            raise InputError(
                f"your token may not write to {target.repo}: publish under {' or '.join(owners)}"
            )
        with suppress(errors.RepositoryNotFoundError):
            _check_private(api, target)


def _check_private(api: HfApi, target: Target) -> None:
    # The client ignores `private` for a repository that exists.
    if target.private and not api.repo_info(**target.where).private:
        raise InputError(
            f"{target.repo} exists and is public: make it private in its settings, choose another name, "
            "or drop --private"
        )


def upload(target: Target, paths: Mapping[str, Path]) -> tuple[str, str]:
    """Upload the files, and return the address of the published revision and its commit."""
    api = HfApi()
    with hub_errors(target.repo, writing=True):
        url = str(api.create_repo(**target.where, private=target.private or None, exist_ok=True))
        _check_private(api, target)
        if target.revision not in (None, "main"):
            api.create_branch(**target.where, branch=str(target.revision), exist_ok=True)
            url += "/tree/" + str(target.revision).replace("/", "%2F")
        return url, _Branch(api, target).publish(paths)


class _Branch:
    def __init__(self, api: HfApi, target: Target) -> None:
        self._api, self._target = api, target
        self._head = str(api.repo_info(**target.where, revision=target.revision).sha)
        tree = api.list_repo_tree(**target.where, revision=self._head, recursive=True)
        self._remote = {entry.path: entry for entry in tree if isinstance(entry, RepoFile)}

    def publish(self, paths: Mapping[str, Path]) -> str:
        record = read_record(paths[RECORD]) or ExportRecord()
        earlier = (RECORD in self._remote and read_record(self._fetch(RECORD))) or ExportRecord()
        stale = sorted(earlier.files.keys() & self._remote.keys() - paths.keys())
        changed = [name for name, path in paths.items() if not self._is_unchanged(name, path, record)]
        kept = self._keep_others_work(changed, earlier)
        say_what_is_replaced(earlier, {name: file.sha256 for name, file in record.files.items()}, self._fetch)
        self._track_large_files()
        # What describes the data goes last, so that it never names a file that is not there yet.
        last = (*(name for name in paths if name.rpartition("/")[2] == NAME), INDEX, SCORER, CARD, RECORD)
        additions = self._send_large_files({name: paths[name] for name in changed if name not in last})
        ending = [*kept, *(CommitOperationAdd(name, paths[name]) for name in last if name in changed)]
        *first, final = _batches([*additions, *map(CommitOperationDelete, stale)])
        if first:
            # If the commits stop half-way, the next publish must still know every file as ours.
            names = dict.fromkeys([*earlier.files, *record.files], ExportedFile())
            interim = json.dumps(asdict(ExportRecord(files=names))).encode()
            first[0].append(CommitOperationAdd(RECORD, interim))
            if RECORD not in changed:
                ending.append(CommitOperationAdd(RECORD, paths[RECORD]))
        for number, batch in enumerate(first, 1):
            self._commit(batch, f"Publish with ruler-tasks {VERSION}, part {number} of {len(first) + 1}")
        if final or ending:
            self._commit([*final, *ending], f"Publish with ruler-tasks {VERSION}")
        log.info(
            "files sent: %d, unchanged: %d, removed: %d", len(changed), len(paths) - len(changed), len(stale)
        )
        return self._head

    def _fetch(self, name: str) -> Path:
        return fetch(self._target.repo, name, self._head)

    def _is_unchanged(self, name: str, path: Path, record: ExportRecord) -> bool:
        remote = self._remote.get(name)
        if not remote or remote.size != path.stat().st_size:
            return False
        if remote.lfs:
            return name in record.files and bool(remote.lfs.sha256 == record.files[name].sha256)
        blob = b"blob %d\0" % remote.size + path.read_bytes()
        return bool(remote.blob_id == hashlib.sha1(blob, usedforsecurity=False).hexdigest())

    def _keep_others_work(self, changed: list[str], earlier: ExportRecord) -> list[CommitOperationAdd]:
        """Refuse to replace a file that no publish wrote. An edited card or scorer gets another name."""
        there, kept = [name for name in changed if name in self._remote], []
        if others := [name for name in there if name not in (*earlier.files, CARD, SCORER, RECORD)]:
            raise InputError(f"{self._target.repo} holds other work ({others[0]}): give another --repo")
        for name in (name for name in there if name in (CARD, SCORER)):
            path = self._fetch(name)
            if name not in earlier.files or earlier.files[name].sha256 not in (None, file_sha256(path)):
                kept.append(CommitOperationAdd(kept_name(path), path.read_bytes()))
                log.warning("warning: %s was written by hand, and is kept as %s", name, kept_name(path))
        return kept

    def _track_large_files(self) -> None:
        """Commit the rules for large files first, since the Hub sorts files by the rules that it has."""
        rules = read_text(self._fetch(ATTRIBUTES)) if ATTRIBUTES in self._remote else ""
        if (wanted := with_attributes(rules)) != rules:
            self._commit([CommitOperationAdd(ATTRIBUTES, wanted.encode())], "Store data as large files")

    def _send_large_files(self, paths: Mapping[str, Path]) -> list[CommitOperationAdd]:
        """Send large files ahead of the commit. The Hub keeps them, so another attempt skips them."""
        additions = [CommitOperationAdd(name, path) for name, path in paths.items()]
        for start in range(0, len(additions), _AT_ONCE):
            self._api.preupload_lfs_files(
                **self._target.where,
                additions=additions[start : start + _AT_ONCE],
                revision=self._target.revision,
            )
        return additions

    def _commit(self, operations: list[Any], message: str) -> None:
        self._head = self._api.create_commit(
            **self._target.where,
            operations=operations,
            commit_message=message,
            revision=self._target.revision,
            parent_commit=self._head,
        ).oid


def _batches(operations: list[Any]) -> Iterator[list[Any]]:
    """Split operations into commits that the Hub accepts. There is at least one, which may be empty."""
    batch: list[Any] = []
    size = 0
    for operation in operations:
        # The client empties `path_or_fileobj` of each file that it has sent ahead.
        inside = operation.upload_info.size if getattr(operation, "path_or_fileobj", None) else 0
        if batch and (len(batch) >= COMMIT_FILES or size + inside > COMMIT_BYTES):
            yield batch
            batch, size = [], 0
        batch.append(operation)
        size += inside
    yield batch
