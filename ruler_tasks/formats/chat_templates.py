"""Find the user's turn in a prompt that another tool has already wrapped in a model's chat template."""

import re

_EDGE = 1000  # characters at either end, within which a template's marks lie
_OPENING = re.compile(
    r"\[INST\] ?(?:<<SYS>>.*?<</SYS>>\s*)?|<\|start_header_id\|>user<\|end_header_id\|>\s*"
    r"|<\|im_start\|>user(?:\n|<\|im_sep\|>)|<\|user\|>\s*|<\|USER_TOKEN\|>|<start_of_turn>user\n"
    r"|<SPECIAL_11>User\n|<｜User｜>|\bUSER: |(?:^|\n)User: ",
    re.DOTALL,
)
_CLOSING = re.compile(
    r" ?\[/INST\]|<\|eot_id\|>\s*<\|start_header_id\|>assistant<\|end_header_id\|>\s*"
    r"|<\|im_end\|>\s*<\|im_start\|>assistant(?:<\|im_sep\|>)?\s*(?:<think>\s*(?:</think>\s*)?)?"
    r"|(?:<\|end\|>\s*|</s>\s*|<\|eom\|><\|bom\|>)?<\|assistant\|>\s*"
    r"|<\|END_OF_TURN_TOKEN\|><\|START_OF_TURN_TOKEN\|><\|CHATBOT_TOKEN\|>"
    r"|<end_of_turn>\s*<start_of_turn>model\s*|\n<SPECIAL_11>Assistant\s*|<｜Assistant｜>"
    r"| ASSISTANT: ?|\n\nAssistant:"
)
_SPECIAL_TOKEN = re.compile(r"\s*(<[|｜]|<\w+>|\[[A-Za-z_]+\])")


def user_turn(text: str) -> tuple[int, int, int] | None:
    """Return where the user's turn starts and ends and where the reply starts, if the template is known."""
    openings = list(_OPENING.finditer(text, 0, _EDGE))
    closing = openings and _CLOSING.search(text, max(openings[-1].end(), len(text) - _EDGE))
    return (openings[-1].end(), closing.start(), closing.end()) if closing else None


def unwrapped(text: str) -> str:
    """Return a prompt without its template. The start of a reply, which older files put after it, is kept."""
    if not (turn := user_turn(text)):
        return text
    start, end, reply = turn
    prefix = text[reply:].lstrip()
    return f"{text[start:end]} {prefix}" if prefix else text[start:end]


def starts_with_special_token(text: str) -> bool:
    return bool(_SPECIAL_TOKEN.match(text))
