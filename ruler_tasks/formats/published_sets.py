"""Read the benchmarks that model cards report: OpenAI's MRCR and GraphWalks, and DeepMind's MRCR v2.

Their rows have no exact length, so they are sorted into bins. Only the wanted rows are counted in full.
"""

import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from tqdm import tqdm

from ..generators.conversation import Message, check_turns, text_tokens, transcript
from ..generators.row import Row
from ..generators.tokenizer import load_tokenizer
from ..scorers.matching import NO_NODES
from ..util.errors import InputError, unknown_name
from ..util.lengths import format_length
from ..util.textfiles import csv_records, has_columns, parse_record
from .layout import BINS_TOKENIZER, Cell, HubSource, Layout, Part, guess_tokens, imported_row
from .records import open_parquet, parquet_records
from .score_tables import length_in

_GUESS_WITHIN = 1.4
_DEEPMIND_COLUMNS = [["queries"], ["answer"]]
_DEEPMIND_PREFIX = 12  # characters


@dataclass(frozen=True, slots=True, kw_only=True)
class Example:
    """One row of a published file."""

    task: str
    text: str
    question_at: int
    outputs: list[str]
    scorer: str
    reply_tokens: int
    meta: dict[str, str] = field(default_factory=dict)
    messages: list[Message] | None = None
    needles: int | None = None
    counted_too: str = ""
    """Text that counts towards the row's bin besides the prompt."""
    stated_tokens: int | None = None
    """The file's own count of the row, which then decides its bin."""

    def tokens(self) -> int:
        tokenizer = load_tokenizer(BINS_TOKENIZER)
        return text_tokens(self.messages, tokenizer) if self.messages else tokenizer.count(self.text)


Examples = Callable[[Path, Container[int] | None], Iterator[tuple[int, Example]]]
"""Takes a file and the places wanted, or `None` for all, and yields those rows with their places."""


class _Chosen(NamedTuple):
    path: Path
    place: int
    tokens: int
    digest: bytes


def _binned_cells(examples: Examples, first_bin: int, paths: Sequence[Path], part: Part) -> list[Cell]:
    """Sort the wanted rows into bins. Each ends at the power of two that names it; the first starts at 0."""
    chosen: dict[tuple[str, int], list[_Chosen]] = defaultdict(list)
    seen: set[bytes] = set()
    tasks: set[str] = set()
    lengths: set[int] = set()

    def bin_of(tokens: float) -> int:
        return max(first_bin, 1 << (round(tokens) - 1).bit_length())

    def has_room(task: str, length: int) -> bool:
        full = part.samples is not None and len(chosen.get((task, length), ())) >= part.samples
        return not full and (part.lengths is None or length in part.lengths)

    rows = ((path, *placed) for path in paths for placed in examples(path, None))
    for path, place, example in tqdm(rows, desc="counting", unit="row", delay=1, disable=None, leave=False):
        if not (example.text.strip() and all(example.outputs)):
            raise InputError(f"{path}, row {place} has no prompt or no answer: fetch the file again")
        tasks.add(task := example.task)
        if (part.tasks and task not in part.tasks) or (part.needles and example.needles not in part.needles):
            continue
        guess = example.stated_tokens or guess_tokens(example.text + example.counted_too)
        lengths.add(bin_of(guess))
        if not any(has_room(task, bin_of(guess * error)) for error in (1 / _GUESS_WITHIN, _GUESS_WITHIN)):
            continue
        tokens = example.tokens()
        length = bin_of(
            example.stated_tokens or tokens + load_tokenizer(BINS_TOKENIZER).count(example.counted_too)
        )
        digest = hashlib.sha256(json.dumps([example.text, example.outputs]).encode()).digest()
        if has_room(task, length) and digest not in seen:  # files may overlap
            seen.add(digest)
            chosen[task, length].append(_Chosen(path, place, tokens, digest))
    if not chosen:
        for name in set(part.tasks or ()) - tasks:
            raise unknown_name("task of this dataset,", name, sorted(tasks))
        choices = " or ".join(map(format_length, sorted(lengths)))
        fix = f"choose --lengths {choices}" if lengths else f"they hold {', '.join(sorted(tasks)) or 'none'}"
        raise InputError(f"these files have no such rows: {fix}")
    return [_cell(examples, task, length, in_bin) for (task, length), in_bin in sorted(chosen.items())]


def _cell(examples: Examples, task: str, length: int, chosen: list[_Chosen]) -> Cell:
    sizes = {f"{task}-{length}-{index}": row.tokens for index, row in enumerate(chosen)}
    digest = hashlib.sha256(b"".join(row.digest for row in chosen)).hexdigest()
    return Cell(task, length, len(chosen), digest, partial(_rows, examples, length, chosen), sizes)


def _rows(examples: Examples, length: int, chosen: list[_Chosen]) -> Iterator[Row]:
    for path in dict.fromkeys(row.path for row in chosen):
        indices = {row.place: index for index, row in enumerate(chosen) if row.path == path}
        for place, example in examples(path, indices):
            index = indices.pop(place)
            meta = {"reply_tokens": example.reply_tokens, **example.meta, "file": path.name, "place": place}
            yield imported_row(
                *(example.task, length, index, example.text, chosen[index].tokens),
                tokenizer=BINS_TOKENIZER,
                outputs=example.outputs,
                scorer=example.scorer,
                meta=json.dumps(meta),
                context_span=(0, example.question_at),
                question_span=(example.question_at, len(example.text)),
                messages=example.messages,
            )
            if not indices:
                break


def _room_to_copy(answer: str) -> int:
    """Return a reply limit that can hold the answer at two characters a token, twice what prose needs."""
    return max(1024, len(answer) // 2)


@dataclass(frozen=True, slots=True)
class _MrcrRecord:
    prompt: str
    answer: str
    random_string_to_prepend: str
    n_needles: int

    def example(self, where: str) -> Example:
        try:
            check_turns(messages := json.loads(self.prompt))
        except (ValueError, RecursionError) as error:
            raise InputError(f"{where}: prompt is not a JSON list of turns; fetch it again") from error
        text = transcript(messages)
        return Example(
            task=f"openai_mrcr_{self.n_needles}needle",
            text=text,
            question_at=len(text) - len(messages[-1]["content"]),
            outputs=[self.answer],
            scorer="mrcr",
            reply_tokens=_room_to_copy(self.answer),
            meta={"prefix": self.random_string_to_prepend},
            messages=messages,
            needles=self.n_needles,
            counted_too=self.answer,
        )


@dataclass(frozen=True, slots=True)
class _GraphRecord:
    prompt: str
    answer_nodes: list[str]
    problem_type: str

    def example(self, _where: str) -> Example:
        return Example(
            task=f"openai_graphwalks_{self.problem_type}",
            text=self.prompt,
            question_at=self.prompt.find("\n", self.prompt.rfind(" -> ")) + 1 or len(self.prompt),
            outputs=self.answer_nodes or [NO_NODES],
            scorer="graphwalks",
            # The prompt lets a model search aloud, which names each node more than once.
            reply_tokens=4096 + 16 * len(self.answer_nodes),
        )


def _openai(
    kind: type[_MrcrRecord | _GraphRecord], path: Path, places: Container[int] | None
) -> Iterator[tuple[int, Example]]:
    for place, record in parquet_records(path, places):
        yield place, parse_record(kind, record, where := f"{path}, row {place}").example(where)


@dataclass(frozen=True, slots=True)
class _DeepMindRecord:
    queries: str
    answer: str
    context_len: int


def _deepmind_mrcr(path: Path, places: Container[int] | None) -> Iterator[tuple[int, Example]]:
    needles = _needles_named(path.name)
    for place, (line, cells) in enumerate(csv_records(path, [*_DEEPMIND_COLUMNS, ["context_len"]])):
        if places is None or place in places:
            # A spreadsheet may have grouped the digits, so 5.000 means 5,000.
            stated = cells.get("context_len", "")
            fields = {**cells, "context_len": length_in(stated) or stated}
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


def _has_column(column: str, path: Path) -> bool:
    with open_parquet(path) as file:
        return column in file.schema_arrow.names


def _files(suffix: str, belongs: Callable[[Path], bool], root: Path) -> list[Path]:
    """Return the file itself, or the files that belong to a set in a folder and one level down."""
    paths = [root] if root.is_file() else sorted([*root.glob("[!.]*"), *root.glob("[!.]*/[!.]*")])
    return [path for path in paths if path.suffix.lower() == suffix and path.is_file() and belongs(path)]


def _needles_named(name: str) -> int | None:
    match = re.search(r"(\d{1,4})needle", name)
    return int(match[1]) if match else None


def _mrcr_needs(name: str, part: Part) -> bool:
    """Judge a file by a name like `8needle_0.parquet` or `mrcr_v2p1_8needle_in_(4096,8192)_...csv`."""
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
        read=partial(_binned_cells, partial(_openai, _MrcrRecord), 8192),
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
        read=partial(_binned_cells, partial(_openai, _GraphRecord), 4096),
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
        find=partial(_files, ".csv", partial(has_columns, needed=_DEEPMIND_COLUMNS)),
        read=partial(_binned_cells, _deepmind_mrcr, 8192),
        needs=_mrcr_needs,
        published=True,
        by_needles=True,
    ),
]
