"""Which reader a file goes to. Each takes a request, and yields tasks that give chunks."""

from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from itertools import chain

from streamf1._files.chunk import Task
from streamf1._files.options import Options
from streamf1._files.readers import conll, delimited, frames, ipc, json_rows, matrix, parquet, sql, workbook
from streamf1._files.readers.request import Request
from streamf1._files.readers.text import Text
from streamf1._files.sources import Frame, Source
from streamf1._wording import flag

_FILES_AHEAD = 8
DELIMITED = ("csv", "tsv", "xlsx")  # A workbook opens as its CSV export.
_JSON = ("jsonl", "ndjson", "json")
_BINARY = {
    **dict.fromkeys(("parquet", "pq"), parquet.read),
    **dict.fromkeys(("arrow", "arrows", "feather", "ipc"), ipc.read),
}
TABLES = (*_JSON, *_BINARY)  # These never hold one bare value a line.
_FORMATS = (*DELIMITED, *TABLES, "npy", "conll")
_REFUSED = {
    **dict.fromkeys(("xlsm", "xlsb", "xls", "ods"), "this workbook is not read. Save the sheet as .xlsx or CSV."),
    **dict.fromkeys(("zip", "xz", "7z", "tar", "tgz", "lz4"), "only .gz, .zst and .bz2 are unpacked. Unpack it first."),
    **dict.fromkeys(("pkl", "pickle", "joblib", "pth", "npz"), "this format is not read. Save each array as .npy."),
    **dict.fromkeys(("orc", "avro", "h5", "hdf5", "rds", "sqlite"), "this format is not read. Export it as Parquet."),
}


def format_of(source: Source, options: Options) -> str:
    """The format that the option or the file's name gives. A name may give none that is known."""
    if options.format is not None and options.format not in _FORMATS:
        raise ValueError(f"{flag('format', options.format)} is unknown. Use one of {', '.join(_FORMATS)}.")
    named = options.format or source.extension
    if named in _REFUSED:
        raise source.error(_REFUSED[named])
    return named


def readable(source: Source, options: Options) -> Source:
    """The source as readers take it, which for a workbook is as CSV."""
    if isinstance(source, Frame) or format_of(source, options) != "xlsx":
        return source
    return workbook.Workbook(source.path, source.size, source.is_shard, options=options)


def is_conll(source: Source, options: Options) -> bool:
    """Whether a file is CoNLL text, if it is not JSON. With entities, text of no known format can be nothing else."""
    named = format_of(source, options)
    if options.spans and options.split is None:
        return named == "conll" or named not in _FORMATS
    if options.format is not None or named != "conll" or options.delimiter is not None:
        return options.format == "conll"
    # Paired by position, the lines are labels unless tabs divide them.
    return not options.is_aligned or conll.has_tag_column(source, options)


def read_all(requests: Sequence[Request]) -> Generator[tuple[Source, Task], None, None]:
    """The tasks of several files, in order. Files at a URL are begun a few ahead, so that their waits overlap."""
    begun: dict[int, Future[Iterator[Task]]] = {}
    with ThreadPoolExecutor(_FILES_AHEAD, "streamf1") as pool:
        for at, request in enumerate(requests):
            for later, ahead in enumerate(requests[at : at + _FILES_AHEAD], at):
                if ahead.source.is_remote and later not in begun:
                    begun[later] = pool.submit(copy_context().run, _begin, ahead)
            tasks = begun.pop(at).result() if at in begun else read(request)
            yield from ((request.source, task) for task in tasks)


def _begin(request: Request) -> Iterator[Task]:
    """A file's tasks, of which the first is done already."""
    tasks = read(request)
    if (first := next(tasks, None)) is None:
        return tasks
    chunk = first()
    return chain([lambda: chunk], tasks)


def read(request: Request) -> Iterator[Task]:
    source, options = request.source, request.options
    named = format_of(source, options)
    if options.matrix:
        if named in TABLES or isinstance(source, Frame):
            fix = "Save the matrix as one of those or, in Python, give it to ConfusionAccumulator.from_matrix."
            raise source.error(f"{flag('matrix', True)} reads CSV, TSV, .xlsx and .npy. {fix}")
        return matrix.read(request, is_array=named == "npy")
    if isinstance(source, Frame):
        return frames.read(source.table, request) if options.sql is None else sql.read(options.sql, request)
    if named in _BINARY:
        return _BINARY[named](request)
    if named == "npy":
        if options.id is not None:
            raise source.error(f"a .npy file has no column for {flag('id')}. Save the ids and labels as one table.")
        pair = f"Give two, as {flag('true_file')} and {flag('pred_file')}, or give {flag('matrix', True)}"
        raise source.error(f"a .npy file holds one side only. {pair} if it is a confusion matrix.")
    text = Text(source, options.encoding)
    if not text.start():
        if not source.is_shard:  # Spark writes an empty file for an empty partition.
            raise source.error("there is nothing in it. Check the step that wrote it.")
        return iter(())
    # Standard input and part-00000 have no name to go by, but JSON opens as no header does.
    if named in _JSON or (named not in _FORMATS and json_rows.OPENING.match(text.start())):
        return json_rows.read(text, request)
    if is_conll(source, options) and (options.format == "conll" or not conll.opens_with_header(text, request)):
        return conll.read(text, request)
    return delimited.read(text, request)
