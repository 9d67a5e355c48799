"""The compiled loops that features share: arrays in, counts out. A feature's own are in its `kernels.py`."""

import sys
from typing import TYPE_CHECKING

from streamf1._lock import on_first_use

__all__ = ["copying", "counters", "hashing", "running", "scores", "strings", "threads"]

if TYPE_CHECKING:
    from streamf1._kernels import copying, counters, hashing, running, scores, strings, threads

__getattr__ = on_first_use(__name__, __all__)

SMALLEST_COST = 2**12  # In numpy, even a tiny batch takes as long as so many rows.
_rows_for_numpy = 2**20


def are_loaded() -> bool:
    """Whether this process has imported numba, which is most of the cost of a first kernel call."""
    return "numba" in sys.modules


def are_worth_loading(rows: int) -> bool:
    """Whether to count these rows in a kernel. Otherwise the caller counts them in numpy, with the same result.

    A short script is done before numba would have loaded. So numpy takes a process's first million rows, or
    its first 256 batches.
    """
    global _rows_for_numpy
    _rows_for_numpy -= max(rows, SMALLEST_COST)
    return _rows_for_numpy < 0 or are_loaded()
