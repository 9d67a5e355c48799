"""Parquet. Only the columns needed are read, and labels stay as dictionary codes."""

from collections.abc import Iterator
from functools import partial
from itertools import accumulate, takewhile

import pyarrow as pa
import pyarrow.parquet as pq

from streamf1._files.chunk import Task
from streamf1._files.readers.records import CHUNK_BYTES, blaming, choose_fields, join_records, record_tasks
from streamf1._files.readers.request import Choice, Request

_RUN_BYTES = 2**24  # Neighbouring row groups are read together up to this size.
_TASK_BYTES = 2**25  # Four columns of one of pyarrow's row groups fit in this.
_FETCH_BYTES = 2**27  # The size of Spark's row groups.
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
    wanted = set(paths.values())
    leaves = {metadata.schema.column(at).path: at for at in range(metadata.num_columns)}
    labels = {path for role, path in paths.items() if role.holds_labels and path in leaves}
    needed = [at for path, at in leaves.items() if not wanted.isdisjoint(accumulate(path.split("."), "{}.{}".format))]

    def records(groups: list[int], start: int, rows: int, step: int) -> Iterator[pa.RecordBatch]:
        def is_codable(path: str) -> bool:
            if "." in path and len(groups) > 1:  # Older pyarrow cannot join row groups' dictionaries inside a struct.
                return False
            return all(_CODABLE.issuperset(metadata.row_group(at).column(leaves[path]).encodings) for at in groups)

        stored = (metadata.row_group(group).column(at).total_compressed_size for group in groups for at in needed)
        with source.open_seekable() as file:
            reader = pq.ParquetFile(
                file,
                metadata=metadata,
                read_dictionary=list(filter(is_codable, labels)),
                # Fetching ahead saves requests. Without it, and with a buffer, memory does not grow with a row group.
                pre_buffer=source.is_remote and sum(stored) <= _FETCH_BYTES,
                buffer_size=2**20,
                page_checksum_verification=True,
            )
            done = 0
            for part in reader.iter_batches(step, groups, sorted(wanted), use_threads=False):
                done += len(part)
                source.share_read = max(source.share_read, (start + done) / max(metadata.num_rows, 1))
                yield part
        if done != rows:
            raise ValueError(f"it has {done:,} rows where it says {rows:,}")

    start = 0
    for groups, rows, size in _runs(metadata, needed):
        if size <= _TASK_BYTES:  # A thread can read this much by itself.
            yield partial(join_records, choice, records(groups, start, rows, rows), start)
        else:
            yield from record_tasks(choice, records(groups, start, rows, 1 + rows * CHUNK_BYTES // size), start)
        start += rows
    if start != metadata.num_rows:
        raise ValueError(f"it has {start:,} rows where it says {metadata.num_rows:,}")


def _is_key(step: str | int) -> bool:
    return isinstance(step, str)


def _runs(metadata: pq.FileMetaData, leaves: list[int]) -> Iterator[tuple[list[int], int, int]]:
    """Each large row group by itself and small ones together, with their rows and the bytes that these leaves take."""
    groups: list[int] = []
    rows = total = 0
    for at in range(metadata.num_row_groups):
        group = metadata.row_group(at)
        size = sum(max(leaf.total_uncompressed_size, 8 * leaf.num_values) for leaf in map(group.column, leaves))
        if rows and total + size > _RUN_BYTES:
            yield groups, rows, total
            groups, rows, total = [], 0, 0
        if group.num_rows:
            groups.append(at)
            rows, total = rows + group.num_rows, total + size
    if rows:
        yield groups, rows, total
