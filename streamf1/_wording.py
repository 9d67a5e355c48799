"""How a message names an option: as a keyword in Python, and as a flag on the command line.

A message is written once, with `flag` or `option_name` in place of each option, and reads rightly in both.
"""

import shlex
from contextvars import ContextVar

from streamf1._text import quote

on_command_line = ContextVar("on_command_line", default=False)

# A flag is its keyword with hyphens, and one that turns a switch off starts with --no-, except for these.
_FLAGS = {"ignore_index": "--ignore-label", "under": "--fail-under"}
_OFF_FLAGS = {"ignore_case": "--keep-case"}


class OptionError(ValueError):
    """An error that one option causes or cures. `option` is its keyword, for a caller that has better advice."""

    def __init__(self, message: str, option: str = "") -> None:
        super().__init__(message)
        self.option = option


def flag(name: str, value: object = None) -> str:
    """An option as the caller would type it.

    >>> flag("weight"), flag("threshold", 0.5), flag("quotes", False)
    ('weight=', 'threshold=0.5', 'quotes=False')

    On the command line, these are ``--weight``, ``--threshold 0.5`` and ``--no-quotes``.
    """
    if not on_command_line.get():
        return f"{name}=" if value is None else f"{name}={quote(value)}"
    if value is None or isinstance(value, bool):
        return as_flag(name, value is not False)
    return f"{as_flag(name)} {shlex.quote(str(value))}"


def option_name(name: str) -> str:
    """An option as the subject of a sentence: ``pos_label``, or ``--pos-label`` on the command line."""
    return as_flag(name) if on_command_line.get() else name


def unpaired_advice() -> str:
    """What to do about models whose rows differ."""
    return f"If the rows differ, as on two days, give {flag('unpaired', True)}."


def as_flag(name: str, is_on: bool = True) -> str:
    """The flag for a keyword, or the one that turns it off."""
    words = name.replace("_", "-")
    return _FLAGS.get(name, f"--{words}") if is_on else _OFF_FLAGS.get(name, f"--no-{words}")
