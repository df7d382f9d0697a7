"""`report`: one page, or a site."""

from collections.abc import Iterable
from pathlib import Path
from typing import Unpack

from ..reporting.leaderboard import Source, as_list
from ..reporting.page import write_report
from ..results.criteria import ScoreOptions, criteria_from
from ..util.errors import InputError
from ..util.files import StrPath, local_path


def report(
    runs: Source | Iterable[Source],
    out: StrPath,
    *,
    site: bool = False,
    verify: bool = False,
    figures: StrPath | None = None,
    figure_format: str = "png",
    claimed: int | str | None = None,
    at: int | str | None = None,
    keep_order: bool = False,
    **options: Unpack[ScoreOptions],
) -> Path:
    """Write the report of one run or more to `out`, an .html file. It takes the options of `score`.

    Several runs open on which to choose at the length `at`, and then get a leaderboard, as in `compare`. What
    `evaluate_memory` or `diagnose` wrote gets a chapter too. `figures` is a folder that gets each figure as a
    file: `png`, `svg` or `pdf`. With `site`, `out` is a folder that gets a leaderboard to host, and `verify`
    first checks each run that has not been checked.
    """
    if not site:
        if verify:
            raise InputError(
                "--verify marks the runs of a site: add --site DIR, or use `ruler-tasks verify RUN`"
            )
        return write_report(
            runs,
            out,
            figures=figures,
            figure_format=figure_format,
            claimed=claimed,
            at=at,
            keep_order=keep_order,
            **options,
        )
    if figures or at or keep_order:
        raise InputError("--site writes its own pages: drop --figures, --at and --keep-order")
    from ..reporting.site import write_site

    criteria_from(options)
    if not (sources := as_list(runs)):
        raise InputError("nothing to put on the site: give runs, or a CSV of scores by length")
    return write_site(sources, local_path(out), verify=verify, claimed=claimed, options=options)
