"""DuckDB: a connection that loads nothing by itself, and the rows of the user's own query."""

import re
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing, contextmanager, suppress
from contextvars import copy_context
from datetime import datetime
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

from streamf1._extras import require
from streamf1._files.chunk import Task
from streamf1._files.readers import frames
from streamf1._files.readers.parallel import thread_count
from streamf1._files.readers.request import Request
from streamf1._urls import Url, filesystem

Result = TypeVar("Result")

_POLL_SECONDS = 0.1
_PROTOCOL = re.compile(r"""['"]([a-z][a-z0-9+]+)://""")


@contextmanager
def connected(**settings: object) -> Iterator[tuple[Any, Path]]:
    """A connection, and the temporary folder that it spills to. Both are gone afterwards."""
    duckdb = require("duckdb", "files")
    with TemporaryDirectory(prefix="streamf1-") as folder:
        settings |= {
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "enable_external_file_cache": False,  # Or memory would grow with the files.
            "temp_directory": str(Path(folder, "spill")),
            "threads": thread_count(),
        }
        with duckdb.connect(config=settings) as connection:
            connection.execute("SET python_enable_replacements = false")  # A query cannot name our variables.
            with suppress(duckdb.InvalidInputException):  # In a notebook, DuckDB refuses this without ipywidgets.
                connection.execute("SET enable_progress_bar = true; SET enable_progress_bar_print = false")
            yield connection, Path(folder)


def interruptible(connection: Any, call: Callable[[], Result], waiting: Callable[[], None] = lambda: None) -> Result:
    """Run a call to DuckDB on a thread, so that this one can act on Ctrl-C, and call `waiting` now and then."""
    with ThreadPoolExecutor(1, "streamf1") as pool:
        future = pool.submit(copy_context().run, call)
        try:
            while wait([future], _POLL_SECONDS).not_done:
                waiting()
        finally:
            while not future.done():
                connection.interrupt()
                wait([future], _POLL_SECONDS)
        return future.result()


def read(query: str, request: Request) -> Iterator[Task]:
    """The rows of a query, whose URLs are opened by fsspec."""
    with connected() as (connection, _), frames.blaming_library(request.source, query):
        lacking = None  # It is raised only if the query fails, since a URL may be no more than a value.
        for protocol in set(_PROTOCOL.findall(query)) - {"file"}:
            try:
                fsspec = require("fsspec", "remote")
                if protocol in fsspec.available_protocols() and not connection.filesystem_is_registered(protocol):
                    _register(connection, protocol)
            except ImportError as error:
                lacking = error
        try:
            relation = interruptible(connection, lambda: connection.sql(query))
        except require("duckdb", "files").Error as error:
            raise lacking if lacking and "extension" in str(error) else error from None
        if relation is None:
            raise request.source.error("it gives no table. End it with a SELECT.")
        with closing(frames.read(relation, request)) as tasks:
            while task := interruptible(connection, lambda: next(tasks, None)):
                yield task


def _register(connection: Any, protocol: str) -> None:
    is_web = protocol in ("http", "https")
    found, _ = filesystem(f"{protocol}://", skip_instance_cache=is_web)
    if is_web:  # DuckDB asks for a file's time, which fsspec lacks here, and for ranges, which a server may not serve.
        url_at, now = cache(Url), datetime.now()
        found.modified = lambda path: now
        found.open = lambda path, mode="rb": url_at(path).open_seekable()
    connection.register_filesystem(found)
    # DuckDB's threads seek and read one Python file with no lock, so that one may get the bytes of another.
    connection.execute("SET threads = 1")
    with suppress(require("duckdb", "files").CatalogException):  # Older versions have no such threads.
        connection.execute("SET async_threads = 0")
