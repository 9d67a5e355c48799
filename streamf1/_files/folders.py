"""Which files the paths and URLs stand for: a folder's shards, less those that hold no rows of its table."""

import json
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from fnmatch import filter as matching
from pathlib import Path
from typing import TypeAlias
from urllib.parse import unquote

from streamf1._files.options import PathLike, Rows
from streamf1._files.sources import FileError, Source, log
from streamf1._text import printable
from streamf1._urls import Url, is_url, shown

Location: TypeAlias = Path | Url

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


def find_sources(given: Iterable[Rows]) -> list[Source]:
    """Everything to read, in order. A local path is never a pattern, so run[1].csv is only itself."""
    sources: list[Source] = []
    locations: list[Location] = []
    for each in given:
        if not isinstance(each, str | os.PathLike) or each == "-":
            sources.append(Source.at(each))
            continue
        matches = _matches(Url(os.fspath(each))) if is_url(each) else [Path(each)]
        found = [source for match in matches for source in _sources_at(match, is_shard=len(matches) > 1)]
        if not found:
            raise FileError(f"{shown(each)}: the folder has no files to score.")
        sources += found
        locations += matches
    warn_of_repeats(source.path for source in sources if source.path)
    if len(sources) > 1:
        _warn_of_parts_of_tables(locations)
    return sources


def warn_of_repeats(paths: Iterable[PathLike | Url]) -> None:
    seen = set()
    for path in paths:
        if (real := path if isinstance(path, Url) or is_url(path) else os.path.realpath(path)) in seen:
            log.warning("%s is given more than once, and is counted each time.", shown(path))
        seen.add(real)


def _is_hidden(name: str) -> bool:
    """Whether Spark and Hadoop keep a file or folder for themselves, as they do _SUCCESS."""
    return name.startswith(".") or (name.startswith("_") and "=" not in name)


def _matches(url: Url) -> list[Location]:
    """What a URL stands for. As in a folder, a glob passes over the hidden names that it does not spell out."""
    return [match for match in url.matches() if not any(map(_is_hidden, set(match.parts) - set(url.parts)))]


def _sources_at(location: Location, is_shard: bool) -> list[Source]:
    if location.is_dir():
        return [Source.at(shard, is_shard=True) for shard in _shards(location)]
    return [Source.at(location, is_shard)]


def _entries(folder: Location) -> dict[str, Location]:
    return {entry.name: entry for entry in folder.iterdir()} if folder.is_dir() else {}


def _shards(folder: Location) -> list[Location]:
    """The files under a folder that hold rows."""
    entries = _entries(folder)
    if table := _versioned_table(entries):
        raise FileError(f"{printable(folder)}: {table} keeps files of deleted rows. Export it as plain Parquet.")
    if unfinished := entries.get("_temporary"):
        cause = "the job that writes this folder has not finished. Wait for it, or run it again."
        raise FileError(f"{printable(unfinished)}: {cause}")
    shards = []
    for name, entry in sorted(entries.items()):
        if not _is_hidden(name):
            shards += _shards(entry) if entry.is_dir() else [entry]
    return _committed(shards, folder, entries[_STREAM_LOG]) if _STREAM_LOG in entries else shards


def _versioned_table(entries: Mapping[str, Location]) -> str | None:
    return next((table for pattern, table in _VERSIONED_TABLES.items() if _holds(entries, pattern)), None)


def _holds(entries: Mapping[str, Location], pattern: str) -> bool:
    first, _, rest = pattern.partition("/")
    return any(not rest or _holds(_entries(entries[name]), rest) for name in matching(entries, first))


def _committed(shards: list[Location], folder: Location, stream_log: Location) -> list[Location]:
    """The files that a Spark stream lists in its log. A batch that failed leaves others, and is written again."""
    listed, batches = set(), _entries(stream_log)
    for name in matching(batches, "[0-9]*"):
        try:
            with batches[name].open("rb") as file:
                entries = map(json.loads, file.read().splitlines()[1:])  # The first line is the version.
            listed |= {unquote(entry["path"].rpartition("/")[2]) for entry in entries}
        except (ValueError, LookupError, TypeError, AttributeError):
            cause = "this is not the log of a Spark stream. Export the folder with Spark as plain Parquet."
            raise FileError(f"{printable(batches[name])}: {cause}") from None
    committed = [shard for shard in shards if shard.name in listed]
    if left_out := len(shards) - len(committed):
        log.warning("%s: left out %d of the files, which %s does not list.", printable(folder), left_out, _STREAM_LOG)
    if lost := listed - {shard.name for shard in shards}:
        log.warning("%s: %s lists %s, which is not there.", printable(folder), _STREAM_LOG, printable(min(lost)))
    return committed


def _warn_of_parts_of_tables(locations: list[Location]) -> None:
    """Warn of files that a glob or a partition picks out of a table that has a log."""
    folders = set()
    for location in locations:
        folder = (location.absolute() if isinstance(location, Path) else location).parent
        while folder not in folders:
            folders.add(folder)
            if "=" in folder.name or folder.name == "data":
                folder = folder.parent
    doubt = "%s is %s, whose files may repeat rows. %s."
    for folder in sorted(folders, key=str):
        with suppress(OSError):  # The right to read a file does not bring the right to list its folder.
            entries = _entries(folder)
            if table := _versioned_table(entries):
                log.warning(doubt, printable(folder), table, "Export it as plain Parquet")
            elif _STREAM_LOG in entries:
                log.warning(doubt, printable(folder), "a Spark stream", "Give the whole folder")
