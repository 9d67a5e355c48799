"""Copies one table of a join into temporary Parquet files, with its ids in one spelling."""

from bisect import bisect_right
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from streamf1._files.cells import plain_integers
from streamf1._files.chunk import LIST_TYPES, Chunk, Task, as_mask, nan_as_null
from streamf1._files.labels import as_text
from streamf1._files.options import Options, advice_on_missing
from streamf1._files.readers.parallel import in_order
from streamf1._files.readers.side_by_side import Part
from streamf1._files.roles import (
    ID,
    SCORE,
    WEIGHT,
    Role,
)
from streamf1._files.sources import FileError, Source


@dataclass
class Staged:
    """One table in the temporary folder. Its columns are id, row, and v0, v1 and so on for its roles."""

    part: Part
    number: int
    folder: Path
    options: Options
    rows: int = 0
    titles: dict[Role, str] = field(default_factory=dict)
    files: dict[pa.Schema, Path] = field(default_factory=dict)  # Types may differ between shards and blocks.
    starts: dict[Source, int] = field(default_factory=dict)

    @property
    def roles(self) -> list[Role]:
        return [role for role in self.titles if role != ID]

    def write(self, tasks: Iterator[tuple[Source, Task]]) -> Iterator[Source]:
        """Copy the table, and yield the source of each chunk as it is done."""
        writers: dict[pa.Schema, pq.ParquetWriter] = {}
        with ExitStack() as stack:
            for source, chunk in stack.enter_context(closing(in_order(tasks, self._prepared))):
                self.titles = self.titles or dict(chunk.titles)
                if chunk.titles.keys() != self.titles.keys():
                    raise source.error("its columns are not those of the files before it. Give each on its own.")
                self.starts.setdefault(source, self.rows)
                values = {f"v{at}": chunk.columns[role] for at, role in enumerate(self.roles)}
                numbers = pa.array(np.arange(self.rows, self.rows + chunk.length))
                table = pa.table({"id": chunk.columns[ID], "row": numbers, **values})
                if table.schema not in writers:
                    path = self.files[table.schema] = self.folder / f"{self.number}-{len(writers)}.parquet"
                    coded = [name for name, role in zip(values, self.roles, strict=True) if role.holds_labels]
                    writer = pq.ParquetWriter(
                        path, table.schema, use_dictionary=coded, compression="none", write_statistics=False
                    )
                    writers[table.schema] = stack.enter_context(writer)
                writers[table.schema].write_table(table)
                self.rows += chunk.length
                yield source

    def _prepared(self, chunk: Chunk) -> Chunk:
        """The chunk with its ids in one spelling, and its scores and weights as numbers, to save room."""
        arrays = dict(chunk.columns)
        chunk.refuse_nested(ID, arrays[ID].type)
        arrays[ID] = _ids(arrays[ID])
        if arrays[ID].null_count and not self.options.skip_missing:
            raise chunk.error(int(as_mask(arrays[ID].is_null()).argmax()), ID, f"has no value. {advice_on_missing()}")
        for role, array in arrays.items():
            if role.family in (SCORE, WEIGHT) and pa.types.is_string(array.type):
                with suppress(pa.ArrowInvalid):
                    arrays[role] = array.cast(pa.float64())
            elif role != ID and array.null_count == len(array):
                arrays[role] = pa.nulls(len(array))
        return replace(chunk, columns=arrays)

    def kinds(self, column: str) -> set[pa.DataType]:
        """The types that a column has had, whether or not as a dictionary."""
        kinds = (schema.field(column).type for schema in self.files)
        return {kind.value_type if pa.types.is_dictionary(kind) else kind for kind in kinds} - {pa.null()}

    def query(self, ids_are_text: bool) -> str:
        """SQL for its rows. A column that has had several types becomes text, as all are in CSV."""
        selected = ["id::VARCHAR AS id" if ids_are_text else "id", f"row AS row{self.number}"]
        for at, role in enumerate(self.roles):
            kinds = self.kinds(f"v{at}")
            lists = sum(isinstance(kind, LIST_TYPES) for kind in kinds)
            if 0 < lists < len(kinds):
                cause = f"{self.titles[role]} holds lists in some rows and single values in others"
                raise FileError(f"{self.part.name}: {cause}. Keep to one form.")
            as_type = ("::VARCHAR[]" if lists else "::VARCHAR") if len(kinds) > 1 else ""
            selected.append(f"v{at}{as_type} AS v{self.number}_{at}")
        scans = (f"read_parquet({literal(path)}, hive_partitioning = false)" for path in self.files.values())
        return " UNION ALL ".join(f"SELECT {', '.join(selected)} FROM {scan}" for scan in scans)

    def place(self, row: int, role: Role, first: Part) -> str:
        """The file and line of a row. No line is kept, so its file is read again, unless it was a pipe."""
        sources = list(self.starts)
        source = sources[bisect_right(list(self.starts.values()), row) - 1]
        row -= self.starts[source]
        if source.size is not None:
            again = replace(self.part, sources=[source])
            for _, task in again.tasks(self.options, again if self.part is first else first):
                if row < (chunk := task()).length:
                    return chunk.place(row, role)
                row -= chunk.length
        return source.row(row)


def _ids(array: pa.Array) -> pa.Array:
    """Integers if all are written as integers, and otherwise text. So 1, 1.0 and "1" match, but not 007 and 7."""
    array = nan_as_null(array.dictionary_decode() if pa.types.is_dictionary(array.type) else array)
    if pa.types.is_integer(array.type) or pa.types.is_floating(array.type) or pa.types.is_decimal(array.type):
        with suppress(pa.ArrowException):
            return array.cast(pa.int64())
    try:
        text = array.cast(pa.string())
    except pa.ArrowException:
        text = pa.array(map(as_text, array.to_pylist()), pa.string())
    if (integers := plain_integers(text)) is not None:
        return integers
    text = pc.ascii_trim(text, " \t\n\0")
    if pc.any(pc.ends_with(text, ".0")).as_py():  # pandas writes integers so beside a missing one.
        text = pc.replace_substring_regex(text, r"^(0|-?[1-9][0-9]*)\.0$", r"\1")
    if pc.any(is_empty := pc.equal(text, "")).as_py():
        text = pc.if_else(is_empty, None, text)
    return text if (integers := plain_integers(text)) is None else integers


def literal(path: Path) -> str:
    """A path as an SQL string."""
    return "'" + str(path).replace("'", "''") + "'"
