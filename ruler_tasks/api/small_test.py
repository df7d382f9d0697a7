"""The defaults of `evaluate` for a local model with no GPU: two cores read 100 to 500 tokens a second."""

import logging
from typing import Any

from ..formats.runs import RunHeader
from ..models.model import Model
from ..util.lengths import auto_lengths, format_length

log = logging.getLogger(__name__)

_TASKS = ("niah_single_2", "niah_multikey_1")
_REPLY_TOKENS = 16
_QUESTIONS = 2  # to a context. The second is nearly free, and more would crowd a short context with needles
_TOKENS_A_CELL = 16_384
_OWN_CHOICES = {"tasks", "suite", "lengths", "samples", "depths", "questions_per_context"}


def small_test(model: Model, given: dict[str, Any], begun: RunHeader | None) -> dict[str, Any]:
    """`given`, with defaults added. `rows_at` is among them if the longer lengths get fewer rows."""
    # A user's own choices, and a run begun with one question to a context, get 3 rows up to 4K.
    first_look = not given.keys() & _OWN_CHOICES and (
        not begun or begun.dataset.get("questions_per_context") == _QUESTIONS
    )
    longest = 8192 if first_look else 4096
    lengths = auto_lengths(min(model.window or longest, longest))
    small: dict[str, Any] = {"lengths": lengths, "samples": 3}
    if first_look:  # many short rows show that the model surely works, and a few long ones where it stops
        rows = {n: _QUESTIONS * min(max(_TOKENS_A_CELL // (n * _QUESTIONS), 1), 8) for n in lengths}
        small |= {"samples": max(rows.values()), "questions_per_context": _QUESTIONS, "rows_at": rows}
    if not given.keys() & {"tasks", "suite"}:
        small["tasks"] = _TASKS
        # After a pre-filled prefix the answer comes at once, and the rest is chatter at 20 tokens a second.
        if not (model.options.max_tokens or model.thinking_tokens) and model.format.prefix == "prefill":
            model.change(max_tokens=_REPLY_TOKENS)
    chosen = small | given
    if "lengths" not in given or "samples" not in given or "tasks" in small:
        sizes = chosen.get("rows_at") or dict.fromkeys(
            lengths if "lengths" not in given else [], chosen["samples"]
        )
        each = ", ".join(f"{count} at {format_length(n)}" for n, count in sizes.items()) or chosen["samples"]
        tasks = " and ".join(small.get("tasks", ["each task"]))
        log.info(
            "no GPU, so the test is small (see --suite, --lengths, --samples). Rows of %s: %s", tasks, each
        )
    return chosen
