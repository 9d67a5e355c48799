"""The compiled loops that features share: arrays in, counts out. A feature's own are in its `kernels.py`."""

from typing import TYPE_CHECKING

from streamf1._lock import on_first_use

__all__ = ["copying", "counters", "hashing", "scores", "strings", "threads"]

if TYPE_CHECKING:
    from streamf1._kernels import copying, counters, hashing, scores, strings, threads

__getattr__ = on_first_use(__name__, __all__)
