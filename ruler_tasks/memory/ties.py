"""Choose among texts that a keyword search cannot tell apart, by asking a small language model."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..util.bm25 import Scores, terms
from .embeddings import load_with_tokenizer, relevance, without_serials

MODEL = "google/flan-t5-large"
_MOST_TIED = 8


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
    return load_with_tokenizer("AutoModelForSeq2SeqLM", MODEL)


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
