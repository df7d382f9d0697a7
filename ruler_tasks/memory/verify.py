"""Check a receipt without trusting its maker: make the contexts again, and judge every trial afresh."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

from ..data.verify import Verification
from ..generators.tokenizer import load_tokenizer
from ..scorers.echo import echo_share
from ..util.errors import InputError
from ..util.text import plural, printable
from .first_reading import passed_at_first
from .reading import CHARS_A_TOKEN, reading_of
from .receipt import SOLVER, Receipt, TrialResult, read_receipt, totals
from .trials import Context, Trial, bounds, contexts, row_makers


@dataclass(frozen=True, slots=True)
class ReceiptVerification(Verification):
    """`rows` counts trials over all systems, and `tokens` the contexts."""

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
    for record, maker in zip(receipt.contexts, row_makers(receipt), strict=True):
        if record.task_version != (version := maker.task.version):
            raise InputError(
                f"the receipt is of version {record.task_version} of {record.task}, and this is version "
                f"{version}: verify it with ruler-tasks {printable(receipt.package_version)[:20]}"
            )
    for system in receipt.systems:
        for name, value in totals(system.results).items():
            if getattr(system, name) != value:
                yield f"{system.name}: {name} is {getattr(system, name)}, but its trials give {value}"
    made = []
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
        made.append((record, context.trials))
    if receipt.bounds != bounds(made):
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
    tokens, solution = reading.tokens, trial.solve(reading)
    if tokens > receipt.budget:
        yield f"it read {tokens} tokens, over the budget of {receipt.budget}"
    found = {
        **asdict(trial.record),
        "tokens_read": tokens,
        "outranked": trial.outranked(reading),
        "solvable": bool(trial.judge(reading, solution).strict),
        "verdict": "unanswered",
    }
    if result.reply is not None:
        found["verdict"] = "pass" if trial.judge(reading, result.reply).strict else "fail"
        if found["verdict"] != result.verdict:
            echo = echo_share(result.reply, trial.prompt(reading.text).input)
            found["verdict"] = "pass" if passed_at_first(result.reply, trial.row, echo) else "fail"
        if receipt.reader == SOLVER:
            found["reply"] = solution
    elif receipt.reader == SOLVER and result.read:
        yield "it has no reply, though the solver answers every reading"
    for name, value in found.items():
        if getattr(result, name) != value:
            yield f"{name} is {getattr(result, name)!r:.80}, and should be {value!r:.80}"
