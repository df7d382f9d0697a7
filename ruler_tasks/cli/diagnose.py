"""`ruler-tasks diagnose` measures perplexity, attention, time and memory inside a local model."""

import argparse
import json
import sys
from dataclasses import asdict

from ..util.errors import InputError, WorkError
from ..util.lengths import auto_lengths, parse_lengths
from .flags import Flags, given

USAGE = "--model M (--out DIR | --estimate) [options]"
ABOUT = """\
Look inside a local model as its prompt grows: its perplexity, where its
attention falls, and the time and memory that it takes.

example:
  ruler-tasks diagnose --model HuggingFaceTB/SmolLM2-135M-Instruct --lengths 512,1k --out inside"""


def configure(flags: Flags) -> None:
    add = flags.add
    add("--model", required=True, metavar="M", help="a Hugging Face name or folder, or a config.json")
    add("--out", metavar="DIR", help="for diagnosis.json and the report")
    flags.add_options(
        "diagnosis",
        lengths="default: powers of two up to 8k; auto goes up to the window",
        depths="where the fact sits, in percent (default 0,25,50,75,100)",
        samples="rows at each depth, and texts for perplexity (default 1)",
        haystack="your own text, in place of generated notes",
        seed="another seed gives other rows (default 0)",
    )
    add(
        "--estimate",
        action="store_true",
        help="only work out the KV cache's size from the model's config; needs no torch",
    )
    add(
        "--kv-bytes",
        type=float,
        metavar="N",
        help="with --estimate: bytes for each cached number (default: the config's)",
    )
    add("--json", action="store_true", help="print the result as JSON")


def execute(args: argparse.Namespace) -> int:
    from ..diagnosis import tables
    from ..diagnosis.record import DIAGNOSIS

    if args.estimate or args.model.lower().endswith(".json"):
        return _estimate(args)
    if args.kv_bytes is not None:
        raise InputError("--kv-bytes goes with --estimate: a measured model uses its own type")
    if args.out is None:
        raise InputError("--out is required: name a folder for the diagnosis, or give --estimate")
    from ..api.diagnosing import diagnose

    diagnosis = diagnose(args.model, args.out, **given(args))
    print(json.dumps(asdict(diagnosis)) if args.json else tables.text(diagnosis))
    print(f"wrote {args.out}/{DIAGNOSIS} and {args.out}/report.html", file=sys.stderr)
    if diagnosis.stopped:
        raise WorkError(diagnosis.stopped)
    return 0


def _estimate(args: argparse.Namespace) -> int:
    from ..diagnosis import tables
    from ..diagnosis.kv_cache import estimate_kv_cache

    cache = estimate_kv_cache(args.model, value_bytes=args.kv_bytes)
    usual = args.lengths in (None, "auto")
    lengths = auto_lengths(cache.window or 131_072) if usual else parse_lengths(args.lengths)
    estimates = [{"length": length, "bytes": cache.bytes_at(length)} for length in lengths]
    if args.out:
        print("an estimate is only printed: nothing is written to --out", file=sys.stderr)
    result = {"kv_cache": asdict(cache), "estimates": estimates}
    print(json.dumps(result, indent=2) if args.json else tables.estimate_text(cache, lengths))
    return 0
