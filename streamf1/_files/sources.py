"""Where rows come from: files, folders of shards and standard input."""

import logging
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from streamf1._files.options import PathLike
from streamf1._text import printable

log = logging.getLogger("streamf1")

COMPRESSION = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}

# Beside these, the visible files are not the whole table, or not only the table.
_UNSAFE_FOLDERS = {
    "_temporary": "the job that writes this folder has not finished. Wait for it, or run it again.",
    "_delta_log": "a Delta table keeps files of deleted rows. Export it as plain Parquet.",
}


class FileError(ValueError):
    """Bad input, in a message that starts with its place."""


@dataclass
class Source:
    """One file, or standard input if it has no path."""

    path: Path | None
    size: int | None  # A pipe has none.
    is_shard: bool = False
    share_read: float = 0.0

    @classmethod
    def at(cls, path: PathLike, is_shard: bool = False) -> "Source":
        if path == "-":
            return cls(None, None)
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

    def open(self) -> AbstractContextManager[BinaryIO]:
        return nullcontext(sys.stdin.buffer) if self.path is None else self.path.open("rb")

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


def find_sources(paths: Iterable[PathLike]) -> list[Source]:
    """Every file to read, in order. A path is never a pattern, so run[1].csv is only itself."""
    sources: list[Source] = []
    for path in paths:
        if path == "-" or not Path(path).is_dir():
            sources.append(Source.at(path))
        elif shards := [Source.at(shard, is_shard=True) for shard in _shards(Path(path))]:
            sources += shards
        else:
            raise FileError(f"{printable(path)}: the folder has no files to score.")
    warn_of_repeats(source.path for source in sources if source.path)
    return sources


def warn_of_repeats(paths: Iterable[PathLike]) -> None:
    seen = set()
    for path in paths:
        if (real := os.path.realpath(path)) in seen:
            log.warning("%s is given more than once, and is counted each time.", printable(path))
        seen.add(real)


def _shards(folder: Path) -> Iterator[Path]:
    """The files under a folder, less those that Spark and Hadoop keep for themselves, such as _SUCCESS."""
    for entry in sorted(folder.iterdir()):
        if entry.name in _UNSAFE_FOLDERS:
            raise FileError(f"{printable(entry)}: {_UNSAFE_FOLDERS[entry.name]}")
        if entry.name.startswith(".") or (entry.name.startswith("_") and "=" not in entry.name):
            continue
        yield from _shards(entry) if entry.is_dir() else [entry]
