"""What a reader must know before trusting the number."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

from ..formats.manifest import without_local_paths
from ..formats.reported import REPORTED, is_reported
from ..formats.ruler import SOURCE, are_rulers_own
from ..generators.haystacks.questions import stand_in
from ..generators.registry import built_in_tasks
from ..scorers.betting import TOLERANCE
from ..util.lengths import format_length
from ..util.text import percent, plural, printable
from .cells import known_mean
from .comparable import comparison_note
from .criteria import RULER_TASKS
from .outcome import endpoint_error
from .provenance import provenance_notes
from .replies import score_predictions
from .server import count_note, refusal_note
from .wording import band_name, dip_line

if TYPE_CHECKING:
    from .result import Score

_MISSING = {
    "error": "failed",
    "filtered": "withheld by a content filter",
    "output_truncated": "cut off before any answer (raise --thinking-tokens or --max-tokens)",
    "unsent": "not sent",
}


def notes(score: Score) -> Iterator[str]:
    yield from filter(None, [None if score.curve.dip else dip_line(score)])  # the verdict names a sure one
    for write in (window_notes, import_notes, row_notes, reply_notes, method_notes, source_notes):
        yield from write(score)


def window_notes(score: Score) -> Iterator[str]:
    if score.cut:
        yield score.cut.note
    if refusal := refusal_note(score.run.predictions):
        yield refusal


def import_notes(score: Score) -> Iterator[str]:
    imported = score.run.header.imported
    if not imported:
        return
    if imported.source == REPORTED:
        yield (
            "Read from reported means, without replies. The intervals take each row as wholly right or "
            "wrong, so they may be too wide."
        )
    for ids, kind, fate in (
        (imported.missing, "missing", "with no reply"),
        (imported.unknown, "unknown", "not in the dataset, and left out"),
        (imported.repeated, "repeated", "of which the last reply stands"),
        (
            imported.mismatched,
            "mismatched",
            "answered on other rows, such as another tokenizer's (check --data)",
        ),
    ):
        if ids:
            shown = ", ".join(printable(name[:80]) for name in ids[:5])
            more = f" and {len(ids) - 5:,} more" if ids[5:] else ""
            yield f"{plural(len(ids), f'{kind} id')}, {fate}: {shown}{more}."
    if imported.source == SOURCE and (thought := sum(p.thought for p in score.run.predictions)):
        yield (
            f"Thinking text is in {plural(thought, 'reply', 'replies')}. Recall counts answers found there, "
            "as RULER's scorer does; strict does not."
        )


def row_notes(score: Score) -> Iterator[str]:
    refused = min((cell.length for cell in score.cells if "too_long" in cell.statuses), default=float("inf"))
    missing: Counter[str] = Counter()
    for cell in score.replies.values():
        if cell.length < refused:
            missing.update(prediction.status for prediction in cell.unscored)
            missing["unsent"] += cell.unsent
    del missing["input_truncated"]  # which has a note of its own
    if missing.total():
        names = _MISSING | ({"unsent": "not in the replies"} if score.run.header.imported else {})
        kinds = ", ".join(f"{missing[kind]:,} {words}" for kind, words in names.items() if missing[kind])
        yield f"Incomplete: {kinds}. Missing rows are not wrong answers; the intervals allow for them."
    if error := endpoint_error(score):
        what = "The endpoint failed" if any(cell.n for cell in score.cells) else "Every request failed"
        yield f"{what}: {error.rstrip('.')}. Mend that and repeat the same command, which resumes."
    yield from provenance_notes(score.run)
    if counts := count_note(score.run.predictions):
        yield counts


def reply_notes(score: Score) -> Iterator[str]:
    faults: Counter[str] = sum((Counter(cell.faults) for cell in score.cells), Counter())
    flagged = {
        "echo": "echoed the prompt",
        "guesses": "listed guesses",
        "refusal": "gave a refusal",
        "cut_off": "cut off by the reply limit",
        "empty": "empty",
    }
    if found := [f"{faults[fault]:,} {words}" for fault, words in flagged.items() if faults[fault]]:
        yield f"Flagged replies, which score 0 strictly: {', '.join(found)}."
    if unclear := sum(cell.unclear for cell in score.cells):
        yield f"Unclear, with the right answer among other candidates: {plural(unclear, 'reply', 'replies')}."
    if are_rulers_own(score.run.header.dataset) and not is_reported(score.run):
        short = [row for cell in score.replies.values() for row in cell.scored if row.reply.recall < 1]
        again = zip(short, score_predictions([row.prediction for row in short], score.criteria), strict=True)
        if lost := sum(folded.reply.recall > row.reply.recall for row, folded in again):
            yield (
                "Recall is RULER's exact number. Folding typography, such as non-breaking hyphens and "
                f"separators in numbers, would raise it for {plural(lost, 'reply', 'replies')}."
            )
    for task in score.tasks:
        absent = [m.reply.invented for (t, _), c in score.replies.items() if t == task for m in c.scored]
        if (rate := known_mean(absent)) is not None:
            rows = plural(len(absent) - absent.count(None), "row")
            yield f"{printable(task)}: invented an answer in {percent(rate)} of the {rows} with no fact."
    for length, level in score.levels.items():
        if level.weak_band is not None:
            yield (
                f"{format_length(length)} fails on depth: with the evidence at {band_name(level.weak_band)} "
                "of the context, the score falls by significantly more than the margin."
            )


def method_notes(score: Score) -> Iterator[str]:
    header = score.run.header
    if header.shard:
        yield f"This is shard {header.shard[0]} of {header.shard[1]} only: merge them for the whole run."
    if any(cell.sample.design_effect > 1 for cell in score.replies.values()):
        yield "Some questions were asked about the same text, and the 95% ranges allow for that."
    if score.probe:
        yield (
            "The probe stopped testing a length once its result was clear, and the ranges allow for that. "
            f"A length whose true score is {100 * TOLERANCE:g} points or more from the bar is misjudged at "
            f"most {percent(score.probe.error_rate)} of the time."
        )
    if rows := sum(length.n for length in score.between):
        lengths = plural(len(score.between), "length")
        yield f"The estimate also rests on {plural(rows, 'row')} at {lengths} between those of the table."


def source_notes(score: Score) -> Iterator[str]:
    """Whose rows these are, and which published numbers they can stand beside."""
    header, known = score.run.header, built_in_tasks(score.tasks)
    if revision := header.dataset.get("revision"):
        yield (
            f"The rows are {printable(str(header.dataset.get('source')))} ({printable(str(revision))}), "
            "scored by its own rule. A length is the upper end of a bin."
        )
        return
    if are_rulers_own(header.dataset):
        yield comparison_note(score)
        return
    rows = {task: cell.scored[0].prediction for (task, _), cell in score.replies.items() if cell.scored}
    stand_ins = {t.name: stand_in(t.question_format, rows[t.name].depths) for t in known if t.name in rows}
    yield from (f"{name} is {words}." for name, words in stand_ins.items() if words)
    haystack = without_local_paths(header.dataset).get("haystack")
    if haystack and (others_text := ", ".join(task.name for task in known if not task.takes_haystack)):
        yield f"Not measured on {printable(str(haystack))}, as --haystack does not apply: {others_text}."
    for task in known:
        if task.shaped_like:
            yield f"{task.name} is generated here: it has the shape of {task.shaped_like}, but not its data."
    ours = len(RULER_TASKS & {name for name in score.tasks if not stand_ins.get(name)})
    others = len(score.tasks) - ours
    if ours == len(RULER_TASKS) and not others:
        if header.dataset.get("tokenizer"):  # only rows that we generated have one
            yield "All 13 of RULER's tasks, in our own prompts and prose: RULER-shaped scores, not RULER's."
    else:
        also = f" and {plural(others, 'other')}" if others else ""
        has_qa = any(task.needs_questions and task.name in RULER_TASKS for task in known)
        flatter = ours and score.criteria.rule == "threshold" and not has_qa
        yield (
            f"The mean is over {ours} of 13 RULER tasks{also}: not comparable with RULER's leaderboard"
            + (". Its hard QA tasks are left out, so the bar is easier to reach." if flatter else ".")
        )
