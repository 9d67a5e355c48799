"""Excel workbooks. The first sheet is exported as CSV, so that every rule for CSV holds for it."""

import csv
import io
import os
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from streamf1._extras import require
from streamf1._files import limits
from streamf1._files.labels import as_text
from streamf1._files.options import Options
from streamf1._files.sources import FileError, Source
from streamf1._urls import without_secrets

_SHEET_ROWS = 2**20  # Excel's own limit.


@dataclass(eq=False, kw_only=True)
class Workbook(Source):
    """An .xlsx file, which opens as CSV text with the options' delimiter and encoding."""

    options: Options

    @contextmanager
    def open(self) -> Iterator[Any]:
        rows = self._read()
        width = max(map(len, rows), default=0)
        self._check_size(len(rows) * width)
        writer = csv.writer(text := io.StringIO(), delimiter=self.options.delimiter or ",")
        writer.writerows(row + [""] * (width - len(row)) for row in rows)
        yield io.BytesIO(text.getvalue().encode(self.options.encoding))

    def _read(self) -> list[list[str]]:
        openpyxl = require("openpyxl", "files")
        packed = Source(self.path, self.size)
        with Path(os.fsdecode(packed.seekable_path())).open("rb") as file, warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")  # They are about styles.
            try:
                self._check_size(sum(member.file_size for member in ZipFile(file).infolist()))
                with closing(openpyxl.load_workbook(file, read_only=True, data_only=True)) as book:
                    return self._rows(next(sheet for sheet in book.worksheets if sheet.sheet_state == "visible"))
            except FileError:
                raise
            except Exception as error:  # openpyxl lets the errors of zipfile and of its XML parser through.
                cause = f"it is damaged, locked or not an .xlsx workbook ({without_secrets(error)})."
                raise self.error(f"{cause} Save the sheet as CSV.") from error

    def _rows(self, sheet: Any) -> list[list[str]]:
        """The text of each cell, up to the last row and column that are not empty."""
        sheet.reset_dimensions()  # Some programs state too small a size, and the rest would be left out.
        rows: list[list[str]] = []
        size = 0
        for values in sheet.values:
            if len(rows) == _SHEET_ROWS:
                raise ValueError("it has more rows than a sheet can have")
            rows.append(row := list(map(_cell_text, values)))
            size += len(row) + sum(map(len, row))  # A workbook holds a text once, however many cells show it.
            self._check_size(size)
            while row and not row[-1]:
                row.pop()
        while rows and not rows[-1]:
            rows.pop()
        return rows

    def _check_size(self, size: int) -> None:
        if size > limits.WORKBOOK_BYTES:
            cause = f"unpacked, the workbook is larger than the limit of {limits.WORKBOOK_BYTES >> 20} MiB."
            raise self.error(f"{cause} Save the sheet as CSV.")


def _cell_text(value: object) -> str:
    """Excel keeps a date as a time at midnight."""
    return str(value).removesuffix(" 00:00:00") if isinstance(value, datetime) else as_text(value)
