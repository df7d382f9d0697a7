"""Write a run's results in the schema of Every Eval Ever. formats/reported_means.py reads them back."""

import json
import re
import time
import uuid
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ..formats.manifest import without_local_paths
from ..formats.reported_means import OVERALL, RunFacts
from ..formats.runs import Status
from ..results.public import model_name
from ..results.score import Score
from ..util.errors import InputError
from ..util.files import write_json
from ..util.version import VERSION

_SCHEMA = "0.3.0"
_TOOL = "ruler-tasks"


def write_results(score: Score, folder: Path) -> None:
    """Write a run's scores as one JSON file, under `data/ruler-tasks/DEVELOPER/MODEL` in the folder."""
    header, now = score.run.header, str(time.time())
    name, local = model_name(header.model).removeprefix("local/"), header.model.startswith("local/")
    developer, model = ["unknown", *name.split("/")][-2:]
    unscored = [
        (c.task, score.size(c.length), dict(c.unanswered + Counter[Status]({"error": c.unsent})))
        for c in score.replies.values()
        if c.missing and c.length in score.levels
    ]
    # The lengths are written as they count, so these must not be taken off again.
    dataset = {n: v for n, v in without_local_paths(header.dataset).items() if not n.endswith("reserve")}
    facts = RunFacts(
        label=header.label,
        reference=header.reference,
        claimed=score.claimed,
        dataset=dataset,
        to_think=score.verdict.to_think,
        unscored=unscored,
    )
    if not (results := list(_results(score))):
        raise InputError(f"the run of {name} has no scored row to export: finish the run first")
    record = {
        "schema_version": _SCHEMA,
        "evaluation_id": f"{_TOOL}/{developer}_{model}/{now}",
        "retrieved_timestamp": now,
        "source_metadata": {
            "source_name": _TOOL,
            "source_type": "evaluation_run",
            "source_organization_name": "unknown",
            "evaluator_relationship": "other",
        },
        "eval_library": {
            "name": _TOOL,
            "version": VERSION,
            "additional_details": {
                "ruler_tasks_run": json.dumps(asdict(facts)),
                **{name: json.dumps(length) for name, length in score.verdict.to_json().items()},
                "notes": " ".join(finding.text for finding in score.findings),
            },
        },
        "model_info": {
            "name": name,
            "id": f"{developer}/{model}",
            "developer": developer,
            "additional_details": {
                "deployment_type": "self_deployed" if local else "unknown",
                "model_availability": "unknown",
                **({"reference_reader": "a program, not a model"} if header.reference else {}),
            },
        },
        "evaluation_results": results,
    }
    parts = (re.sub(r"^\.|[^\w.-]", "_", part)[:100] or "unknown" for part in (developer, model))
    write_json(folder.joinpath("data", _TOOL, *parts, f"{uuid.uuid4()}.json"), record)


def _results(score: Score) -> Iterator[dict[str, Any]]:
    """Yield the mean over tasks at each length, and then each task's score."""
    parts: list[tuple[str, str, Any]] = [(OVERALL, score.metric, length) for length in score.lengths]
    parts += [(c.task, score.tasks[c.task].metric, c) for c in score.cells if c.length in score.levels]
    source = str(score.run.header.dataset.get("source") or _TOOL)
    for task, metric, part in parts:
        if part.score is not None:
            size = score.size(part.length)
            interval = {"lower": part.low, "upper": part.high, "confidence_level": 0.95}
            yield {
                "evaluation_result_id": f"{task}_{size}",
                "evaluation_name": f"{task}_{size}",
                "source_data": {"dataset_name": source, "source_type": "other"},
                "metric_config": {
                    "metric_id": f"ruler_tasks.{metric}",
                    "metric_name": metric,
                    "metric_unit": "proportion",
                    "metric_parameters": {"task": task, "context_length": size},
                    "lower_is_better": False,
                    "score_type": "continuous",
                    "min_score": 0,
                    "max_score": 1,
                },
                "score_details": {
                    "score": part.score,
                    "uncertainty": {"confidence_interval": interval, "num_samples": part.n},
                },
            }
