"""The one lock that guards every accumulator's counts, and the compiling of kernels.

With one lock there is no order in which to take them, so merges cannot deadlock. Large batches are
counted outside it. A fork waits for it, so a child never inherits half an update.
"""

import logging  # noqa: F401  It has fork handlers too, which must be older than ours so as to run after them.
import os
import threading
from collections.abc import Callable
from typing import Any, Generic, TypeVar, cast

import numpy.ma  # noqa: F401  numpy and numba load it on demand, and a child forked just then would hang.

LOCK = threading.RLock()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=LOCK.acquire, after_in_parent=LOCK.release, after_in_child=LOCK.release)

Value = TypeVar("Value")


class lazy(Generic[Value]):
    """As `functools.cached_property`, which on Python 3.11 takes a lock that a forked child can inherit held."""

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self._compute = compute

    def __get__(self, instance: object, owner: type | None = None) -> Value:
        if instance is None:
            return cast(Value, self)
        value = instance.__dict__[self._compute.__name__] = self._compute(instance)
        return value
