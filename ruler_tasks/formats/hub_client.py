"""Names of Hub repositories, and the client's errors as one line each."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from ..util.errors import InputError, WorkError

_REPO = re.compile(r"\w[\w.-]{0,95}/\w[\w.-]{0,95}", re.ASCII)
_REVISION = re.compile(r"\w[\w./+-]{0,199}", re.ASCII)
_SECRET = re.compile(r"\bhf_\w{8,}|(?<=\?)\S+")  # a token, or the signature in an upload address

LOG_IN = "run `hf auth login` or set HF_TOKEN"


def parse_repo(text: str, revision: str | None = None) -> tuple[str, str | None]:
    """`USER/NAME` and the revision, from that, `hf:USER/NAME@REVISION` or the repository's web address."""
    name = re.sub(r"^(hf:|https://huggingface\.co/datasets/)", "", text.strip())
    repo, at, own = name.rstrip("/").partition("@")
    if not _REPO.fullmatch(repo) or re.search(r"\.\.|--|[.-](/|$)|\.git$", repo):
        raise InputError(f"{_hidden(text)[:120]!r} is not a Hub repository: write it like USER/NAME")
    if at and revision not in (None, own):
        raise InputError(f"{repo} is given two revisions: drop one")
    revision = own if at else revision
    if revision is not None and (not _REVISION.fullmatch(revision) or ".." in revision):
        raise InputError(f"{revision[:60]!r} is not a revision: give a branch, tag or commit, such as v2")
    return repo, revision


@contextmanager
def hub_errors(repo: str, *, writing: bool) -> Iterator[None]:
    try:
        yield
    except (InputError, WorkError):
        raise
    except Exception as error:  # the client raises its HTTP library's errors as well as its own
        raise _explained(error, repo, writing) from error


def status_of(error: BaseException) -> int | None:
    """The client often wraps the error that has the response."""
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
    text = _SECRET.sub("[hidden]", text.replace(token, "[hidden]") if token else text)
    return "".join(filter(str.isprintable, " ".join(text.split())))
