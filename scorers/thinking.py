"""Remove a reply's thinking, which is the first step of reading it.

Whoever records a reply keeps `visible_text(reply)`, and notes whether that removed anything. A local model
must decode with the tokens for which `is_mark` holds, though they are special, and put `opened_by(prompt)`
before its text. A server's template may open the thought unseen: `cut_in_thought` tells when scoring.
"""

import re

# How each family opens and closes its thinking, as in its chat template and in vLLM's reasoning parsers.
MARKS = {
    "DeepSeek, Qwen, GLM, Kimi K2, Nemotron, OLMo, Phi": ("<think>", "</think>"),
    "EXAONE Deep": ("<thought>", "</thought>"),
    "prompted to think": ("<thinking>", "</thinking>"),
    "prompted to reason": ("<reasoning>", "</reasoning>"),
    "gpt-oss": ("<|channel|>analysis", "<|channel|>final"),
    "Gemma 4": ("<|channel>", "<channel|>"),
    "Magistral": ("[THINK]", "[/THINK]"),
    "Seed-OSS": ("<seed:think>", "</seed:think>"),
    "MiniMax M3": ("<mm:think>", "</mm:think>"),
    "Kimi VL": ("◁think▷", "◁/think▷"),
    "Command": ("<|START_THINKING|>", "<|END_THINKING|>"),
    "Apertus": ("<|inner_prefix|>", "<|inner_suffix|>"),
    "OpenThinker": ("<|begin_of_thought|>", "<|end_of_thought|>"),
    # Plain words might open any reply, so these count only once they are closed.
    "gpt-oss without special tokens": (None, "assistantfinal"),
    "Granite": (None, "Here is my response:"),
    "Apriel": (None, "[BEGIN FINAL RESPONSE]"),
}
_OPENERS = {opener.lower(): opener for opener, _ in MARKS.values() if opener}
_MARK = re.compile("|".join(re.escape(mark) for pair in MARKS.values() for mark in pair if mark), re.I)
_HINTS = ("<", "[", "◁", "final", "analysis", "response:")
_BARE_CHANNEL = re.compile(r"\s*(?:(analysis)(?=[A-Z])|final(?=[A-Z*]))")
_FRAMING = re.compile(
    r"<\|start\|>assistant|<\|constrain\|>\w{0,9}|<turn\|>|</?response>|\[END FINAL RESPONSE\]"
    r"|<\|(?:message|end|return|im_end|eot_id|(?:START|END)_RESPONSE|(?:begin|end)_of_solution)\|>"
)
_MUSING = re.compile(
    r"\s*(?:(?:Okay|Ok|Alright|Hmm+),? (?:so|let|I|the user|we)\b|We need to|The user (?:is ask|asks|wants)"
    r"|thought\n|Thinking Process:|Here(?: is|'s|’s| are) (?:my|a) (?:thought|thinking|reasoning) )"
)


def visible_text(reply: str) -> str:
    """Return the reply without its thinking, even if that was cut off or was opened in the prompt."""
    if not any(map(reply.__contains__, _HINTS)):
        return reply
    bare = _BARE_CHANNEL.match(reply)
    kept, start, thinking = [], bare.end() if bare else 0, bool(bare and bare[1])
    for mark in _MARK.finditer(reply):
        opens = mark[0].lower() in _OPENERS
        if not thinking:
            if opens:
                kept.append(reply[start : mark.start()])
            else:
                kept.clear()
        start, thinking = mark.end(), opens
    text = _FRAMING.sub("", "".join(kept) + ("" if thinking else reply[start:]))
    return text.lstrip() if start else text  # the gap after a thought is the template's, not the reply's


def is_mark(token: str) -> bool:
    """Say whether `visible_text` needs this special token to find the thinking."""
    return bool(_MARK.fullmatch(token)) or token == "<|channel|>"


def opened_by(prompt: str) -> str:
    """Return the mark with which the end of a chat template has opened a thought, or an empty string."""
    marks = _MARK.findall(prompt[-80:])
    return _OPENERS.get(marks[-1].lower(), "") if marks else ""


def cut_in_thought(reply: str, *, usually_thinks: bool) -> bool:
    """Say whether a cut-off reply that shows no thinking is all one thought, opened by the template.

    It is if the model's finished replies have thinking. With none to go by, its first words tell.
    """
    return usually_thinks or (bool(_MUSING.match(reply)) and "answer:" not in reply.lower())
