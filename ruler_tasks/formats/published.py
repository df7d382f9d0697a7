"""The benchmarks that model cards report: OpenAI's MRCR and GraphWalks, and DeepMind's MRCR v2."""

import json
import re
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from ..generators.conversation import check_turns, transcript
from ..generators.textfiles import read_csv
from ..scorers.matching import NO_NODES
from ..util.errors import InputError
from ..util.files import parse_record
from .binning import Example, binned
from .layout import HubSource, Layout, Part
from .parquet_files import open_parquet, parquet_records
from .score_tables import length_in

T = TypeVar("T")

_DEEPMIND_PREFIX = 12  # characters


@dataclass(frozen=True, slots=True)
class _MrcrRecord:
    prompt: str
    answer: str
    random_string_to_prepend: str
    n_needles: int


@dataclass(frozen=True, slots=True)
class _GraphRecord:
    prompt: str
    answer_nodes: list[str]
    problem_type: str


@dataclass(frozen=True, slots=True)
class _DeepMindRecord:
    queries: str
    answer: str
    context_len: int


def _room_to_copy(answer: str) -> int:
    """At two characters a token, which is twice what prose needs."""
    return max(1024, len(answer) // 2)


def _openai_mrcr(path: Path, places: Container[int] | None) -> Iterator[tuple[int, Example]]:
    for place, record in _parquet_records(_MrcrRecord, path, places):
        try:
            check_turns(messages := json.loads(record.prompt))
        except (ValueError, RecursionError) as error:
            raise InputError(
                f"{path}, row {place}: prompt is not a JSON list of turns; fetch it again"
            ) from error
        text = transcript(messages)
        example = Example(
            task=f"openai_mrcr_{record.n_needles}needle",
            text=text,
            question_at=len(text) - len(messages[-1]["content"]),
            outputs=[record.answer],
            scorer="mrcr",
            reply_tokens=_room_to_copy(record.answer),
            meta={"prefix": record.random_string_to_prepend},
            messages=messages,
            needles=record.n_needles,
            counted_too=record.answer,
        )
        yield place, example


def _openai_graphwalks(path: Path, places: Container[int] | None) -> Iterator[tuple[int, Example]]:
    for place, record in _parquet_records(_GraphRecord, path, places):
        last_edge = record.prompt.rfind(" -> ")
        example = Example(
            task=f"openai_graphwalks_{record.problem_type}",
            text=record.prompt,
            question_at=record.prompt.find("\n", last_edge) + 1 or len(record.prompt),
            outputs=record.answer_nodes or [NO_NODES],
            scorer="graphwalks",
            # The prompt lets a model search aloud, which names each node more than once.
            reply_tokens=4096 + 16 * len(record.answer_nodes),
        )
        yield place, example


def _deepmind_mrcr(path: Path, places: Container[int] | None) -> Iterator[tuple[int, Example]]:
    rows = (row for row in read_csv(path, _is_deepminds, strict=True) if any(row[1]))
    header, needles = [name.strip().lower() for name in next(rows)[1]], _needles_named(path.name)
    for place, (line, cells) in enumerate(rows):
        if places is None or place in places:
            fields: dict[str, object] = dict(zip(header, cells, strict=False))
            # A spreadsheet may have grouped the digits, and 5.000 is then no 5.
            fields["context_len"] = length_in(str(fields.get("context_len"))) or fields.get("context_len")
            record = parse_record(_DeepMindRecord, fields, f"{path}, line {line}")
            if len(record.answer.strip()) <= _DEEPMIND_PREFIX or not 0 < record.context_len < 2**31:
                raise InputError(f"{path}, line {line} has no answer or no context_len: fetch the file again")
            example = Example(
                task=f"deepmind_mrcr_{needles}needle" if needles else "deepmind_mrcr",
                text=record.queries,
                question_at=record.queries.rfind("\nUser: ") + 1 or len(record.queries),
                outputs=[record.answer],
                scorer="deepmind_mrcr",
                reply_tokens=_room_to_copy(record.answer),
                meta={"prefix": record.answer.strip()[:_DEEPMIND_PREFIX]},
                needles=needles,
                stated_tokens=record.context_len,
            )
            yield place, example


def _is_deepminds(header: list[str]) -> bool:
    return {"queries", "answer"} <= {name.strip().lower() for name in header}


def _parquet_records(kind: type[T], path: Path, places: Container[int] | None) -> Iterator[tuple[int, T]]:
    for place, record in parquet_records(path, places):
        yield place, parse_record(kind, record, f"{path}, row {place}")


def _has_column(column: str, path: Path) -> bool:
    with open_parquet(path) as file:
        return column in file.schema_arrow.names


def _has_deepminds_header(path: Path) -> bool:
    with suppress(InputError):  # any other CSV is not ours to judge
        return any(read_csv(path, _is_deepminds))
    return False


def _files(suffix: str, belongs: Callable[[Path], bool], root: Path) -> list[Path]:
    """The file itself, or those in the folder and one level down."""
    paths = [root] if root.is_file() else sorted([*root.glob("[!.]*"), *root.glob("[!.]*/[!.]*")])
    return [path for path in paths if path.suffix.lower() == suffix and path.is_file() and belongs(path)]


def _needles_named(name: str) -> int | None:
    match = re.search(r"(\d{1,4})needle", name)
    return int(match[1]) if match else None


def _mrcr_needs(name: str, part: Part) -> bool:
    """Files are named like `8needle_0.parquet`, or `mrcr_v2p1_8needle_in_(4096,8192)_...csv`."""
    wanted: Sequence[Any] = part.needles or [_needles_named(task) for task in part.tasks or ()]
    if wanted and None not in wanted and _needles_named(name) not in (None, *wanted):
        return False
    span = re.search(r"in_\((\d{1,9}),(\d{1,9})\)", name)
    return not (span and part.lengths) or any(int(span[1]) <= n <= int(span[2]) for n in part.lengths)


def _graphwalks_needs(name: str, part: Part) -> bool:
    if part.lengths and "128k_and_shorter" in name:
        return min(part.lengths) <= 128 * 1024
    return not (part.lengths and "256k_to_1mil" in name) or max(part.lengths) > 128 * 1024


LAYOUTS = [
    Layout(
        source="OpenAI's MRCR",
        find=partial(_files, ".parquet", partial(_has_column, "random_string_to_prepend")),
        read=partial(binned, _openai_mrcr, 8192),
        needs=_mrcr_needs,
        hub=HubSource(
            "openai/mrcr",
            "f4c69fae7cf81f7ca26b9fee34b392a50f6b8a1d",
            [f"{n}needle/{n}needle_{half}.parquet" for n in (2, 4, 8) for half in (0, 1)],
        ),
        published=True,
        by_needles=True,
    ),
    Layout(
        source="OpenAI's GraphWalks",
        find=partial(_files, ".parquet", partial(_has_column, "answer_nodes")),
        read=partial(binned, _openai_graphwalks, 4096),
        needs=_graphwalks_needs,
        hub=HubSource(
            "openai/graphwalks",
            "be6cc6ecf9b4d495b07d1ff53d2a16598e90fed7",
            ["graphwalks_128k_and_shorter.parquet", "graphwalks_256k_to_1mil.parquet"],
        ),
        published=True,
    ),
    Layout(
        source="DeepMind's MRCR v2",
        find=partial(_files, ".csv", _has_deepminds_header),
        read=partial(binned, _deepmind_mrcr, 8192),
        needs=_mrcr_needs,
        published=True,
        by_needles=True,
    ),
]
