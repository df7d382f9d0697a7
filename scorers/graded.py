"""Scorers with partial credit: the published rules of MRCR and GraphWalks, and those of our own tasks."""

import re
from collections.abc import Callable, Sequence, Set
from dataclasses import replace
from difflib import SequenceMatcher

from .matching import match_all, match_number, numbers_in
from .reading import final_answer
from .scorer import AnswerKey, Match, Scorer
from .typography import fold, fold_all

NO_NODES = "[]"
"""The output of a row whose answer is the empty set, since `outputs` is never empty."""

_NODE = re.compile(r"\b[0-9a-f]{8,}\b")
_NONE = re.compile(r"\[\s*\]|\bnone\b|\bno (?:such )?(?:nodes?|parents?)\b|\bempty\b|∅")


def _prefix(key: AnswerKey) -> str:
    return str(key.details.get("prefix", ""))


def _openai_mrcr(reply: str, key: AnswerKey) -> float:
    prefix = _prefix(key)
    if not reply.startswith(prefix):
        return 0.0
    return SequenceMatcher(None, reply.removeprefix(prefix), key.outputs[0].removeprefix(prefix)).ratio()


def _deepmind_mrcr(reply: str, key: AnswerKey) -> float:
    """As at commit 67b7fd2 of google-deepmind/eval_hub. The order of the two texts changes the ratio."""
    prefix = _prefix(key)
    if not prefix or prefix not in reply:
        return 0.0
    wanted = key.outputs[0].strip().removeprefix(prefix).strip()
    return SequenceMatcher(None, wanted, reply.rpartition(prefix)[2].strip()).ratio()


def _likeness(answer: str, key: AnswerKey) -> float:
    """The lenient reading of MRCR: the prefix may be missing, or come after a preamble."""
    prefix = _prefix(key)
    said, wanted = (text.rpartition(prefix)[2] if prefix else text for text in (answer, key.outputs[0]))
    said, wanted = " ".join(said.split()), " ".join(wanted.split())
    # Against a text a hundred times as long the ratio is under 0.02, and takes seconds to find.
    return SequenceMatcher(None, said, wanted).ratio() if len(said) < 100 * len(wanted) else 0.0


def _f1(said: Set[str], key: AnswerKey) -> float:
    wanted = set(key.outputs) - {NO_NODES}
    return 2 * len(said & wanted) / (len(said) + len(wanted)) if said or wanted else 1.0


def _openai_graphwalks(reply: str, key: AnswerKey) -> float:
    """As at the pinned revision, where the marker and the list need only share the last line."""
    line = reply.rpartition("\n")[2]
    start, end = line.find("["), line.rfind("]")
    if "Final Answer:" not in line or not 0 <= start < end:
        return 0.0
    return _f1({item.strip() for item in line[start:end].strip("[]").split(",")} - {""}, key)


def _nodes(answer: str, key: AnswerKey) -> float:
    """F1 of the nodes that the answer names, however it lists them."""
    said = set(_NODE.findall(answer.lower()))
    return _f1(said, key) if said or _NONE.search(answer.lower()) else 0.0


def _tally(answer: str, key: AnswerKey) -> Match:
    """A count earns half as much for each one that it is out by. A name is right or wrong."""
    if not key.outputs[0].isdigit():
        return match_all(answer, key)
    match, said = match_number(answer, key), numbers_in(answer)
    if match.found or len(said) != 1 or not re.fullmatch(r"\d{1,9}", number := said.pop()):
        return match
    return Match(0.5 ** abs(int(number) - int(key.outputs[0])))


def _graded_as_read(scorer: Scorer) -> Scorer:
    """For our own tasks, whose score is the share that `compare` finds in the final answer."""

    def grade(reply: str, key: AnswerKey) -> float:
        folded = AnswerKey(fold_all(key.outputs), fold_all(key.distractors), key.meta)
        answer = final_answer(fold(reply, key.outputs), folded, scorer)
        match = scorer.match(answer.text, folded)
        return 0.0 if answer.hedged or match.planted or match.others else float(match.found)

    return replace(scorer, grade=grade)


def _as_list(nodes: Sequence[str]) -> str:
    return f"Final Answer: [{', '.join(nodes)}]"


_as_it_is: Callable[[Sequence[str]], str] = "".join

SCORERS = [
    Scorer(name="mrcr", compare=_likeness, grade=_openai_mrcr, verbatim=True, write=_as_it_is),
    Scorer(name="deepmind_mrcr", compare=_likeness, grade=_deepmind_mrcr, verbatim=True, write=_as_it_is),
    Scorer(name="graphwalks", compare=_nodes, grade=_openai_graphwalks, write=_as_list),
    _graded_as_read(Scorer(name="nodes", compare=_nodes)),
    _graded_as_read(Scorer(name="tally", compare=_tally, reworded=True)),
]
