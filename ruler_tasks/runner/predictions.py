"""Turn what a request came back with into a prediction."""

from datetime import UTC, datetime
from typing import Any

from ..formats.runs import Prediction, Status, prediction_of
from ..models.model import Model, Reply, Request
from ..models.quirks import ending_kind
from ..scorers.echo import echo_share
from ..scorers.thinking import visible_text


def prediction_from(model: Model, request: Request, reply: Reply, latency: float | None) -> Prediction:
    """Its status is what the reply alone shows. Earlier replies may show that it was cut or unfinished."""
    usage, hide = reply.usage, model.secrets.hide_in_error
    text = model.secrets.hide_in_reply(visible := visible_text(reply.text))
    holds_secret = model.secrets.hide_in_reply(reply.text) != reply.text
    served = ("served_model", "served_by", "fingerprint")
    fields = when_and_where(model) | {name: hide(value) for name in served if (value := getattr(reply, name))}
    if usage:
        price = model.price and model.price.at(fields["time"])
        fields |= {
            "prompt_tokens": usage.prompt,
            "completion_tokens": usage.completion,
            "cached_tokens": usage.cached,
            "cache_write_tokens": usage.cache_written,
            "reasoning_tokens": usage.reasoning,
            "cost": usage.cost or (price.cost(usage) if price and usage.completion is not None else None),
            "cost_reported": bool(usage.cost),
        }
    return prediction_of(
        request.row,
        _status(request, reply, blank=not text.strip()),
        text,
        echo=echo_share(text, request.row.input),
        thought=reply.thought or visible.strip() != reply.text.strip() or bool(usage and usage.reasoning),
        latency=latency and round(latency, 4),
        first_token_latency=reply.first_token_latency and round(reply.first_token_latency, 4),
        max_tokens=request.max_tokens,
        ending=hide(reply.ending or ""),
        ceiling=reply.ceiling,
        logprobs=None if holds_secret else reply.logprobs,
        **fields,
    )


def when_and_where(model: Model) -> dict[str, Any]:
    return {"time": datetime.now(UTC).isoformat(timespec="seconds"), "endpoint": model.endpoint}


def _status(request: Request, reply: Reply, *, blank: bool) -> Status:
    kind = ending_kind(reply.ending)
    if kind == "filter":
        return "filtered"
    # Servers that ignore the limit on thinking may still call the stop a normal one.
    spent = bool(reply.usage and (reply.usage.completion or 0) >= request.max_tokens)
    if kind == "length" or (blank and spent):
        return "output_truncated"
    return "empty" if blank else "ok"
