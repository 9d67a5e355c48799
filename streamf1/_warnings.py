"""Warnings about input that is valid, but was probably meant otherwise."""

import inspect
import warnings


class InputWarning(UserWarning):
    """The input is valid, but was probably meant otherwise. The warning changes no result."""


InputWarning.__module__ = "streamf1"


def warn(message: str) -> None:
    """Issue an `InputWarning` that points at the user's line, however many of our own calls lie between."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] == "streamf1":
        frame, level = frame.f_back, level + 1
    warnings.warn(message, InputWarning, stacklevel=level)
