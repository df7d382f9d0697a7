"""List the commands, and load the flags that each declares."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .flags import Flags

COMMANDS = {
    "eval": "measure a model: generate, run, score and report in one go",
    "probe": "measure a model for fewer tokens, by sending only what is needed",
    "tasks": "list the tasks, or describe one",
    "generate": "write a dataset of prompts at exact token lengths",
    "verify": "check every length and answer in a dataset or a run",
    "run": "send a dataset to a model, and store the replies",
    "score": "print the effective length that stored replies show",
    "report": "write the results as one web page",
    "compare": "rank several models, or test whether one has got worse",
    "audit": "see whether shortcuts, such as a keyword search, pass a dataset",
    "merge": "join the parts of a dataset or run that was split with --shard",
    "publish": "put a dataset on the Hugging Face Hub",
    "export": "write a dataset or a run for another tool",
    "memory": "test retrieval systems on millions of tokens",
    "diagnose": "measure perplexity, attention and memory inside a local model",
}


def flags_of(command: str) -> "Flags":
    from .flags import Flags

    flags = Flags()
    import_module(f".{command}", __package__).configure(flags)
    return flags
