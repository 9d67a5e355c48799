"""Parquet. Only the columns needed are read, and labels stay as dictionary codes."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.parquet as pq

from streamf1._files import columns
from streamf1._files.batch import BATCH_ROWS, Task, blaming, record_tasks
from streamf1._files.options import Options
from streamf1._files.sources import Source


def read(source: Source, options: Options) -> Iterator[Task]:
    with blaming(source, "Parquet"), pa.OSFile(source.seekable_path()) as file:
        footer = pq.ParquetFile(file)
        names = columns.choose_names(footer.schema_arrow.names, source, options)
        wanted = list(dict.fromkeys(names.values()))
        reader = pq.ParquetFile(
            file,
            metadata=footer.metadata,
            read_dictionary=[name for name in wanted if footer.schema_arrow.field(name).type.num_fields == 0],
            pre_buffer=False,  # With this and a buffer, memory does not grow with a row group.
            buffer_size=2**20,
            page_checksum_verification=True,
        )

        def records() -> Iterator[pa.RecordBatch]:
            done, total = 0, footer.metadata.num_rows
            for part in reader.iter_batches(BATCH_ROWS, columns=wanted, use_threads=False):
                done += len(part)
                source.share_read = done / max(total, 1)
                yield part
            if done != total:
                raise ValueError(f"it has {done:,} rows of {total:,}")

        yield from record_tasks(source, records(), names)
