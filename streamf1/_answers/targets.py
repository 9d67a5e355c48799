"""The files that an answer is written to. Each replaces only an empty file, or an earlier one of its own kind."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from streamf1._core.saved import MAGIC
from streamf1._urls import first_bytes, is_url, shown


class Content(NamedTuple):
    """A kind of file that is written."""

    name: str
    opening: bytes  # A pattern that the start of every such file matches.
    suffixes: tuple[str, ...] = ()  # If its name says what form it takes.


STATE = Content("a saved state", re.escape(MAGIC))
IMAGE = Content("an image", rb"\x89PNG|\xff\xd8\xff|%PDF|<\?xml|<svg", (".png", ".svg", ".pdf", ".jpg", ".jpeg"))
REPORT = Content(
    "an earlier report",
    rb'<!doctype html>.*<title>streamf1 |### ([\d,]+|No) sample|{\n  "(n_samples|warnings)": ',
    (".html", ".md", ".json"),
)


class Target(NamedTuple):
    flag: str
    path: str | None
    content: Content


def check_targets(*targets: Target, inputs: Iterable[str | None] = ()) -> None:
    """Refuse, before any work is done, a target that cannot be written or whose contents would be lost."""
    taken = {os.path.realpath(path) for path in inputs if path}
    for flag, path, content in targets:
        if path is None:
            continue
        name = shown(path)
        if content.suffixes and suffix_of(path) not in content.suffixes:
            raise ValueError(f"{name}: the name given to {flag} must end in one of {', '.join(content.suffixes)}.")
        if not is_url(path) and (Path(path).is_dir() or not Path(path).parent.is_dir()):
            raise ValueError(f"{name}: cannot write there. Name a file in a folder that exists.")
        if os.path.realpath(path) in taken:
            raise ValueError(f"{name}: this command reads or writes that file already. Choose another name.")
        if (opening := first_bytes(path, 1024)) and not re.match(content.opening, opening, re.DOTALL):
            raise ValueError(
                f"{name}: {flag} would replace this file, which is not {content.name}. "
                f"Put a new name after {flag}, or remove the file."
            )
        taken.add(os.path.realpath(path))


def suffix_of(path: str) -> str:
    """The end of a file's name, which in a URL may be followed by a query."""
    return Path(shown(path)).suffix.lower()
