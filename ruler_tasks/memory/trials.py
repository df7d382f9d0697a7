"""Make the contexts and questions of an experiment, and judge a reading."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace

from ..generators.prompt import lay_out
from ..generators.registry import get_task
from ..generators.row import Row
from ..generators.rows import RowMaker
from ..generators.settings import Settings
from ..generators.solving import score_row
from ..generators.tokenizer import load_tokenizer
from ..models.readers import solver_reply
from ..scorers.meta import read_meta
from ..scorers.registry import get_scorer
from ..scorers.reply_score import ReplyScore
from .reading import Reading
from .receipt import Bound, ContextRecord, Setup, TrialRecord, TrialResult

WINDOWS = (128 * 1024, 200 * 1024, 1024**2)


@dataclass(frozen=True, slots=True)
class Trial:
    record: TrialRecord
    row: Row
    """The row, with no context in its input."""

    def prompt(self, text: str) -> Row:
        """Return the row as the reader gets it, with `text` in place of the context."""
        task, question = get_task(self.row.task), self.row.question
        frame = lay_out(None, task.instruction, task.directions, question)
        start, question_at = len(frame.head), frame.question_at + len(text)
        return replace(
            self.row,
            input=frame.head + text + frame.tail,
            context_span=(start, start + len(text)),
            question_span=(question_at, question_at + len(question)),
        )

    def judge(self, reading: Reading, reply: str, *, cut_off: bool = False) -> ReplyScore:
        return score_row(self.prompt(reading.text), reply, cut_off=cut_off)

    def solved(self, reading: Reading) -> TrialResult:
        """Return the result with the solver as the reader."""
        row, reply = self.row, solver_reply(self.row, reading.text)
        score, has_copies = self.judge(reading, reply), get_scorer(row.scorer).verbatim
        return TrialResult(
            **asdict(self.record),
            verdict="pass" if score.strict else "fail",
            tokens_read=reading.tokens,
            over_budget=reading.over_budget,
            outranked=reading.outranks(row.outputs[0], row.distractors) if has_copies else None,
            solvable=bool(score.strict),
            reply=reply,
            reason=score.fault,
            read=reading.pieces,
        )


@dataclass(frozen=True, slots=True)
class Context:
    record: ContextRecord
    text: str
    trials: list[Trial]


def row_makers(setup: Setup) -> Iterator[RowMaker]:
    settings = Settings(
        tokenizer=setup.tokenizer,
        seed=setup.seed,
        questions_per_context=setup.questions,
        task_versions=setup.task_versions,
    )
    return (RowMaker(task, length, settings) for task, length in setup.cells)


def contexts(setup: Setup) -> Iterator[Context]:
    """Yield the contexts one at a time. They are those of `generate` with the same settings."""
    return (_context(maker, setup) for maker in row_makers(setup))


def bounds(trials_by_context: Sequence[tuple[ContextRecord, Sequence[Trial]]]) -> list[Bound]:
    """Count, for each fixed window, the trials whose evidence all starts within it."""
    reaches = [
        context.tokens - trial.record.position for context, trials in trials_by_context for trial in trials
    ]
    return [Bound(window, sum(reach <= window for reach in reaches)) for window in WINDOWS]


def _context(maker: RowMaker, setup: Setup) -> Context:
    text, tokens, trials = "", 0, []
    for whole in maker.rows(range(setup.questions)):
        (start, end), (first, last) = whole.context_span, whole.question_span
        head, tail = whole.input[:start], whole.input[end:]
        if not text:
            text, tokenizer = whole.context, load_tokenizer(setup.tokenizer)
            tokens = whole.input_tokens - tokenizer.count(head) - tokenizer.count_after("End.", tail)
        # The context is megabytes long and the same in every row, so it is kept only once.
        asked = first - len(text), last - len(text)
        row = replace(whole, input=head + tail, context_span=(start, start), question_span=asked)
        record = TrialRecord(
            id=row.id,
            task=row.task,
            length=row.length,
            depth=min(row.depths),
            position=round(min(row.depths) * tokens / 100),
            family=read_meta(row.meta).family,
            layout=read_meta(row.meta).layout,
        )
        trials.append(Trial(record, row))
    digest = hashlib.sha256(text.encode()).hexdigest()
    return Context(
        ContextRecord(maker.task.name, maker.task.version, maker.length, tokens, digest), text, trials
    )
