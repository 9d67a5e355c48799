"""One reader a format. Each takes a source and the options, and yields tasks that give batches."""

from collections.abc import Callable, Iterator
from functools import partial

from streamf1._files.batch import Task
from streamf1._files.options import Options
from streamf1._files.readers import delimited, ipc, json_rows, parquet
from streamf1._files.readers.text import Text
from streamf1._files.sources import Source
from streamf1._text import quote


def _read_text(source: Source, options: Options) -> Iterator[Task]:
    """Standard input and part-00000 have no name to go by, but JSON opens as no header does."""
    text = Text(source, options.encoding)
    if not text.start():
        if not source.is_shard:  # Spark writes an empty file for an empty partition.
            raise source.error("there is nothing in it. Check the step that wrote it.")
        return iter(())
    named = options.format or source.extension
    is_json = named in _JSON or (named not in _DELIMITED and json_rows.OPENING.match(text.start()))
    return json_rows.read(text, options) if is_json else delimited.read(text, options)


def _refuse(cause: str, source: Source, options: Options) -> Iterator[Task]:
    raise source.error(cause)


_DELIMITED = ("csv", "tsv")
_JSON = ("jsonl", "ndjson", "json")
READERS: dict[str, Callable[[Source, Options], Iterator[Task]]] = {
    **dict.fromkeys(_DELIMITED + _JSON, _read_text),
    **dict.fromkeys(("parquet", "pq"), parquet.read),
    **dict.fromkeys(("arrow", "arrows", "feather", "ipc"), ipc.read),
    "npy": partial(_refuse, "a .npy file holds one side only. Give two, as --true-file A --pred-file B."),
}
_REFUSED = {
    **dict.fromkeys(("xlsx", "xls", "ods"), partial(_refuse, "workbooks are not read. Save the sheet as CSV.")),
    **dict.fromkeys(("zip", "xz"), partial(_refuse, "only .gz, .zst and .bz2 are unpacked. Unpack it first.")),
}


def format_of(source: Source, options: Options) -> str:
    if options.format is not None and options.format not in READERS:
        raise ValueError(f"--format {quote(options.format)} is unknown. Use one of {', '.join(READERS)}.")
    return options.format or source.extension


def read(source: Source, options: Options) -> Iterator[Task]:
    return (READERS | _REFUSED).get(format_of(source, options), _read_text)(source, options)
