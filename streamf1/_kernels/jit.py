"""How kernels compile: lazily, one signature at a time, through a cache that is safe to share.

numba's own cache keeps one index for all of a function's signatures. Processes that compile at once can
cross its entries, and it neither notices a damaged file nor a change to a callee in another file. Here
each signature has its own file, named after all that its code depends on, and guarded by a checksum.
"""

import contextlib
import hashlib
import pickle
import sys
import sysconfig
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import caching, serialize

from streamf1._atomic import write_atomically
from streamf1._lock import ATOMIC_LOCK, COMPILE_LOCK

Function = TypeVar("Function", bound=Callable[..., Any])

_KEPT: list[Any] = []  # Compiled code lives only as long as its dispatcher.
_PACKAGE = Path(__file__).parent.parent
_FILES = sorted([*_PACKAGE.glob("_kernels/*.py"), *_PACKAGE.glob("*/kernels.py"), *_PACKAGE.glob("*/tags.py")])
_SOURCE = hashlib.sha256(b"".join(path.read_bytes() for path in _FILES))


class _Cache(caching.FunctionCache):  # type: ignore[misc]
    """Any failure to read or write only costs a compilation."""

    def _file(self, signature: Any, codegen: Any) -> tuple[Path, bytes]:
        settings = (numba.__version__, numba.config.BOUNDSCHECK, sys.version, codegen.magic_tuple())
        name = self._py_func.__name__
        key = hashlib.sha256(repr((name, signature, settings, _SOURCE.digest())).encode()).digest()
        return Path(self.cache_path, f"{name}-{key[:12].hex()}.nbc"), key

    def load_overload(self, signature: Any, context: Any) -> Any:
        with contextlib.suppress(Exception):
            file, key = self._file(signature, context.codegen())
            data = file.read_bytes()
            if hashlib.sha256(key + data[32:]).digest() == data[:32]:
                context.refresh()
                return self._impl.rebuild(context, pickle.loads(data[32:]))
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with contextlib.suppress(Exception):
            if self._impl.check_cachable(compiled):
                file, key = self._file(signature, compiled.codegen)
                data = serialize.dumps(self._impl.reduce(compiled))
                write_atomically(file, hashlib.sha256(key + data).digest() + data)


def _compile(function: Function, **options: bool) -> Function:
    # Kernels allocate nothing, so they need no reference counts (`_nrt`), which would slow every slice.
    dispatcher = numba.njit(function, error_model="numpy", no_cfunc_wrapper=True, _nrt=False, **options)
    if numba.config.DISABLE_JIT:
        raise RuntimeError("streamf1's kernels need numba's compiler. Unset NUMBA_DISABLE_JIT.")
    compile_signature = dispatcher.compile

    def compile_under_lock(signature: Any) -> Any:
        with COMPILE_LOCK:  # A child forked in mid-compilation would inherit numba's own lock, held for ever.
            return compile_signature(signature)

    dispatcher.compile = compile_under_lock
    return cast(Function, dispatcher)


def _cached(dispatcher: Any) -> Any:
    with contextlib.suppress(RuntimeError):  # No folder is writable.
        dispatcher._cache = _Cache(dispatcher.py_func)
    return dispatcher


def kernel(function: Function) -> Function:
    """A loop that Python calls, and that lets other threads run."""
    return cast(Function, _cached(_compile(function, nogil=True)))


def atomic_kernel(function: Callable[..., Any], signature: Any) -> Callable[..., Any]:
    """A short loop, compiled now for one signature, which its callers must keep to: nothing checks it.

    No other thread can interrupt it. It holds the GIL, or ATOMIC_LOCK where Python has none.
    """
    dispatcher = _cached(_compile(function))
    compiled: Callable[..., Any] = dispatcher.compile(signature)
    _KEPT.append(dispatcher)

    def under_lock(*arguments: Any) -> Any:
        with ATOMIC_LOCK:
            return compiled(*arguments)

    return under_lock if sysconfig.get_config_var("Py_GIL_DISABLED") else compiled


def step(function: Function) -> Function:
    """A part of a kernel, compiled into it."""
    return _compile(function, forceinline=True, no_cpython_wrapper=True)
