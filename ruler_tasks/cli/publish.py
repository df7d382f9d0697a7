"""`ruler-tasks publish` exports a dataset, or uploads it to the Hugging Face Hub."""

import argparse
from functools import partial

from .flags import Flags

USAGE = "DATA [DATA ...] (--repo USER/NAME | --export DIR) [options]"
ABOUT = """\
Verify a dataset and put it on the Hugging Face Hub, with a card and a scorer
that needs only Python.

examples:
  ruler-tasks publish data --export repo
  ruler-tasks publish data --repo USER/NAME"""


def configure(flags: Flags) -> None:
    add = flags.add
    add("data", metavar="DATA", help="a dataset, as `generate` writes it")
    add("more", nargs="*", metavar="DATA", help="datasets for other tokenizers, to share the repository")
    where = partial(add, one_of="destination", required=True)
    where("--repo", metavar="USER/NAME", help="upload to this dataset repository")
    where("--export", metavar="DIR", help="write the same files to a folder")
    add("--private", action="store_true", help="make the repository private; a public one is refused")
    add("--revision", metavar="BRANCH", help="publish to this branch, made if need be (default main)")
    add(
        "--license",
        metavar="ID",
        help="one of the Hub's licence identifiers (default mit, or cc-by-sa-4.0 with SQuAD or HotpotQA "
        "text)",
    )
    add("--credit", metavar="TEXT", help="a sentence for the card that credits your own text")
    add(
        "--include-own-text",
        action="store_true",
        help="allow rows that hold your own text, needle, template, language or questions",
    )
    add("--workers", type=int, metavar="N", help="processes that verify the rows (default: up to 4)")


def execute(args: argparse.Namespace) -> int:
    from ..hub.publishing import publish

    names = ("repo", "export", "private", "revision", "license", "credit", "include_own_text", "workers")
    print(publish(args.data, *args.more or (), **{name: getattr(args, name) for name in names}))
    return 0
