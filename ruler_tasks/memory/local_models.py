"""Rank passages with small local models, which need the `local` extra."""

import re
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from ..models.local import best_device, from_pretrained
from ..util.bm25 import Scores, terms

EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
CROSS_ENCODER = "cross-encoder/ms-marco-MiniLM-L6-v2"
_MOST_TOKENS = 256  # as its model card says
_BATCH = 32


TIE_BREAKER = "google/flan-t5-large"
_MOST_TIED = 8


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
    return load_with_tokenizer("AutoModel", EMBEDDER)


def load_cross_encoder() -> tuple[Any, Any]:
    return load_with_tokenizer("AutoModelForSequenceClassification", CROSS_ENCODER)


@cache
def load_with_tokenizer(kind: str, name: str) -> tuple[Any, Any]:
    return from_pretrained("AutoTokenizer", name), from_pretrained(kind, name).to(best_device()).eval()


def relevance_with_ties_broken(question: str, texts: Sequence[str]) -> Scores:
    """The cross-encoder's, but the best text and those with the same words of the question go first."""
    scores, asked = relevance(question, texts), set(terms(question))
    shared = [asked.intersection(terms(text)) for text in texts]
    order = np.argsort(-scores, kind="stable").tolist()
    tied = [number for number in order if shared[number] == shared[order[0]]][:_MOST_TIED]
    if len(tied) > 1:
        plain = [without_serials(texts[number], question) for number in tied]
        # The three opinions go wrong on different questions.
        opinions = scores[tied], _one_by_one(question, plain), _side_by_side(question, plain)
        votes = np.sum([_standardised(opinion) for opinion in opinions], axis=0)
        scores[tied] = scores.max() + 1 + votes - votes.min()
    return scores


def load_tie_breaker() -> tuple[Any, Any]:
    return load_with_tokenizer("AutoModelForSeq2SeqLM", TIE_BREAKER)


def _one_by_one(question: str, texts: Sequence[str]) -> Scores:
    ask = "Question: {}\nSentence: {}\nIs this the sentence that the question asks for? Yes or no?"
    chances = _log_chances([ask.format(question, text) for text in texts], ["yes", "no"])
    return np.asarray(chances[:, 0] - chances[:, 1])


def _side_by_side(question: str, texts: Sequence[str]) -> Scores:
    """The model is shown only the words in which the texts differ."""
    words = list(map(terms, texts))
    common = set(words[0]).intersection(*words)
    options = [" ".join(word for word in own if word not in common) for own in words]
    ask = f"{question}\nWhich of these does the question describe?\nOPTIONS:\n- " + "\n- ".join(options)
    return np.asarray(_log_chances([ask], options)[0])


def _log_chances(prompts: Sequence[str], replies: Sequence[str]) -> Scores:
    """Of each reply to each prompt. A prompt is read once."""
    import torch

    tokenizer, model = load_tie_breaker()
    read, said = (
        tokenizer(list(texts), padding=True, truncation=True, return_tensors="pt").to(model.device)
        for texts in (prompts, replies)
    )
    labels, counted = (part.repeat(len(prompts), 1) for part in (said.input_ids, said.attention_mask))
    with torch.inference_mode():
        states, mask = (
            part.repeat_interleave(len(replies), 0)
            for part in (model.encoder(**read).last_hidden_state, read.attention_mask)
        )
        logits = model(encoder_outputs=(states,), attention_mask=mask, labels=labels).logits
        chances = logits.float().log_softmax(-1).gather(2, labels[..., None])[..., 0] * counted
    return np.asarray(chances.sum(1).view(len(prompts), -1).cpu())


def _standardised(scores: Scores) -> Scores:
    return np.asarray((scores - scores.mean()) / (scores.std() + 1e-9))
