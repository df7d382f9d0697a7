"""Run a Hugging Face model in this process, as `local/NAME`. Code that ships with it is never run."""

import json
import logging
from dataclasses import replace
from functools import cache, cached_property, lru_cache, partial
from importlib.util import find_spec
from inspect import signature
from itertools import zip_longest
from os.path import commonprefix
from pathlib import Path
from typing import Any, cast

from ..options.table import RunOptions
from ..scorers.thinking import is_mark, opened_by
from ..util.errors import InputError
from .failures import Failure, Kind, fatal
from .model import LOGPROB_TOKENS, TOP_LOGPROBS, Model, ModelInfo, Reply, Request, named_like_a_thinker
from .prices import Usage, parse_price
from .prompts import Prompt, as_plain_turns
from .response_bodies import last, token_odds

log = logging.getLogger(__name__)

_WINDOW_FIELDS = ("max_position_embeddings", "n_positions", "max_seq_len", "seq_length")
_STAND_IN = "\N{SYMBOL FOR NULL}" * 8
_CHAT_PARAM = "chat_template_kwargs"


class LocalModel(Model):
    knows_tool_turns = False
    prefills = True

    def __init__(self, name: str, options: RunOptions) -> None:
        need_local_extra(name)
        if options.api_base or options.stream or options.reasoning_effort:
            raise InputError(f"{name} runs in this process: drop --api-base, --stream and --reasoning-effort")
        self.source = name.removeprefix("local/")
        config = _load("AutoConfig", self.source).get_text_config()
        self.tokenizer = _load("AutoTokenizer", self.source)
        info = ModelInfo(
            window=window_of(config.to_dict()) or getattr(config, "max_position_embeddings", None),
            thinks=named_like_a_thinker(Path(self.source).name),
            price=parse_price((0, 0), batch=False),
            tokenizer=self.source,
        )
        self.prefills = not info.thinks  # a pre-filled reply skips the thinking
        super().__init__(name, options, info)
        self.concurrency = 1  # one request already uses every core
        self.temperature = options.temperature or 0.0
        self._last_context = PrefixCache()

    @property
    def device(self) -> str:
        return best_device()

    @property
    def weights(self) -> Any:
        return _weights(self.source, self.device)

    def prepare(self) -> None:
        _weights(self.source, self.device)

    def template_tokens(self) -> int:
        prompt = Prompt(self.format.system, "x")
        return len(self.encode(prompt)[0]) - len(self.tokenizer.encode(prompt.text, add_special_tokens=False))

    def count(self, request: Request) -> int:
        return len(self.encode(request.prompt)[0])

    def ask(self, request: Request) -> Reply:
        import torch

        ids, opened = self.encode(request.prompt)
        window = max(self.window or 0, self.info.window or 0)
        if window and len(ids) >= window:
            raise Failure(Kind.TOO_LONG, f"{len(ids):,} tokens leave no room in a window of {window:,}")
        limit = min(request.max_tokens, window - len(ids)) if window else request.max_tokens
        weights = self.weights
        inputs = torch.tensor([ids], device=self.device)
        # transformers renamed it during version 5.
        cache_name = "cache" if "cache" in signature(weights.forward).parameters else "past_key_values"
        sampling = {"temperature": self.temperature} if self.temperature else {}
        params = {name: value for name, value in self.options.params.items() if name != _CHAT_PARAM}
        likeliest = _Likeliest()
        try:
            # `generate` keeps only the last position's logits: all of them would take 1.6 GB at 8K.
            with torch.inference_mode():
                past, cached = self._last_context.take(ids)
                output = weights.generate(
                    inputs,
                    attention_mask=torch.ones_like(inputs),
                    max_new_tokens=limit,
                    pad_token_id=self.tokenizer.eos_token_id,
                    return_dict_in_generate=True,
                    **({"logits_processor": [likeliest]} if self.options.logprobs else {}),
                    **({cache_name: past} if cached else {}),
                    **{"do_sample": bool(sampling), **sampling, **params},
                )
        except (RuntimeError, ValueError, IndexError, MemoryError) as error:
            # Running out of memory says nothing about the model's window.
            advice = f"{self.name} failed on {len(ids):,} tokens: check memory, --claimed and --param"
            raise fatal(advice, self.secrets.hide_in_error(str(error))) from None
        # Beams and the like give the cache another shape.
        if request.prompt.shared and not params and not self.options.cold:
            self._last_context.keep(ids, output.get("cache" if "cache" in output else "past_key_values"))
        new = output.sequences[0, len(ids) :].tolist()
        text = self.tokenizer.decode([token for token in new if token not in self._unshown])
        cut_off = len(new) == limit and new[-1] not in self._unshown
        shown = self.tokenizer.decode
        logprobs = [
            token_odds(shown(token), [(shown(rival), logprob) for rival, logprob in top])
            for token, top in zip(new, likeliest.places, strict=False)
        ]
        usage = Usage(len(ids), len(new), cached)
        return Reply(opened + text, "length" if cut_off else "stop", usage=usage, logprobs=logprobs or None)

    @cached_property
    def _unshown(self) -> set[int]:
        """Return the special tokens, but for those that mark thinking."""
        added = self.tokenizer.added_tokens_decoder
        special = {*self.tokenizer.all_special_ids, *(number for number in added if added[number].special)}
        return {number for number in special if not is_mark(self.tokenizer.convert_ids_to_tokens(number))}

    def encode(self, prompt: Prompt) -> tuple[list[int], str]:
        """Return the tokens, and the mark with which the chat template has opened a thought, if it has."""
        encode = partial(self.tokenizer.encode, verbose=False)
        if self.options.completion or not self.tokenizer.chat_template:
            return encode(prompt.text, split_special_tokens=not prompt.verbatim), ""
        # The template is filled with stand-ins, so that `<|im_end|>` in a haystack stays plain text.
        turns = replace(prompt, prefill="").messages
        if "tool_calls" not in str(self.tokenizer.chat_template):
            turns = as_plain_turns(turns)
        for call in (call for turn in turns for call in turn.get("tool_calls") or ()):
            # Templates take them parsed.
            call["function"]["arguments"] = json.loads(call["function"]["arguments"])
        specials = self.tokenizer.all_special_tokens
        risky = [turn for turn in turns if any(token in turn["content"] for token in specials)]
        texts = [turn["content"] for turn in risky]
        for turn in risky:
            turn["content"] = _STAND_IN
        frame = self.tokenizer.apply_chat_template(
            turns, tokenize=False, add_generation_prompt=True, **self.options.params.get(_CHAT_PARAM, {})
        )
        ids = []
        # Otherwise it is one piece, as in training: some tokenizers put a space before each.
        for piece, text in zip_longest((frame + prompt.prefill).split(_STAND_IN), texts, fillvalue=""):
            ids += encode(piece, add_special_tokens=False)
            ids += encode(text, add_special_tokens=False, split_special_tokens=True) if text else []
        return ids, opened_by(frame)


class _Likeliest:
    """A logits processor that changes nothing, and keeps the likeliest tokens at the reply's first places."""

    def __init__(self) -> None:
        self.places: list[list[tuple[int, float]]] = []

    def __call__(self, _ids: Any, scores: Any) -> Any:
        if len(self.places) < LOGPROB_TOKENS:
            top = scores[0].float().log_softmax(-1).topk(TOP_LOGPROBS)
            self.places.append(list(zip(top.indices.tolist(), top.values.tolist(), strict=True)))
        return scores


def window_of(config: dict[str, Any]) -> int | None:
    """Read the window from a config.json. With YaRN the positions there may be those before scaling."""
    positions = last([config], int, *_WINDOW_FIELDS)
    rope = last([config], dict, "rope_parameters", "rope_scaling") or {}
    if "yarn" not in (rope.get("rope_type"), rope.get("type")) or not positions:
        return cast(int | None, positions)
    original = last([rope], int, "original_max_position_embeddings") or positions
    return int(max(positions, original * (last([rope], int | float, "factor") or 1)))


def need_local_extra(what: str) -> None:
    if not (find_spec("torch") and find_spec("transformers")):
        raise InputError(f'{what} needs the local extra: run pip install ".[local]" in the checkout')


@cache
def best_device() -> str:
    import torch

    return "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"


@cache
def _load(kind: str, source: str) -> Any:
    return from_pretrained(kind, source)


def from_pretrained(kind: str, source: str, **arguments: Any) -> Any:
    import transformers

    try:
        return getattr(transformers, kind).from_pretrained(source, trust_remote_code=False, **arguments)
    except (OSError, ValueError) as error:
        reason = str(error).strip().partition("\n")[0][:200]
        raise InputError(
            f"cannot load local/{source}: check the model's Hub name or folder, and the network ({reason})"
        ) from error


@lru_cache(maxsize=1)
def _weights(source: str, device: str) -> Any:
    log.info("loading %s on the %s", source, device.upper())
    # Most CPUs emulate 16-bit floats, several times slower.
    dtype = "float32" if device == "cpu" else "auto"
    weights = from_pretrained("AutoModelForCausalLM", source, dtype=dtype).to(device).eval()
    # A repetition penalty in the model's own defaults would punish quoting the context, and go unrecorded.
    usual = weights.generation_config
    kept = ("bos_token_id", "eos_token_id", "pad_token_id")
    weights.generation_config = type(usual)(**{name: getattr(usual, name) for name in kept})
    return weights


class PrefixCache:
    """Keep the last request's KV cache, so that a shared context is read once. It takes no more memory."""

    def __init__(self) -> None:
        self._ids: list[int] = []
        self._cache: Any = None

    def take(self, ids: list[int]) -> tuple[Any, int]:
        """Return a cache of the start of `ids` and how many tokens it holds, or `None` and 0."""
        cache, self._cache = self._cache, None
        # The last token is always read, since its output is the reply's first.
        shared = len(commonprefix([self._ids, ids[:-1]]))  # noqa: RUF071
        if cache is None or 2 * shared < len(ids):
            return None, 0
        cache.crop(shared - cache.get_seq_length())
        return cache, shared

    def keep(self, ids: list[int], cache: Any) -> None:
        from transformers.cache_utils import DynamicLayer

        # A sliding window or a recurrent state cannot be wound back to where the question began.
        layers = getattr(cache, "layers", None)
        if layers and all(type(layer) is DynamicLayer for layer in layers):
            self._ids, self._cache = ids[:-1], cache
