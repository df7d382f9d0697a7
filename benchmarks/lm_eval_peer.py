"""Time lm-evaluation-harness's RULER generators, on terms that favour them.

They count with tiktoken instead of their slower Hugging Face tokenizer, write nothing to disk, and only their
loop over rows is timed, not the search for a size that comes before it.
"""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, redirect_stdout
from functools import partial
from io import StringIO
from types import ModuleType, SimpleNamespace
from unittest.mock import patch

from ruler_tasks.generators.tokenizer import load_tokenizer

ROWS = 10
_NEEDLES = {  # haystack, key, value
    "niah_single_1": ("repeat", "words", "numbers"),
    "niah_multikey_2": ("needle", "words", "numbers"),
    "niah_multikey_3": ("needle", "uuids", "uuids"),
}


def _tokenize(text: str) -> SimpleNamespace:
    return SimpleNamespace(input_ids=range(load_tokenizer("cl100k_base").count(text)))


def _generator(task: str) -> tuple[ModuleType, Callable[..., list[dict]]] | None:
    with patch("nltk.download"):  # only its essay tasks need that download
        from lm_eval.tasks.ruler import cwe_utils, fwe_utils, niah_utils, prepare_niah, vt_utils

    if task in _NEEDLES:
        haystack, key, value = _NEEDLES[task]
        kinds = {"type_haystack": haystack, "type_needle_k": key, "type_needle_v": value}
        text = prepare_niah.get_haystack(haystack)
        return prepare_niah, partial(
            prepare_niah.generate_samples, text, _tokenize, template=niah_utils.TEMPLATE, **kinds
        )
    example = vt_utils.sys_vartrack_w_noise_random
    with patch.object(vt_utils, "tqdm", lambda rows: rows):
        (worked,) = example(_tokenize, num_samples=1, max_seq_length=500, incremental=5)
    return {
        "vt": (vt_utils, partial(example, _tokenize, icl_example=worked)),
        "cwe": (cwe_utils, partial(cwe_utils.sys_word_pair_random, tokenizer=_tokenize, incremental=200)),
        "fwe": (fwe_utils, partial(fwe_utils.sys_kwext, _tokenize)),
    }.get(task)


@contextmanager
def _quiet() -> Iterator[None]:
    with redirect_stdout(StringIO()):
        yield


@_quiet()
def peer_rate(task: str, length: int) -> str:
    """Return the millions of tokens a second and how far the rows fall short, or why there is no figure."""
    try:
        peer = _generator(task)
    except ImportError:
        return "not installed"
    if not peer:
        return "needs the Hub" if task.startswith("niah") else "no such task"
    module, generate = peer
    times = []

    def timed(rows: Iterable[int], **_: object) -> Iterator[int]:
        times.append(time.perf_counter())
        yield from rows
        times.append(time.perf_counter())

    try:
        with patch.object(module, "tqdm", timed):
            rows = generate(num_samples=ROWS, max_seq_length=length)
    except ValueError as error:
        return f"fails: {error}"
    tokens = sum(row["length"] for row in rows)
    return f"{tokens / (times[-1] - times[-2]) / 1e6:.1f} ({length - tokens / ROWS:,.0f} short)"
