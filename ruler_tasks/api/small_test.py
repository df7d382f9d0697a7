"""The defaults of `evaluate` for a local model with no GPU: two cores read 100 to 500 tokens a second."""

import logging
from typing import Any

from ..formats.runs import RunHeader
from ..models.model import Model
from ..util.lengths import auto_lengths, format_length

log = logging.getLogger(__name__)

_REPLY_TOKENS = 16
_QUESTIONS = 2  # to a context. The second is nearly free, and more would crowd a short context with needles
# Many short rows show that the model surely works, and a few long ones whether it still does.
_ROWS_UP_TO = {1024: 24, 2048: 16, 4096: 8, 8192: 6}
_OWN_CHOICES = {"tasks", "suite", "lengths", "samples", "depths", "questions_per_context"}


def small_test(model: Model, given: dict[str, Any], begun: RunHeader | None) -> dict[str, Any]:
    """`given`, with defaults added. `rows_at` is among them if the longer lengths get fewer rows."""
    unshared = begun and begun.dataset.get("questions_per_context") != _QUESTIONS
    if given.keys() & _OWN_CHOICES or unshared:  # these keep the defaults that they began with
        lengths = auto_lengths(min(model.window or 4096, 4096))
        small: dict[str, Any] = {"tasks": ("niah_single_2", "niah_multikey_1"), "samples": 3}
    else:
        lengths = auto_lengths(min(model.window or 8192, 8192))
        rows = {n: next(count for most, count in _ROWS_UP_TO.items() if n <= most) for n in lengths}
        small = {"tasks": ("niah_single_2",), "samples": max(rows.values()), "rows_at": rows}
        small["questions_per_context"] = _QUESTIONS
    if given.keys() & {"tasks", "suite"}:
        del small["tasks"]
    elif not (model.options.max_tokens or model.thinking_tokens) and model.format.prefix == "prefill":
        # After a pre-filled prefix the answer comes at once, and the rest is chatter at 20 tokens a second.
        model.change(max_tokens=_REPLY_TOKENS)
    counts = small.get("rows_at", {}).values() or [small["samples"]]
    said = {"tasks": small.get("tasks"), "lengths": map(format_length, lengths), "samples": map(str, counts)}
    if parts := [f"{name} {', '.join(own)}" for name, own in said.items() if own and name not in given]:
        log.info("no GPU, so the defaults are small: %s", "; ".join(parts))
    return {"lengths": lengths} | small | given
