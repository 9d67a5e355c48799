"""JSON Lines, and one JSON array of objects. Either may be named .json, as Spark names the first."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from streamf1._files import limits
from streamf1._files.chunk import Chunk, Task
from streamf1._files.labels import as_text
from streamf1._files.readers.paths import Steps, column_at, shape_of_values, value_at
from streamf1._files.readers.request import Choice, Request
from streamf1._files.readers.text import Block, Text, parse_distinct_lines, positions
from streamf1._files.roles import (
    Role,
)
from streamf1._files.sources import FileError, Source
from streamf1._text import quote

OPENING = re.compile(rb'\s*(\[\s*)?\{\s*("|\}|$)')

Row: TypeAlias = dict[str, Any]

_KEY_ROWS = 100  # Spark leaves out a key whose value is null, so one row may not show them all.
_ARRAY_ROWS = 2**14
_DECODER = json.JSONDecoder()
_SPACE = re.compile(r"[\s\ufeff]*")
_SEPARATOR = re.compile(r"\s*[\[,]\s*")
_TOO_DEEP = f"the JSON is nested deeper than the limit of {limits.JSON_DEPTH} levels. Flatten it."
_TYPES = {str: pa.string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_()}


def read(text: Text, request: Request) -> Iterator[Task]:
    return _read_array(text, request) if text.start().startswith(b"[") else _read_lines(text, request)


def _read_lines(text: Text, request: Request) -> Iterator[Task]:
    blocks, ahead = text.blocks(), []
    first: list[Row] = []
    while len(first) < _KEY_ROWS and (block := next(blocks, None)):
        first += [row for _, row in islice(_line_rows(block, text.source), _KEY_ROWS - len(first))]
        ahead += [block] if first else []
    parser = _Parser(_choose(first, request), request.may_merge_rows)
    del first
    for block in chain((ahead.pop(0) for _ in range(len(ahead))), blocks):
        yield partial(parser.parse, block)


def _read_array(text: Text, request: Request) -> Iterator[Task]:
    source = text.source
    whole = text.whole("the JSON array", "Write JSON Lines, which has none.").decode()
    try:
        rows = json.loads(whole)
    except (ValueError, RecursionError) as error:
        raise _not_json(error, source, 1) from None

    def line_of(index: int) -> int:
        """The json module keeps no lines, so for a message the items before this one are decoded again."""
        at = _end_of(_SEPARATOR, whole, 0)
        for _ in range(index):
            at = _end_of(_SEPARATOR, whole, _DECODER.raw_decode(whole, at)[1])
        return 1 + whole.count("\n", 0, at)

    def chunk(start: int) -> Chunk:
        source.share_read = max(source.share_read, min(1, (start + _ARRAY_ROWS) / len(rows)))
        return _chunk(choice, rows[start : start + _ARRAY_ROWS], lambda row: line_of(start + row))

    for index, row in enumerate(rows):
        if cause := _fault(row):
            raise source.error(cause, line_of(index))
    if rows:
        choice = _choose(rows[:_KEY_ROWS], request)
        yield from (partial(chunk, start) for start in range(0, len(rows), _ARRAY_ROWS))


def _choose(rows: list[Row], request: Request) -> Choice:
    shape = shape_of_values(rows)
    return request.choose(list(shape) if isinstance(shape, dict) else [], shape)


def _line_rows(block: Block, source: Source) -> Iterator[tuple[int, Row]]:
    """Each object with its line. `cat` leaves two on a line where a file had no final line break."""
    for line, data in enumerate(block.data.splitlines(), block.first_line):
        text, at = data.decode(), 0
        while (at := _end_of(_SPACE, text, at)) < len(text):
            try:
                row, at = _DECODER.raw_decode(text, at)
            except (ValueError, RecursionError) as error:
                raise _not_json(error, source, line) from None
            if cause := _fault(row):
                raise source.error(cause, line)
            yield line, row


def _end_of(pattern: re.Pattern[str], text: str, at: int) -> int:
    return match.end() if (match := pattern.match(text, at)) else at


def _not_json(error: Exception, source: Source, first_line: int) -> FileError:
    if isinstance(error, json.JSONDecodeError):
        cause = f"this is not JSON ({error.msg.removesuffix(' at')}: {quote(error.doc[error.pos : error.pos + 20])})."
        fix = "Write one whole object a line, or one array of objects."
        return source.error(f"{cause} {fix}", first_line + error.lineno - 1)
    is_deep = isinstance(error, RecursionError)
    return source.error(_TOO_DEEP if is_deep else "a number has too many digits. Write it as a string.", first_line)


def _fault(row: object) -> str | None:
    """Why a decoded value cannot be a row, if it cannot."""
    if not isinstance(row, dict):
        return f'{quote(row)} is not an object. Write rows as {{"y_true": ..., "y_pred": ...}}.'
    level: list[Any] = [row]
    for _ in range(limits.JSON_DEPTH):
        values = chain.from_iterable(outer.values() if isinstance(outer, dict) else outer for outer in level)
        if not (level := [value for value in values if type(value) in (dict, list)]):
            return None
    return _TOO_DEEP


@dataclass(frozen=True)
class _Parser:
    """Turns the blocks of one JSON Lines file into chunks: with Arrow if it can, and else with the json module."""

    choice: Choice
    may_merge_rows: bool

    def parse(self, block: Block) -> Chunk:
        fast = partial(self._parse_plain, block)
        if self.may_merge_rows and (merged := parse_distinct_lines(block, fast, self.choice.source)):
            return merged
        return fast(block.data) or self._parse_any(block)

    def _parse_any(self, block: Block) -> Chunk:
        keys = {str(steps[0]) for steps in self.choice.steps.values()}
        lines, rows = [], []
        for line, row in _line_rows(block, self.choice.source):
            lines.append(line)
            rows.append({key: row[key] for key in keys & row.keys()})
        return _chunk(self.choice, rows, lines.__getitem__)

    def _parse_plain(self, block: Block, data: bytes) -> Chunk | None:
        """The rows, if each line is one object, not too deep, with the types that the first has."""
        source, paths = self.choice.source, list(self.choice.steps.values())
        view, ends = np.frombuffer(data, np.uint8), positions(data, "\n")
        if view[0] != ord("{") or (view[ends[:-1] + 1] != ord("{")).any() or _may_be_deep(data, ends):
            return None
        first = next(_line_rows(Block(data[: ends[0]], block.first_line, 1), source))[1]
        # A column of scores may well begin with a 0.
        for kind in dict.fromkeys(_arrow_type(first, paths, number) for number in (pa.int64(), pa.float64())):
            try:
                table = pyarrow.json.read_json(
                    pa.py_buffer(data),
                    pyarrow.json.ReadOptions(use_threads=False, block_size=len(data) + 1),
                    pyarrow.json.ParseOptions(explicit_schema=pa.schema(kind), unexpected_field_behavior="ignore"),
                )
                table.validate(full=True)
            except (pa.ArrowException, UnicodeError):
                continue
            steps = self.choice.steps
            arrays = {role: column_at(table[path[0]].combine_chunks(), path[1:]) for role, path in steps.items()}
            if len(table) == len(ends) and not any(map(_may_be_rounded, arrays.values())):
                return self.choice.chunk(arrays, lambda row, _: source.line(block.first_line + row))
        return None


def _may_be_deep(data: bytes, ends: np.ndarray) -> bool:
    """Whether some line may nest past the limit. Few lines have that many brackets, and only those are decoded."""
    if np.diff(ends, prepend=-1).max() <= 2 * limits.JSON_DEPTH:
        return False
    openings = np.flatnonzero((np.frombuffer(data, np.uint8) | 0x20) == ord("{"))  # [ and { differ by this bit.
    starts = np.concatenate([[0], ends])
    crowded = np.flatnonzero(np.diff(np.searchsorted(openings, starts)) > limits.JSON_DEPTH)
    try:
        return any(_fault(json.loads(data[starts[line] : ends[line]])) for line in crowded)
    except (ValueError, RecursionError):
        return True


def _arrow_type(value: Any, paths: list[Steps], integer: pa.DataType) -> pa.DataType:
    """The type that reaches the ends of the paths in values like this one, and nothing else."""
    if all(paths) and isinstance(paths[0][0], str):
        rests: dict[str | int, list[Steps]] = {}
        for path in paths:
            rests.setdefault(path[0], []).append(path[1:])
        return pa.struct({str(key): _arrow_type(value_at(value, (key,)), rests[key], integer) for key in rests})
    if all(paths):
        return pa.list_(_arrow_type(value_at(value, paths[0][:1]), [path[1:] for path in paths], integer))
    types = _TYPES | {int: integer}
    if isinstance(value, list):
        return pa.list_(types.get(type(value[0]) if value else str, pa.string()))
    return types.get(type(value), pa.string())


def _may_be_rounded(array: pa.Array) -> bool:
    """Whether Arrow may have rounded a large integer, which it reads as a float among floats."""
    values = array.flatten() if pa.types.is_list(array.type) else array
    return pa.types.is_floating(values.type) and (pc.max(pc.abs(values)).as_py() or 0) >= 2**53


def _chunk(choice: Choice, rows: list[Row], line_of: Callable[[int], int]) -> Chunk:
    def place(row: int, role: Role) -> str:
        return choice.source.line(line_of(row))

    blank = Chunk({}, choice.titles, place)
    arrays = {role: _array([value_at(row, steps) for row in rows], role, blank) for role, steps in choice.steps.items()}
    return choice.chunk(arrays, place)


def _array(values: Sequence[object], role: Role, chunk: Chunk) -> pa.Array:
    """Values of any mix of types, as text or as lists of text."""
    if {list, dict}.isdisjoint(map(type, values)):
        return pa.array(map(_utf8, values), pa.string())
    has_lists = list in map(type, values)
    for row, value in enumerate(values):
        if isinstance(value, dict) or (isinstance(value, list) and not {list, dict}.isdisjoint(map(type, value))):
            key = next(iter(value), "key") if isinstance(value, dict) else "0"
            fix = f"Name a value inside it with a path: add {quote(f'.{key}')} to the column's name."
            if isinstance(value, dict) and key == "0":
                fix = "From pandas, write with orient='records'."
            raise chunk.error(row, role, f"holds {quote(value)}. {fix}")
        if has_lists and not isinstance(value, list | None):
            raise chunk.error(row, role, f"holds {quote(value)}, but other rows hold lists. Put it in a list.")
    lists = [list(map(_utf8, value)) if isinstance(value, list) else None for value in values]
    return pa.array(lists, pa.list_(pa.string()))


def _utf8(value: object) -> bytes | None:
    """JSON can spell half of a surrogate pair, which UTF-8 cannot."""
    return None if value is None else as_text(value).encode(errors="backslashreplace")
