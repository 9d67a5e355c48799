"""CSV and TSV. Arrow parses the blocks that hold only plain rows, and Python's csv module the others."""

import codecs
import csv
import io
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.csv

from streamf1._files import columns, limits
from streamf1._files.batch import Chunk, Task
from streamf1._files.labels import is_fraction, strip
from streamf1._files.options import Options
from streamf1._files.readers.text import Block, Text, last_line_end, parse_distinct_lines, positions
from streamf1._files.sources import Source, log
from streamf1._lock import lazy
from streamf1._text import quote

_DELIMITERS = ",\t;|"
_LABEL_ROLES = ("true", "pred", "group")
_UNCLOSED = 'Close the quote (") that opens in it, or give --no-quotes if quotes are ordinary characters here.'


def read(text: Text, options: Options) -> Iterator[Task]:
    # The module's own limit is 128 kB, which a document passes, and it has no setting for one reader.
    csv.field_size_limit(max(csv.field_size_limit(), 2 * limits.ROW_BYTES))
    table = _read_header(text, options)
    for block in text.blocks(table.dialect.last_row_end, _UNCLOSED if options.quotes else ""):
        yield partial(table.parse, block)


@dataclass(frozen=True)
class _Dialect:
    delimiter: str
    quotes: bool

    def rows(self, data: bytes) -> Iterator[tuple[int, int, list[str]]]:
        """The cells of each row, after the indexes of its first line and of the line that follows it."""
        reader = csv.reader(
            io.TextIOWrapper(io.BytesIO(data), "utf-8", "replace", newline=""),
            delimiter=self.delimiter,
            quoting=csv.QUOTE_MINIMAL if self.quotes else csv.QUOTE_NONE,
            skipinitialspace=self.delimiter != " ",
        )
        start = 0
        for cells in reader:
            yield start, reader.line_num, cells
            start = reader.line_num

    def last_row_end(self, data: bytes) -> int:
        """Where the last whole row ends, in data that begins with a row."""
        end = last_line_end(data)
        quotes = self.regular_quotes(data, end)
        if quotes is None:
            rows = self._whole_rows.match(data, 0, end)
            return rows.end() if rows else 0
        if len(quotes) % 2:  # That line break is inside a cell.
            view = np.frombuffer(data, np.uint8, end)
            breaks = np.flatnonzero((view == ord("\n")) | (view == ord("\r")))
            return int(breaks[np.searchsorted(quotes, breaks) % 2 == 0].max(initial=-1)) + 1
        return end

    def regular_quotes(self, data: bytes, end: int) -> np.ndarray | None:
        """The positions of the quotes before `end`, if they only open and close cells, by turns."""
        if not self.quotes or b'"' not in data:
            return np.empty(0, np.intp)
        view, quotes = np.frombuffer(data, np.uint8), positions(data, '"')
        quotes = quotes[: np.searchsorted(quotes, end)]
        outside = np.concatenate([view[np.maximum(quotes[::2] - 1, 0)], view[quotes[1::2] + 1]])
        return None if outside.tobytes().translate(None, f'"\r\n{self.delimiter}'.encode()) else quotes

    def pads_quotes(self, data: bytes) -> bool:
        """Whether spaces or a byte-order mark may stand between the start of a cell and its quote."""
        starts = (f'{before} "'.encode() for before in f" \r\n{self.delimiter}")
        return data.startswith((b" ", codecs.BOM_UTF8)) or any(start in data for start in starts)

    @lazy
    def _whole_rows(self) -> re.Pattern[bytes]:
        """Stray quotes are allowed, but a cell that spans lines must end at its closing quote.

        Otherwise a quote that was left open would swallow the rows up to the next one.
        """
        mark, pad = re.escape(self.delimiter), "" if self.delimiter == " " else " *+"
        rest = rf"[^{mark}\r\n]*+"
        cell = rf'(?>(?!{pad}"){rest}|{pad}"(?:[^"\r\n]++|"")*+"{rest}|{pad}"(?:[^"]++|"")*+"{pad})'
        return re.compile(rf"(?:{cell}(?:{mark}{cell})*+(?>\r\n|\n|\r))*+".encode())


@dataclass(frozen=True)
class _Table:
    source: Source
    dialect: _Dialect
    header: list[str]
    above: list[list[str]]  # The title rows.
    chosen: dict[str, int]
    doubted: list[int] = field(default_factory=list)  # The line of a warning, so that each block does not repeat it.

    def parse(self, block: Block) -> Chunk:
        fast = partial(self._parse_plain, block)
        repeating = "weight" not in self.chosen and parse_distinct_lines(block, fast, self.source)
        batch = repeating or fast(block.data) or self._parse_any(block)
        if self.dialect.delimiter == "\t" and not repeating and len(batch.columns["true"]) < block.lines:
            self._warn_of_swallowed_rows(block)
        return batch

    def _warn_of_swallowed_rows(self, block: Block) -> None:
        """Much TSV has no quoting, so one sentence may open a quote and a later one happen to close it."""
        tabs = len(self.header) - 1
        if self.doubted or block.data.count(b"\t") < tabs * block.lines:
            return
        for start, stop, cells in self.dialect.rows(block.data):
            if "".join(cells).count("\t") == tabs * (stop - start - 1) > 0:
                self.doubted.append(block.first_line + start)
                log.warning(
                    "%s: quotes make one row of %d lines that each look like a row. If they are, give --no-quotes.",
                    self.source.line(self.doubted[0]),
                    stop - start,
                )
                return

    def _parse_any(self, block: Block) -> Chunk:
        kept: dict[int, list[str]] = {at: [] for at in self.chosen.values()}
        for _, cells in self._data_rows(block):
            for at, column in kept.items():
                column.append(sys.intern(cells[at]))
        return self._batch(block, [pa.array(kept[at], pa.string()) for at in self.chosen.values()])

    def _batch(self, block: Block, arrays: list[pa.Array]) -> Chunk:
        def place(row: int, role: str) -> str:
            return self.source.line(next(islice(self._data_rows(block), row, None))[0])

        return Chunk(dict(zip(self.chosen, arrays, strict=True)), self._titles, place)

    def _parse_plain(self, block: Block, data: bytes) -> Chunk | None:
        """The rows, unless some may need what only `_data_rows` does."""
        quotes = self.dialect.regular_quotes(data, len(data))
        # Stray quotes in a whole block were checked as it was cut. Arrow reads them as the csv module does.
        if quotes is None and (data is not block.data or self.dialect.pads_quotes(data)):
            return None
        if quotes is not None and len(quotes) % 2:
            return None
        labels = {str(at) for role, at in self.chosen.items() if role in _LABEL_ROLES}
        types = dict.fromkeys(map(str, self.chosen.values()), pa.string())
        types |= dict.fromkeys(labels, pa.dictionary(pa.int32(), pa.string()))
        names = list(map(str, range(len(self.header))))
        try:
            table = pyarrow.csv.read_csv(
                pa.py_buffer(data),
                pyarrow.csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=names),
                pyarrow.csv.ParseOptions(delimiter=self.dialect.delimiter, quote_char=self.dialect.quotes and '"'),
                pyarrow.csv.ConvertOptions(check_utf8=False, column_types=types, include_columns=list(types)),
            )
        except pa.ArrowInvalid:
            return None
        batch = self._batch(block, [table[str(at)].combine_chunks() for at in self.chosen.values()])
        sides = [batch.columns[role].dictionary.to_pylist() for role in self.chosen if role in ("true", "pred")]
        keys = [set(columns.name_key("\0".join(side)).split("\0")) for side in sides]
        is_odd = all("" in side for side in keys) or any(side & self._label_keys for side in keys)
        return None if is_odd else batch

    def _data_rows(self, block: Block) -> Iterator[tuple[int, list[str]]]:
        """Each row with its line, less empty rows and the headers that `cat a.csv b.csv` leaves."""
        true = self.chosen["true"]
        is_name = cache(lambda cell: columns.name_key(cell) in self._keys)
        for start, _, cells in self.dialect.rows(block.data):
            line = block.first_line + start
            if len(cells) != len(self.header):
                if any(map(strip, cells)) and list(map(strip, cells)) not in self.above:
                    raise self.source.error(self._wrong_width(cells), line)
            elif any(map(strip, cells)) and not (is_name(cells[true]) and self._is_header(cells, line)):
                yield line, cells

    def _is_header(self, cells: list[str], line: int) -> bool:
        sides = [at for role, at in self.chosen.items() if role in ("true", "pred", "score")]
        keys = [columns.name_key(cells[at]) for at in sides]
        if self._label_keys.isdisjoint(keys):
            return False
        if keys == [self._keys[at] for at in sides]:
            return True
        has_both_names = self._label_keys <= set(map(columns.name_key, cells))  # One alone may be a label.
        if keys[0] != keys[1] and has_both_names and "pred" in self.chosen:
            cause = "this is a second header, with the columns in another order. Give each file on its own."
            raise self.source.error(cause, line)
        return False

    def _wrong_width(self, cells: list[str]) -> str:
        fix = "Complete the row or remove it."
        if len(cells) > len(self.header):
            fix = f"Put quotes round a cell that holds {quote(self.dialect.delimiter)}."
            if any("\\" in cell for cell in cells):
                fix += ' A quote inside it is written "", not \\": in Spark, set the option escape to ".'
            elif len(cells) == len(self.header) + 1 and cells[0] == "1":
                fix += " If the first cell is a row name from R, write with row.names = FALSE."
        elif any("\n" in cell or "\r" in cell for cell in cells):
            fix = _UNCLOSED
        row = quote(self.dialect.delimiter.join(cells))
        return f"the header has {len(self.header)} cells, but this row has {len(cells)}: {row}. {fix}"

    @lazy
    def _titles(self) -> dict[str, str]:
        return columns.titles({role: self.header[at] for role, at in self.chosen.items()})

    @lazy
    def _keys(self) -> list[str]:
        return list(map(columns.name_key, self.header))

    @lazy
    def _label_keys(self) -> set[str]:
        """The names that give a header away. A row under the header 0,1 may well be 0,1."""
        keys = {self._keys[at] for role, at in self.chosen.items() if role in ("true", "pred")}
        return set(filter(_is_word, keys))


def _is_word(key: str) -> bool:
    return bool(key) and not key.isdecimal() and not is_fraction(key)


def _read_header(text: Text, options: Options) -> _Table:
    """Take the header and what is above it."""
    source, lines = text.source, text.head(limits.TITLE_LINES + 1)
    if not lines:
        raise text.too_long("")
    start, stop, dialect, header = _find_header(lines, source, options)
    text.take(sum(map(len, lines[:stop])))
    if len(header) < 2:
        raise source.error(
            "there is only one column. Name the delimiter with --delimiter or, for two files of one label a "
            "line, use --true-file and --pred-file."
        )
    if not dialect.last_row_end(b"".join(lines[start:stop]).rstrip(b"\r\n") + b"\n"):
        raise source.error(f"the header never ends. {_UNCLOSED}", start + 1)
    chosen = columns.choose(header, source, options)
    if start and not all(_is_word(header[at].strip()) for at in chosen.values()):
        raise source.error("this row is not a header. Put a line of column names first.", start + 1)
    above = [list(map(strip, next(dialect.rows(line))[2])) for line in lines[:start]]
    if any(len(cells) == len(header) and all(cells) for cells in above):
        log.warning("%s: this is taken as the header, and the lines above it as a title.", source.line(start + 1))
    return _Table(source, dialect, header, above, chosen)


def _find_header(lines: list[bytes], source: Source, options: Options) -> tuple[int, int, _Dialect, list[str]]:
    """The first row that has the columns needed. Failing that, the likeliest, for the error to list."""
    dialects = [_Dialect(mark, options.quotes) for mark in options.delimiter or _DELIMITERS]
    best, best_rank = (0, 1, dialects[0], [""]), (0, 0, 0)
    for start in range(len(lines)):
        rest = b"".join(lines[start:])
        for dialect in dialects:
            _, length, cells = next(dialect.rows(rest))
            if len(cells) > limits.COLUMNS:
                raise source.error(f"the row has more than the limit of {limits.COLUMNS:,} cells.", start + 1)
            found = columns.candidates(cells, options)
            rank = (sum(map(bool, found.values())), len(cells), sum(map(bool, cells)))
            if rank > best_rank:
                best, best_rank = (start, start + length, dialect, cells), rank
        if best_rank[0] == len(found):
            break
    return best
