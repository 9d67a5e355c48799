"""Tables that a library holds or computes: pandas, Polars, Arrow and DuckDB. Only the columns needed are read."""

import sys
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from tempfile import TemporaryFile
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from streamf1._files.chunk import Chunk, Task
from streamf1._files.labels import as_text
from streamf1._files.readers.paths import Shape, Steps, inner_paths, shape_of_values, value_at
from streamf1._files.readers.records import CHUNK_ROWS, choose_fields, needed_fields, record_tasks, widened
from streamf1._files.readers.request import Choice, Request
from streamf1._files.roles import TRUTH, Role
from streamf1._files.sources import FileError, Source
from streamf1._urls import without_secrets

Batches: TypeAlias = Callable[[list[int]], Iterable[pa.RecordBatch]]  # Of the columns at these positions.

_LISTS = (list, tuple, set, frozenset, np.ndarray)
_SAMPLE_ROWS = 100  # The keys of objects are taken from this many rows at first, as in JSON.


def read(table: Any, request: Request) -> Generator[Task, None, None]:
    """The rows of a frame, which is the request's source."""
    with blaming_library(request.source):
        table = _as_table(table, request)
        if _is(table, "pandas", "DataFrame"):
            yield from _read_pandas(table, request)
            return
        schema, batches = _as_arrow(table)
        choice = choose_fields(request, schema)
        records = batches(needed_fields(choice, schema))
        if request.sides is not None and _is(table, "duckdb", "DuckDBPyRelation"):
            records = _spooled(records)
        yield from record_tasks(choice, records)


@contextmanager
def blaming_library(source: Source, query: str = "") -> Iterator[None]:
    """Put the source's name on a library's error, and take the secrets of URLs out of it."""
    try:
        yield
    except (FileError, ImportError):
        raise
    except Exception as error:  # Each library has errors of its own.
        raise source.error(f"reading it failed ({without_secrets(error, query)}).") from None


def _is(table: Any, library: str, *classes: str) -> bool:
    """A library that has not been imported has made no table, and need not be installed."""
    return library in sys.modules and isinstance(table, tuple(getattr(sys.modules[library], name) for name in classes))


def _as_table(table: Any, request: Request) -> Any:
    """A single column holds the side that it is given as, whatever its name."""
    if not (isinstance(table, pa.ChunkedArray) or _is(table, "pandas", "Series") or _is(table, "polars", "Series")):
        return table
    options = request.options
    name = (options.true or "y_true") if request.sides == TRUTH else str(options.score or options.pred or "y_pred")
    return pa.table({name: table}) if isinstance(table, pa.ChunkedArray) else table.to_frame(name)


def _as_arrow(table: Any) -> tuple[pa.Schema, Batches]:
    """A table's schema, and a way to stream some of its columns. They go by position, as a name may read as code."""
    if _is(table, "polars", "DataFrame", "LazyFrame"):
        polars = sys.modules["polars"]

        def from_polars(fields: list[int]) -> Iterator[pa.RecordBatch]:
            objects = polars.col(polars.Object)  # Arrow would get only their addresses.
            chosen = table.select(polars.nth(fields)).with_columns(objects.map_elements(as_text, polars.String))
            is_lazy = isinstance(chosen, polars.LazyFrame)
            for frame in chosen.collect_batches(chunk_size=CHUNK_ROWS) if is_lazy else chosen.iter_slices(CHUNK_ROWS):
                yield from pa.RecordBatchReader.from_stream(frame)

        return pa.RecordBatchReader.from_stream(polars.DataFrame(schema=table.collect_schema())).schema, from_polars
    if _is(table, "duckdb", "DuckDBPyRelation"):
        # DuckDB would rename the second of two columns with one name, and the first would be scored in silence.
        schema = pa.table(table.limit(0)).rename_columns(table.columns).schema

        def from_duckdb(fields: list[int]) -> Iterator[pa.RecordBatch]:
            with pa.RecordBatchReader.from_stream(table.project(", ".join(f"#{at + 1}" for at in fields))) as reader:
                yield from (batch.rename_columns([schema.names[at] for at in fields]) for batch in reader)

        return schema, from_duckdb
    if _is(table, "pyarrow.dataset", "Dataset"):
        ahead = {"batch_size": CHUNK_ROWS, "batch_readahead": 2, "fragment_readahead": 1}
        return table.schema, lambda fields: table.to_batches([table.schema.names[at] for at in fields], **ahead)
    reader = table.to_reader() if hasattr(type(table), "to_reader") else pa.RecordBatchReader.from_stream(table)
    return reader.schema, lambda fields: (batch.select(fields) for batch in reader)


def _spooled(records: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """The records, by way of a temporary file. A DuckDB connection streams only one result at a time."""
    with TemporaryFile(prefix="streamf1-") as file:
        count = 0
        for count, batch in enumerate(records, 1):  # noqa: B007
            with pa.ipc.new_stream(file, batch.schema) as writer:
                writer.write(batch)
        file.seek(0)
        for _ in range(count):
            yield from pa.ipc.open_stream(file)


def _read_pandas(frame: Any, request: Request) -> Iterator[Task]:
    names = [".".join(filter(None, map(str, name))) if isinstance(name, tuple) else str(name) for name in frame.columns]
    given = request.given()
    # A level of the index is a column too. One with no name is "index", as after reset_index(), if that is asked for.
    levels = {str(name): at for at, name in enumerate(frame.index.names) if name is not None}
    levels = {"index": 0} if not levels and "index" in given else levels
    levels = {name: at for name, at in levels.items() if name not in names}
    objects = [at for at, kind in enumerate(frame.dtypes) if kind.kind in "OV"]
    shape = {names[at]: _shape_of_column(names[at], frame.iloc[:, at], given) for at in objects}
    choice = request.choose([*names, *levels], shape)
    positions = {name: at for at, name in enumerate(names)}

    def column(name: Any) -> Any:
        if name in levels:
            return frame.index.get_level_values(levels[name]).to_series()
        return frame.iloc[:, positions[name]]

    columns = {role: column(steps[0]) for role, steps in choice.steps.items()}
    for start in range(0, len(frame), CHUNK_ROWS):
        rows = {role: values.iloc[start : start + CHUNK_ROWS] for role, values in columns.items()}
        yield partial(_pandas_chunk, choice, rows, start)


def _shape_of_column(name: str, column: Any, given: list[str]) -> Shape:
    """The shape of the first rows, or of all if those lack a path that is `given`."""
    shape = shape_of_values(column.iloc[:_SAMPLE_ROWS].tolist())
    paths = [path for path in given if path.startswith(f"{name}.")]
    has_all_paths = inner_paths({name: shape}, paths).keys() >= set(paths)
    return shape if has_all_paths else shape_of_values(column.tolist())


def _pandas_chunk(choice: Choice, columns: dict[Role, Any], start: int) -> Chunk:
    with blaming_library(choice.source):
        arrays = {role: _pandas_array(values, choice.steps[role][1:]) for role, values in columns.items()}
    return choice.chunk(arrays, lambda row, _: choice.source.row(start + row))


def _pandas_array(column: Any, steps: Steps = ()) -> pa.Array:
    """A column in Arrow, with pandas' missing values as nulls. One of mixed types is text, as its CSV would be."""
    if steps:
        column = type(column)([value_at(value, steps) for value in column], dtype=object)
    if column.dtype.name == "category":
        if len(column.cat.categories) > len(column):  # Or each slice would pay for all of them.
            column = column.cat.remove_unused_categories()
        codes = column.cat.codes.to_numpy("int32")
        return pa.DictionaryArray.from_arrays(codes, _pandas_array(column.cat.categories.to_series()), mask=codes < 0)
    with suppress(pa.ArrowException, TypeError, OverflowError):
        array = pa.array(column, from_pandas=True)
        if not isinstance(array.type, pa.ExtensionType):  # Periods and intervals are best known by their text.
            return widened(array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array)
    missing = column.isna().to_numpy(bool)
    if not missing.all() and all(map(_is_flat_list, column[~missing])):
        lists = [None if gap else list(map(as_text, cell)) for cell, gap in zip(column, missing, strict=True)]
        return pa.array(lists, pa.list_(pa.string()))
    return pa.array(list(map(as_text, column)), pa.string(), mask=missing)


def _is_flat_list(cell: object) -> bool:
    return isinstance(cell, _LISTS) and not any(isinstance(item, (dict, *_LISTS)) for item in cell)
