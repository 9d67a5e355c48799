"""Warnings about input that is valid, but was probably meant otherwise."""

import contextlib
import contextvars
import inspect
import warnings
from collections.abc import Iterator

_collected: contextvars.ContextVar[list[str] | None] = contextvars.ContextVar("collected", default=None)


class InputWarning(UserWarning):
    """The input is valid, but was probably meant otherwise. The warning changes no result."""


def warn(message: str) -> None:
    """Issue an `InputWarning` that points at the user's line, however many of our own calls lie between."""
    if (messages := _collected.get()) is not None:
        messages.append(message)
        return
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] == "streamf1":
        frame, level = frame.f_back, level + 1
    warnings.warn(message, InputWarning, stacklevel=level)


@contextlib.contextmanager
def collected() -> Iterator[list[str]]:
    """List this thread's warnings instead of issuing them. `warnings.catch_warnings` would affect all threads."""
    messages: list[str] = []
    token = _collected.set(messages)
    try:
        yield messages
    finally:
        _collected.reset(token)
