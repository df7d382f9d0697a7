"""Reward a reply in training with all or nothing, since a policy finds whatever a lenient rule pays for."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from .echo import echo_share
from .final_answer import final_answer
from .matching import NOT_FOUND
from .registry import get_scorer
from .reply_score import score_reply
from .scorer import AnswerKey, Scorer
from .thinking import visible_text
from .typography import fold, fold_all
from .values import has_word

_ANSWER_LINE = re.compile(r"(?im)^\W*(?:final )?answer ?: *(.+)")
_ITEM_BREAK = re.compile(r"[,;:\n|/]|\d[.)]|\b(?:and|or)\b|(?:^|\s)-\s")
_NAME = re.compile(r"[A-Z][a-z]+ [A-Z][a-z]+")


def reward(row: Any, reply: str | Sequence[Mapping[str, Any]]) -> float:
    """Return 1.0 if the reply's final answer is wholly right and offers nothing else, and otherwise 0.0.

    `row` is a `Row`, or a row of a dataset or of the chat export as a mapping. `reply` is text, or a list of
    messages. Echoing the prompt, listing guesses and giving the answer only inside a thought earn nothing.
    """
    outputs, distractors = (_field(row, name, ()) for name in ("outputs", "distractors"))
    meta, scorer = _field(row, "meta", "{}"), get_scorer(_field(row, "scorer", "all"))
    key = AnswerKey(
        [outputs] if isinstance(outputs, str) else list(outputs),
        list(distractors),
        meta if isinstance(meta, str) else json.dumps(meta),
    )
    prompt = _text(_field(row, "input", "") or _field(row, "prompt", ""))
    text = visible_text(_text(reply if isinstance(reply, str) else reply[-1:])).strip()
    scored = score_reply(
        text,
        key.outputs,
        scorer=scorer.name,
        distractors=key.distractors,
        meta=key.meta,
        echo=echo_share(text, prompt),
    )
    # A real question's answer has no shape by which a guess beside it could be told, so it must stand alone.
    if not scored.strict or scored.graded not in (None, 1) or scored.exact_match == 0:
        return 0.0
    if key.outputs[0] == NOT_FOUND and NOT_FOUND not in text.upper():  # giving up must not pass for it
        return 0.0
    return 0.0 if _copies(text, prompt, key) or _guesses(text, prompt, key, scorer) else 1.0


def _field(row: Any, name: str, default: Any) -> Any:
    value = row.get(name) if hasattr(row, "keys") else getattr(row, name, None)
    return default if value is None else value


def _text(given: str | Sequence[Mapping[str, Any]]) -> str:
    if isinstance(given, str):
        return given
    return "\n".join(content for message in given if isinstance(content := message.get("content"), str))


def _copies(text: str, prompt: str, key: AnswerKey) -> bool:
    """Say whether the reply holds the whole prompt, or is a stretch of it that is more than one fact."""
    if prompt.strip() and prompt.strip() in text:
        return True
    sentences = len(re.findall(r"[.!?。！？।؟]\s*\S|\n+", text)) + 1
    return text in prompt and text not in key.outputs and sentences > len(key.outputs)


def _guesses(text: str, prompt: str, key: AnswerKey, scorer: Scorer) -> bool:
    """Say whether it has several answer lines, or lists further words or names than the right ones."""
    text, key = fold(text, key.outputs), key._replace(outputs=fold_all(key.outputs))
    if len({line.strip(" .").lower() for line in _ANSWER_LINE.findall(text)}) > 1:
        return True
    if key.shape or scorer.verbatim or scorer.reworded or scorer.any_one:  # their own rules see every guess
        return False
    allowed, words = {value.lower() for value in key.outputs} | key.given, len(key.outputs[0].split())
    items = {item.strip(" .\"'[]()") for item in _ITEM_BREAK.split(final_answer(text, key, scorer).text)}
    others = (item for item in items if len(item.split()) == words and item.lower() not in allowed)
    return any(_NAME.fullmatch(item) or (item[2:] and has_word(prompt, item)) for item in others)
