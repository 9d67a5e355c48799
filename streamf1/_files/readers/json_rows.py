"""JSON Lines, and one JSON array of objects. Either may be named .json, as Spark names the first."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, chain, islice
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from streamf1._files import columns, limits
from streamf1._files.batch import Chunk, Task
from streamf1._files.labels import as_text
from streamf1._files.options import Options
from streamf1._files.readers.text import Block, Text, positions
from streamf1._files.sources import Source
from streamf1._text import quote

OPENING = re.compile(rb"\s*(\[\s*)?\{")

Row: TypeAlias = tuple[int, dict[str, Any]]  # A line number and its object.

_KEY_ROWS = 100  # Spark leaves out a key whose value is null, so one row may not show them all.
_BATCH_ROWS = 2**12
_DECODER = json.JSONDecoder()
_SPACE = re.compile(r"[\s\ufeff]+")
_ARRAY_END = re.compile(r"\]\s*\Z")
_AFTER_ITEM = re.compile(r"\s*(?:(,)\s*|\]\s*\Z)")
_BRACKET = re.compile(r'"(?:[^"\\]++|\\.)*+"|([\[{])|([\]}])')
_TOO_DEEP = f"the JSON is nested deeper than the limit of {limits.JSON_DEPTH} levels. Flatten it."
_TYPES = {str: pa.string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_()}


def read(text: Text, options: Options) -> Iterator[Task]:
    source = text.source
    if text.start().startswith(b"["):
        rows = _array_rows(text)
        if first := list(islice(rows, _KEY_ROWS)):
            table, rows = _Table.of(first, source, options), chain(first, rows)
            while kept := [table.keep(row) for row in islice(rows, _BATCH_ROWS)]:
                yield partial(table.batch, kept)
        return
    blocks, ahead, first = text.blocks(), [], []
    while len(first) < _KEY_ROWS and (block := next(blocks, None)):
        rows = _line_rows(block, source)
        first += [(line, dict.fromkeys(row)) for line, row in islice(rows, _KEY_ROWS - len(first))]
        ahead += [block] if first else []
    table = _Table.of(first, source, options)
    for block in chain((ahead.pop(0) for _ in range(len(ahead))), blocks):
        yield partial(table.parse, block)


def _decode(text: str, start: int, source: Source, line: int) -> tuple[dict[str, Any], int]:
    """The object at `start`, which is on `line`, and where it ends."""
    try:
        row, end = _DECODER.raw_decode(text, start)
    except RecursionError:
        raise source.error(_TOO_DEEP, line) from None
    except json.JSONDecodeError as error:
        cause = f"this is not JSON ({error.msg.removesuffix(' at')}: {quote(text[error.pos : error.pos + 20])})."
        fix = "Write one whole object a line, or one array of objects."
        raise source.error(f"{cause} {fix}", line + text.count("\n", start, error.pos)) from None
    except ValueError:
        raise source.error("a number has too many digits. Write it as a string.", line) from None
    if text.count("[", start, end) + text.count("{", start, end) > limits.JSON_DEPTH:
        steps = (bool(mark[1]) - bool(mark[2]) for mark in _BRACKET.finditer(text, start, end))
        if max(accumulate(steps)) > limits.JSON_DEPTH:
            raise source.error(_TOO_DEEP, line)
    if not isinstance(row, dict):
        raise source.error(f'{quote(row)} is not an object. Write rows as {{"y_true": ..., "y_pred": ...}}.', line)
    return row, end


def _line_rows(block: Block, source: Source) -> Iterator[Row]:
    for line, data in enumerate(block.data.splitlines(), block.first_line):
        text, at = data.decode(), 0
        # `cat` leaves two objects on a line where a file had no final line break.
        while (at := _skip_space(text, at)) < len(text):
            row, at = _decode(text, at, source, line)
            yield line, row


def _skip_space(text: str, at: int) -> int:
    return space.end() if (space := _SPACE.match(text, at)) else at


def _array_rows(text: Text) -> Iterator[Row]:
    source, whole = text.source, text.whole(limits.JSON_ARRAY_BYTES)
    if whole is None:
        limit = f"{limits.JSON_ARRAY_BYTES >> 20} MiB"
        raise source.error(f"the JSON array is larger than the limit of {limit}. Write JSON Lines, which has none.")
    at = _skip_space(whole, whole.index("[") + 1)
    line, more = 1 + whole.count("\n", 0, at), not _ARRAY_END.match(whole, at)
    while more:
        row, end = _decode(whole, at, source, line)
        yield line, row
        if not (after := _AFTER_ITEM.match(whole, end)):
            cause = "after this object must come a comma, or a ] that ends the file. Write the array whole."
            raise source.error(cause, line)
        line, at, more = line + whole.count("\n", at, after.end()), after.end(), bool(after[1])
        source.share_read = at / len(whole)


@dataclass(frozen=True)
class _Table:
    source: Source
    names: dict[str, str]

    @classmethod
    def of(cls, rows: list[Row], source: Source, options: Options) -> "_Table":
        keys = list(dict.fromkeys(key for _, row in rows for key in row))
        return cls(source, columns.choose_names(keys, source, options))

    def keep(self, row: Row) -> tuple[Any, ...]:
        """The line, and the value for each role."""
        return row[0], *map(row[1].get, self.names.values())

    def parse(self, block: Block) -> Chunk:
        return self._parse_plain(block) or self.batch(list(map(self.keep, _line_rows(block, self.source))))

    def batch(self, rows: list[tuple[Any, ...]]) -> Chunk:
        arrays: dict[str, pa.Array] = {}
        batch = Chunk(arrays, columns.titles(self.names), lambda row, _: self.source.line(lines[row]))
        lines, *sides = zip(*rows, strict=True) if rows else [()] * (1 + len(self.names))
        for role, values in zip(self.names, sides, strict=True):
            arrays[role] = _array(values, role, batch)
        return batch

    def _parse_plain(self, block: Block) -> Chunk | None:
        """The rows, if each line is one shallow object with the types that the first has."""
        view, ends = np.frombuffer(block.data, np.uint8), positions(block.data, "\n")
        if len(ends) != block.lines or view[0] != ord("{") or (view[ends[:-1] + 1] != ord("{")).any():
            return None
        openings = np.flatnonzero((view | 0x20) == ord("{"))  # [ and { differ by this bit.
        if np.diff(np.searchsorted(openings, ends), prepend=0).max() > limits.JSON_DEPTH:
            return None
        first = _decode(block.data[: ends[0]].decode(), 0, self.source, block.first_line)[0]
        schema = pa.schema({name: _arrow_type(first.get(name)) for name in self.names.values()})
        try:
            table = pyarrow.json.read_json(
                pa.py_buffer(block.data),
                pyarrow.json.ReadOptions(use_threads=False, block_size=len(block.data) + 1),
                pyarrow.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="ignore"),
            )
            table.validate(full=True)
        except pa.ArrowException:
            return None
        arrays = {role: table[name].combine_chunks() for role, name in self.names.items()}
        if len(table) != block.lines or any(map(_may_be_rounded, arrays.values())):
            return None
        return Chunk(arrays, columns.titles(self.names), lambda row, _: self.source.line(block.first_line + row))


def _array(values: Sequence[object], role: str, batch: Chunk) -> pa.Array:
    """Values of any mix of types, as text or as lists of text."""
    if {list, dict}.isdisjoint(map(type, values)):
        return pa.array(map(_utf8, values), pa.string())
    has_lists = list in map(type, values)
    for row, value in enumerate(values):
        if isinstance(value, dict) or (isinstance(value, list) and not {list, dict}.isdisjoint(map(type, value))):
            hint = " From pandas, write with orient='records'." if isinstance(value, dict) else ""
            raise batch.error(row, role, f"holds {quote(value)}. Give a single value, or a list of labels.{hint}")
        if has_lists and not isinstance(value, list | None):
            raise batch.error(row, role, f"holds {quote(value)}, but other rows hold lists. Put it in a list.")
    lists = [list(map(_utf8, value)) if isinstance(value, list) else None for value in values]
    return pa.array(lists, pa.list_(pa.string()))


def _utf8(value: object) -> bytes | None:
    """JSON can spell half of a surrogate pair, which UTF-8 cannot."""
    return None if value is None else as_text(value).encode(errors="backslashreplace")


def _arrow_type(value: object) -> pa.DataType:
    if isinstance(value, list):
        return pa.list_(_TYPES.get(type(value[0]) if value else str, pa.string()))
    return _TYPES.get(type(value), pa.string())


def _may_be_rounded(array: pa.Array) -> bool:
    """Arrow reads an integer among floats as a float."""
    values = array.flatten() if pa.types.is_list(array.type) else array
    return pa.types.is_floating(values.type) and (pc.max(pc.abs(values)).as_py() or 0) >= 2**53
