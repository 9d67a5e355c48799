"""Parquet. Only the columns needed are read, and labels stay as dictionary codes."""

from collections.abc import Iterator
from functools import partial

import pyarrow as pa
import pyarrow.parquet as pq

from streamf1._files import columns
from streamf1._files.batch import BATCH_ROWS, Task, blaming, join_records, record_tasks
from streamf1._files.options import Options
from streamf1._files.sources import Source

_TASK_ROWS = 2**19


def read(source: Source, options: Options) -> Iterator[Task]:
    path = source.seekable_path()
    with blaming(source, "Parquet"):
        with pa.OSFile(path) as file:
            footer = pq.ParquetFile(file)
        metadata, schema = footer.metadata, footer.schema_arrow
        names = columns.choose_names(schema.names, source, options)
        wanted = list(dict.fromkeys(names.values()))
        flat = [name for name in wanted if schema.field(name).type.num_fields == 0]

        def records(groups: list[int], start: int, rows: int) -> Iterator[pa.RecordBatch]:
            with pa.OSFile(path) as file:
                reader = pq.ParquetFile(
                    file,
                    metadata=metadata,
                    read_dictionary=flat,
                    pre_buffer=False,  # With this and a buffer, memory does not grow with a row group.
                    buffer_size=2**20,
                    page_checksum_verification=True,
                )
                done = 0
                for part in reader.iter_batches(BATCH_ROWS, groups, wanted, use_threads=False):
                    done += len(part)
                    source.share_read = max(source.share_read, (start + done) / max(metadata.num_rows, 1))
                    yield part
            if done != rows:
                raise ValueError(f"it has {done:,} rows where it says {rows:,}")

        start = 0
        for groups, rows in _runs(metadata):
            if rows <= _TASK_ROWS and flat == wanted:  # Small enough for a thread to read by itself.
                yield partial(join_records, source, records(groups, start, rows), names, start)
            else:
                yield from record_tasks(source, records(groups, start, rows), names, start)
            start += rows
        if start != metadata.num_rows:
            raise ValueError(f"it has {start:,} rows where it says {metadata.num_rows:,}")


def _runs(metadata: pq.FileMetaData) -> Iterator[tuple[list[int], int]]:
    """Neighbouring row groups that fill one task, or one that overfills it, and their rows."""
    groups: list[int] = []
    rows = 0
    for group in range(metadata.num_row_groups):
        size = metadata.row_group(group).num_rows
        if rows and rows + size > _TASK_ROWS:
            yield groups, rows
            groups, rows = [], 0
        groups.append(group)
        rows += size
    if rows:
        yield groups, rows
