"""The saved form of every accumulator, and its distrustful reader. docs/format.md gives it byte by byte."""

import hashlib
import json
import struct
from typing import Any, NamedTuple

import numpy as np

from streamf1._state.column import Column, objects
from streamf1._state.tables import EMPTY, Cells, Table, add_up
from streamf1._types import INT64_MAX, Array

MAGIC = b"\x89STRMF1\n"
VERSION = 1
PREFIX = struct.Struct("<8sIQQ")  # The magic, the version, and the lengths of the header and the body.
CHECKSUM_BYTES = 32
_INTEGERS = ("<i1", "<i2", "<i4", "<i8")


class SavedTally(NamedTuple):
    tables: tuple[Table, ...]
    rows: int
    width: int | None


class Saved(NamedTuple):
    """What a file holds. The reader checks its form; the accumulator checks that it makes sense."""

    kind: str
    settings: dict[str, Any]
    tallies: list[SavedTally]


def damaged(why: str) -> ValueError:
    return ValueError(f"The saved state is damaged: {why}. Save it again, or use another copy.")


def encode(saved: Saved) -> bytes:
    body: list[bytes] = []

    def store(array: Array) -> str:
        dtype = "<f8" if array.dtype.kind == "f" else _narrowest(int(array.min()), int(array.max()))
        body.append(array.astype(dtype).tobytes())
        return dtype

    def describe(cells: Cells) -> dict[str, Any] | None:
        if not len(cells.counts):
            return None
        columns = [
            {"dtype": store(codes), "names": None if names is None else names.tolist()}
            for codes, names in cells.columns
        ]
        return {"cells": len(cells.counts), "columns": columns, "dtype": store(cells.counts)}

    tallies = [
        {"rows": rows, "width": width, "tables": [describe(table.cells()) for table in tables]}
        for tables, rows, width in saved.tallies
    ]
    document = {"kind": saved.kind, "settings": saved.settings, "tallies": tallies}
    header = json.dumps(document, ensure_ascii=False, separators=(",", ":")).encode("utf-8", "surrogatepass")
    data = b"".join([PREFIX.pack(MAGIC, VERSION, len(header), sum(map(len, body))), header, *body])
    return data + hashlib.sha256(data).digest()


def _narrowest(low: int, high: int) -> str:
    return next(dtype for dtype in _INTEGERS if np.iinfo(dtype).min <= low and high <= np.iinfo(dtype).max)


def check_prefix(data: bytes | memoryview) -> tuple[int, int]:
    """The lengths of the header and the body, as the first bytes claim them."""
    if not MAGIC.startswith(data[: len(MAGIC)]):
        raise ValueError("This is not a saved streamf1 state: it does not begin as one. Pass what save wrote.")
    if len(data) < PREFIX.size:
        raise damaged(f"it is cut short, at {len(data)} bytes")
    _, version, header_size, body_size = PREFIX.unpack_from(data)
    check_version(version)
    return header_size, body_size


def check_version(version: Any) -> None:
    if type(version) is not int or version < 1:
        raise damaged("it has no valid format version")
    if version > VERSION:
        raise ValueError(
            f"The saved state has format version {version}, newer than the {VERSION} that this streamf1 reads. "
            "Upgrade streamf1."
        )


def decode(data: memoryview) -> Saved:
    header_size, body_size = check_prefix(data)
    body_start = PREFIX.size + header_size
    if len(data) != (size := body_start + body_size + CHECKSUM_BYTES):
        raise damaged(
            f"it has {len(data):,} bytes where it claims {size:,}" + ", so it is cut short" * (len(data) < size)
        )
    if hashlib.sha256(data[:-CHECKSUM_BYTES]).digest() != data[-CHECKSUM_BYTES:]:
        raise damaged("its checksum does not match")
    try:
        document = json.loads(str(data[PREFIX.size : body_start], "utf-8", "surrogatepass"))
    except (ValueError, RecursionError):
        raise damaged("its header is not JSON") from None

    body = _Body(data[body_start:-CHECKSUM_BYTES])
    kind, settings, tallies = _fields(document, kind=str, settings=dict, tallies=list)
    saved = Saved(kind, settings, [_read_tally(tally, body) for tally in tallies])
    if len(body.rest):
        raise damaged("its body is longer than its tables")
    return saved


def _fields(record: Any, **types: Any) -> list[Any]:
    if not isinstance(record, dict) or record.keys() != types.keys():
        raise damaged(f"a part of its header does not have the fields {', '.join(types)}")
    for name, kind in types.items():
        if isinstance(record[name], bool) or not isinstance(record[name], kind):
            raise damaged(f"its field {name} has the wrong type")
    return [record[name] for name in types]


class _Body:
    def __init__(self, data: memoryview) -> None:
        self.rest = data

    def take(self, count: int, dtype: str, allowed: tuple[str, ...]) -> Array:
        """The next array. Its length is checked against the bytes at hand before anything is allocated."""
        if dtype not in allowed or not 0 < (size := count * int(dtype[2])) <= len(self.rest):
            raise damaged("a table does not fit its body")
        array, self.rest = np.frombuffer(self.rest[:size], dtype), self.rest[size:]
        return array.astype(np.float64 if dtype == "<f8" else np.int64)


def _read_tally(record: Any, body: _Body) -> SavedTally:
    rows, width, tables = _fields(record, rows=int, width=int | None, tables=list)
    if not 0 <= rows <= INT64_MAX:
        raise damaged("its number of rows is out of range")
    return SavedTally(tuple(EMPTY if table is None else _read_table(table, body) for table in tables), rows, width)


def _read_table(record: Any, body: _Body) -> Table:
    size, described, dtype = _fields(record, cells=int, columns=list, dtype=str)
    if not 1 <= len(described) <= 8:
        raise damaged("a table has the wrong number of columns")
    columns = [_read_column(column, size, body) for column in described]
    counts = body.take(size, dtype, (*_INTEGERS, "<f8"))
    if not (counts.min() > 0 and counts.max() < 1e280):
        raise damaged("a count is not a positive number")
    table = add_up([Cells.of(columns, counts)])
    if np.count_nonzero(table.counts) != size:
        raise damaged("a table lists a cell twice")
    return table


def _read_column(record: Any, size: int, body: _Body) -> Column:
    dtype, names = _fields(record, dtype=str, names=list | None)
    codes = body.take(size, dtype, _INTEGERS)
    if names is None:
        return Column(codes)
    if set(map(type, names)) != {str} or codes.min() < 0 or codes.max() >= len(names):
        raise damaged("a label has no name")
    return Column(codes, objects(names))
