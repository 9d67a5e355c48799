"""Arrow IPC, as a file (Feather) or as a stream (what Hugging Face Datasets saves)."""

from collections.abc import Iterator

import pyarrow as pa

from streamf1._files.chunk import Task
from streamf1._files.readers.records import blaming, choose_fields, needed_fields, record_tasks
from streamf1._files.readers.request import Request

_FILE_MAGIC = b"ARROW1"
_FEATHER_V1_MAGIC = b"FEA1"


def read(request: Request) -> Iterator[Task]:
    source = request.source
    with blaming(source, "Arrow IPC"), source.open_seekable() as file:
        magic = file.read(len(_FILE_MAGIC))
        if magic.startswith(_FEATHER_V1_MAGIC):
            raise source.error("this is Feather V1, which is not read. Write it as Feather V2, or as Parquet.")
        is_file = magic == _FILE_MAGIC
        open_reader = pa.ipc.open_file if is_file else pa.ipc.open_stream
        file.seek(0)
        schema = open_reader(file).schema
        choice = choose_fields(request, schema)
        fields = needed_fields(choice, schema)
        file.seek(0)
        reader = open_reader(file, options=pa.ipc.IpcReadOptions(included_fields=fields, use_threads=False))

        def records() -> Iterator[pa.RecordBatch]:
            count = reader.num_record_batches if is_file else 0
            for at, part in enumerate(map(reader.get_batch, range(count)) if is_file else reader):
                source.share_read = (at + 1) / count if is_file else file.tell() / file.size()
                yield part

        yield from record_tasks(choice, records())
