"""The files that a command writes. Each replaces only an empty file, or an earlier one of its own kind."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from streamf1._core.saved import MAGIC


class Content(NamedTuple):
    """A kind of file that a command writes."""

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
    for flag, name, content in targets:
        if name is None:
            continue
        path = Path(name)
        if content.suffixes and path.suffix.lower() not in content.suffixes:
            raise ValueError(f"{name}: the name given to {flag} must end in one of {', '.join(content.suffixes)}.")
        if path.is_dir() or not path.parent.is_dir():
            raise ValueError(f"{name}: cannot write there. Name a file in a folder that exists.")
        if os.path.realpath(path) in taken:
            raise ValueError(f"{name}: this command reads or writes that file already. Choose another name.")
        if path.is_file() and not _is_replaceable(path, content):
            raise ValueError(
                f"{name}: {flag} would replace this file, which is not {content.name}. "
                f"Put a new name after {flag}, or remove the file."
            )
        taken.add(os.path.realpath(path))


def _is_replaceable(path: Path, content: Content) -> bool:
    with path.open("rb") as file:
        opening = file.read(1024)
    return not opening or re.match(content.opening, opening, re.DOTALL) is not None
