"""A file or standard input, and how messages name a place in it."""

import errno
import io
import logging
import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from select import select
from typing import Any
from urllib.parse import unquote

from streamf1._files.options import PathLike
from streamf1._text import and_more, printable

log = logging.getLogger("streamf1")

COMPRESSION = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}

_URL = re.compile(r"[A-Za-z][A-Za-z0-9+]+:/")
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_POLL_SECONDS = 0.1


class FileError(ValueError):
    """Bad input, in a message that starts with its place."""


class _Pipe(io.BufferedIOBase):
    """Reads a pipe a piece at a time, so that Python can act on Ctrl-C before it waits for more."""

    def __init__(self, pipe: Any) -> None:
        self._pipe = pipe

    def readable(self) -> bool:
        return True

    def read(self, size: int | None = -1) -> bytes:
        # A signal that reaches another thread, or comes just before a read, would not end that read's wait.
        with suppress(OSError, ValueError):  # Not every stream can be waited on: none can on Windows.
            while not select([self._pipe], [], [], _POLL_SECONDS)[0]:
                pass
        return bytes(self._pipe.read1(size))

    read1 = read


@dataclass(eq=False)
class Source:
    """One file, or standard input if it has no path."""

    path: Path | None
    size: int | None  # A pipe has none.
    is_shard: bool = False
    share_read: float = 0.0
    unread: Sequence[str] = ()  # The names of the columns that were not chosen.

    @classmethod
    def at(cls, path: PathLike, is_shard: bool = False) -> "Source":
        if path == "-":
            return cls(None, None)
        if _URL.match(os.fspath(path)) and not Path(path).exists():
            cause = "only local files are read, not URLs. Download it first, or pipe its text to standard input"
            raise FileNotFoundError(errno.ENOENT, cause, os.fspath(path))
        size = Path(path).stat().st_size
        return cls(Path(path), size if Path(path).is_file() else None, is_shard)

    @property
    def name(self) -> str:
        return "standard input" if self.path is None else printable(self.path)

    @property
    def compression(self) -> str | None:
        return COMPRESSION.get(self.path.suffix.lower()) if self.path else None

    @property
    def extension(self) -> str:
        """The part of the name that says the format: csv for a.CSV.gz."""
        if self.path is None:
            return ""
        return Path(self.path.stem if self.compression else self.path.name).suffix[1:].lower()

    @property
    def partitions(self) -> dict[str, str]:
        """The keys and values of the folders above it that are named like day=1. A null value is empty."""
        folders = self.path.absolute().parent.parts if self.path else ()
        pairs = (printable(folder).split("=", 1) for folder in folders if "=" in folder)
        return {unquote(key): "" if value == _NULL_PARTITION else unquote(value) for key, value in pairs}

    @contextmanager
    def open(self) -> Iterator[Any]:
        """Its bytes, as a file."""
        if self.path is None:
            yield _Pipe(sys.stdin.buffer)
        else:
            with self.path.open("rb") as file:
                yield _Pipe(file) if self.size is None else file

    def seekable_path(self) -> bytes:
        """The path, for formats that are not read from front to back."""
        if self.path is None or self.size is None or self.compression:
            raise self.error("this format cannot be read from a pipe or compressed whole. Save it as a plain file.")
        return os.fsencode(self.path)

    def line(self, number: int) -> str:
        return f"{self.name}, line {number}"

    def row(self, index: int) -> str:
        return f"{self.name}, row {index + 1}"

    def error(self, cause: str, line: int | None = None) -> FileError:
        return FileError(f"{self.name if line is None else self.line(line)}: {cause}")


def name_of(sources: list[Source]) -> str:
    """What a message calls all of these files."""
    return and_more([sources[0].name], len(sources))
