"""Excel workbooks. The first sheet is exported as CSV, so that every rule for CSV holds for it."""

import csv
import io
import os
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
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
        yield io.BytesIO(self._exported)

    @cached_property
    def _exported(self) -> bytes:
        openpyxl = require("openpyxl", "files")
        file_source = Source(self.path, self.size)
        with Path(os.fsdecode(file_source.seekable_path())).open("rb") as file:
            try:
                self._check_size(sum(member.file_size for member in ZipFile(file).infolist()))
                with (
                    warnings.catch_warnings(action="ignore", category=UserWarning),  # They are about styles.
                    closing(openpyxl.load_workbook(file, read_only=True, data_only=True)) as book,
                ):
                    rows = self._rows(next(sheet for sheet in book.worksheets if sheet.sheet_state == "visible"))
            except FileError:
                raise
            except Exception as error:  # openpyxl lets the errors of zipfile and of its XML parser through.
                cause = f"it is damaged, locked or not an .xlsx workbook ({without_secrets(error)})."
                raise self.error(f"{cause} Save the sheet as CSV.") from error
        width = max(map(len, rows), default=0)
        self._check_size(len(rows) * width)
        writer = csv.writer(text := io.StringIO(), delimiter=self.options.delimiter or ",")
        writer.writerows(row + [""] * (width - len(row)) for row in rows)
        return text.getvalue().encode(self.options.encoding)

    def _rows(self, sheet: Any) -> list[list[str]]:
        """The text of each cell, up to the last row and column that are not empty."""
        sheet.reset_dimensions()  # Some programs state too small a size, and the rest would be left out.
        rows, cells = [], 0
        for values in sheet.values:
            rows.append(row := list(map(_cell_text, values)))
            self._check_size(cells := cells + len(row))
            while row and not row[-1]:
                row.pop()
            if len(rows) > _SHEET_ROWS:
                raise ValueError("it has more rows than a sheet can have")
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
