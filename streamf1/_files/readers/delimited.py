"""CSV and TSV. Arrow parses the blocks that hold only plain rows, and Python's csv module the others."""

import re
import sys
import threading
from collections.abc import Iterator
from functools import cache, partial
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.csv

from streamf1._files.chunk import Chunk, Task
from streamf1._files.columns import name_key
from streamf1._files.labels import strip
from streamf1._files.readers.dialect import DELIMITERS, spark_advice
from streamf1._files.readers.header import Header, is_total, is_word, read_header
from streamf1._files.readers.request import Request
from streamf1._files.readers.text import Block, Text, count_lines, parse_distinct_lines, positions
from streamf1._files.roles import ID, SIDES, Role
from streamf1._files.sources import log
from streamf1._text import quote
from streamf1._wording import flag

_BLANK = b" \n" + DELIMITERS.encode()
_FILLED = re.compile(b"[^%s]" % _BLANK)


def read(text: Text, request: Request) -> Iterator[Task]:
    header = read_header(text, request)
    parser = _Parser(header, request)
    last, has_stray_quotes = None, False

    def cut(data: bytes) -> int:
        nonlocal has_stray_quotes
        end, has_stray_quotes = header.dialect.last_row_end(data)
        return end

    for block in text.blocks(cut, header.dialect.unclosed):
        yield partial(parser.parse, block, has_stray_quotes)
        last = block if _FILLED.search(block.data) else last
    if last and 0 not in header.choice.positions.values():
        _warn_of_totals(last, header)


def _warn_of_totals(block: Block, header: Header) -> None:
    """A spreadsheet's last row may be its totals, named in a first column that is not read."""
    rows = block.data.rstrip(_BLANK)
    start = rows.rfind(b"\n") + 1
    cell = rows[start:].partition(header.dialect.delimiter.encode())[0]
    name = strip(cell.decode()).strip('"')
    is_summary = name.lower() in ("mean", "average", "avg") or (is_total(name) and name.lower() != "all")
    if is_summary and b"\n" + cell not in b"\n" + rows[:start]:
        line = header.choice.source.line(block.first_line + rows.count(b"\n"))
        log.warning("%s: the last row is named %s, but is counted. If it holds totals, remove it.", line, quote(name))


class _Parser:
    """Turns the blocks of one file into chunks, on any thread."""

    def __init__(self, header: Header, request: Request) -> None:
        self._header = header
        self._dialect = header.dialect
        self._source = header.choice.source
        self._chosen = header.choice.positions
        self._may_merge_rows = request.may_merge_rows
        self._counts_empty_rows = request.options.split is not None  # Such a row has no labels on either side.
        self._one_warning = threading.Lock()  # The first thread to warn takes it, and keeps it.
        self._keys = list(map(name_key, header.names))
        self._sides = [role for role in self._chosen if role.family in SIDES] or list(self._chosen)
        # These names give a second header away. Numbers do not: a row under the header 0,1 may well be 0,1.
        telling = [self._chosen[role] for role in (*self._sides, ID) if role in self._chosen]
        self._telling = {at for at in telling if is_word(self._keys[at])}

    def parse(self, block: Block, has_stray_quotes: bool) -> Chunk:
        block = block._replace(data=self._dialect.standard(block.data))
        if self._counts_empty_rows and len(self._keys) > len(self._sides):
            self._warn_of_empty_rows(block)
        if self._may_merge_rows and (merged := parse_distinct_lines(block, self._parse_distinct)):
            return merged
        # Arrow reads stray quotes as the csv module does, unless spaces come before them.
        is_padded = has_stray_quotes and self._dialect.pads_quotes(block.data)
        chunk = (None if is_padded else self._parse_plain(block)) or self._parse_any(block)
        if b'"' in block.data and chunk.length < count_lines(block.data):
            self._warn_of_swallowed_rows(block, chunk)
        return chunk

    def _parse_distinct(self, block: Block) -> Chunk | None:
        quotes = self._dialect.regular_quotes(block.data, len(block.data))
        return None if quotes is None or len(quotes) % 2 else self._parse_plain(block)

    def _chunk(self, block: Block, arrays: dict[Role, pa.Array]) -> Chunk:
        def place(row: int, role: Role) -> str:
            return self._source.line(next(islice(self._data_rows(block), row, None))[0])

        return self._header.choice.chunk(arrays, place)

    def _parse_plain(self, block: Block) -> Chunk | None:
        """The rows as Arrow parses them, unless some may be empty, a second header or of another width."""
        data = block.data
        labels = {str(at) for role, at in self._chosen.items() if role.holds_labels}
        types = dict.fromkeys(map(str, self._chosen.values()), pa.string())
        types |= dict.fromkeys(labels, pa.dictionary(pa.int32(), pa.string()))
        names = list(map(str, range(len(self._keys))))
        try:
            table = pyarrow.csv.read_csv(
                pa.py_buffer(data),
                pyarrow.csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=names),
                pyarrow.csv.ParseOptions(delimiter=self._dialect.delimiter, quote_char=self._dialect.quotes and '"'),
                pyarrow.csv.ConvertOptions(check_utf8=False, column_types=types, include_columns=list(types)),
            )
        except pa.ArrowInvalid:
            return None
        arrays = {role: table[str(at)].combine_chunks() for role, at in self._chosen.items()}
        return None if self._may_have_odd_rows(arrays, data) else self._chunk(block, arrays)

    def _may_have_odd_rows(self, arrays: dict[Role, pa.Array], data: bytes) -> bool:
        """Whether an empty row or a second header may be among these, going by the distinct labels."""
        sides = [arrays[role].dictionary for role in self._sides if pa.types.is_dictionary(arrays[role].type)]
        if not sides:
            try:
                arrays[self._sides[0]].cast(pa.float64())
            except pa.ArrowInvalid:
                sides = [arrays[self._sides[0]].unique()]
            else:
                return self._has_names(data)
        keys = [set(name_key("\0".join(side.to_pylist())).split("\0")) for side in sides[:2]]
        if all("" in side for side in keys) and not self._counts_empty_rows:
            return True
        labels = {self._keys[at] for role, at in self._chosen.items() if at in self._telling and role.holds_labels}
        if any(side & labels for side in keys):
            return True
        # Labels are often named like other columns, such as those of each class's score.
        return not keys[0].isdisjoint(self._keys) and self._has_names(data)

    def _has_names(self, data: bytes) -> bool:
        text = data.lower()
        return bool(self._telling) and all(
            strip(self._header.names[at]).encode().lower() in text for at in self._telling
        )

    def _parse_any(self, block: Block) -> Chunk:
        kept: dict[int, list[str]] = {at: [] for at in self._chosen.values()}
        for _, cells in self._data_rows(block):
            for at, column in kept.items():
                column.append(sys.intern(cells[at]))
        return self._chunk(block, {role: pa.array(kept[at], pa.string()) for role, at in self._chosen.items()})

    def _data_rows(self, block: Block) -> Iterator[tuple[int, list[str]]]:
        """Each row with its line, less empty rows and the headers that `cat a.csv b.csv` leaves."""
        side = self._chosen[self._sides[0]]
        is_name = cache(lambda cell: name_key(cell) in self._keys)
        for start, _, cells in self._dialect.rows(block.data):
            line = block.first_line + start
            if len(cells) != len(self._keys):
                if any(map(strip, cells)) and list(map(strip, cells)) not in self._header.above:
                    raise self._source.error(self._wrong_width(cells), line)
                continue
            is_row = self._counts_empty_rows or any(map(strip, cells))
            if is_row and not (is_name(cells[side]) and self._is_header(cells, line)):
                yield line, cells

    def _is_header(self, cells: list[str], line: int) -> bool:
        """Whether the row repeats the header. It is an error if the columns that are read have moved."""
        keys = list(map(name_key, cells))
        names = {self._keys[at] for at in self._telling}
        if not names or not names.issubset(keys):
            return False
        if all(keys[at] == self._keys[at] for at in self._chosen.values()):
            return True
        if len(names) == 1:  # One name alone may be a label.
            return False
        cause = "this is a second header, with the columns in another order. Give each file on its own."
        raise self._source.error(cause, line)

    def _wrong_width(self, cells: list[str]) -> str:
        dialect, width = self._dialect, len(self._keys)
        fix = "Complete the row or remove it."
        if len(cells) > width:
            fix = f"Put quotes round a cell that holds {quote(dialect.delimiter)}."
            if len(cells) == width + 1 and cells[0] == "1":
                fix += " If the first cell is a row name from R, write with row.names = FALSE."
        if len(cells) < width and any("\n" in cell for cell in cells):
            fix = dialect.unclosed
        elif dialect.quotes and not dialect.escape and any("\\" in cell for cell in cells):
            fix += f" {spark_advice()}"
        first = "the header" if any(map(is_word, self._keys)) else "the table"
        return (
            f"{first} has {width} cells, but this row has {len(cells)}: {quote(dialect.delimiter.join(cells))}. {fix}"
        )

    def _warn_once(self, line: int, warning: str) -> None:
        if self._one_warning.acquire(blocking=False):
            log.warning("%s: %s", self._source.line(line), warning)

    def _warn_of_empty_rows(self, block: Block) -> None:
        """A sample with no labels would still have something in the other columns."""
        empty = f"\n{self._dialect.delimiter * (len(self._keys) - 1)}\n".encode()
        if (at := (b"\n" + block.data).find(empty)) >= 0:
            warning = (
                "every cell is empty, but the row is counted as a sample with no labels. If it is none, remove it."
            )
            self._warn_once(block.first_line + block.data.count(b"\n", 0, at), warning)

    def _warn_of_swallowed_rows(self, block: Block, chunk: Chunk) -> None:
        """In a file written without quoting, one row may open a quote and a later one happen to close it."""
        mark, width = self._dialect.delimiter, len(self._keys)
        marks_before = np.searchsorted(positions(block.data, mark), positions(block.data, "\n"))
        if np.count_nonzero(np.diff(marks_before, prepend=0) == width - 1) <= chunk.length:
            return
        lines = block.data.decode().split("\n")
        sides = {self._chosen[role]: set(chunk.columns[role].unique().to_pylist()) for role in self._sides}

        def is_row(cells: list[str]) -> bool:
            """Prose has commas too, but a space follows them."""
            return mark == "\t" or all(
                cells[at] in seen or cells[at].split() == [cells[at]] for at, seen in sides.items()
            )

        for start, stop, _ in self._dialect.rows(block.data):
            if stop - start > 1:
                rows = [line.split(mark) for line in lines[start:stop] if line.strip()]
                if all(len(cells) == width for cells in rows) and sum(map(is_row, rows)) > 1:
                    cause = f"quotes make one row of {len(rows)} lines that each look like a row."
                    self._warn_once(block.first_line + start, f"{cause} If they are, give {flag('quotes', False)}.")
                    return
