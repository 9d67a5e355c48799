"""The compiled loops: arrays in, counts out. This package alone imports numba.

Each module loads when it is first used, because numba takes most of a second to import.
"""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

from streamf1._lock import COMPILE_LOCK

__all__ = ["bins", "copying", "counters", "hashing", "indicators", "scores", "spans", "strings", "threads"]

if TYPE_CHECKING:
    from streamf1._kernels import bins, copying, counters, hashing, indicators, scores, spans, strings, threads


def __getattr__(name: str) -> ModuleType:
    if name not in __all__:
        raise AttributeError(name)
    with COMPILE_LOCK:  # A child forked in mid-import would wait for ever for the import to end.
        return importlib.import_module(f"{__name__}.{name}")
