"""Arrow IPC, as a file (Feather) or as a stream (what Hugging Face Datasets saves)."""

from collections.abc import Iterator

import pyarrow as pa

from streamf1._files import columns
from streamf1._files.batch import Task, blaming, record_tasks
from streamf1._files.options import Options
from streamf1._files.sources import Source

_FILE_MAGIC = b"ARROW1"


def read(source: Source, options: Options) -> Iterator[Task]:
    with blaming(source, "Arrow IPC"), pa.OSFile(source.seekable_path()) as file:
        is_file = file.read(len(_FILE_MAGIC)) == _FILE_MAGIC
        open_reader = pa.ipc.open_file if is_file else pa.ipc.open_stream
        file.seek(0)
        fields = open_reader(file).schema.names
        chosen = columns.choose(fields, source, options)
        names = {role: fields[at] for role, at in chosen.items()}
        file.seek(0)
        only = pa.ipc.IpcReadOptions(included_fields=sorted(set(chosen.values())), use_threads=False)
        reader = open_reader(file, options=only)

        def records() -> Iterator[pa.RecordBatch]:
            count = reader.num_record_batches if is_file else 0
            for at, part in enumerate(map(reader.get_batch, range(count)) if is_file else reader):
                source.share_read = (at + 1) / count if is_file else file.tell() / file.size()
                yield part

        yield from record_tasks(source, records(), names)
