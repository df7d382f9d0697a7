"""Sentence embeddings and relevance from small real models, with the `local` extra."""

import re
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from ..models.local import best_device, from_pretrained

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
CROSS_ENCODER = "cross-encoder/ms-marco-MiniLM-L6-v2"
_MOST_TOKENS = 256  # as its model card says
_BATCH = 32


def embed(texts: Sequence[str]) -> NDArray[np.float32]:
    """One unit vector a text: the mean over its tokens."""
    import torch

    tokenizer, model = load_embedder()
    vectors = np.zeros((len(texts), model.config.hidden_size), np.float32)
    # By size, so that little of a batch is padding.
    order = sorted(range(len(texts)), key=lambda number: len(texts[number]))
    for first in tqdm(range(0, len(order), _BATCH), desc="embedding", delay=3, leave=False, disable=None):
        numbers = order[first : first + _BATCH]
        batch = tokenizer(
            [texts[n] for n in numbers],
            padding=True,
            truncation=True,
            max_length=_MOST_TOKENS,
            return_tensors="pt",
        ).to(model.device)
        with torch.inference_mode():
            sums = (model(**batch).last_hidden_state * batch.attention_mask[..., None]).sum(1)
        vectors[numbers] = torch.nn.functional.normalize(sums.float()).cpu().numpy()
    return vectors


def nearness(question: str, texts: Sequence[str]) -> NDArray[np.float32]:
    vectors = embed([question, *texts])
    return np.asarray(vectors[1:] @ vectors[0])


def relevance(question: str, texts: Sequence[str]) -> NDArray[np.float32]:
    """By a model that reads the question and each text together."""
    import torch

    tokenizer, model = load_cross_encoder()
    plain = [without_serials(text, question) for text in texts]
    batch = tokenizer([question] * len(texts), plain, padding=True, truncation=True, return_tensors="pt")
    with torch.inference_mode():
        return np.asarray(model(**batch.to(model.device)).logits[:, 0].float().cpu())


def without_serials(text: str, question: str) -> str:
    """To a small model a serial number is noise, unless the question has it too."""
    return " ".join(w for w in text.split() if w.strip(".,") in question or not re.search(r"\d", w))


def load_embedder() -> tuple[Any, Any]:
    return load_with_tokenizer("AutoModel", MODEL)


def load_cross_encoder() -> tuple[Any, Any]:
    return load_with_tokenizer("AutoModelForSequenceClassification", CROSS_ENCODER)


@cache
def load_with_tokenizer(kind: str, name: str) -> tuple[Any, Any]:
    return from_pretrained("AutoTokenizer", name), from_pretrained(kind, name).to(best_device()).eval()
