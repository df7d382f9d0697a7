"""Measure how much of a language model's claimed context window really works.

The names in `__all__` are the public API; every submodule is private.
"""

import lazy_loader

from .util.version import VERSION as __version__

# Each name in __init__.pyi is imported on first use, so that `--help` answers at once.
__getattr__, __dir__, _names = lazy_loader.attach_stub(__name__, __file__)
__all__ = ["__version__", *_names]
