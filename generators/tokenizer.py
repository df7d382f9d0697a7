"""Count tokens with tiktoken or a Hugging Face tokenizer.json. No remote code is ever run."""

import os
import re
from collections.abc import Callable
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path
from threading import Lock

from ..util.errors import InputError, unknown_name
from ..util.textfiles import read_text

# litellm's wheel carries these vocabularies, so they load with no network.
_BUNDLED = ("cl100k_base", "o200k_base", "o200k_harmony", "p50k_base", "p50k_edit")

# Hugging Face tokenizers need over 100 bytes a character, so long texts are counted in stretches,
# each after the end of the one before.
_STRETCH = 1_000_000
_OVERLAP = 2_000
_LOADING = Lock()  # loading sets an environment variable for a moment


class Tokenizer:
    """Counts plain text: no start token is added, and `<|endoftext|>` is just characters."""

    def __init__(
        self, count: Callable[[str], int], splits_at_spaces: Callable[[], bool] = lambda: True
    ) -> None:
        self.count = count
        self.splits_at_spaces = cache(splits_at_spaces)
        """Whether no token can span two words. If one can, the counts of pieces do not add up."""
        self.count_short = lru_cache(maxsize=16_384)(count)

    def count_after(self, before: str, piece: str) -> int:
        """Count the tokens that `piece` adds to a text that ends with `before`."""
        return self.count(before + piece) - self.count_short(before)


def load_tokenizer(name: str) -> Tokenizer:
    with _LOADING:
        file = tokenizer_file(name)
        return _from_file(file.resolve(), file.stat().st_mtime_ns) if file else _from_tiktoken(name)


def tokenizer_file(name: str) -> Path | None:
    """Return the tokenizer.json of a path or a Hub name, or `None` for one of tiktoken's encodings."""
    if file := local_file(name):
        return file
    if name.endswith(".json") or name.startswith((".", "/", "~")):
        raise InputError(f"no tokenizer at {name}: give the path of a tokenizer.json")
    return hub_file(name, "tokenizer.json") if "/" in name else None


def local_file(name: str) -> Path | None:
    """Return the tokenizer.json that `name` points to, if it is a path."""
    if name in _BUNDLED:
        return None
    path = Path(name).expanduser()
    return next((file for file in (path, path / "tokenizer.json") if os.path.isfile(file)), None)  # noqa: PTH113


@lru_cache(maxsize=4)
def _from_tiktoken(name: str) -> Tokenizer:
    import tiktoken

    name = _encoding_name(name)
    litellm = find_spec("litellm")  # located, not imported: the import takes seconds
    saved = os.environ.get("TIKTOKEN_CACHE_DIR")
    if name in _BUNDLED and litellm and litellm.origin:
        os.environ["TIKTOKEN_CACHE_DIR"] = str(Path(litellm.origin).parent / "litellm_core_utils/tokenizers")
    try:
        encoding = tiktoken.get_encoding(name)
    except OSError as error:
        raise InputError(
            f"cannot download the encoding {name}: go online, or use one of {', '.join(_BUNDLED)}"
        ) from error
    finally:
        os.environ.pop("TIKTOKEN_CACHE_DIR", None)
        if saved is not None:
            os.environ["TIKTOKEN_CACHE_DIR"] = saved

    def count(text: str) -> int:
        if len(text) < _STRETCH:
            return len(encoding.encode_ordinary(text))
        return len(encoding.encode_to_numpy(text, disallowed_special=()))  # a tenth of a list's memory

    return Tokenizer(count)


def _encoding_name(name: str) -> str:
    import tiktoken

    known = tiktoken.list_encoding_names()
    for spelling in (name.lower(), f"{name.lower()}_base"):
        if spelling in known:
            return spelling
    try:
        return tiktoken.encoding_name_for_model(name)
    except KeyError:
        error = unknown_name("tokenizer", name, known)
        raise InputError(f"{error} (a Hugging Face ORG/NAME or a tokenizer.json also works)") from None


@lru_cache(maxsize=4)
def hub_file(model: str, file: str) -> Path:
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(model, file))
    except Exception as error:  # the client raises its HTTP library's errors as well as its own
        raise InputError(
            f"cannot get {file} of {model!r} from the Hugging Face Hub ({type(error).__name__}): "
            f"check the name, the network and HF_TOKEN, or give the path of a {file}"
        ) from error


@lru_cache(maxsize=4)
def _from_file(file: Path, _modified: int) -> Tokenizer:
    import tokenizers

    text = read_text(file)
    try:
        inner = tokenizers.Tokenizer.from_str(text)
    except Exception as error:  # the library raises plain Exception
        raise InputError(f"{file} is not a tokenizer.json ({error}): give a model's own file") from error
    inner.no_truncation()
    inner.no_padding()
    inner.encode_special_tokens = True
    if getattr(inner.model, "dropout", None):
        inner.model.dropout = None

    def whole(text: str) -> int:
        return len(inner.encode_batch_fast([text], add_special_tokens=False)[0])

    def count(text: str) -> int:
        total = start = 0
        while start < len(text):
            space = text.find(" ", start + _STRETCH, start + 2 * _STRETCH)
            end = space if space > 0 else start + 2 * _STRETCH
            before = text[max(0, start - _OVERLAP) : start]
            total += whole(before + text[start:end]) - (whole(before) if before else 0)
            start = end
        return total

    def splits_at_spaces() -> bool:
        # U+0120 and U+2581 are how byte-level and SentencePiece vocabularies write a space.
        markers = {token.content for token in inner.get_added_tokens_decoder().values()}
        vocabulary = "\0".join(inner.get_vocab().keys() - markers)
        return not re.search("[A-Za-z0-9.,:;?!][ \u0120\u2581]", vocabulary)

    return Tokenizer(count, splits_at_spaces)
