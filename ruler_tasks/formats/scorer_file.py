"""Make `score.py`, which holds our own scoring modules in one file that needs only Python."""

import re
import zlib
from collections.abc import Iterable
from importlib.resources import files
from pathlib import Path

from .. import scorers
from ..generators.settings import TEMPLATE_TOKENS
from ..util.version import VERSION

_CALLED = ("echo", "intervals", "registry", "reply_score", "reward", "rules", "thinking")


def scorer_text(by_recall: Iterable[str]) -> str:
    """Return the script, with all the modules that it needs. `by_recall` names the tasks judged by recall."""
    sources: dict[str, str] = {}
    wanted = list(_CALLED)
    while wanted:
        if (name := wanted.pop()) not in sources:
            sources[name] = Path(scorers.__file__).with_name(f"{name}.py").read_text("utf-8")
            for module, names in re.findall(r"(?m)^ *from \.(\w*) import (.*)", sources[name]):
                wanted += [module] if module else re.findall(r"\w+", names)
    body = "\n\n".join(f'_SOURCES["{name}"] = {_literal(sources[name])}' for name in sorted(sources))
    values = {
        "VERSION": VERSION,
        "TEMPLATE_TOKENS": str(TEMPLATE_TOKENS),
        "BY_RECALL": repr(sorted(by_recall)),
        "DIGEST": f"{zlib.crc32(body.encode()):x}",
        "SOURCES": body,
    }
    template = (files(__package__) / "templates" / "score.py.txt").read_text("utf-8")
    return re.sub(r"@([A-Z_]+)@", lambda match: values[match[1]], template)


def _literal(source: str) -> str:
    """Quote a module's source, so that it stays readable where its own quotes allow."""
    return repr(source) if "'''" in source else f"r'''{source}'''"
