"""List the tasks, and find their cards."""

from dataclasses import dataclass
from pathlib import Path

from .. import task_cards
from ..generators.registry import all_tasks, find_task
from ..options.table import Knob


@dataclass(frozen=True, slots=True)
class TaskInfo:
    name: str
    summary: str
    suites: list[str]
    version: int
    scorer: str
    knobs: dict[str, Knob]
    """Each knob's default."""
    card: str
    """The task's card, in Markdown."""


def list_tasks() -> list[TaskInfo]:
    """Describe every task, built in or from another package."""
    return [task_info(task.name) for task in all_tasks()]


def task_info(name: str) -> TaskInfo:
    task, module = find_task(name)
    # Another package keeps its cards beside the module that lists its tasks.
    paths = [Path(home.__file__ or "").with_name(f"{task.name}.md") for home in (module, task_cards)]
    card = next(
        (path.read_text("utf-8") for path in paths if path.is_file()), f"# {task.name}\n\n{task.summary}.\n"
    )
    knobs = {name: dial.default for name, dial in task.knobs.items()}
    return TaskInfo(task.name, task.summary, list(task.suites), task.version, task.scorer, knobs, card)
