"""Check a receipt without trusting its maker: make the contexts again, and judge every trial afresh."""

import re
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from ..data.verify import Verification
from ..generators.row import Row
from ..generators.tokenizer import load_tokenizer
from ..scorers.echo import echo_share, is_echo
from ..scorers.meta import read_meta
from ..scorers.registry import get_scorer
from ..scorers.scorer import AnswerKey, Match
from ..util.text import plural, printable
from .reading import CHARS_A_TOKEN, reading_of
from .receipt import SOLVER, Receipt, TrialResult, read_receipt, totals
from .trials import Context, Trial, bounds, contexts

_MARKER = re.compile(r"(?<![a-z])answers?[*_ ]{0,4}[:：][*_]{0,3}", re.I)
_LIST_LINE = re.compile(r"\s*(?:[-*•+]\s|\d{1,3}[.)]\s|(?:or|and)\s|\S*\s*$)", re.I)


@dataclass(frozen=True, slots=True)
class ReceiptVerification(Verification):
    """The check of receipts, in which `rows` counts trials over all systems, and `tokens` the contexts'."""

    def __str__(self) -> str:
        if self.problems:
            return Verification.__str__(self)
        return (
            f"OK: {self.tokens:,} tokens of context made again with the same hashes; "
            f"{plural(self.rows, 'trial')} recounted and judged again"
        )


def verify_receipts(paths: list[Path]) -> Verification:
    rows = tokens = 0
    problems = []
    for path in paths:
        receipt, intact = read_receipt(path)
        if not intact:
            problems.append(f"{path.name}: its checksum differs, so it was changed after it was written")
        problems += [printable(f"{path.name}: {problem}") for problem in _problems(receipt)]
        rows += sum(len(system.results) for system in receipt.systems)
        tokens += sum(context.tokens for context in receipt.contexts)
    return ReceiptVerification(rows, tokens, rows, problems)


def _problems(receipt: Receipt) -> Iterator[str]:
    if [(context.task, context.length) for context in receipt.contexts] != receipt.cells:
        yield "its contexts are not those of its experiment and lengths"
        return
    for system in receipt.systems:
        for name, value in totals(system.results).items():
            if getattr(system, name) != value:
                yield f"{system.name}: {name} is {getattr(system, name)}, but its trials give {value}"
    trials_by_context = []
    for number, context in enumerate(contexts(receipt)):
        record = context.record
        if record != receipt.contexts[number]:
            yield f"the context of {record.task} at {record.length}, made again, has another hash or size"
            return
        for system in receipt.systems:
            for trial, result in zip(
                context.trials, system.results[number * receipt.questions :], strict=False
            ):
                for problem in _trial_problems(receipt, context, trial, result):
                    yield f"{system.name}, {trial.row.id}: {problem}"
        trials_by_context.append((record, context.trials))
    if receipt.bounds != bounds(trials_by_context):
        yield "its bounds for fixed windows do not follow from the positions"


def _trial_problems(receipt: Receipt, context: Context, trial: Trial, result: TrialResult) -> Iterator[str]:
    spans = [piece[1:] for piece in result.read if len(piece) == 3]
    if not all(0 <= start <= end <= len(context.text) for start, end in spans):
        yield "a passage lies outside the context"
        return
    if sum(end - start for start, end in spans) > receipt.budget * CHARS_A_TOKEN:
        yield f"it read far more than the budget of {receipt.budget}"
        return
    reading = reading_of(result.read, context.text, load_tokenizer(receipt.tokenizer).count)
    if reading.tokens > receipt.budget:
        yield f"it read {reading.tokens} tokens, over the budget of {receipt.budget}"
    expected = trial.solved(reading)
    if result.reply is None:
        expected = replace(expected, verdict="unanswered", reply=None)
        if receipt.reader == SOLVER and result.read:
            yield "it has no reply, though the solver answers every reading"
    else:
        passed = bool(trial.judge(reading, result.reply).strict)
        if result.verdict != ("pass" if passed else "fail"):
            passed = _passed_in_first_release(result.reply, trial.prompt(reading.text))
        reply = expected.reply if receipt.reader == SOLVER else result.reply
        expected = replace(expected, verdict="pass" if passed else "fail", reply=reply)
    for name in (*asdict(trial.record), "tokens_read", "outranked", "solvable", "verdict", "reply"):
        if (stored := getattr(result, name)) != (value := getattr(expected, name)):
            yield f"{name} is {stored!r:.80}, and should be {value!r:.80}"


def _passed_in_first_release(reply: str, row: Row) -> bool:
    """Judge a reply as version 0.1.0 did, before it folded typography. Its receipts hold such verdicts."""
    scorer, answer = get_scorer(row.scorer), reply.rstrip()
    if ends := [marker.end() for marker in _MARKER.finditer(answer) if marker.end() < len(answer)]:
        lines, end = answer[ends[-1] :].strip().split("\n"), 1
        while end < len(lines) and (
            scorer.verbatim or _LIST_LINE.match(lines[end]) or lines[end - 1].rstrip().endswith((",", ":"))
        ):
            end += 1
        answer = "\n".join(lines[:end])
    echoes = is_echo(answer, echo_share(reply, row.input), row.outputs)
    for value in read_meta(row.meta).given:
        answer = answer.replace(value, " ")
    return scorer.compare(answer, AnswerKey(row.outputs, row.distractors)) == Match(1) and not echoes
