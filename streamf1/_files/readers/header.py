"""Finds the header and the delimiter of a CSV file, or says what the file looks like instead."""

import re
from collections import Counter
from collections.abc import Iterator
from statistics import mode
from typing import NamedTuple

from streamf1._files import limits
from streamf1._files.labels import is_fraction, strip
from streamf1._files.readers.dialect import DELIMITERS, Dialect, Row
from streamf1._files.readers.request import Choice, Request
from streamf1._files.readers.text import Text
from streamf1._files.sources import FileError, Source, log
from streamf1._wording import flag

_SEARCHED_LINES = 2000  # A header that is past the limit is looked for this far, to explain the error.
_TOTAL = re.compile(r"(grand |row |col |column |sub)?(totals?|sum|all|__all__):?", re.IGNORECASE)
_TAGGED = re.compile(rb"\s[BIESLU]-\S+\n")


class Header(NamedTuple):
    dialect: Dialect
    names: list[str]
    above: list[list[str]]  # The title rows.
    choice: Choice


def is_word(name: str) -> bool:
    return bool(name) and not name.isdecimal() and not is_fraction(name)


def is_total(name: str) -> bool:
    """Whether pandas, R or a spreadsheet gives this name to a row or column of sums."""
    return _TOTAL.fullmatch(name) is not None


def read_header(text: Text, request: Request) -> Header:
    """Take the header and the lines above it. Without a header, the columns are named 1, 2, 3 and so on."""
    source, options = request.source, request.options
    lines = text.head(limits.TITLE_LINES + 1)
    if not lines:
        raise text.too_long()
    if options.header is False:
        dialect, rows = _likeliest(lines, request)
        names = [str(at + 1) for at in range(mode(len(row.cells) for row in rows))]
        return Header(dialect, names, [], request.choose(names))
    if not (found := _fitting(lines, request)):
        raise _no_header(text, lines, request)
    dialect, (start, stop, names) = found
    text.skip(stop)
    if not dialect.last_row_end(b"".join(lines[start:stop]))[0]:
        raise source.error(f"the header never ends. {dialect.unclosed}", start + 1)
    choice = request.choose(names)
    above = [list(map(strip, next(dialect.rows(line)).cells)) for line in lines[:start]]
    if options.header is None and not all(is_word(names[at].strip()) for at in choice.positions.values()):
        if start:
            raise source.error(f"this row is not a header. {_headless_advice()}", start + 1)
        _warn_of_numbers(list(map(strip, names)), source)
    if any(len(cells) == len(names) and all(cells) for cells in above):
        log.warning("%s: this is taken as the header, and the lines above it as a title.", source.line(start + 1))
    return Header(dialect, names, above, choice)


def _warn_of_numbers(names: list[str], source: Source) -> None:
    """A header of nothing but numbers may be a row of labels, unless they count from 0, as pandas' do."""
    numbers = names if names[0] else names[1:]
    if not any(map(is_word, names)) and numbers != list(map(str, range(len(numbers)))):
        log.warning("%s: these numbers are taken as the header. %s", source.line(1), _headless_advice())


def _dialects(request: Request) -> list[Dialect]:
    return [Dialect.of(mark, request.options) for mark in request.options.delimiter or DELIMITERS]


def _rows(lines: list[bytes], dialect: Dialect, request: Request) -> Iterator[Row]:
    for row in dialect.rows(dialect.standard(b"".join(lines))):
        if len(row.cells) > limits.COLUMNS:
            raise request.source.error(f"the row has more than the limit of {limits.COLUMNS:,} cells.", row.start + 1)
        yield row


def _fitting(lines: list[bytes], request: Request) -> tuple[Dialect, Row] | None:
    """The first row that has all the columns needed. A title may leave a quote open, so each line is a new start."""
    for start in range(len(lines)):
        rest = lines[start : start + limits.TITLE_LINES + 1]
        rows = {dialect: next(_rows(rest, dialect, request)) for dialect in _dialects(request)}
        if fitting := [dialect for dialect, row in rows.items() if request.fit(row.cells) == 1]:
            widest = max(fitting, key=lambda dialect: len(rows[dialect].cells))
            return widest, Row(start, start + rows[widest].stop, rows[widest].cells)
        if request.options.header and any(any(map(strip, row.cells)) for row in rows.values()):
            break
    return None


def _likeliest(lines: list[bytes], request: Request) -> tuple[Dialect, list[Row]]:
    """The delimiter that gives the most rows one width, and the rows of the table, less its title."""
    chosen, best, best_rank = _dialects(request)[0], [Row(0, 1, [""])], (-1, 0)
    for dialect in _dialects(request):
        rows = [row for row in _rows(lines, dialect, request) if any(map(strip, row.cells))]
        widths = Counter(len(row.cells) for row in rows if len(row.cells) > 1)
        rank = max(((count, width) for width, count in widths.items()), default=(0, 1))
        if rows and rank > best_rank:
            chosen, best, best_rank = dialect, rows, rank
    # R writes a header with no cell for the row names.
    table = [row for row in best if len(row.cells) >= best_rank[1] - 1 and sum(map(bool, row.cells)) > 1]
    return chosen, best if request.options.header is not None or not table else table


def _no_header(text: Text, lines: list[bytes], request: Request) -> FileError:
    """The error that lists the likeliest header, with the option for the layout that the file seems to have."""
    source, options = request.source, request.options
    if options.header is None and (late := _fitting(text.head(_SEARCHED_LINES), request)):
        cause = f"the header is below more than the limit of {limits.TITLE_LINES} lines. Remove the lines above it."
        return source.error(cause, late[1].start + 1)
    rows = _likeliest(lines, request)[1]
    first, second = rows[0], rows[:2][-1]
    if len(first.cells) < len(second.cells) and request.fit(first.cells) < request.fit(second.cells):
        first = second  # The first is a title.
    if not request.fit(first.cells) and any(map(_TAGGED.search, lines)):
        conll = f"{flag('format', 'conll')} and {flag('spans', True)}"
        return source.error(f"there is no header, and the lines end in tags. For CoNLL text, give {conll}.")
    if len(first.cells) < 2:
        advice = f"Name the delimiter with {flag('delimiter')}"
        if request.sides is None:
            advice += f" or, for two files of one label a line, use {flag('true_file')} and {flag('pred_file')}"
        return source.error(f"there is only one column. {advice}. A title may have {limits.TITLE_LINES} lines.")
    try:
        request.choose(first.cells)
    except FileError as error:
        return FileError(f"{error} {_layout_advice(rows, request)}".strip())
    return source.error("this row is not a header. Put a line of column names first.", first.start + 1)


def _layout_advice(rows: list[Row], request: Request) -> str:
    first, *others = ([strip(cell) for cell in row.cells] for row in rows)
    if request.fit(first) or not others:
        return ""
    has_counts = all(cell.isdecimal() or not cell for cells in others for cell in cells[1:])
    row_names = [cells[0] for cells in others]
    is_square = len(set(row_names)) == len(others) and len(set(row_names) & set(first)) > 1
    if has_counts and is_square and request.sides is None:
        return f"If this is a confusion matrix, give {flag('matrix', True)}."
    recurs = any(name and name == cell for cells in others for name, cell in zip(first, cells, strict=False))
    if request.options.header is None and (recurs or not any(map(is_word, first))):
        return _headless_advice()
    return ""


def _headless_advice() -> str:
    return f"If the file has no header, give {flag('header', False)}, and name the columns 1, 2, 3 and so on."
