"""`benchmark.json`: a repository that holds one dataset for each tokenizer, each in a folder of its own."""

import re
from dataclasses import dataclass
from pathlib import Path

from ..util.errors import InputError
from ..util.files import parse_record, read_json, refuse_newer

FORMAT = 1
INDEX = "benchmark.json"
FOLDER = r"\w[\w-]*"


class WhichDatasetError(InputError):
    pass


@dataclass(frozen=True, slots=True)
class Member:
    folder: str
    tokenizer: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Index:
    format_version: int = FORMAT
    datasets: list[Member]


def read_members(root: Path) -> list[Member]:
    """Empty if this is not such a repository."""
    if not (path := root / INDEX).is_file():
        return []
    refuse_newer(data := read_json(path), FORMAT, path)
    members = parse_record(Index, data, str(path)).datasets
    if not members or not all(re.fullmatch(FOLDER, member.folder) for member in members):
        raise InputError(f"{path} does not list the folders beside it: publish the datasets again")
    return members


def choose_member(members: list[Member], tokenizer: str | None) -> Member:
    """By its tokenizer or its folder. A served model's name, such as `openai/ORG/NAME`, ends in the first."""
    wanted = f"/{tokenizer}".lower()
    for name in ("tokenizer", "folder"):
        found = [m for m in members if tokenizer and wanted.endswith(f"/{getattr(m, name)}".lower())]
        if len(found) == 1:
            return found[0]
    names = " or ".join(m.folder if m.tokenizer.endswith(".json") else m.tokenizer for m in members)
    lacking = f", but none for {tokenizer[:80]}" if tokenizer else ""
    raise WhichDatasetError(
        f"this repository has a dataset for each tokenizer{lacking}: give --tokenizer {names}"
    )
