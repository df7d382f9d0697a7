"""`report`: one HTML file that needs no network, and its figures as files for papers."""

import base64
import hashlib
import logging
import re
from collections.abc import Iterable, Sequence
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Unpack

from jinja2 import Environment, PackageLoader, StrictUndefined

from ..diagnosis.record import DIAGNOSIS, is_diagnosis, read_diagnosis
from ..formats.reported_means import result_files_under
from ..formats.run_folder import REPORT
from ..formats.runs import HEADER, Run
from ..memory.receipt import read_receipt, receipts_in
from ..results.criteria import ScoreOptions
from ..results.score import Score
from ..util.errors import InputError, unknown_name
from ..util.files import StrPath, atomic_write, local_path
from ..util.lengths import format_length
from ..util.text import plural
from ..util.version import VERSION
from .chapters import Chapter, Picture
from .diagnosis import diagnosis_chapter
from .drawing import FORMATS, as_svg, save
from .leaderboard import Leaderboard, Source, as_list, compare
from .memory import memory_chapter
from .opening import CHOICE, decision_chapter
from .sections import leaderboard_chapter, run_chapter
from .tables import in_parts

log = logging.getLogger(__name__)


def write_report(
    runs: Source | Iterable[Source],
    out: StrPath,
    *,
    figures: StrPath | None = None,
    figure_format: str = "png",
    claimed: int | str | None = None,
    at: int | str | None = None,
    keep_order: bool = False,
    **options: Unpack[ScoreOptions],
) -> Path:
    path = local_path(out)
    if path.suffix.lower() not in (".html", ".htm") or path.is_dir():
        raise InputError(f"{path} is not the name of an HTML file: give one such as {REPORT}")
    if figure_format not in FORMATS:
        raise unknown_name("figure format", figure_format, FORMATS)
    if figures is not None and local_path(figures).is_file():
        raise InputError(f"{figures} is a file: give a folder for the figures")
    others: list[Chapter] = []
    to_score: list[Source] = []
    for source in as_list(runs):
        own = [] if isinstance(source, Run | Score) else _stored_chapters(local_path(source))
        others += own
        if not own or (not isinstance(source, Score) and (local_path(source) / HEADER).is_file()):
            to_score.append(source)
    chapters = others
    if to_score or not others:
        board = compare(to_score, claimed=claimed, at=at, keep_order=keep_order, **options)
        chapters = _score_chapters(board) + others
    write_page(chapters, path)
    if figures is not None:
        write_figures(chapters, local_path(figures), figure_format)
    return path


def refresh_report(folder: Path) -> None:
    """Write the page of all that the folder holds. The results are safe by now, so a fault only warns."""
    try:
        write_report(folder, folder / REPORT)
    except InputError as error:
        log.warning("warning: %s was not written: %s", folder / REPORT, error)


def _score_chapters(board: Leaderboard) -> list[Chapter]:
    chapters = [
        run_chapter(e.label, e.run, None if board.entries[1:] else board.at, len(board.runs))
        for e in board.entries
        if e.run and not e.run.run.means
    ]
    if not chapters:
        return [*([decision_chapter(board)] if board.at else []), leaderboard_chapter(board)]
    return [decision_chapter(board), leaderboard_chapter(board), *chapters] if board.entries[1:] else chapters


def _stored_chapters(path: Path) -> list[Chapter]:
    """Of the receipts and the diagnosis in a folder, or of one such file."""
    if not path.is_dir():
        if path.suffix.lower() != ".json" or not path.is_file() or result_files_under(path):
            return []
        if is_diagnosis(path):
            return [diagnosis_chapter(read_diagnosis(path))]
    chapters = [memory_chapter(*read_receipt(receipt)) for receipt in receipts_in(path)]
    if (path / DIAGNOSIS).is_file():
        chapters.append(diagnosis_chapter(read_diagnosis(path / DIAGNOSIS)))
    return chapters


def write_page(chapters: Sequence[Chapter], path: Path, home: str = "") -> None:
    """`home` is the address of the site's index, for a page that is part of one."""
    write_html("page", path, chapters=chapters, home=home)


def write_html(name: str, path: Path, **values: object) -> None:
    """Fill the template of that name, with the style sheet and its script inside."""
    style, script = (
        (files(__package__) / "templates" / each).read_text("utf-8") for each in ("page.css", f"{name}.js")
    )
    # The page may run this one script and load nothing, whatever a reply holds.
    script_hash = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    page = (
        _templates()
        .get_template(f"{name}.html")
        .render(style=style, script=script, script_hash=script_hash, version=VERSION, **values)
    )
    with atomic_write(path) as file:
        file.write(page.encode(errors="replace"))


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    templates.filters.update(tokens=format_length, plural=plural, image=_image, in_parts=in_parts)
    return templates


def write_figures(chapters: Sequence[Chapter], folder: Path, kind: str) -> None:
    # The opening page shares the leaderboard's number, so that each run's files keep their names.
    opening = int(chapters[0].topic == CHOICE)
    for place, chapter in enumerate(chapters):
        number = max(place - opening, 0)
        # A file system limits a name by its bytes.
        title = chapter.title.encode(errors="replace")[-60:].decode(errors="ignore")
        prefix = f"{number}-{title}-" if number else ""
        for picture in (picture for section in chapter.sections for picture in section.pictures):
            subject = picture.name.encode(errors="replace")[:80].decode(errors="ignore")
            name = re.sub(r"[^\w-]+", "-", prefix + subject)
            save(picture.draw().drawing(chapter.title), folder / f"{name}.{kind}")


def _image(picture: Picture) -> str:
    svg = as_svg(picture.draw().drawing(), themed=True)
    return f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}"
