"""How CSV text divides into rows and cells."""

import codecs
import importlib.util
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from streamf1._files import limits
from streamf1._files.options import Options
from streamf1._files.readers.text import last_line_end, positions
from streamf1._lock import lazy
from streamf1._types import Array
from streamf1._wording import flag

DELIMITERS = ",\t;|"
_ESCAPED_ESCAPE = b"\xff\xff"  # UTF-8 never has this byte.


def _own_csv_module() -> Any:
    """A second instance of the csv module's parser. Its limit on a cell, 128 kB, is a setting of the module."""
    spec: Any = importlib.util.find_spec("_csv")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.field_size_limit(limits.WHOLE_FILE_BYTES)
    return module


_csv = _own_csv_module()


class Row(NamedTuple):
    start: int  # The index of its first line, and of the line that follows it.
    stop: int
    cells: list[str]


@dataclass(frozen=True)
class Dialect:
    """A delimiter, and the rules for quotes. The methods expect text that has been through `standard`."""

    delimiter: str
    quotes: bool
    escape: str | None  # What stands before a quote in a quoted cell, if not a second quote.

    @classmethod
    def of(cls, delimiter: str, options: Options) -> "Dialect":
        return cls(delimiter, options.quotes, options.escape if options.quotes and options.escape != '"' else None)

    @property
    def unclosed(self) -> str:
        """The advice for a row that never ends."""
        if not self.quotes:
            return ""
        advice = f'Close the quote (") that opens in it, or give {flag("quotes", False)} if quotes are plain text here.'
        return advice if self.escape else f"{advice} {spark_advice()}"

    def standard(self, data: bytes) -> bytes:
        """The same rows, with each escaped quote doubled instead. Outside quotes, Spark escapes nothing."""
        if self.escape is None or (escape := self.escape.encode()) not in data:
            return data
        data = self._doubled(data)
        if _ESCAPED_ESCAPE[0] not in data:
            return data
        parts = data.split(b'"')
        parts[1::2] = [inside.replace(_ESCAPED_ESCAPE, escape) for inside in parts[1::2]]
        return b'"'.join(parts).replace(_ESCAPED_ESCAPE, 2 * escape)

    def rows(self, data: bytes) -> Iterator[Row]:
        reader = _csv.reader(
            map(bytes.decode, io.BytesIO(data)),
            delimiter=self.delimiter,
            quoting=_csv.QUOTE_MINIMAL if self.quotes else _csv.QUOTE_NONE,
            skipinitialspace=self.delimiter != " ",
        )
        start = 0
        for cells in reader:
            yield Row(start, reader.line_num, cells)
            start = reader.line_num

    def last_row_end(self, data: bytes) -> tuple[int, bool]:
        """Where the last whole row ends in a file's own text, and whether any quote may stand inside a cell."""
        data = self._doubled(data)
        end = last_line_end(data)
        quotes = self.regular_quotes(data, end)
        if quotes is None:
            rows = self._whole_rows.match(data, 0, end)
            return rows.end() if rows else 0, True
        if len(quotes) % 2:  # That line break is inside a cell.
            breaks = positions(data, "\n")
            end = int(breaks[np.searchsorted(quotes, breaks) % 2 == 0].max(initial=-1)) + 1
        return end, False

    def regular_quotes(self, data: bytes, end: int) -> Array | None:
        """The positions of the quotes before `end`, if they only open and close cells, by turns."""
        if not self.quotes or b'"' not in data:
            return np.empty(0, np.intp)
        view, quotes = np.frombuffer(data, np.uint8), positions(data, '"')
        quotes = quotes[: np.searchsorted(quotes, end)]
        outside = np.concatenate([view[np.maximum(quotes[::2] - 1, 0)], view[quotes[1::2] + 1]])
        return None if outside.tobytes().translate(None, f'"\n{self.delimiter}'.encode()) else quotes

    def pads_quotes(self, data: bytes) -> bool:
        """Whether spaces or a byte-order mark may stand between the start of a cell and its quote."""
        starts = (f'{before} "'.encode() for before in f" \n{self.delimiter}")
        return data.startswith((b" ", codecs.BOM_UTF8)) or any(start in data for start in starts)

    def _doubled(self, data: bytes) -> bytes:
        """The first step of `standard`, which moves no byte."""
        if self.escape is None:
            return data
        view, marks = np.frombuffer(data, np.uint8).copy(), positions(data[:-1], self.escape)
        run_starts = np.maximum.accumulate(np.where(np.diff(marks, prepend=-2) > 1, marks, 0))
        marks = marks[(marks - run_starts) % 2 == 0]  # In a run, every second one is itself escaped.
        before_quotes, pairs = (marks[view[marks + 1] == ord(character)] for character in ('"', self.escape))
        view[before_quotes] = ord('"')
        view[pairs] = view[pairs + 1] = _ESCAPED_ESCAPE[0]
        return view.tobytes()

    @lazy
    def _whole_rows(self) -> re.Pattern[bytes]:
        """Stray quotes are allowed, but a cell that spans lines must end at its closing quote.

        Otherwise a quote that was left open would swallow the rows up to the next one.
        """
        mark, pad = re.escape(self.delimiter), "" if self.delimiter == " " else " *+"
        rest = rf"[^{mark}\n]*+"
        cell = rf'(?>(?!{pad}"){rest}|{pad}"(?:[^"\n]++|"")*+"{rest}|{pad}"(?:[^"]++|"")*+"{pad})'
        return re.compile(rf"(?:{cell}(?:{mark}{cell})*+\n)*+".encode())


def spark_advice() -> str:
    escape = flag("escape", "\\")
    return f'If a quote in a cell is written \\", as Spark does, give {escape}.'
