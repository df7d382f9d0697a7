"""The commands that make, check and hand over datasets."""

import json
import shlex
from argparse import Namespace
from dataclasses import asdict

from ..util.lengths import format_length
from ..util.text import plural
from .flags import (
    JSON,
    command,
    flag,
    given,
    options,
    switch,
)

_TOOLS = ("lm-eval", "ruler", "kvpress", "every-eval-ever", "chat")


@command(
    "generate --out DATA [options]",
    "write a dataset of prompts at exact token lengths",
    flag("--out", "a new folder, or a location such as s3://bucket/data", "DATA", required=True),
    *options("selection", "rows", "shard", "workers", "scheduler"),
    *options(claimed="the context window up to which --lengths auto goes"),
)
def _generate(args: Namespace) -> None:
    """Write a dataset of rows (prompts with known answers) at exact token lengths,
    to run or to publish.

    example:
      ruler-tasks generate --suite core --lengths 4k,32k --samples 20 --out data
    """
    from ..data.generate import generate
    from ..results.received import shorter_note, sizes_of

    dataset = generate(args.out, **{"lengths": "auto", **given(args)})
    note = shorter_note(sizes_of(dataset))
    tasks, lengths = dataset.settings["tasks"], ", ".join(map(format_length, dataset.settings["lengths"]))
    print(
        f"{args.out}: {len(dataset):,} rows of {plural(len(tasks), 'task')} at {lengths}",
        *filter(None, [note]),
        sep=". ",
    )


@command(
    "tasks [NAME] [options]",
    "list the tasks, or describe one",
    flag("name", "show this task's card", "NAME", nargs="?"),
    JSON,
)
def _tasks(args: Namespace) -> None:
    """List the tasks with their suites, or show one task's card: what it measures,
    an example, its settings and its limits.

    example:
      ruler-tasks tasks vt
    """
    from ..data.cards import list_tasks, task_info

    if args.name:
        task = task_info(args.name)
        print(json.dumps(asdict(task), indent=2) if args.json else task.card.rstrip())
    elif args.json:
        print(json.dumps([asdict(task) for task in list_tasks()], indent=2))
    else:
        for task in list_tasks():
            print(f"{task.name:<16} {', '.join(task.suites) or '-':<13} {task.summary}")


@command(
    "verify DATA|RUN [options]",
    "check every length and answer in a dataset or a run",
    flag("data", "a dataset folder, a run, or a receipt of `memory` or its folder", "DATA"),
    flag("--data", "the dataset of a run whose rows cannot be made again here", "DATA", dest="dataset"),
    *options("workers", "scheduler"),
    *options(tokenizer="check only this tokenizer's dataset, if the repository has several"),
)
def _verify(args: Namespace) -> int:
    """Check a dataset: count each prompt's tokens again, and solve it again from its
    text. Or check a run: make its rows again, and hold every stored key, length
    and count to them. It exits 1 if anything differs.

    examples:
      ruler-tasks verify data
      ruler-tasks verify luna
    """
    from ..api.verifying import verify

    result = verify(args.data, dataset=args.dataset, **given(args))
    print(result)
    return 0 if result.ok else 1


@command(
    "audit DATA [options]",
    "see whether shortcuts, such as a keyword search, pass a dataset",
    flag("data", "a dataset folder, or hf:USER/NAME", "DATA"),
    flag(
        "--readers",
        "some of solver, grep, bm25, odd-one-out, window-4k, echo, no-context, vocabulary and search "
        "(default: all)",
        "A,B",
    ),
    *options(samples="only the first N rows of each task and length"),
    switch("--json", "print JSON, with recall too"),
)
def _audit(args: Namespace) -> None:
    """Find out whether a dataset can be answered without reading it. This scores
    reference readers: simple programs that each take one shortcut, such as a
    keyword search.

    example:
      ruler-tasks audit data --samples 2
    """
    from ..data.audit import READERS, audit

    result = audit(args.data, readers=args.readers or READERS, samples=args.samples)
    print(json.dumps(result.to_json(), indent=2) if args.json else result)


@command(
    "merge SHARD [SHARD ...] --out DIR [options]",
    "join the parts of a dataset or run that was split with --shard",
    flag("shards", "every folder written with --shard I/N", "SHARD", nargs="+"),
    flag("--out", "a new folder", "DIR", required=True),
)
def _merge(args: Namespace) -> None:
    """Join the parts that `generate --shard` or `run --shard` wrote into one dataset
    or run.

    example:
      ruler-tasks merge part0 part1 --out whole
    """
    from ..api.merging import merge

    print(f"{merge(args.shards, args.out).path}: merged {len(args.shards)} shards")


@command(
    "publish DATA [DATA ...] (--repo USER/NAME | --export DIR) [options]",
    "put a dataset on the Hugging Face Hub",
    flag("data", "a dataset, as `generate` writes it", "DATA"),
    flag("more", "datasets for other tokenizers, to share the repository", "DATA", nargs="*"),
    flag("--repo", "upload to this dataset repository", "USER/NAME", one_of="destination", required=True),
    flag("--export", "write the same files to a folder", "DIR", one_of="destination", required=True),
    switch("--private", "make the repository private; a public one is refused"),
    flag("--revision", "publish to this branch, made if need be (default main)", "BRANCH"),
    flag(
        "--license",
        "one of the Hub's licence identifiers (default mit, or cc-by-sa-4.0 with SQuAD or HotpotQA text)",
        "ID",
    ),
    flag("--credit", "a sentence for the card that credits your own text", "TEXT"),
    switch(
        "--include-own-text", "allow rows that hold your own text, needle, template, language or questions"
    ),
    *options(workers="processes that verify the rows (default: up to 4)"),
)
def _publish(args: Namespace) -> None:
    """Verify a dataset and put it on the Hugging Face Hub, with a card and a scorer
    that needs only Python.

    examples:
      ruler-tasks publish data --export repo
      ruler-tasks publish data --repo USER/NAME
    """
    from ..hub.publishing import publish

    names = ("repo", "export", "private", "revision", "license", "credit", "include_own_text", "workers")
    print(publish(args.data, *args.more or (), **{name: getattr(args, name) for name in names}))


@command(
    "export DATA|RUN --to TOOL --out DIR [options]",
    "write a dataset or a run for another tool",
    flag("source", "a dataset; or a run, with --to ruler or every-eval-ever", "DATA|RUN"),
    flag("--to", "the tool; chat is for training", choices=_TOOLS, required=True),
    flag("--out", "a new folder", "DIR", required=True),
    switch(
        "--include-own-text",
        "allow your own text and the replies to it, file names, addresses and errors in the export",
    ),
)
def _export(args: Namespace) -> None:
    """Write a dataset or a run in the layout that another tool reads.

    example:
      ruler-tasks export data --to lm-eval --out tasks
    """
    from ..exporters.chat import NAME
    from ..exporters.exporting import export
    from ..exporters.lm_eval import GROUP

    folder = export(args.source, args.out, to=args.to, include_own_text=args.include_own_text)
    if args.to == "ruler":
        print(f"{folder}: give RULER's --data_dir each LENGTH/data or LENGTH/pred in it")
    elif args.to == "kvpress":
        print(f"{folder}: a dataset with a config for each length, and the split test")
    elif args.to == "chat":
        print(f"{folder / NAME}: prompt and completion messages, with the key that ruler_tasks.reward needs")
    elif args.to == "every-eval-ever":
        print(f"{next(folder.rglob('*.json'))}: fill in its source_metadata before you submit it")
    else:
        print(
            f"{folder}. Next: lm_eval --include_path {shlex.quote(str(folder))} --tasks {GROUP} --model ..."
        )
