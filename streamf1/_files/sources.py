"""Where rows come from: a file, a URL, standard input or a frame. Also how messages name a place in one."""

import io
import logging
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from select import select
from typing import Any
from urllib.parse import unquote

from streamf1._files.options import Rows, is_frame
from streamf1._text import and_more, printable, quote
from streamf1._urls import Url, located, shown

log = logging.getLogger("streamf1")

COMPRESSION = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}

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
    """One file, at a path or a URL, or standard input if it has neither."""

    path: Path | Url | None
    size: int | None  # Only what can be read again has one.
    is_shard: bool = False
    share_read: float = 0.0
    unread: Sequence[str] = ()  # The names of the columns that were not chosen.

    @staticmethod
    def at(given: Rows, is_shard: bool = False) -> "Source":
        if is_frame(given):
            return Frame(None, None, table=given)
        if not isinstance(given, str | os.PathLike | Url):
            raise TypeError(f"{quote(type(given).__name__)} is not a source of rows. Give a path, a URL or a frame.")
        if given == "-":
            return Source(None, None)
        if isinstance(path := located(given), Url):
            return Source(path, path.size, is_shard)
        size = path.stat().st_size
        return Source(path, size if path.is_file() else None, is_shard)

    @property
    def name(self) -> str:
        return "standard input" if self.path is None else printable(self.path)

    @property
    def is_remote(self) -> bool:
        return isinstance(self.path, Url)

    @property
    def compression(self) -> str | None:
        return COMPRESSION.get(Path(self.path.name).suffix.lower()) if self.path else None

    @property
    def extension(self) -> str:
        """The part of the name that says the format: csv for a.CSV.gz."""
        name = Path(self.path.name if self.path else "")
        return Path(name.stem if self.compression else name).suffix[1:].lower()

    @property
    def partitions(self) -> dict[str, str]:
        """The keys and values of the folders above it that are named like day=1. A null value is empty."""
        path = self.path.absolute() if isinstance(self.path, Path) else self.path
        pairs = (printable(folder).split("=", 1) for folder in (path.parts[:-1] if path else ()) if "=" in folder)
        return {unquote(key): "" if value == _NULL_PARTITION else unquote(value) for key, value in pairs}

    @contextmanager
    def open(self) -> Iterator[Any]:
        """Its bytes, to be read from front to back."""
        if self.path is None:
            yield _Pipe(sys.stdin.buffer)
        else:
            with self.path.open("rb") as file:
                yield _Pipe(file) if self.size is None and not self.is_remote else file

    def open_seekable(self) -> Any:
        """Its bytes, to be read in any order. From a URL, only those that are read are fetched."""
        import pyarrow as pa  # Not at the top: saved counts are read without it.

        if isinstance(self.path, Url) and not self.compression:
            return pa.PythonFile(self.path.open_seekable(), "r")
        return pa.OSFile(self.seekable_path())

    def seekable_path(self) -> bytes:
        """A local path to its bytes. A URL is downloaded."""
        if self.path is None or self.compression or (self.size is None and not self.is_remote):
            raise self.error("this format cannot be read from a pipe or compressed whole. Save it as a plain file.")
        return os.fsencode(self.path.local_copy if isinstance(self.path, Url) else self.path)

    def line(self, number: int) -> str:
        return f"{self.name}, line {number}"

    def row(self, index: int) -> str:
        return f"{self.name}, row {index + 1}"

    def error(self, cause: str, line: int | None = None) -> FileError:
        return FileError(f"{self.name if line is None else self.line(line)}: {cause}")


@dataclass(eq=False)
class Frame(Source):
    """A table that a library holds or computes: a frame, a dataset, a relation, or the text of a query."""

    table: Any = None
    title: str = ""

    @property
    def name(self) -> str:
        return self.title or source_name(self.table)


def source_name(given: Rows) -> str:
    """What messages and reports call a path, a URL or a frame."""
    return f"the {type(given).__name__.replace('DuckDBPy', '')}" if is_frame(given) else shown(given)


def name_of(sources: list[Source]) -> str:
    """What a message calls all of these files."""
    return and_more([sources[0].name], len(sources))
