"""The flags that say which model is asked and how, shared by `run`, `eval` and `probe`."""

import argparse
import json
import re
from dataclasses import fields
from typing import Any

from ..options.table import PREFIX_MODES, QUESTION_POSITIONS, RunOptions
from ..util.errors import InputError
from ..util.lengths import parse_length


def add_run_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("model").add_argument
    add(
        "--model", required=True, metavar="M", help="a litellm name such as openai/gpt-4o-mini, or local/NAME"
    )
    add("--out", metavar="DIR", help="where replies go; the same command resumes there (eval: runs/MODEL)")
    add("--api-base", metavar="URL", help="your own server, such as http://localhost:8000/v1")
    add("--api-key-env", metavar="NAME", help="the variable that holds the key (default: the provider's own)")
    add("--claimed", metavar="N", help="the context window (default: litellm's table or the model's config)")

    add = parser.add_argument_group("cost").add_argument
    add("--dry-run", action="store_true", help="show requests, tokens and dollars, and send nothing")
    add("--max-cost", type=_dollars, metavar="USD", help="a hard cap on the whole run, resumes included")
    add(
        "--price",
        metavar="IN,OUT",
        help="dollars per million tokens; may add ,200k=6/22.5,cached=0.3,batch=1/5",
    )
    add("--batch", action="store_true", help="use the provider's batch API: half price, within a day")
    add("--batch-tokens", metavar="N", help="the most input tokens to have queued in batches at once")

    add = parser.add_argument_group("pace").add_argument
    add("--concurrency", type=int, metavar="N", help="requests in flight (default 8; fewer after a 429)")
    add("--rpm", type=float, metavar="N", help="requests a minute")
    add("--tpm", metavar="N", help="tokens a minute, prompt and reply limit together")
    add("--timeout", type=float, metavar="SECONDS", help="for one request (default: grows with the prompt)")
    add("--retries", type=int, metavar="N", help="for each row (default 4, and twice that on 429)")
    add("--stream", action="store_true", help="stream replies, and record the time to the first token")

    add = parser.add_argument_group("prompt and sampling").add_argument
    add("--system", metavar="TEXT", help="a system prompt")
    add(
        "--prefix", choices=PREFIX_MODES, help="where the answer prefix goes (default none; prefill if local)"
    )
    add("--question-position", choices=QUESTION_POSITIONS, help="relative to the context (default after)")
    add("--completion", action="store_true", help="plain text completion, for base models")
    add("--max-tokens", metavar="N", help="the reply limit, thinking included (default: by task)")
    add("--thinking-tokens", metavar="N", help="room added for thinking (default 8k for reasoning models)")
    add("--temperature", type=float, metavar="T", help="default 0, or none for models that think")
    add("--reasoning-effort", metavar="LEVEL", help="such as low or high")
    add("--param", action="append", default=[], metavar="NAME=VALUE", help="any other provider parameter")


def options_given(args: argparse.Namespace) -> RunOptions:
    given: dict[str, Any] = {field.name: getattr(args, field.name, None) for field in fields(RunOptions)}
    for name in ("claimed", "batch_tokens", "tpm", "max_tokens", "thinking_tokens"):
        if given[name] is not None:
            given[name] = 0 if given[name] == "0" else parse_length(given[name])
    given["params"] = dict(map(_param, args.param))
    return RunOptions(**{name: value for name, value in given.items() if value is not None})


def _param(text: str) -> tuple[str, Any]:
    match = re.fullmatch(r"([A-Za-z_][\w-]*)=(.*)", text, re.DOTALL)
    if not match:
        raise InputError("--param takes NAME=VALUE: write it like top_p=0.9")
    try:
        return match[1], json.loads(match[2])
    except (ValueError, RecursionError):
        if match[2].startswith(("{", "[")):
            raise InputError(f"the value of --param {match[1]} is not valid JSON: check its quotes") from None
        return match[1], match[2]


def _dollars(text: str) -> float:
    try:
        return float(text.lstrip("$"))
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not an amount in dollars such as 2.50") from None
