import argparse
import json
from dataclasses import asdict

from .flags import Flags

USAGE = "[NAME] [options]"
ABOUT = """\
List the tasks with their suites, or show one task's card: what it measures,
an example, its settings and its limits.

example:
  ruler-tasks tasks vt"""


def configure(flags: Flags) -> None:
    flags.add("name", nargs="?", metavar="NAME", help="show this task's card")
    flags.add("--json", action="store_true", help="print JSON")


def execute(args: argparse.Namespace) -> int:
    from ..data.cards import list_tasks, task_info

    if args.name:
        task = task_info(args.name)
        print(json.dumps(asdict(task), indent=2) if args.json else task.card.rstrip())
    elif args.json:
        print(json.dumps([asdict(task) for task in list_tasks()], indent=2))
    else:
        for task in list_tasks():
            print(f"{task.name:<16} {', '.join(task.suites) or '-':<13} {task.summary}")
    return 0
