"""How version 0.1.0 read replies, before it folded typography. Its receipts hold verdicts made this way."""

import re

from ..generators.row import Row
from ..scorers.echo import is_echo
from ..scorers.meta import read_meta
from ..scorers.registry import get_scorer
from ..scorers.scorer import AnswerKey, Match

_MARKER = re.compile(r"(?<![a-z])answers?[*_ ]{0,4}[:：][*_]{0,3}", re.I)
_LIST_LINE = re.compile(r"\s*(?:[-*•+]\s|\d{1,3}[.)]\s|(?:or|and)\s|\S*\s*$)", re.I)


def passed_at_first(reply: str, row: Row, echo: float) -> bool:
    scorer, answer = get_scorer(row.scorer), reply.rstrip()
    if ends := [marker.end() for marker in _MARKER.finditer(answer) if marker.end() < len(answer)]:
        lines, end = answer[ends[-1] :].strip().split("\n"), 1
        while end < len(lines) and (
            scorer.verbatim or _LIST_LINE.match(lines[end]) or lines[end - 1].rstrip().endswith((",", ":"))
        ):
            end += 1
        answer = "\n".join(lines[:end])
    echoes = is_echo(answer, echo, row.outputs)
    for value in read_meta(row.meta).given:
        answer = answer.replace(value, " ")
    return scorer.compare(answer, AnswerKey(row.outputs, row.distractors)) == Match(1) and not echoes
