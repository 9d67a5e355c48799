"""A saved confusion matrix, rows true, as pandas, numpy, R or a spreadsheet writes it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from streamf1._files.chunk import Chunk, Task
from streamf1._files.labels import as_integer, is_fraction, spelling, strip
from streamf1._files.options import flag
from streamf1._files.readers import npy
from streamf1._files.readers.dialect import Dialect
from streamf1._files.readers.header import is_total
from streamf1._files.readers.request import Request
from streamf1._files.readers.text import Text
from streamf1._files.roles import (
    COUNT,
    PRED,
    TRUE,
)
from streamf1._files.sources import Source, log
from streamf1._text import quote
from streamf1._types import Array

_TITLES = {TRUE: "the row's name", PRED: "the column's name", COUNT: "the cell"}
_DELIMITERS = "\t;|, "  # The comma may mark thousands, and the space may pad.
_THOUSANDS = re.compile(r"[1-9]\d{0,2}([, '\u00a0\u202f]\d{3})+")
_DOTTED_THOUSANDS = re.compile(r"[1-9]\d{0,2}(\.\d{3})+")
_ROW_PREFIX = re.compile(r"(true|actual|gold)[\s:=_.-]+", re.IGNORECASE)
_COLUMN_PREFIX = re.compile(r"(predicted|prediction|pred)[\s:=_.-]+|X(?=\d+$)", re.IGNORECASE)  # R writes 1 as X1.


class _Line(NamedTuple):
    line: int
    cells: list[str]


@dataclass(frozen=True)
class _CountMatrix:
    counts: Array
    rows: list[str]  # The names of the rows, and of the columns.
    columns: list[str]
    places: list[str]  # Of the rows.

    def without(self, row: int | None, column: int | None) -> "_CountMatrix":
        rows = [at for at in range(len(self.rows)) if at != row]
        columns = [at for at in range(len(self.columns)) if at != column]
        names, places = [self.rows[at] for at in rows], [self.places[at] for at in rows]
        return _CountMatrix(self.counts[np.ix_(rows, columns)], names, [self.columns[at] for at in columns], places)


def read(request: Request, is_array: bool) -> Iterator[Task]:
    source = request.source
    matrix = _without_totals(_from_array(source) if is_array else _from_text(request), source)
    if set(matrix.rows).isdisjoint(matrix.columns):
        rows = [_without_prefix(_ROW_PREFIX, name) for name in matrix.rows]
        matrix = replace(matrix, rows=rows, columns=[_without_prefix(_COLUMN_PREFIX, name) for name in matrix.columns])
    true, pred = np.nonzero(matrix.counts)
    arrays = {
        TRUE: pa.DictionaryArray.from_arrays(true.astype(np.int32), pa.array(matrix.rows, pa.string())),
        PRED: pa.DictionaryArray.from_arrays(pred.astype(np.int32), pa.array(matrix.columns, pa.string())),
        COUNT: pa.array(matrix.counts[true, pred]),
    }
    source.share_read = 1
    yield lambda: Chunk(arrays, _TITLES, lambda row, _: matrix.places[true[row]])


def _without_prefix(prefix: re.Pattern[str], name: str) -> str:
    return name[match.end() :] if (match := prefix.match(name)) else name


def _from_array(source: Source) -> _CountMatrix:
    array = npy.open_array(source)
    if array.ndim != 2 or array.shape[0] != array.shape[1] or array.dtype.kind not in "iuf":
        raise source.error(f"its shape is {array.shape}, of {array.dtype}. A confusion matrix is a square of counts.")
    if not ((array >= 0) & (array < 2**63) & (array == np.floor(array))).all():
        raise source.error("its cells are not all counts. Save the matrix without normalizing it.")
    names = list(map(str, range(len(array))))
    return _CountMatrix(array.astype(np.int64), names, names, list(map(source.row, range(len(array)))))


def _count(cell: str) -> int | None:
    """The count that a cell holds, if any. A pivot table leaves a zero empty."""
    if _THOUSANDS.fullmatch(cell):
        cell = re.sub(r"\D", "", cell)
    count = as_integer(spelling(cell or "0")) if not cell.isalpha() else None
    return count if count is not None and count >= 0 else None


def _is_number(cell: str) -> bool:
    return bool(cell) and (_count(cell) is not None or is_fraction(cell))


def _from_text(request: Request) -> _CountMatrix:
    source, has_header = request.source, request.options.header
    rows = _without_titles(_split(request))
    if not rows:
        raise source.error(f"there is no table of counts. Name its delimiter with {flag('delimiter')}.")
    header = rows.pop(0).cells if (_has_header(rows) if has_header is None else has_header) else None
    rows = [row for row in rows if any(row.cells[1:])]  # pandas may give the name of the rows a line of its own.
    width = len(rows[0].cells) if rows else 0
    for line, cells in rows:
        if len(cells) != width or (header is not None and len(header) not in (width, width - 1)):
            raise source.error(f"this row has {len(cells)} cells, unlike those above it. Give only the matrix.", line)
    if header and len(header) == width and not _COLUMN_PREFIX.match(header[-1]):
        _warn_if_transposed(header[0], source)
    skipped = _label_columns(header, rows)
    columns = header[len(header) - (width - skipped) :] if header else None
    names = [cells[skipped - 1] for _, cells in rows] if skipped else None
    if not (columns and names) and (not rows or len(rows) != width - skipped):
        size = f"{len(rows)} rows of {width - skipped} counts"
        raise source.error(f"the matrix has {size}. Make it square, or name its rows and its columns.")
    _refuse_dotted_thousands(rows, skipped, source)
    count = cache(_count)
    counts = [list(map(count, cells[skipped:])) for _, cells in rows]
    for (line, cells), values in zip(rows, counts, strict=True):
        if None in values:
            cell = quote(cells[skipped + values.index(None)])
            raise source.error(f"{cell} is not a count. Give only the matrix, without normalizing it.", line)
    either = names or columns or list(map(str, range(len(rows))))
    return _CountMatrix(np.array(counts, np.int64), either, columns or either, [source.line(row.line) for row in rows])


def _refuse_dotted_thousands(rows: list[_Line], skipped: int, source: Source) -> None:
    """Beside whole numbers, 1.000 may be a thousand, as much of Europe writes it."""
    lines = {cell: line for line, cells in rows for cell in cells[skipped:]}
    if any(map(str.isdecimal, lines)) and (cell := next(filter(_DOTTED_THOUSANDS.fullmatch, lines), None)):
        raise source.error(f"the dot in {quote(cell)} may mark thousands. Write counts as plain digits.", lines[cell])


def _split(request: Request) -> list[_Line]:
    """The rows that are not empty, by the first delimiter that splits the last of them."""
    options = request.options
    data = Text(request.source, options.encoding).whole("the matrix", f"Write a row a cell, for {flag('count')}.")
    last = data.rstrip().rpartition(b"\n")[2]
    dialects = [Dialect.of(mark, options) for mark in options.delimiter or _DELIMITERS]
    dialect = next((each for each in dialects if any(len(row[2]) > 1 for row in each.rows(last))), dialects[0])
    rows = [_Line(start + 1, list(map(strip, cells))) for start, _, cells in dialect.rows(dialect.standard(data))]
    if dialect.delimiter == " ":
        rows = [_Line(line, list(filter(None, cells))) for line, cells in rows]
    rows = [row for row in rows if any(row.cells)]
    # A sheet's table may not start in its first column, or a delimiter may end each line.
    used = {at for _, cells in rows for at, cell in enumerate(cells) if cell}
    return [_Line(line, cells[min(used) : max(used) + 1]) for line, cells in rows]


def _without_titles(rows: list[_Line]) -> list[_Line]:
    """Drop the titles, and any banner that says Predicted above the names of the columns."""

    def is_title(cells: list[str]) -> bool:
        words = [cell for cell in cells[1:] if cell and not _is_number(cell)]
        has_gaps = not all(cells[2:]) or len(set(words)) < len(words)
        return len(cells) < max(2, len(rows[-1].cells) - 1) or not any(cells[1:]) or (bool(words) and has_gaps)

    return rows[next((at for at, row in enumerate(rows) if not is_title(row.cells)), len(rows)) :]


def _has_header(rows: list[_Line]) -> bool:
    """Whether the first row names the columns. Names may be numbers, so the table's shape counts too."""
    corner, *names = rows[0].cells
    width = len(rows[-1].cells)
    if not corner or len(rows[0].cells) < width or any(name and not _is_number(name) for name in names):
        return True
    if _is_number(corner):
        return len(rows) == width + 1
    return not {cells[0] for _, cells in rows[1:]}.isdisjoint(names)


def _label_columns(header: list[str] | None, rows: list[_Line]) -> int:
    """How many columns stand before the counts. The last of them names the rows."""
    width = len(rows[0].cells) if rows else 0
    if header and len(header) == width > 2 and not header[1]:  # A sheet may say Actual beside the names.
        return 2
    if any(cells[0] and not _is_number(cells[0]) for _, cells in rows):
        return 1
    if header is None:
        return int(len(rows) == width - 1)
    has_corner = not header[0] or (not _is_number(header[0]) and all(map(_is_number, header[1:])))
    return int(has_corner or len(header) < width or len(rows) != width)


def _warn_if_transposed(corner: str, source: Source) -> None:
    if re.match(r"(y_)?pred", corner, re.IGNORECASE):
        doubt = "%s: the corner says %s, but the rows are taken as true. If they are predictions, transpose it."
        log.warning(doubt, source.name, quote(corner))


def _without_totals(matrix: _CountMatrix, source: Source, has_named_totals: bool = False) -> _CountMatrix:
    counts = matrix.counts
    row, column = _named_total(counts, matrix.rows), _named_total(counts.T, matrix.columns)
    if row is not None or column is not None:
        return _without_totals(matrix.without(row, column), source, has_named_totals=True)
    name = matrix.rows[-1] if matrix.rows else ""
    if not has_named_totals and min(counts.shape) > 2 and _is_sum(counts, -1) and _is_sum(counts.T, -1):
        if not _is_number(name):
            log.warning(
                "%s: the last row and column, %s, are the sums of the others, and left out.", source.name, quote(name)
            )
            return matrix.without(len(matrix.rows) - 1, len(matrix.columns) - 1)
        log.warning("%s: the last row and column are the sums of the others. Remove them if they are.", source.name)
    elif total := next(filter(is_total, matrix.rows[-1:] + matrix.columns[-1:]), None):
        log.warning("%s: %s is counted as a class, since it is not the sum of the others.", source.name, quote(total))
    elif not has_named_totals and len(matrix.columns) > max(2, len(matrix.rows)) and _is_sum(counts.T, -1):
        doubt = "%s: the last column, %s, has no row and is the sum of the others, so it is left out."
        log.warning(doubt, source.name, quote(matrix.columns[-1]))
        return matrix.without(None, len(matrix.columns) - 1)
    return matrix


def _named_total(counts: Array, names: list[str]) -> int | None:
    return next((at for at, name in enumerate(names) if is_total(name) and _is_sum(counts, at)), None)


def _is_sum(counts: Array, row: int) -> bool:
    return bool(np.array_equal(2 * counts[row], counts.sum(axis=0)))
