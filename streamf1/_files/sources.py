"""Where rows come from: files, folders of shards and standard input."""

import errno
import io
import json
import logging
import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from streamf1._files.options import PathLike
from streamf1._text import and_more, printable

log = logging.getLogger("streamf1")

COMPRESSION = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}

_URL = re.compile(r"[A-Za-z][A-Za-z0-9+]+:/")
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_STREAM_LOG = "_spark_metadata"
# These tables keep the files of old and deleted rows. Each is known by a pattern that its folder holds.
_VERSIONED_TABLES = {
    "_delta_log": "a Delta table",
    ".hoodie": "a Hudi table",
    "metadata/*.metadata.json": "an Iceberg table",
    "snapshot/snapshot-*": "a Paimon table",
    "_versions/*.manifest": "a Lance table",
    "delta_*/bucket_*": "a transactional Hive table",
}


class FileError(ValueError):
    """Bad input, in a message that starts with its place."""


class _Pipe(io.BufferedIOBase):
    """Reads a pipe a piece at a time, so that Python can act on Ctrl-C before it waits for more."""

    def __init__(self, pipe: Any) -> None:
        self._pipe = pipe

    def readable(self) -> bool:
        return True

    def read(self, size: int | None = -1) -> bytes:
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


def find_sources(paths: Iterable[PathLike]) -> list[Source]:
    """Every file to read, in order. A path is never a pattern, so run[1].csv is only itself."""
    sources: list[Source] = []
    paths = list(paths)
    for path in paths:
        if path == "-" or not Path(path).is_dir():
            sources.append(Source.at(path))
        elif shards := [Source.at(shard, is_shard=True) for shard in _shards(Path(path))]:
            sources += shards
        else:
            raise FileError(f"{printable(path)}: the folder has no files to score.")
    warn_of_repeats(source.path for source in sources if source.path)
    if len(sources) > 1:
        _warn_of_parts_of_tables(paths)
    return sources


def name_of(sources: list[Source]) -> str:
    """What a message calls all of these files."""
    return and_more([sources[0].name], len(sources))


def warn_of_repeats(paths: Iterable[PathLike]) -> None:
    seen = set()
    for path in paths:
        if (real := os.path.realpath(path)) in seen:
            log.warning("%s is given more than once, and is counted each time.", printable(path))
        seen.add(real)


def _shards(folder: Path) -> list[Path]:
    """The files under a folder, less those that Spark and Hadoop keep for themselves, such as _SUCCESS."""
    if table := _versioned_table(folder):
        raise FileError(f"{printable(folder)}: {table} keeps files of deleted rows. Export it as plain Parquet.")
    if (unfinished := folder / "_temporary").exists():
        cause = "the job that writes this folder has not finished. Wait for it, or run it again."
        raise FileError(f"{printable(unfinished)}: {cause}")
    shards = []
    for entry in sorted(folder.iterdir()):
        is_hidden = entry.name.startswith(".") or (entry.name.startswith("_") and "=" not in entry.name)
        if not is_hidden:
            shards += _shards(entry) if entry.is_dir() else [entry]
    return _committed(shards, folder) if (folder / _STREAM_LOG).is_dir() else shards


def _versioned_table(folder: Path) -> str | None:
    return next((table for pattern, table in _VERSIONED_TABLES.items() if any(folder.glob(pattern))), None)


def _committed(shards: list[Path], folder: Path) -> list[Path]:
    """The files that a Spark stream lists in its log. A batch that failed leaves others, and is written again."""
    listed = set()
    for batch in (folder / _STREAM_LOG).glob("[0-9]*"):
        try:
            entries = map(json.loads, batch.read_bytes().splitlines()[1:])  # The first line is the version.
            listed |= {unquote(entry["path"].rpartition("/")[2]) for entry in entries}
        except (ValueError, LookupError, TypeError, AttributeError):
            cause = "this is not the log of a Spark stream. Export the folder with Spark as plain Parquet."
            raise FileError(f"{printable(batch)}: {cause}") from None
    committed = [shard for shard in shards if shard.name in listed]
    if left_out := len(shards) - len(committed):
        log.warning("%s: left out %d of the files, which %s does not list.", printable(folder), left_out, _STREAM_LOG)
    if lost := listed - {shard.name for shard in shards}:
        log.warning("%s: %s lists %s, which is not there.", printable(folder), _STREAM_LOG, printable(min(lost)))
    return committed


def _warn_of_parts_of_tables(paths: list[PathLike]) -> None:
    """A partition or a shell pattern can pick files out of a table without meeting its log."""
    folders = set()
    for path in paths:
        folder = Path(path).absolute().parent
        while folder not in folders:
            folders.add(folder)
            if "=" in folder.name or folder.name == "data":
                folder = folder.parent
    for folder in sorted(folders):
        table = _versioned_table(folder)
        if table or (folder / _STREAM_LOG).is_dir():
            kind, fix = (table, "Export it as plain Parquet") if table else ("a Spark stream", "Give the whole folder")
            log.warning("%s is %s, whose files may repeat rows. %s.", printable(folder), kind, fix)
