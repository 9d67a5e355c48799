"""A saved confusion matrix, as pandas, numpy, R or a spreadsheet writes it."""

import re
from collections.abc import Iterator
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from streamf1._files import limits
from streamf1._files.chunk import Chunk, Task
from streamf1._files.columns import listing
from streamf1._files.labels import BOOLEANS, as_integer, is_fraction, spelling, strip
from streamf1._files.readers import npy
from streamf1._files.readers.dialect import Dialect
from streamf1._files.readers.header import is_total
from streamf1._files.readers.records import CHUNK_ROWS
from streamf1._files.readers.request import Request
from streamf1._files.readers.text import Text
from streamf1._files.roles import COUNT, PRED, TRUE
from streamf1._files.sources import FileError, Source, log
from streamf1._text import quote
from streamf1._types import Array
from streamf1._wording import flag

_DELIMITERS = "\t;|, "  # The comma may mark thousands, and the space may pad.
_CELL_END = "\r"  # Text has turned each one in the file into a line feed.
_THOUSANDS = re.compile(r"[1-9]\d{0,2}([, '\u00a0\u202f]\d{3})+")
_DOTTED_THOUSANDS = re.compile(r"[1-9]\d{0,2}(\.\d{3})+")
_SEPARATOR = r"[\s:=_.-]+?(?=-\d|[^\s:=_.-])"  # The minus of Actual -1 is part of the name.
_TRUE_PREFIX = re.compile(rf"^(true|actual|gold){_SEPARATOR}", re.IGNORECASE)
_PRED_PREFIX = re.compile(rf"^(predicted|prediction|pred){_SEPARATOR}", re.IGNORECASE)
_R_NUMBER = re.compile(r"X(\.?\d+)", re.IGNORECASE)  # R names the columns 1 and -1 as X1 and X.1.
_PREDICTIONS = re.compile(r"(y_)?pred(s|icted|ictions?)?(?![a-z])", re.IGNORECASE)


class _Line(NamedTuple):
    number: int
    joined: str  # A string for each cell would take many times the memory of the file.

    @property
    def cells(self) -> list[str]:
        return self.joined.split(_CELL_END)

    def cell(self, at: int) -> str:
        return self.joined.split(_CELL_END, at + 1)[at]

    @property
    def is_only_name(self) -> bool:
        return _CELL_END not in self.joined.rstrip(_CELL_END)


class _Matrix(NamedTuple):
    counts: Array
    rows: list[str]  # The names of the rows, and of the columns.
    columns: list[str]


def read(request: Request, is_array: bool) -> Iterator[Task]:
    source = request.source
    matrix = _without_totals(_from_array(source) if is_array else _from_text(request), source)
    counts, true, pred = _paired(matrix, request)
    source.share_read, step = 1, 1 + CHUNK_ROWS // max(len(pred), 1)
    row, column = "the row's name", "the column's name"
    titles = {TRUE: column, PRED: row} if request.options.transposed else {TRUE: row, PRED: column}
    true_names, pred_names = pa.array(true, pa.string()), pa.array(pred, pa.string())

    def chunk(start: int) -> Chunk:
        rows, columns = np.nonzero(counts[start : start + step])
        arrays = {
            TRUE: pa.DictionaryArray.from_arrays((start + rows).astype(np.int32), true_names),
            PRED: pa.DictionaryArray.from_arrays(columns.astype(np.int32), pred_names),
            COUNT: pa.array(counts[start + rows, columns]),
        }
        return Chunk(arrays, titles | {COUNT: "the cell"}, lambda row, role: source.name)

    return (partial(chunk, start) for start in range(0, len(true), step))


def _paired(matrix: _Matrix, request: Request) -> _Matrix:
    """The matrix with true classes as rows, and with each class named alike on both sides."""
    counts, true, pred = matrix
    options, has_prefixes = request.options, set(true).isdisjoint(pred)
    if has_prefixes:
        pred = [found[1].replace(".", "-") if (found := _R_NUMBER.fullmatch(name)) else name for name in pred]
    if options.transposed:
        counts, true, pred = counts.T, pred, true
    if has_prefixes:
        true, pred = [_TRUE_PREFIX.sub("", name) for name in true], [_PRED_PREFIX.sub("", name) for name in pred]
    if options.by_position:
        if len(true) != len(pred):
            size = f"{len(matrix.rows)} rows and {len(matrix.columns)} columns"
            raise request.source.error(f"{flag('by_position', True)} needs a square matrix, but this has {size}.")
        return _Matrix(counts, true, true)
    if set(map(_class_key, true)).isdisjoint(map(_class_key, pred)):
        raise request.source.error(
            f"the rows ({listing(matrix.rows, 3)}) and the columns ({listing(matrix.columns, 3)}) share no name. If "
            f"they are the same classes in the same order, give {flag('by_position', True)}. If the rows are "
            f"predictions, give {flag('transposed', True)}."
        )
    return _Matrix(counts, true, pred)


def _class_key(name: str) -> str:
    text = spelling(name, ignore_case=True)
    return BOOLEANS.get(text, text)


def _without_totals(matrix: _Matrix, source: Source) -> _Matrix:
    """Leave out a row and a column that hold the sums of the others, unless they may as well be a class."""
    counts, rows, columns = matrix
    row, column = _find_total(counts, rows, columns), _find_total(counts.T, columns, rows)
    names = [side[at] for side, at in ((rows, row), (columns, column)) if at is not None]
    if len(names) == 1 and len(rows) == len(columns) and not is_total(names[0]):
        return matrix
    if not names:
        warning = "%s: %s is counted as a class, as it is not the sum of the others."
        for table, name in ((counts, rows[-1]), (counts.T, columns[-1])):
            if _is_named_total(name) and np.array_equal(table[-1], table.max(axis=0)):  # As is a total of more rows.
                log.warning(warning, source.name, quote(name))
                break
        return matrix
    warning = f"{source.name}: {quote(names[0])} holds the sums of the others"
    if any(map(_is_number, names)) or (column is None and not is_total(names[0])):
        log.warning("%s, but is counted as a class. If it is a total, remove it.", warning)
        return matrix
    if max(counts.shape) < 3 or not all(map(_is_named_total, names)):
        log.warning("%s, and is left out. If it is a class, move it before another.", warning)
    kept_rows = [at for at in range(len(rows)) if at != row]
    kept_columns = [at for at in range(len(columns)) if at != column]
    kept = counts[np.ix_(kept_rows, kept_columns)]
    return _Matrix(kept, [rows[at] for at in kept_rows], [columns[at] for at in kept_columns])


def _find_total(counts: Array, rows: list[str], columns: list[str]) -> int | None:
    """The row that holds the sums of the others, as does any column of its name. It is last, or named as a total."""
    for at, name in enumerate(rows):
        signs = (_is_named_total(name), at == len(rows) - 1, len(rows) > 2)  # One row may equal another by chance.
        if sum(signs) > 1 and _is_sum(counts, at) and (name not in columns or _is_sum(counts.T, columns.index(name))):
            return at
    return None


def _is_named_total(name: str) -> bool:
    return is_total(name) and name not in ("all", "ALL")  # pandas writes All, and ALL is a leukaemia.


def _is_sum(counts: Array, row: int) -> bool:
    return bool(np.array_equal(2 * counts[row], counts.sum(axis=0)))


def _from_array(source: Source) -> _Matrix:
    array = npy.open_array(source)
    if array.ndim != 2 or not 0 < len(array) == array.shape[1] or array.dtype.kind not in "iuf":
        raise source.error(f"its shape is {array.shape}, of {array.dtype}. A confusion matrix is a square of counts.")
    if not all(((row >= 0) & (row < 2**63) & (row == np.floor(row))).all() for row in array):
        raise source.error("its cells are not all counts. Save the matrix without normalizing it.")
    names = list(map(str, range(len(array))))
    return _Matrix(np.asarray(array, np.int64), names, names)


def _from_text(request: Request) -> _Matrix:
    source, options = request.source, request.options
    lines = _without_titles(_split(request))
    if not lines:
        raise source.error(
            f"there is no table of counts at its end. Remove any lines below the matrix, or give {flag('delimiter')}."
        )
    header = lines.pop(0).cells if (_has_header(lines) if options.header is None else options.header) else []
    # pandas prints the name of the columns in the corner, and that of the rows on a line of its own.
    rows_name = lines[0].cell(0) if lines and lines[0].is_only_name else None
    lines = [line for line in lines if not line.is_only_name]
    width = len(lines[0].cells) if lines else 0
    for line in lines:
        if (size := line.joined.count(_CELL_END) + 1) != width or len(header) not in (0, width, width - 1):
            raise source.error(f"this row has {size} cells, unlike those above it. Give only the matrix.", line.number)
    skipped = _count_name_columns(header, lines, width)
    columns = header[len(header) - (width - skipped) :]
    rows = [line.cell(skipped - 1) for line in lines] if skipped else []
    if not (columns and rows) and (not lines or len(lines) != width - skipped):
        shape = f"{len(lines)} rows of {width - skipped} counts"
        raise source.error(f"the matrix has {shape}. Make it square, or name its rows and its columns.")
    counts = _counts(lines, skipped, source)
    if not (columns and rows) and not options.header and not options.by_position:
        _warn_of_two_readings(_Matrix(counts, rows, columns), request)
    if rows and not options.transposed:
        corner = header[0] if len(header) == width and not _PRED_PREFIX.match(header[-1]) else ""
        title = rows[0] if all(map(_PRED_PREFIX.match, rows)) else rows_name or corner
        if _PREDICTIONS.match(title):
            warning = "%s: the rows are titled %s, but are taken as true. If they are predictions, give %s."
            log.warning(warning, source.name, quote(title), flag("transposed", True))
    either = rows or columns or list(map(str, range(len(lines))))
    return _Matrix(counts, either, columns or either)


def _split(request: Request) -> list[_Line]:
    """The lines that are not empty, split at the first delimiter that splits the last of them."""
    source, options = request.source, request.options
    data = Text(source, options.encoding).whole("the matrix", limits.MATRIX_BYTES, _size_advice())
    last = data.rstrip().rpartition(b"\n")[2]
    dialects = [Dialect.of(mark, options) for mark in options.delimiter or _DELIMITERS]
    dialect = next((each for each in dialects if any(len(row.cells) > 1 for row in each.rows(last))), dialects[0])
    lines = []
    for start, _, written in dialect.rows(dialect.standard(data)):
        cells = written if "".join(written).isdecimal() else list(map(strip, written))
        cells = list(filter(None, cells)) if dialect.delimiter == " " else cells
        if any(cells):
            lines.append(_Line(start + 1, _CELL_END.join(cells)))
        if max(len(lines), len(cells)) > limits.MATRIX_CLASSES + limits.TITLE_LINES:
            raise _too_large(source, f"{limits.MATRIX_CLASSES:,} classes")
    # A sheet's table may not start in its first column, or a delimiter may end each line.
    left = min((len(text) - len(text.lstrip(_CELL_END)) for _, text in lines), default=0)
    right = max((text.rstrip(_CELL_END).count(_CELL_END) + 1 for _, text in lines), default=0)
    return [line._replace(joined=_CELL_END.join(line.cells[left:right])) for line in lines]


def _too_large(source: Source, limit: str) -> FileError:
    return source.error(f"the matrix passes the limit of {limit}. {_size_advice()}")


def _size_advice() -> str:
    return f"Save it as .npy, or write a row for each cell and give {flag('count')}."


def _without_titles(lines: list[_Line]) -> list[_Line]:
    """Drop the titles, and any banner that says Predicted above the names of the columns."""

    def is_title(cells: list[str]) -> bool:
        words = [cell for cell in cells[1:] if cell and not _is_number(cell)]
        has_gaps = not all(cells[2:]) or len(set(words)) < len(words)
        return len(cells) < max(2, len(lines[-1].cells) - 1) or not any(cells[1:]) or (bool(words) and has_gaps)

    return lines[next((at for at, line in enumerate(lines) if not is_title(line.cells)), len(lines)) :]


def _has_header(lines: list[_Line]) -> bool:
    """Whether the first line names the columns. Names may be numbers, so the table's shape counts too."""
    corner, *names = lines[0].cells
    width = len(lines[-1].cells)
    if not corner or len(lines[0].cells) < width or any(name and not _is_number(name) for name in names):
        return True
    if _is_number(corner):
        return len(lines) == width + 1
    return not {line.cell(0) for line in lines[1:]}.isdisjoint(names)


def _count_name_columns(header: list[str], lines: list[_Line], width: int) -> int:
    """How many columns stand before the counts. The last of them names the rows."""
    if len(header) == width > 2 and not header[1]:  # A sheet may say Actual beside the names.
        return 2
    if any(line.cell(0) and not _is_number(line.cell(0)) for line in lines):
        return 1
    if not header:
        return int(len(lines) == width - 1)
    has_corner = not header[0] or (not _is_number(header[0]) and all(map(_is_number, header[1:])))
    return int(has_corner or len(header) < width or len(lines) != width)


def _counts(lines: list[_Line], skipped: int, source: Source) -> Array:
    """The cells after the first `skipped` of each line, as numbers."""
    counts = np.empty((len(lines), len(lines[0].cells) - skipped), np.int64)
    count, filled = lru_cache(2**16)(_count), 0
    # Beside whole numbers, 1.000 may be a thousand, as much of Europe writes it.
    has_digits = any(cell.isdecimal() for line in lines for cell in line.cells[skipped:])
    for row, line in zip(counts, lines, strict=True):
        cells = line.cells[skipped:]
        if has_digits and "." in line.joined and (cell := next(filter(_DOTTED_THOUSANDS.fullmatch, cells), None)):
            cause = f"the dot in {quote(cell)} may mark thousands. Write counts as plain digits."
            raise source.error(cause, line.number)
        if None in (values := list(map(count, cells))):
            cause = f"{quote(cells[values.index(None)])} is not a count. Give only the matrix, without normalizing it."
            raise source.error(cause, line.number)
        row[:] = np.array(values)
        if (filled := filled + int(np.count_nonzero(row))) > limits.MATRIX_CELLS:
            raise _too_large(source, f"{limits.MATRIX_CELLS:,} cells above 0")
    return counts


def _count(cell: str) -> int | None:
    """The count that a cell holds, if any. A pivot table leaves a zero empty."""
    if _THOUSANDS.fullmatch(cell):
        cell = re.sub(r"\D", "", cell)
    count = as_integer(spelling(cell or "0")) if not cell.isalpha() else None
    return count if count is not None and count >= 0 else None


def _is_number(cell: str) -> bool:
    return bool(cell) and (_count(cell.removeprefix("-") or "-") is not None or is_fraction(cell))


def _counts_up(numbers: list[int]) -> bool:
    """Whether these are 0, 1, 2 and so on, perhaps after a corner of 0, or at least 1, 2, 3."""
    usual = list(range(len(numbers) + 1))
    return numbers == usual[:-1] or (len(numbers) > 2 and numbers in (usual[1:], [0, *usual[:-2]]))


def _warn_of_two_readings(matrix: _Matrix, request: Request) -> None:
    """In a table of nothing but numbers, names look like counts. Usual names count up from 0 or 1."""
    counts, rows, columns = matrix
    name = request.source.name
    numbers = [number for text in rows or columns if (number := _count(text)) is not None]
    if not (rows or columns):
        sides = [side for side, first in (("row", counts[0]), ("column", counts[:, 0])) if _counts_up(first.tolist())]
        if sides and request.options.header is None:
            warning = "%s: the first %s is taken as counts, but it may name the classes. If it does, name both the "
            warning += "rows and the columns, and leave the corner empty. If not, give %s."
            log.warning(warning, name, sides[0], flag("header", False))
    elif len(numbers) == len(counts):
        table = np.vstack([np.array(numbers), counts.T if rows else counts])
        if _is_sum(table, -1) or not (sorted(numbers) == [1, 2] or _counts_up(sorted(numbers))):
            log.warning(
                "%s: the first %s is taken as the names of the classes, but it may hold counts, with totals in the "
                "last. Name both the rows and the columns, or remove the totals.",
                name,
                "column" if rows else "row",
            )
