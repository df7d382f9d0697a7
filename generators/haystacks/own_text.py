"""A user's own text as the haystack: a file, a folder or a `datasets` source, in any language."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, repeat
from pathlib import Path

import numpy as np

from ..errors import InputError
from ..forms.settling import too_short
from ..pool import Filler, Pool, Style
from ..textfiles import open_text
from . import boundaries
from .haystack import SPARE_PIECES, Haystack, HaystackSpec

# Sources can be endless. No tokenizer packs more than this into a token, on average.
CHARS_A_TOKEN = 12

# `before` does not end like a sentence, so the packer counts every seam.
_ON_ITS_OWN_LINE = Style(lead="\n", before="f(x)")


def own_text(spec: HaystackSpec, source: str, repeated: bool, version: int) -> Haystack:
    text = read_source(source, spec.pool_tokens * CHARS_A_TOKEN)
    pieces = list((boundaries.sentences if version == 1 else boundaries.pieces)("\n\n" + text))
    style = _ON_ITS_OWN_LINE if version > 1 and boundaries.is_structured(text) else Style(lead=None)
    style, pool = replace(style, closers=spec.language.closers), pool_in_order(spec, pieces)
    total = int(pool.tokens.sum())
    searchable = "".join(pieces[: len(pool)]).lower()

    def fill(rng: np.random.Generator, room: int) -> Filler:
        if total < 1 or (room > total and not repeated):
            raise too_short(source, total, room)
        count = len(pool) * (room // total + 1) + SPARE_PIECES if repeated else len(pool)
        return Filler(pool, (np.arange(count) + rng.integers(len(pool))) % len(pool))

    return Haystack(fill, style, lambda value: value.lower() in searchable)


def pool_in_order(spec: HaystackSpec, pieces: Sequence[str]) -> Pool:
    """Count each piece after its real neighbour, since a user's text may end a piece in any way."""
    counts = map(spec.tokenizer.count_after, chain(pieces[-1:], pieces), pieces)
    pool = Pool(spec.enough(zip(pieces, counts, strict=True)), spec.tokenizer, checked=None)
    # Rows wrap round from the last piece to the first.
    pool.tokens[0] = spec.tokenizer.count_after(pieces[len(pool) - 1], pieces[0])
    return pool


def read_source(source: str, most_chars: int) -> str:
    """The source's documents, a blank line apart, up to `most_chars`."""
    kept, left = [], most_chars
    for _, text in documents(source, most_chars):
        kept.append(text[:left])
        left -= len(kept[-1])
        if left <= 0:
            break
    if not kept:
        raise holds_no_text(source)
    return "\n\n".join(kept).rstrip()


def documents(source: str, most_chars: int) -> Iterator[tuple[str, str]]:
    """Yield the name and text of each file or record that has any, with no spaces at the ends of lines."""
    hub = source.startswith("hf:")
    for name, text in (
        zip(repeat(source), _from_datasets(source[3:])) if hub else _from_disk(source, most_chars)
    ):
        lines = text.replace("\ufeff", "").split("\n")
        if text := "\n".join(line.rstrip("\r\t ") for line in lines).strip():
            yield name, text


def holds_no_text(source: str) -> InputError:
    return InputError(f"the haystack {source} holds no text: give a text file, a folder of them or hf:ID")


def _from_disk(source: str, most_chars: int) -> Iterator[tuple[str, str]]:
    root = Path(source).expanduser()
    if not root.is_dir():
        yield str(root), _read(root, most_chars)
        return
    for path in sorted(root.rglob("*"), key=lambda path: path.parts):
        hidden = any(part.startswith(".") for part in path.relative_to(root).parts)
        if path.is_file() and not hidden and not _is_binary(path):
            yield str(path), _read(path, most_chars)


def _read(path: Path, most_chars: int) -> str:
    with open_text(path) as file:
        text = file.read(most_chars)
    if "\0" in text:
        raise InputError(f"the haystack {path} is not plain text: save it as a UTF-8 text file")
    return text


def _is_binary(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(4096)
    return start.startswith(b"%PDF") or (b"\0" in start and start[:2] not in (b"\xff\xfe", b"\xfe\xff"))


def _from_datasets(name: str) -> Iterator[str]:
    """`ID[:CONFIG[:SPLIT[:COLUMN]]]`. By default the first split, and `text` or else the longest column."""
    import datasets

    path, config, split, column = [*name.split(":"), "", "", ""][:4]
    try:
        splits = datasets.load_dataset(path, config or None, streaming=True)
        for record in splits[split or next(iter(splits))]:
            texts = {key: value for key, value in record.items() if isinstance(value, str)}
            column = column or ("text" if "text" in record else max(texts, key=lambda key: len(texts[key])))
            yield record[column] or ""
    except Exception as error:  # datasets passes on the errors of many libraries
        raise InputError(
            f"cannot read the haystack hf:{name} ({type(error).__name__}: {str(error)[:200]}): "
            "write it as hf:ID[:CONFIG[:SPLIT[:COLUMN]]] and check the network"
        ) from error
