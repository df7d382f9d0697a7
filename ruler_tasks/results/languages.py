"""Name the language of a run's rows, and measure how much of its text a token holds."""

from contextlib import suppress
from statistics import fmean
from typing import NamedTuple

from ..formats.manifest import without_local_paths
from ..formats.runs import Run
from ..generators.languages.language import load_language
from ..generators.rows import make_row
from ..generators.settings import Settings
from ..generators.tokenizer import load_tokenizer
from ..options.values import language_code
from ..scorers.meta import read_meta
from ..util.errors import InputError
from ..util.text import printable

_SAMPLE_TASK, _SAMPLE_LENGTH = "niah_single_2", 8192


class TextPerToken(NamedTuple):
    characters: float
    """A token holds so many characters of the notes that the language's file generates."""
    of_english: float
    """A token says this share of what it says in English, on the same few sentences."""


def language_name(run: Run) -> str:
    """Return a built-in language's name, or the name of the user's file."""
    name = str(without_local_paths(run.header.dataset).get("language") or "en")
    return load_language(name).name if language_code(name) else printable(name)


def text_per_token(run: Run) -> TextPerToken | None:
    """Measure it in the model's own tokens, unless the run's tokenizer or language file is not at hand."""
    dataset = run.header.dataset
    name, tokenizer = str(dataset.get("language") or "en"), dataset.get("tokenizer")
    with suppress(InputError):
        if isinstance(tokenizer, str):
            row = make_row(_SAMPLE_TASK, _SAMPLE_LENGTH, 0, Settings(tokenizer=tokenizer, language=name))
            ratio = fmean([read_meta(prediction.meta).ratio for prediction in run.predictions] or [1])
            factor = load_language(name).tokens_for_english(load_tokenizer(tokenizer))
            return TextPerToken(len(row.input) / row.input_tokens / ratio, 1 / factor)
    return None
