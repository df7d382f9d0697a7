"""Measure how much of a language model's claimed context window really works.

The names in `__all__` are the public API; every submodule is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from .util.version import VERSION as __version__

if TYPE_CHECKING:
    from .api.diagnosing import diagnose as diagnose
    from .api.measuring import estimate_evaluation as estimate_evaluation
    from .api.measuring import estimate_probe as estimate_probe
    from .api.measuring import evaluate as evaluate
    from .api.measuring import probe as probe
    from .api.memory import estimate_memory as estimate_memory
    from .api.memory import evaluate_memory as evaluate_memory
    from .api.merging import merge as merge
    from .api.reporting import report as report
    from .api.running import estimate as estimate
    from .api.running import run as run
    from .api.verifying import verify as verify
    from .data.audit import audit as audit
    from .data.cards import list_tasks as list_tasks
    from .data.generate import generate as generate
    from .diagnosis.kv_cache import estimate_kv_cache as estimate_kv_cache
    from .exporters.exporting import export as export
    from .formats.arrow import load_dataset as load_dataset
    from .formats.dataset import open_dataset as open_dataset
    from .formats.importing import import_replies as import_replies
    from .generators.packer import Planted as Planted
    from .generators.row import Row as Row
    from .generators.settings import Settings as Settings
    from .generators.task import Dial as Dial
    from .generators.task import Draw as Draw
    from .generators.task import Puzzle as Puzzle
    from .generators.task import Task as Task
    from .hub.publishing import publish as publish
    from .memory.protocol import MemorySystem as MemorySystem
    from .memory.protocol import MemoryTools as MemoryTools
    from .memory.protocol import Passage as Passage
    from .options.table import RunOptions as RunOptions
    from .reporting.leaderboard import Leaderboard as Leaderboard
    from .reporting.leaderboard import compare as compare
    from .results.score import Score as Score
    from .results.scoring import score as score
    from .scorers.reward import reward as reward
    from .scorers.scorer import Scorer as Scorer
    from .util.errors import InputError as InputError
    from .util.errors import WorkError as WorkError

else:
    # Each name is imported on first use, so that `--help` answers at once. A test holds the two lists equal.
    _NAMES = {
        ".api.diagnosing": ("diagnose",),
        ".api.measuring": ("estimate_evaluation", "estimate_probe", "evaluate", "probe"),
        ".api.memory": ("estimate_memory", "evaluate_memory"),
        ".api.merging": ("merge",),
        ".api.reporting": ("report",),
        ".api.running": ("estimate", "run"),
        ".api.verifying": ("verify",),
        ".data.audit": ("audit",),
        ".data.cards": ("list_tasks",),
        ".data.generate": ("generate",),
        ".diagnosis.kv_cache": ("estimate_kv_cache",),
        ".exporters.exporting": ("export",),
        ".formats.dataset": ("open_dataset",),
        ".formats.arrow": ("load_dataset",),
        ".formats.importing": ("import_replies",),
        ".generators.packer": ("Planted",),
        ".generators.row": ("Row",),
        ".generators.settings": ("Settings",),
        ".generators.task": ("Dial", "Draw", "Puzzle", "Task"),
        ".hub.publishing": ("publish",),
        ".memory.protocol": ("MemorySystem", "MemoryTools", "Passage"),
        ".options.table": ("RunOptions",),
        ".reporting.leaderboard": ("Leaderboard", "compare"),
        ".results.score": ("Score",),
        ".results.scoring": ("score",),
        ".scorers.reward": ("reward",),
        ".scorers.scorer": ("Scorer",),
        ".util.errors": ("InputError", "WorkError"),
    }
    _HOMES = {name: home for home, names in _NAMES.items() for name in names}
    __all__ = ["__version__", *_HOMES]

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'ruler_tasks' has no attribute {name!r}")
        return getattr(import_module(_HOMES[name], __name__), name)

    def __dir__() -> list[str]:
        return __all__
