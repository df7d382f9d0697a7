"""Score one reply: recall, strict, and why it was wrong."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from .echo import is_echo
from .overlap import exact_match_and_f1, recall
from .reading import after_marker, first_statement, says_not_there, visible_text
from .registry import get_scorer
from .scorer import AnswerKey, Match

Fault = Literal[
    "distractor", "invented", "partial", "not_there", "echo", "guesses", "cut_off", "empty", "other"
]


class ReplyScore(NamedTuple):
    recall: float
    strict: float
    fault: Fault | None = None
    """Why strict is 0."""
    exact_match: float | None = None
    f1: float | None = None
    invented: bool | None = None
    """Only where the fact is absent: whether the reply gave a value all the same."""
    graded: float | None = None
    """By the scorer's own rule, if it has one."""


def score_reply(
    reply: str,
    outputs: Sequence[str],
    *,
    scorer: str = "all",
    distractors: Sequence[str] = (),
    meta: str = "{}",
    echo: float = 0.0,
    cut_off: bool = False,
) -> ReplyScore:
    """Score a reply against a row's fields. `echo` is `echo_share(reply, row.input)`."""
    rules, key = get_scorer(scorer), AnswerKey(outputs, distractors, meta)
    if not outputs:
        raise ValueError("there is no right answer to score against: fill in `outputs`")
    reply = visible_text(reply)
    marked = after_marker(reply)
    # An answer that holds the marker itself is not split at it.
    if marked is None or any(after_marker(output) for output in outputs):
        answer = reply
    else:
        answer = marked if rules.verbatim else first_statement(marked)
    compared = rules.compare(answer, key)
    match = compared if isinstance(compared, tuple) else Match(compared)

    fault: Fault | None = None
    if match[:3] != (1, 0, 0):
        fault = "echo" if is_echo(reply, echo, outputs) else _fault(answer, match, cut_off)
    elif is_echo(answer, echo, outputs):
        fault = "echo"
    strict = float(fault is None)
    if rules.grade:
        return ReplyScore(float(match.found), strict, fault, graded=rules.grade(reply, key))
    found = max(recall(reply, outputs, any_one=rules.any_one), strict * rules.reworded)
    exact_match, f1 = exact_match_and_f1(answer, outputs) if rules.any_one else (None, None)
    return ReplyScore(found, strict, fault, exact_match, f1, match.invented)


def _fault(answer: str, match: Match, cut_off: bool) -> Fault:
    wrong = match.planted + match.others
    if wrong and (match.found == 1 or (wrong > 3 and match.found)):
        return "guesses"
    if match.planted:
        return "distractor"
    if not match.found and not wrong and says_not_there(answer):
        return "not_there"
    if cut_off and not wrong:
        return "cut_off"
    if match.found:
        return "partial"
    if wrong:
        return "invented"
    return "other" if answer.strip() else "empty"
