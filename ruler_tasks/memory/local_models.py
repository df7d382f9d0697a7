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

Checkpoint = tuple[str, str]
"""The class of transformers that loads a model, and the model's name."""

EMBEDDER = "AutoModel", "sentence-transformers/all-MiniLM-L6-v2"
CROSS_ENCODER = "AutoModelForSequenceClassification", "cross-encoder/ms-marco-MiniLM-L6-v2"
CHOOSER = "AutoModelForSeq2SeqLM", "google/flan-t5-large"
DESCRIBER = "AutoModelForCausalLM", "HuggingFaceTB/SmolLM2-1.7B-Instruct"
_MAX_TOKENS = 256  # as the embedder's model card says
_BATCH = 32
_MAX_TIED = 8
_MAX_WORDS = 32  # of those that set one tied text apart
_CLEAR_LEAD = 4  # in log-odds
_DESCRIBER_WEIGHT = 0.5  # its opinion is a sum over a whole question, so it is the noisiest
# Each of these goes wrong on other questions.
_LEAD_INS = (
    'A riddle whose answer is "{}":',
    '<|im_start|>user\nWrite a question that describes "{}" without naming it.<|im_end|>\n'
    "<|im_start|>assistant\nQuestion:",
)


def embed(texts: Sequence[str]) -> NDArray[np.float32]:
    """Return a unit vector for each text, which is the mean over its tokens."""
    import torch

    tokenizer, model = load(EMBEDDER)
    vectors = np.zeros((len(texts), model.config.hidden_size), np.float32)
    # By size, so that little of a batch is padding.
    order = sorted(range(len(texts)), key=lambda number: len(texts[number]))
    for first in tqdm(range(0, len(order), _BATCH), desc="embedding", delay=3, leave=False, disable=None):
        numbers = order[first : first + _BATCH]
        batch = tokenizer(
            [texts[n] for n in numbers],
            padding=True,
            truncation=True,
            max_length=_MAX_TOKENS,
            return_tensors="pt",
        ).to(model.device)
        with torch.inference_mode():
            sums = (model(**batch).last_hidden_state * batch.attention_mask[..., None]).sum(1)
        vectors[numbers] = torch.nn.functional.normalize(sums.float()).cpu().numpy()
    return vectors


def nearness(question: str, texts: Sequence[str]) -> NDArray[np.float32]:
    """Return the cosine between the question's embedding and each text's."""
    vectors = embed([question, *texts])
    return np.asarray(vectors[1:] @ vectors[0])


def relevance(question: str, texts: Sequence[str]) -> NDArray[np.float32]:
    """Score each text with a cross-encoder, which reads it together with the question."""
    import torch

    tokenizer, model = load(CROSS_ENCODER)
    plain = [_without_serials(text, question) for text in texts]
    batch = tokenizer([question] * len(texts), plain, padding=True, truncation=True, return_tensors="pt")
    with torch.inference_mode():
        return np.asarray(model(**batch.to(model.device)).logits[:, 0].float().cpu())


def _without_serials(text: str, question: str) -> str:
    """Drop the serial numbers that the question does not have, since to a small model they are noise."""
    return " ".join(w for w in text.split() if w.strip(".,") in question or not re.search(r"\d", w))


def relevance_with_ties_broken(question: str, texts: Sequence[str]) -> Scores:
    """Return the `relevance` of each text, with two language models' say on the best ones that are tied.

    Texts are tied if they hold the same words of the question, so that only their other words can decide.
    The models' log-odds are added up, and the second, slow one is asked only while there is no clear lead.
    """
    scores, asked = relevance(question, texts), set(terms(question))
    shared = [asked.intersection(terms(text)) for text in texts]
    order = np.argsort(-scores, kind="stable").tolist()
    tied = [number for number in order if shared[number] == shared[order[0]]][:_MAX_TIED]
    if len(tied) < 2:
        return scores
    options = _differences([_without_serials(texts[number], question) for number in tied])
    votes = scores[tied] + _chance_of_choice(question, options)
    close = np.flatnonzero(votes > votes.max() - _CLEAR_LEAD)
    if len(close) > 1:
        opinion = _DESCRIBER_WEIGHT * _chance_of_question(question, [options[place] for place in close])
        votes[close] += opinion - opinion.min()
    scores[tied] = scores.max() + 1 + votes - votes.min()
    return scores


def _differences(texts: Sequence[str]) -> list[str]:
    """Return, for each text, the words that not all of the texts have."""
    words = list(map(terms, texts))
    common = set(words[0]).intersection(*words)
    return [" ".join([word for word in of_text if word not in common][:_MAX_WORDS]) for of_text in words]


def _chance_of_choice(question: str, options: Sequence[str]) -> Scores:
    """Return the log of the chance that the chooser names each option as the one that is described."""
    import torch

    tokenizer, model = load(CHOOSER)
    prompt = f"{question}\nWhich of these does the question describe?\nOPTIONS:\n- " + "\n- ".join(options)
    read = tokenizer(prompt, truncation=True, return_tensors="pt").to(model.device)
    said = tokenizer(list(options), padding=True, return_tensors="pt").to(model.device)
    with torch.inference_mode():
        states = model.encoder(**read).last_hidden_state.repeat(len(options), 1, 1)
        logits = model(encoder_outputs=(states,), labels=said.input_ids).logits
        chances = logits.log_softmax(-1).gather(2, said.input_ids[..., None])[..., 0] * said.attention_mask
    return np.asarray(chances.sum(1).cpu())


def _chance_of_question(question: str, options: Sequence[str]) -> Scores:
    """Return the log of the chance that the describer writes just this question about each option.

    A chooser that is unsure favours the commonest word. Here every option is scored on the same tokens.
    """
    import torch

    tokenizer, model = load(DESCRIBER)
    size, opinions = len(tokenizer(f" {question}").input_ids), []
    for lead_in in _LEAD_INS:
        prompts = [f"{lead_in.format(option)} {question}" for option in options]
        batch = tokenizer(prompts, padding=True, padding_side="left", return_tensors="pt").to(model.device)
        with torch.inference_mode():
            logits = model(**batch, logits_to_keep=size + 1, use_cache=False).logits[:, :-1]
            chances = logits.log_softmax(-1).gather(2, batch.input_ids[:, -size:, None])
        opinions.append(chances.sum((1, 2)).cpu().numpy())
    return np.asarray(np.mean(opinions, axis=0))


@cache
def load(checkpoint: Checkpoint) -> tuple[Any, Any]:
    kind, name = checkpoint
    model = from_pretrained(kind, name, dtype="float32")  # most CPUs emulate 16-bit floats, and slowly
    return from_pretrained("AutoTokenizer", name), model.to(best_device()).eval()
