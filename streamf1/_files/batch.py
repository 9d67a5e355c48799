"""What a reader hands on."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

import pyarrow as pa

from streamf1._files.sources import FileError, Source
from streamf1._text import printable, shorten
from streamf1._types import Array

BATCH_ROWS = 2**18


@dataclass(frozen=True)
class Batch:
    """Some rows, as the file has them. Columns go by role: true, pred or score, weight, group."""

    columns: Mapping[str, pa.Array]
    titles: Mapping[str, str]  # What a message calls each column.
    place: Callable[[int, str], str]  # The file and line of a row and role. It may be slow.
    repeats: Array | None = None  # How many rows each stands for, if more than one.

    def error(self, row: int, role: str, cause: str) -> FileError:
        return FileError(f"{self.place(row, role)}: {self.titles[role]} {cause}")


# A reader does only what must be done in order, and leaves the rest as tasks for any thread.
Task: TypeAlias = Callable[[], Batch]


def record_tasks(
    source: Source, records: pa.RecordBatch, start: int, names: Mapping[str, str], titles: Mapping[str, str]
) -> Iterator[Task]:
    """Tasks for Arrow records that begin at row `start` of their file."""

    def batch(offset: int) -> Batch:
        columns = {role: records[name].slice(offset, BATCH_ROWS) for role, name in names.items()}
        return Batch(columns, titles, lambda row, _: source.row(start + offset + row))

    return (partial(batch, offset) for offset in range(0, records.num_rows, BATCH_ROWS))


@contextmanager
def blaming(source: Source, kind: str) -> Iterator[None]:
    """Put the file's name on a library's complaint about its bytes."""
    try:
        yield
    except (FileError, FileNotFoundError, PermissionError, IsADirectoryError):
        raise
    except (pa.ArrowException, OSError, ValueError, EOFError) as error:
        detail = shorten(printable(error), 160)
        raise source.error(f"it is cut short, damaged or not {kind} ({detail}). Write it again.") from error
