"""Parquet. Only the columns needed are read, and labels stay as dictionary codes."""

from collections.abc import Iterator
from functools import partial
from itertools import takewhile

import pyarrow as pa
import pyarrow.parquet as pq

from streamf1._files.chunk import Task
from streamf1._files.readers.records import CHUNK_ROWS, blaming, choose_fields, join_records, record_tasks
from streamf1._files.readers.request import Choice, Request

_TASK_ROWS = 2**20  # The size of pyarrow's row groups.
_TASK_BYTES = 2**24
# Arrow can read only these encodings as a dictionary. Version 2 writers also use DELTA_BYTE_ARRAY and others.
_CODABLE = frozenset({"PLAIN", "PLAIN_DICTIONARY", "RLE_DICTIONARY", "RLE", "BIT_PACKED"})


def read(request: Request) -> Iterator[Task]:
    source = request.source
    with blaming(source, "Parquet"):
        with source.open_seekable() as file:
            footer = pq.ParquetFile(file)
        yield from read_chosen(choose_fields(request, footer.schema_arrow), footer)


def read_chosen(choice: Choice, footer: pq.ParquetFile) -> Iterator[Task]:
    source, metadata = choice.source, footer.metadata
    # Parquet can read one field of a struct, but a list only whole.
    paths = {role: ".".join(map(str, takewhile(_is_key, steps))) for role, steps in choice.steps.items()}
    wanted = list(dict.fromkeys(paths.values()))
    leaves = {metadata.schema.column(at).path: at for at in range(metadata.num_columns)}
    labels = {path for role, path in paths.items() if role.holds_labels and path in leaves}
    is_flat = all(path in leaves for path in wanted)

    def records(groups: list[int], start: int, rows: int, step: int) -> Iterator[pa.RecordBatch]:
        def is_codable(path: str) -> bool:
            return all(_CODABLE.issuperset(metadata.row_group(at).column(leaves[path]).encodings) for at in groups)

        with source.open_seekable() as file:
            reader = pq.ParquetFile(
                file,
                metadata=metadata,
                read_dictionary=list(filter(is_codable, labels)),
                # Fetching ahead saves requests. Without it, and with a buffer, memory does not grow with a row group.
                pre_buffer=source.is_remote and rows == step,
                buffer_size=2**20,
                page_checksum_verification=True,
            )
            done = 0
            for part in reader.iter_batches(step, groups, wanted, use_threads=False):
                done += len(part)
                source.share_read = max(source.share_read, (start + done) / max(metadata.num_rows, 1))
                yield part
        if done != rows:
            raise ValueError(f"it has {done:,} rows where it says {rows:,}")

    start = 0
    for groups, rows in _runs(metadata):
        if is_flat and rows <= _TASK_ROWS and 8 * rows * len(wanted) <= _TASK_BYTES:
            # This is small enough for a thread to read by itself.
            yield partial(join_records, choice, records(groups, start, rows, rows), start)
        else:
            yield from record_tasks(choice, records(groups, start, rows, _step(metadata, groups, wanted)), start)
        start += rows
    if start != metadata.num_rows:
        raise ValueError(f"it has {start:,} rows where it says {metadata.num_rows:,}")


def _is_key(step: str | int) -> bool:
    return isinstance(step, str)


def _step(metadata: pq.FileMetaData, groups: list[int], wanted: list[str]) -> int:
    """How many rows to read at a time: fewer where a row has many values, as with a score for each class."""
    group = metadata.row_group(groups[-1])
    leaves = map(group.column, range(group.num_columns))
    prefixes = tuple(f"{path}." for path in wanted)
    values = sum(leaf.num_values for leaf in leaves if f"{leaf.path_in_schema}.".startswith(prefixes))
    return int(max(1, min(CHUNK_ROWS, 8 * CHUNK_ROWS * group.num_rows // max(values, 1))))


def _runs(metadata: pq.FileMetaData) -> Iterator[tuple[list[int], int]]:
    """Each large row group by itself, and neighbouring small ones together, with their number of rows."""
    groups: list[int] = []
    rows = 0
    for group in range(metadata.num_row_groups):
        size = metadata.row_group(group).num_rows
        if rows and rows + size > 2 * CHUNK_ROWS:
            yield groups, rows
            groups, rows = [], 0
        if size:
            groups.append(group)
            rows += size
    if rows:
        yield groups, rows
