"""Hold what a command asks for against the run that its folder already has."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from ..formats.journal import write_lines
from ..formats.run_folder import StoredRun, first_difference, same_server
from ..formats.runs import PREDICTIONS, PlannedCell, Prediction, RunHeader
from ..models.model import Model
from ..models.secrets import public_url, without_secrets
from ..util.errors import InputError
from ..util.files import read_jsonl
from ..util.lengths import format_length
from .budget import cost_of

log = logging.getLogger(__name__)

_CHOSEN = ("temperature", "thinking_tokens", "price", "claimed")


def check_resume(
    stored: StoredRun,
    model: Model,
    dataset: Mapping[str, Any] | None,
    probe: Mapping[str, Any] | None = None,
    cells: Sequence[PlannedCell] = (),
) -> RunHeader:
    """Return the header that is wanted, or refuse it if the stored replies are of another experiment."""
    options, old, folder = model.options, stored.header, stored.folder
    if old:
        model.resume(old)
        # Earlier releases stored more of the parameters as they were.
        old = replace(
            old, settings=old.settings | {"params": without_secrets(old.settings.get("params") or {})}
        )
        if not options.logprobs and not any(attempt.logprobs for attempt in stored.attempts):
            old.settings.pop("logprobs", None)  # the server turned out to give none
    wanted = RunHeader(
        model=model.name,
        label=options.label,
        reference=model.reference,
        claimed=model.window,
        api_base=options.api_base and public_url(options.api_base),
        price=[asdict(tier) for tier in model.price.tiers] if model.price else [],
        settings=model.settings,
        chosen={name: value for name in _CHOSEN if (value := getattr(options, name)) is not None},
        function=model.function,
        dataset=dict(dataset or {}),
        cells=list(cells),
        shard=options.shard,
        probe=None if probe is None else dict(probe),
    )
    if old is None:
        return wanted
    if (old.probe is None) != (probe is None):
        raise InputError(f"{folder} holds {'a probe' if old.probe else 'a full run'}: use a new --out")
    if change := first_difference(old, wanted):
        raise InputError(
            f"{folder} holds another run: {change}; repeat the first command, or use a new --out"
        )
    # What made a function raise, such as a key or an address that it reads, may have been mended.
    compared = 1 if any(p.status == "error" for p in stored.predictions.values()) else 2
    if old.function and wanted.function and old.function[:compared] != wanted.function[:compared]:
        raise InputError(
            f"{folder} holds the replies of another function, or of this one before it changed: "
            "use a new folder, or fresh=True"
        )
    if stored.batches_pending and not options.batch:
        raise InputError(f"{folder} has batches pending, which are paid for: add --batch to collect them")
    # A server may move while its run is unfinished. A finished run would only be credited to another.
    is_other = options.label not in (None, old.label) or stored.is_finished
    if is_other and not _is_same_server(stored, model):
        who = options.label or "this server"
        raise InputError(
            f"{folder} holds replies from {_server(stored)}: give {who} its own --out, or --fresh"
        )
    return wanted


def resumed_header(stored: StoredRun, model: Model, wanted: RunHeader) -> RunHeader:
    """Return the header to go on with, and say what a resume is allowed to change but should not hide."""
    if (old := stored.header) is None:
        return wanted
    if not _is_same_server(stored, model):
        log.warning(
            "warning: %s holds replies from %s, which stay. To measure %s alone, use a new --out or --fresh",
            *(stored.folder, _server(stored), model.endpoint),
        )
    if old.claimed and wanted.claimed and wanted.claimed > old.claimed and not model.options.claimed:
        log.info(
            "the server's window is now %s, so the claimed length is no longer %s: --claimed sets it",
            *(format_length(wanted.claimed), format_length(old.claimed)),
        )
    return replace(
        old,
        claimed=wanted.claimed,
        price=wanted.price or old.price,
        label=wanted.label or old.label,
        chosen=old.chosen | wanted.chosen,
        function=wanted.function,
    )


def reprice(folder: Path, attempts: Sequence[Prediction], model: Model) -> None:
    """Bring the stored costs to today's price, so that the cap, the report and the choice all use one."""
    costs = [
        cost_of(attempt, model) if model.price and attempt.completion_tokens is not None else attempt.cost
        for attempt in attempts
    ]
    if costs != [attempt.cost for attempt in attempts]:
        lines = read_jsonl(folder / PREDICTIONS, skip_torn_end=True)
        repriced = [line | {"cost": cost} for (_, line), cost in zip(lines, costs, strict=True)]
        write_lines(folder / PREDICTIONS, repriced)


def _is_same_server(stored: StoredRun, model: Model) -> bool:
    assert stored.header
    base = model.options.api_base and public_url(model.options.api_base)
    # An address that came from the environment shows only in the replies.
    endpoints = {attempt.endpoint for attempt in stored.attempts} - {None}
    return same_server(stored.header, base) and bool(base or not endpoints or model.endpoint in endpoints)


def _server(stored: StoredRun) -> str:
    addresses = (
        stored.header.api_base if stored.header else None,
        *(attempt.endpoint for attempt in stored.attempts),
    )
    return next(filter(None, addresses), "the provider's own service")
