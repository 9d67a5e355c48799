"""DuckDB: a connection that loads nothing by itself, and the rows of the user's own query."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from streamf1._extras import require
from streamf1._files.chunk import Task
from streamf1._files.readers import frames
from streamf1._files.readers.parallel import thread_count
from streamf1._files.readers.request import Request

_PROTOCOL = re.compile(r"""['"]([a-z][a-z0-9+]+)://""")


@contextmanager
def connected(**settings: object) -> Iterator[tuple[Any, Path]]:
    """A connection, and the temporary folder that it spills to. Both are gone afterwards."""
    duckdb = require("duckdb", "files")
    with TemporaryDirectory(prefix="streamf1-") as folder:
        settings |= {
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "temp_directory": str(Path(folder, "spill")),
            "threads": thread_count(),
        }
        with duckdb.connect(config=settings) as connection:
            connection.execute("SET python_enable_replacements = false")  # A query cannot name our variables.
            with suppress(duckdb.InvalidInputException):  # In a notebook, DuckDB refuses this without ipywidgets.
                connection.execute("SET enable_progress_bar = true; SET enable_progress_bar_print = false")
            yield connection, Path(folder)


def read(query: str, request: Request) -> Iterator[Task]:
    """The rows of a query."""
    with connected() as (connection, _), frames.blaming_library(request.source, query):
        lacking = _register_filesystems(connection, query)
        try:
            relation = connection.sql(query)
        except Exception as error:
            if lacking and "extension" in str(error):
                raise lacking from None
            raise
        if relation is None:
            raise request.source.error("it gives no table. End it with a SELECT.")
        yield from frames.read(relation, request)


def _register_filesystems(connection: Any, query: str) -> ImportError | None:
    """Let fsspec open the query's URLs. A lack of it is only returned, since a URL may be no more than a value."""
    lacking = None
    for protocol in set(_PROTOCOL.findall(query)) - {"file"}:
        try:
            fsspec = require("fsspec", "remote")
            if protocol in fsspec.available_protocols() and not connection.filesystem_is_registered(protocol):
                filesystem = fsspec.filesystem(protocol)
                filesystem.invalidate_cache()
                connection.register_filesystem(filesystem)
        except ImportError as error:
            lacking = error
    return lacking
