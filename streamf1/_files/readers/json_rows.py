"""JSON Lines, and one JSON array of objects. Either may be named .json, as Spark names the first."""

import io
import json
import re
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from typing import Any, TypeAlias

import pyarrow as pa

from streamf1._files import limits, printed
from streamf1._files.chunk import Chunk, Task
from streamf1._files.readers import json_values
from streamf1._files.readers.paths import inner_paths, shape_of_values, value_at
from streamf1._files.readers.request import Request
from streamf1._files.readers.text import Block, Text, count_lines, parse_distinct_lines
from streamf1._files.roles import PRED, SIDES, TRUE, Role
from streamf1._files.sources import FileError, Source
from streamf1._text import printable, quote
from streamf1._wording import flag

OPENING = re.compile(rb'\s*(\[\s*)?\{\s*("|\}|$)')

Row: TypeAlias = dict[str, Any]

_KEY_ROWS = 100  # Spark leaves out a key whose value is null, so one row may not show them all.
_ARRAY_ROWS = 2**14
_FEW_BYTES = 2**17  # The json module reads so many in less time than DuckDB takes to start.
_DECODER = json.JSONDecoder()
_SPACE = re.compile(r"[\s\ufeff]*")
_SEPARATOR = re.compile(r"\s*[\[,]\s*")
_TOO_DEEP = f"the JSON is nested deeper than the limit of {limits.JSON_DEPTH} levels. Flatten it."
_LAYOUT_ADVICE = "Write one whole object a line, or one array of objects."


def read(text: Text, request: Request) -> Iterator[Task]:
    return _read_array(text, request) if text.start().startswith(b"[") else _read_lines(text, request)


def _read_lines(text: Text, request: Request) -> Iterator[Task]:
    blocks = text.blocks(advice=_LAYOUT_ADVICE)
    ahead: deque[Block] = deque()  # The blocks that were read to choose the columns.

    def look_ahead() -> Iterator[Block]:
        yield from list(ahead)
        size = 0
        while size < limits.WHOLE_FILE_BYTES and (block := next(blocks, None)):
            ahead.append(block)
            size += len(block.data)
            yield block

    def rows_with(keys: list[str]) -> Iterator[Row]:
        spellings = [(key.encode(errors="replace"), json.dumps(key)[1:-1].encode()) for key in keys]
        patterns = [re.compile(b'(?:%s)[".]' % b"|".join(map(re.escape, set(each)))) for each in spellings]
        for block in look_ahead():
            if all(pattern.search(block.data) for pattern in patterns):
                yield from (row for _, row in _line_rows(block))

    try:
        parser = _Parser(rows_with, request)
    except FileError:
        _refuse_one_object(look_ahead(), text.source)
        raise
    for block in chain((ahead.popleft() for _ in range(len(ahead))), blocks):
        yield partial(parser.parse, block)


def _refuse_one_object(blocks: Iterator[Block], source: Source) -> None:
    """Raise if the whole file is one object, written over several lines or holding a list of rows."""
    try:
        first = next(blocks).data
        if re.match(rb"\s*\S[^\n]*\}\s*\n\s*\S", first):  # One object ends its line, and another follows.
            return
        whole = json.loads(first + b"".join(block.data for block in blocks))
    except (ValueError, RecursionError, StopIteration):
        return
    if not isinstance(whole, dict) or _fault(whole):
        return
    for name, steps in ({key: (key,) for key in whole} | inner_paths(shape_of_values([whole]), ())).items():
        if isinstance(rows := value_at(whole, steps), list) and rows and isinstance(rows[0], dict):
            path = ".".join(f'"{step}"' if not str(step).isidentifier() else str(step) for step in steps)
            query = f"SELECT unnest({path}, max_depth := 2) FROM '{source.name}'"
            fix = f"Save that list alone or, in place of the file, give {flag('sql')} this query: {printable(query)}"
            raise source.error(f"this is one JSON object, with a list of rows under the key {quote(name)}. {fix}")
    if count_lines(first.strip()):
        raise source.error(f"this is one JSON object over several lines, not rows. {_LAYOUT_ADVICE}")


def _read_array(text: Text, request: Request) -> Iterator[Task]:
    source = text.source
    whole = text.whole("the JSON array", limits.WHOLE_FILE_BYTES, "Write JSON Lines, which has none.").decode()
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
        return parser.chunk(rows[start : start + _ARRAY_ROWS], lambda row: line_of(start + row))

    for index, row in enumerate(rows):
        if cause := _fault(row):
            raise source.error(cause, line_of(index))
    if rows:
        parser = _Parser(lambda keys: iter(rows), request)
        yield from (partial(chunk, start) for start in range(0, len(rows), _ARRAY_ROWS))


def _line_rows(block: Block) -> Iterator[tuple[int, Row]]:
    """Each object with its line. `cat` leaves two on a line where a file had no final line break."""
    for line, data in enumerate(io.BytesIO(block.data), block.first_line):
        text, at = data.decode().removesuffix("\n"), 0
        while (at := _end_of(_SPACE, text, at)) < len(text):
            try:
                row, at = _DECODER.raw_decode(text, at)
            except (ValueError, RecursionError) as error:
                raise _not_json(error, block.source, line) from None
            if (len(text) > 2 * limits.JSON_DEPTH or type(row) is not dict) and (cause := _fault(row)):
                raise block.source.error(cause, line)
            yield line, row


def _end_of(pattern: re.Pattern[str], text: str, at: int) -> int:
    return match.end() if (match := pattern.match(text, at)) else at


def _not_json(error: Exception, source: Source, first_line: int) -> FileError:
    if isinstance(error, json.JSONDecodeError):
        cause = f"this is not JSON ({error.msg.removesuffix(' at')}: {quote(error.doc[error.pos : error.pos + 20])})."
        return source.error(f"{cause} {_LAYOUT_ADVICE}", first_line + error.lineno - 1)
    is_deep = isinstance(error, RecursionError)
    return source.error(_TOO_DEEP if is_deep else "a number has too many digits. Write it as a string.", first_line)


def _fault(row: object) -> str | None:
    """Why a decoded value cannot be a row, if it cannot."""
    if not isinstance(row, dict):
        return f'{quote(row)} is not an object. Write rows as {{"y_true": ..., "y_pred": ...}}.'
    return _TOO_DEEP if json_values.is_too_deep(row) else None


def _offered(rows: list[Row], names: list[str]) -> list[str]:
    """The keys of these rows, the paths into their objects, and those of the names that are paths into their lists."""
    shape = shape_of_values(rows)
    return [*shape, *inner_paths(shape, names)] if isinstance(shape, dict) else []


class _Parser:
    """Chooses the columns of one file, and turns its rows into chunks on any thread.

    `rows_with` gives the file's rows from the start. It may pass over those that lack one of the keys it is given.
    """

    def __init__(self, rows_with: Callable[[list[str]], Iterator[Row]], request: Request) -> None:
        sample, given = list(islice(rows_with([]), _KEY_ROWS)), request.given()
        for name in given:  # A column that the user has named may first appear later.
            offered = _offered(sample, given)
            if name not in offered and request.fit(offered) < 1:
                later = rows_with([key for key in name.split(".") if not key.lstrip("-").isdecimal()])
                sample += islice((row for row in later if name in row or name in _offered([row], [name])), 1)
        shape = shape_of_values(sample)
        self._choice = request.choose(list(shape) if isinstance(shape, dict) else [], shape)
        self._may_merge_rows, self._split = request.may_merge_rows, request.options.split
        self._as_text = {role for role in self._choice.steps if self._takes_any_value(role, sample, request)}

    def _takes_any_value(self, role: Role, sample: list[Row], request: Request) -> bool:
        """Whether a list or an object in this column is handed on as its JSON text.

        So it is for spans, and for answers where the classes are given and most rows hold a single label.
        """
        options, steps = request.options, self._choice.steps
        if options.spans and role.family in SIDES:
            lists = [value for row in sample if isinstance(value := value_at(row, steps[role]), list) and value]
            return all(isinstance(value[0], list | dict) for value in lists)
        if role.family != PRED or not options.has_closed_labels or options.split or options.multi_hot:
            return False
        values = [value for row in sample if (value := value_at(row, steps.get(TRUE, steps[role]))) is not None]
        return 2 * sum(isinstance(value, list) for value in values) <= len(values)

    def parse(self, block: Block) -> Chunk:
        merged = parse_distinct_lines(block, self._parse_distinct) if self._may_merge_rows else None
        return merged or self._parse_lines(block)

    def _parse_distinct(self, block: Block) -> Chunk | None:
        """The rows, if no line is blank. An error is left for the whole block, where its line is known."""
        with suppress(FileError):
            if all(line.startswith(b"{") for line in block.data.splitlines()):
                return self._parse_lines(block)
        return None

    def _parse_lines(self, block: Block) -> Chunk:
        is_long = len(block.data) > _FEW_BYTES // (16 if block.source.is_shard else 1)  # Shards share DuckDB's start.
        if is_long and (found := json_values.extract(block.data, self._choice.steps, self._as_text)):
            kept, arrays = found
            return self._choice.chunk(arrays, lambda row, role: block.place(int(kept[row]), role))
        keys = {str(steps[0]) for steps in self._choice.steps.values()}
        lines, rows = [], []
        for line, row in _line_rows(block):
            lines.append(line)
            rows.append({key: row[key] for key in keys & row.keys()})
        return self.chunk(rows, lines.__getitem__)

    def chunk(self, rows: list[Row], line_of: Callable[[int], int]) -> Chunk:
        choice = self._choice
        arrays: dict[Role, pa.Array] = {}
        chunk = Chunk(arrays, choice.titles, lambda row, _: choice.source.line(line_of(row)))
        for role, steps in choice.steps.items():
            values = [value_at(row, steps) for row in rows]
            if self._split and role.family in SIDES and role not in self._as_text and list in map(type, values):
                values = [printed.as_list(value, self._split) for value in values]
            try:
                arrays[role] = json_values.to_arrow(values, role in self._as_text)
            except json_values.NestedValueError as error:
                raise chunk.error(error.row, role, error.cause) from None
        return choice.chunk(arrays, chunk.place)
