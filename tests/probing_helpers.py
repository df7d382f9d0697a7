"""A simulated model for probes: it is a function, and no model."""

import re
import zlib

from ruler_tasks.generators.tokenizer import load_tokenizer
from ruler_tasks.probing.forecast import MadeUpProbe
from ruler_tasks.probing.questions import RoundCosts
from ruler_tasks.probing.state import Goal


def reads(window, misses=0.0):
    """A stand-in that finds the code in prompts of up to `window` tokens, but for a fixed share of them."""

    def reader(prompt):
        reader.calls += 1
        lucky = zlib.crc32(prompt.encode()) / 2**32 >= misses
        seen = lucky and load_tokenizer("cl100k_base").count(prompt) <= window
        return re.search(r"\d{7}", prompt)[0] if seen else "I cannot find it."

    reader.calls = 0
    return reader


def simulate(design, draw, tasks, budget=None):
    """Run a probe that pays by the token and shares no context. `draw(length)` makes one round of scores."""
    return MadeUpProbe(
        design, lambda n, _: [draw(n)], lambda n: RoundCosts.unshared(tasks * n), tasks, Goal(budget=budget)
    ).run()
