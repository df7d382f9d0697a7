"""Write a dataset as tasks of lm-evaluation-harness.

The folder stands alone, with the rows and a copy of our scorers: the harness often lives in an environment of
its own, beside an inference engine with strict pins.
"""

import logging
from collections import defaultdict
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path
from typing import Any

import yaml

from ..formats.dataset import Dataset
from ..formats.layout import Cell
from ..formats.repo_files import SCORER
from ..formats.ruler import are_rulers_own
from ..formats.scorer_file import scorer_text
from ..generators.row import Row
from ..models.model import reply_tokens
from ..results.criteria import RULER_TASKS, usual_criteria
from ..scorers.registry import get_scorer
from ..util.version import VERSION

log = logging.getLogger(__name__)

GROUP = "ruler_tasks"

_METRICS = ("score", "recall", "strict")
_FUNCTIONS = "custom_dataset: !function glue.load_rows\nprocess_results: !function glue.score_{metric}\n"


def write_harness_tasks(dataset: Dataset, folder: Path) -> None:
    """Write a task for each cell and a group for each length, with the code that scores them."""
    (folder / SCORER).write_text(scorer_text(RULER_TASKS), "utf-8")
    (folder / "glue.py").write_bytes((files(__package__) / "templates" / "glue.py.txt").read_bytes())
    criteria, by_length = usual_criteria(dataset.settings), defaultdict(list)
    for cell in dataset.cells:
        task, scorer = _task(cell, folder)
        by_length[cell.length].append(task["task"])
        metric = "as_ruler" if are_rulers_own(dataset.settings) else criteria.metric_of(cell.task, scorer)
        _write(folder, task["task"], task, _FUNCTIONS.format(metric=metric))
    if chats := dict.fromkeys(cell.task for cell in dataset.cells if cell.holds_conversations()):
        log.warning("warning: the harness sends %s as flat text, not as turns", ", ".join(chats))
    groups = {f"{GROUP}_{length}": by_length[length] for length in sorted(by_length)}
    # As in our own verdict, tasks weigh the same. A mean over lengths would say nothing, so there is none.
    means = [{"metric": metric, "aggregation": "mean", "weight_by_size": False} for metric in _METRICS]
    for name, tasks in groups.items():
        _write(folder, name, {"group": name, "task": tasks, "aggregate_metric_list": means})
    _write(folder, GROUP, {"group": GROUP, "task": list(groups)})


def _task(cell: Cell, folder: Path) -> tuple[dict[str, Any], str]:
    """Write a cell's rows, and return the config of its task and the name of its scorer."""
    from ..formats.arrow import write_parquet

    limit, version, scorer = 1, 0, "all"

    def rows() -> Iterator[Row]:
        nonlocal limit, version, scorer
        for row in cell.read():
            limit, version, scorer = max(limit, reply_tokens(row)), row.task_version, row.scorer
            yield row

    file = f"data/{cell.task}/{cell.length}.parquet"
    write_parquet(folder / file, rows())
    config = {
        "task": f"{GROUP}_{cell.task}_{cell.length}",
        "dataset_kwargs": {"file": file},
        "test_split": "test",
        "output_type": "generate_until",
        "num_fewshot": 0,
        "doc_to_text": "input",
        "doc_to_target": "outputs",
        # With no `until`, the harness would stop a reply at its first blank line.
        "generation_kwargs": {"until": [], "do_sample": False, "temperature": 0.0, "max_gen_toks": limit},
        "metric_list": [
            {"metric": metric, "aggregation": "mean", "higher_is_better": True}
            for metric in (*_METRICS, *(("exact_match", "f1") if get_scorer(scorer).any_one else ()))
        ],
        "metadata": {"version": version, "sha256": cell.sha256},
    }
    return config, scorer


def _write(folder: Path, name: str, config: dict[str, Any], functions: str = "") -> None:
    text = f"# Written by ruler-tasks {VERSION}.\n{yaml.safe_dump(config, sort_keys=False)}{functions}"
    (folder / f"{name}.yaml").write_text(text, "utf-8")
