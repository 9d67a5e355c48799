"""Which files the paths stand for: a folder's shards, less those that hold no rows of its table."""

import json
import os
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import unquote

from streamf1._files.options import PathLike
from streamf1._files.sources import FileError, Source, log
from streamf1._text import printable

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
    """Warn of files that a shell pattern or a partition picks out of a table that has a log."""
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
