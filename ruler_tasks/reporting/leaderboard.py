"""`compare`: runs and published scores in one leaderboard."""

import csv
import io
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from ..formats.reply_files import has_replies
from ..formats.ruler import are_rulers_own
from ..formats.runs import Run
from ..formats.score_tables import Published, length_in, read_published
from ..results.criteria import Criteria, ScoreOptions, criteria_from
from ..results.estimating import bar_of
from ..results.result import Score
from ..results.verdict import score
from ..results.wording import (
    basis_line,
    estimate_line,
    estimate_range,
    length_range,
    short_estimate,
    short_length,
)
from ..scorers.crossing import Crossing, interpolated
from ..scorers.evidence import area
from ..scorers.intervals import Estimate
from ..scorers.rules import (
    Effective,
    Judgement,
    averages,
    by_margin,
    by_threshold,
    effective_length,
)
from ..util.errors import InputError
from ..util.files import StrPath, local_path
from ..util.lengths import format_length
from ..util.text import aligned, points, printable
from .pairs import Pair, pair_up

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Source = StrPath | Run | Score


@dataclass(frozen=True, slots=True, kw_only=True)
class Entry:
    model: str
    label: str
    """The name to show: it tells runs of one model apart, and marks reference readers."""
    claimed: int | None
    effective: Effective
    estimate: Crossing | None
    auc: float | None
    scores: dict[int, float]
    lengths: list[int]
    """Those judged, scored or not."""
    stated: str | None = None
    """The effective length that a published table gives."""
    contradicts: bool = False
    """Whether that disagrees with the table's own scores."""
    run: Score | None = field(default=None, repr=False)

    @property
    def averages(self) -> tuple[float | None, ...]:
        return averages(list(self.scores.values())) if self.scores else (None, None, None)


@dataclass(frozen=True, slots=True)
class Leaderboard:
    """Best first. It prints as a table."""

    entries: list[Entry]
    pairs: list[Pair]
    criteria: Criteria

    @property
    def notes(self) -> list[str]:
        return [*self._cautions(), *(line for pair in self.pairs for line in pair.lines()), *self._bases()]

    def rows(self) -> list[list[str]]:
        """The header and one row for each entry, with scores in percent."""
        lengths = sorted({length for entry in self.entries for length in entry.scores})
        ranged = any(entry.run for entry in self.entries)
        head = ["model", "claimed", "effective", *["95% range"] * ranged, "avg", "wavg_inc", "wavg_dec"]
        rows = [[*head, *map(format_length, lengths), "estimate", *["its 95% range"] * ranged, "auc"]]
        for entry in self.entries:
            claimed = format_length(entry.claimed) if entry.claimed else "unknown"
            span = length_range(entry.effective, entry.lengths) if entry.run else "-"
            names = [printable(entry.label), claimed, short_length(entry.effective, entry.lengths)]
            scores = [*entry.averages, *map(entry.scores.get, lengths)]
            fitted = [short_estimate(entry.estimate, entry.lengths)]
            fitted += [estimate_range(entry.estimate, entry.lengths)] * ranged
            rows.append([*names, *[span] * ranged, *map(points, scores), *fitted, points(entry.auc)])
        return rows

    def to_json(self) -> list[dict[str, Any]]:
        return [
            {
                "model": entry.model,
                "label": entry.label,
                "reference": bool(entry.run and entry.run.run.header.reference),
                "claimed": entry.claimed,
                "effective": asdict(entry.effective),
                "estimate": entry.estimate and asdict(entry.estimate),
                "auc": entry.auc,
                **dict(zip(("avg", "wavg_inc", "wavg_dec"), entry.averages, strict=True)),
                "scores": {str(length): value for length, value in entry.scores.items()},
                "stated_effective": entry.stated,
                "contradicts": entry.contradicts,
                "against": [pair.to_json() for pair in self.pairs if pair.second == entry.label],
            }
            for entry in self.entries
        ]

    def to_csv(self) -> str:
        text = io.StringIO()
        # A spreadsheet would run a name that begins like a formula.
        csv.writer(text, lineterminator="\n").writerows(
            ["" if cell == "-" else re.sub(r"^\s*(?=[-=+@])", "'", cell) for cell in row]
            for row in self.rows()
        )
        return text.getvalue()

    def to_markdown(self) -> str:
        def escaped(text: str) -> str:
            return re.sub(r"[\\`*_\[\]<>|~&$#!]", r"\\\g<0>", text)

        head, *body = (f"| {' | '.join(map(escaped, row))} |" for row in self.rows())
        rule = "|---|" + "---:|" * (len(self.rows()[0]) - 1)
        return "\n".join([head, rule, *body, "", *(f"- {escaped(note)}" for note in self.notes)]) + "\n"

    def chart(self) -> "Figure":
        from .figures import Claim, claims  # matplotlib takes a second to import

        return claims([Claim(e.label, e.claimed, e.effective, e.lengths, bool(e.run)) for e in self.entries])

    def save_chart(self, path: StrPath) -> None:
        """Claimed against effective length, as .png, .svg or .pdf."""
        from .drawing import save

        save(self.chart, local_path(path))

    def __str__(self) -> str:
        return "\n".join([aligned(self.rows()), "", *self.notes])

    def _cautions(self) -> Iterator[str]:
        for entry in self.entries:
            if entry.contradicts:
                found = short_length(entry.effective, entry.lengths)
                yield printable(
                    f"{entry.label}: the stated {entry.stated} contradicts its scores, which give {found}."
                )
            if entry.run and entry.run.curve.dip:
                yield printable(f"{entry.label}: {estimate_line(entry.run)}.")
            if entry.run and entry.run.undecided:
                yield printable(f"{entry.label}: undecided, limited by: {entry.effective.limited_by}.")
        if len({tuple(entry.scores) for entry in self.entries}) > 1:
            yield "Each average is over that row's own lengths, which are not the same for all."

    def _bases(self) -> Iterator[str]:
        runs = [entry for entry in self.entries if entry.run]
        yield from (f"{printable(entry.label)}: {basis_line(entry.run)}" for entry in runs if entry.run)
        if len(runs) < len(self.entries):
            criteria = self.criteria
            bar = f"{100 * criteria.threshold:g}%"
            if criteria.rule == "margin":
                bar = f"within {100 * criteria.margin:g} points of the shortest length's"
            yield (
                f"Published scores are held to a bar of {bar}. With no row counts, they have no range, and "
                "their estimate is read off a straight line between two lengths."
            )
            if any(entry.run and not are_rulers_own(entry.run.run.header.dataset) for entry in runs):
                yield "Runs made here use their own prompts and tasks, so they are not comparable with those."


def compare(
    sources: Source | Iterable[Source], *, claimed: int | str | None = None, **options: Unpack[ScoreOptions]
) -> Leaderboard:
    """Rank runs, and CSV tables of published scores by length. It takes the options of `score`."""
    criteria = criteria_from(options)
    entries: list[Entry] = []
    for source in [sources] if isinstance(sources, str | os.PathLike | Run | Score) else sources:
        if isinstance(source, Score) and claimed is None and not any(v is not None for v in options.values()):
            entries.append(_from_run(source))
        elif not isinstance(source, Run | Score) and _is_table(local_path(source)):
            entries += [_from_published(row, criteria) for row in read_published(source)]
        else:
            entries.append(_from_run(score(source, claimed=claimed, **options)))
    if not entries:
        raise InputError("nothing to compare: give runs, or a CSV of scores by length")
    entries = list(_told_apart(entries))
    pairs = pair_up({entry.label: entry.run for entry in entries if entry.run})
    entries.sort(key=_rank, reverse=True)
    return Leaderboard(entries, pairs, criteria)


def _rank(entry: Entry) -> tuple[int, float]:
    """By RULER's rule, but by the estimate for a probe that spent on that and left the rule undecided."""
    run, length = entry.run, entry.effective.length or 0
    if run and run.waiting_for and not run.undecided and run.estimate:
        length = max((n for n in entry.lengths if n <= (run.estimate.length or 0)), default=0)
    return length, entry.averages[0] or 0


def _is_table(path: Path) -> bool:
    return (
        not path.is_dir() and path.suffix.lower() in (".csv", ".tsv", ".txt", ".md") and not has_replies(path)
    )


def _from_run(run: Score) -> Entry:
    return Entry(
        model=run.model,
        label=run.label,
        claimed=run.claimed,
        effective=run.effective,
        estimate=run.estimate,
        auc=run.auc,
        scores={row.length: row.score for row in run.lengths if row.score is not None},
        lengths=list(run.levels),
        run=run,
    )


def _from_published(row: Published, criteria: Criteria) -> Entry:
    lengths = [length for length in row.lengths if min(row.scores) <= length <= max(row.scores)]
    effective = _effective(row.scores, lengths, criteria)
    return Entry(
        model=row.model,
        label=row.model,
        claimed=row.claimed,
        effective=effective,
        estimate=interpolated(row.scores, bar_of(criteria)),
        auc=area(row.scores),
        scores=row.scores,
        lengths=lengths,
        stated=row.stated,
        # What a table states was found with RULER's rule, whatever rule we are asked to rank by.
        contradicts=_contradicts(row.stated, _effective(row.scores, lengths, Criteria())),
    )


def _effective(scores: dict[int, float], lengths: list[int], criteria: Criteria) -> Effective:
    def judge(length: int) -> Judgement:
        if length not in scores:
            return Judgement(None, None, "untested")
        here, start = (Estimate(scores[n], scores[n], scores[n], 0.0, 1.0) for n in (length, lengths[0]))
        if criteria.rule == "threshold":
            return by_threshold(here, criteria.threshold)
        return (
            by_threshold(here, criteria.floor)
            if length == lengths[0]
            else by_margin(here, start, criteria.margin)
        )

    return effective_length({length: judge(length) for length in lengths})


def _contradicts(stated: str | None, found: Effective) -> bool:
    text = stated or ""
    length = length_in(text.strip("<>=≥+* "))
    if length is None:
        return False
    if text.startswith("<"):
        return (found.length or 0) >= length
    if found.first_failing is not None and found.first_failing <= length:
        return True
    return not re.search("[>≥+]", text) and (found.length or 0) > length


def _told_apart(entries: list[Entry]) -> Iterator[Entry]:
    labels, seen = Counter(entry.label for entry in entries), Counter[str]()
    for entry in entries:
        label = entry.label
        if entry.run and labels[label] > 1:
            label += f" ({entry.run.run.path.resolve().name})"
            seen[label] += 1
            label += f" #{seen[label]}" if seen[label] > 1 else ""
        yield replace(entry, label=label)
