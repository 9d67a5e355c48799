"""The process's locks. A fork waits for each, so that a child never inherits one that is held."""

import importlib
import logging  # noqa: F401  It has fork handlers too, which must be older than ours so as to run after them.
import os
import threading
from collections.abc import Callable, Collection
from types import ModuleType
from typing import Any, Generic, TypeVar, cast

import numpy.ma  # noqa: F401  numpy and numba load it on demand, and a child forked just then would hang.

# Held only to swap a store's references, never to count, add up or compile. So nobody waits long for it.
SWAP_LOCK = threading.RLock()
# Held to import or compile a kernel. Kernels that are already compiled do not need it.
COMPILE_LOCK = threading.RLock()
# Stands in for the GIL on builds of Python that have none: see `jit.atomic_kernel`.
ATOMIC_LOCK = threading.RLock()

if hasattr(os, "register_at_fork"):
    for _lock in (SWAP_LOCK, COMPILE_LOCK, ATOMIC_LOCK):  # A fork takes them in the reverse of this order.
        os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)

Value = TypeVar("Value")


def on_first_use(package: str, modules: Collection[str]) -> Callable[[str], ModuleType]:
    """A package's `__getattr__` that imports its kernels late, because numba takes most of a second to import."""

    def load(name: str) -> ModuleType:
        if name not in modules:
            raise AttributeError(name)
        with COMPILE_LOCK:  # A child forked in mid-import would wait for ever for the import to end.
            return importlib.import_module(f"{package}.{name}")

    return load


class lazy(Generic[Value]):
    """As `functools.cached_property`, which on Python 3.11 takes a lock that a forked child can inherit held."""

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self._compute = compute

    def __get__(self, instance: object, owner: type | None = None) -> Value:
        if instance is None:
            return cast(Value, self)
        value = instance.__dict__[self._compute.__name__] = self._compute(instance)
        return value
