"""Copies one table of a join into temporary Parquet files, in types that pass through DuckDB unchanged."""

from bisect import bisect_right
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from streamf1._files.chunk import LIST_TYPES, Chunk, Task, as_mask
from streamf1._files.ids import canonical_ids
from streamf1._files.labels import as_text
from streamf1._files.options import advice_on_missing
from streamf1._files.readers.parallel import in_order
from streamf1._files.readers.side_by_side import Part
from streamf1._files.roles import CLUSTER, ID, SCORE, TIME, WEIGHT, Role
from streamf1._files.sources import FileError, Source


@dataclass
class Staged:
    """One table in the temporary folder. If its number is 1, its columns are id, row1, and v1_0, v1_1 and so on."""

    part: Part
    number: int
    folder: Path
    rows: int = 0
    titles: dict[Role, str] = field(default_factory=dict)
    columns: dict[Role, str] = field(default_factory=dict)  # The names of all but the id and the row.
    files: dict[pa.Schema, Path] = field(default_factory=dict)  # Types may differ between shards and blocks.
    starts: dict[Source, int] = field(default_factory=dict)

    @property
    def row(self) -> str:
        """The name of the column that numbers its rows."""
        return f"row{self.number}"

    def write(self, tasks: Iterator[tuple[Source, Task]]) -> Iterator[Source]:
        """Copy the table, and yield the source of each chunk as it is done."""
        writers: dict[pa.Schema, pq.ParquetWriter] = {}
        with ExitStack() as stack:
            for source, chunk in stack.enter_context(closing(in_order(tasks, self._prepared))):
                if not self.titles:
                    self.titles = dict(chunk.titles)
                    self.columns = {role: f"v{self.number}_{at}" for at, role in enumerate(self.titles) if role != ID}
                if not all(map(self.part.is_second_key, chunk.titles.keys() ^ self.titles.keys())):
                    raise source.error("its columns are not those of the files before it. Give each on its own.")
                self.starts.setdefault(source, self.rows)
                values = {name: chunk.columns.get(role, pa.nulls(chunk.length)) for role, name in self.columns.items()}
                numbers = pa.array(np.arange(self.rows, self.rows + chunk.length))
                table = pa.table({"id": chunk.columns[ID], self.row: numbers, **values})
                if table.schema not in writers:
                    path = self.files[table.schema] = self.folder / f"{self.number}-{len(writers)}.parquet"
                    coded = [name for role, name in self.columns.items() if role.holds_labels]
                    writer = pq.ParquetWriter(
                        path, table.schema, use_dictionary=coded, compression="none", write_statistics=False
                    )
                    writers[table.schema] = stack.enter_context(writer)
                writers[table.schema].write_table(table)
                self.rows += chunk.length
                yield source

    def _prepared(self, chunk: Chunk) -> Chunk:
        chunk.refuse_nested(ID, chunk.columns[ID].type)
        arrays = {role: _portable(array, role) for role, array in chunk.columns.items()}
        if arrays[ID].null_count and not self.part.options.skip_missing:
            raise chunk.error(int(as_mask(arrays[ID].is_null()).argmax()), ID, f"has no value. {advice_on_missing()}")
        return replace(chunk, columns=arrays)

    def types(self, column: str) -> set[pa.DataType]:
        """The types that a column's values have had."""
        return {_value_type(schema.field(column).type) for schema in self.files} - {pa.null()}

    def register(self, connection: Any, ids_are_text: bool) -> None:
        """Make the view t1, for table 1. A column that has had several types becomes text, as all are in CSV."""
        selected = ["id::VARCHAR AS id" if ids_are_text else "id", self.row]
        for role, name in self.columns.items():
            types = self.types(name)
            lists = sum(isinstance(kind, LIST_TYPES) for kind in types)
            if 0 < lists < len(types):
                cause = f"{self.titles[role]} holds lists in some rows and single values in others"
                raise FileError(f"{self.part.name}: {cause}. Keep to one form.")
            text = "VARCHAR[]" if lists else "VARCHAR"
            selected.append(f"{name}::{text} AS {name}" if len(types) > 1 else name)
        for at, path in enumerate(self.files.values()):
            connection.read_parquet(str(path), hive_partitioning=False).create_view(f"t{self.number}_{at}")
        scans = (f"SELECT {', '.join(selected)} FROM t{self.number}_{at}" for at in range(len(self.files)))
        connection.execute(f"CREATE VIEW t{self.number} AS {' UNION ALL '.join(scans)}")

    def restored(self, column: str, array: pa.Array) -> pa.Array:
        """A joined column in the type that it had. DuckDB widens float16, which would move it across a threshold."""
        types = self.types(column)
        return array.cast(*types) if len(types) == 1 and not pa.types.is_dictionary(array.type) else array

    def place(self, row: int, role: Role) -> str:
        """The file and line of a row. No line is kept, so its file is read again, unless it was a pipe or a frame."""
        source = list(self.starts)[bisect_right(list(self.starts.values()), row) - 1]
        row -= self.starts[source]
        if source.size is not None:
            for _, task in replace(self.part, sources=[source]).tasks():
                if row < (chunk := task()).length:
                    return chunk.place(row, role)
                row -= chunk.length
        return source.row(row)


def _value_type(kind: pa.DataType) -> pa.DataType:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return pa.string() if kind == pa.large_string() else kind


def _portable(array: pa.Array, role: Role) -> pa.Array:
    """The column in a type that means the same after DuckDB, and takes little room."""
    kind = _value_type(array.type)
    if role in (ID, CLUSTER) and not pa.types.is_nested(kind):
        return canonical_ids(array)
    if array.null_count == len(array):
        return pa.nulls(len(array))
    if role.family in (SCORE, WEIGHT) and (kind == pa.string() or pa.types.is_decimal(kind)):
        with suppress(pa.ArrowException):
            return array.cast(pa.string()).cast(pa.float64())
    is_plain = pa.types.is_integer(kind) or pa.types.is_floating(kind) or kind in (pa.string(), pa.bool_())
    if is_plain or pa.types.is_nested(kind) or (role == TIME and pa.types.is_temporal(kind)):
        return array
    # DuckDB would change zones, durations and long decimals, so they go as the text that they are counted under.
    coded = (array.storage if isinstance(array, pa.ExtensionArray) else array).dictionary_encode()
    values = coded.dictionary.cast(kind).to_pylist()
    return pa.DictionaryArray.from_arrays(coded.indices, pa.array(map(as_text, values), pa.string()))
