"""`local/NAME`: a Hugging Face model run in this process. Code that ships with a model is never run."""

import logging
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ..options.table import RunOptions
from ..util.errors import InputError
from .failures import Failure, Kind, fatal
from .model import Model, ModelInfo, Reply, Request, named_like_a_thinker
from .prices import Usage, parse_price
from .prompts import Prompt

log = logging.getLogger(__name__)

_WINDOW_FIELDS = ("max_position_embeddings", "n_positions", "max_seq_len", "seq_length")
_CHAT_PARAM = "chat_template_kwargs"


class LocalModel(Model):
    prefills = True

    def __init__(self, name: str, options: RunOptions) -> None:
        need_local_extra(name)
        if options.api_base or options.stream or options.reasoning_effort:
            raise InputError(f"{name} runs in this process: drop --api-base, --stream and --reasoning-effort")
        self.source = name.removeprefix("local/")
        config = _load("AutoConfig", self.source).get_text_config()
        self.tokenizer = _load("AutoTokenizer", self.source)
        info = ModelInfo(
            window=next(filter(None, (getattr(config, field, None) for field in _WINDOW_FIELDS)), None),
            thinks=named_like_a_thinker(Path(self.source).name),
            price=parse_price((0, 0), batch=False),
            tokenizer=self.source,
        )
        self.prefills = not info.thinks  # a pre-filled reply skips the thinking
        super().__init__(name, options, info)
        self.concurrency = 1  # one request already uses every core
        self.temperature = options.temperature or 0.0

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

    def ask(self, request: Request) -> Reply:
        import torch

        ids, opens_thinking = self.encode(request.prompt)
        window = max(self.window or 0, self.info.window or 0)
        if window and len(ids) >= window:
            raise Failure(Kind.TOO_LONG, f"{len(ids):,} tokens leave no room in a window of {window:,}")
        limit = min(request.max_tokens, window - len(ids)) if window else request.max_tokens
        weights = self.weights
        inputs = torch.tensor([ids], device=self.device)
        sampling = {"temperature": self.temperature} if self.temperature else {}
        params = {name: value for name, value in self.options.params.items() if name != _CHAT_PARAM}
        try:
            # `generate` keeps only the last position's logits: all of them would take 1.6 GB at 8K.
            with torch.inference_mode():
                output = weights.generate(
                    inputs,
                    attention_mask=torch.ones_like(inputs),
                    max_new_tokens=limit,
                    pad_token_id=self.tokenizer.eos_token_id,
                    **{"do_sample": bool(sampling), **sampling, **params},
                )
        except (RuntimeError, ValueError, IndexError, MemoryError) as error:
            # Running out of memory says nothing about the model's window.
            advice = f"{self.name} failed on {len(ids):,} tokens: check memory, --claimed and --param"
            raise fatal(advice, self.secrets.hide_in_error(str(error))) from None
        new = output[0, len(ids) :].tolist()
        text = self.tokenizer.decode(new, skip_special_tokens=True)
        cut_off = len(new) == limit and new[-1] not in self.tokenizer.all_special_ids
        return Reply("<think>" * opens_thinking + text, cut_off=cut_off, usage=Usage(len(ids), len(new)))

    def encode(self, prompt: Prompt) -> tuple[list[int], bool]:
        """The tokens, and whether the chat template has already opened a thinking block."""
        if self.options.completion or not self.tokenizer.chat_template:
            return self.tokenizer.encode(prompt.text, split_special_tokens=True, verbose=False), False
        # The template is filled with a stand-in, so that `<|im_end|>` in a haystack stays plain text.
        mark = "\N{SYMBOL FOR NULL}"
        frame = self.tokenizer.apply_chat_template(
            Prompt(prompt.system, mark).messages,
            tokenize=False,
            add_generation_prompt=True,
            **self.options.params.get(_CHAT_PARAM, {}),
        )
        before, _, after = frame.rpartition(mark)
        plain = any(token in prompt.user for token in self.tokenizer.all_special_tokens)
        pieces = [(before, False), (prompt.user, True), (after + prompt.prefill, False)]
        if not plain:  # in one piece, as in training: some tokenizers put a space before each
            pieces = [("".join(text for text, _ in pieces), False)]
        ids = []
        for text, split in pieces:
            ids += self.tokenizer.encode(
                text, add_special_tokens=False, split_special_tokens=split, verbose=False
            )
        return ids, after.rstrip().endswith("<think>")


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
    return from_pretrained("AutoModelForCausalLM", source, dtype=dtype).to(device).eval()
