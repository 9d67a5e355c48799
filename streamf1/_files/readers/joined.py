"""Tables joined by a column of ids, in any order and of any size.

The usual readers copy the columns needed into temporary Parquet files. DuckDB joins those, spilling to the same
folder, and writes one more, which is then read like any other. So every format keeps its rules and its messages.
"""

from collections.abc import Callable, Generator, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from streamf1._extras import require
from streamf1._files import columns
from streamf1._files.chunk import Chunk, Task, as_numpy
from streamf1._files.labels import as_text
from streamf1._files.options import Options, flag
from streamf1._files.readers import parquet
from streamf1._files.readers.parallel import Meter, thread_count
from streamf1._files.readers.request import Choice
from streamf1._files.readers.side_by_side import Part, merged
from streamf1._files.readers.staging import Staged, literal
from streamf1._files.roles import (
    ID,
    Role,
)
from streamf1._files.sources import FileError, Source, log
from streamf1._text import and_more, printable, quote, shorten

_MEMORY = "400MB"  # DuckDB's own. Python, Arrow and the blocks in flight come on top.
_EXAMPLES = 3
_POLL_SECONDS = 0.1


def read(parts: list[Part], options: Options) -> Generator[tuple[Source, Task], None, None]:
    """The joined rows. This reports its own progress, most of which comes before the first of them."""
    duckdb = require("duckdb", "files")
    tasks = [part.tasks(options, parts[0]) for part in parts]
    meter = Meter(source for part in parts for source in part.sources)
    with TemporaryDirectory(prefix="streamf1-") as folder:
        staged = [Staged(part, at, Path(folder), options) for at, part in enumerate(parts)]

        def report(share: float | None) -> None:
            if options.progress:
                options.progress(max(table.rows for table in staged), share)

        for table, part_tasks in zip(staged, tasks, strict=True):
            for source in table.write(part_tasks):
                report(None if (share := meter.share(source)) is None else share / 2)
        try:
            with closing(_Engine(duckdb, Path(folder), lambda share: report((1 + share) / 2))) as engine:
                result = _Join(staged, engine, options).write(Path(folder) / "joined.parquet")
        except duckdb.Error as error:
            cause = shorten(printable(str(error).partition("\n")[0]), 200)
            raise FileError(f"The join failed ({cause}). If the disk is full, set TMPDIR to a larger one.") from error
        yield from ((parts[0].sources[0], task) for task in result)
        report(1.0)


class _Engine:
    """DuckDB, held to a memory limit and to one folder. Queries run on a thread, so that Ctrl-C can end them."""

    def __init__(self, duckdb: Any, folder: Path, report: Callable[[float], None]) -> None:
        settings = {
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "memory_limit": _MEMORY,
            "temp_directory": str(folder / "spill"),
            "threads": thread_count(),
            "preserve_insertion_order": False,
        }
        self._connection = duckdb.connect(config=settings)
        with suppress(duckdb.InvalidInputException):  # In a notebook, DuckDB refuses this without ipywidgets.
            self._connection.execute("SET enable_progress_bar = true; SET enable_progress_bar_print = false")
        self._report = report
        self._share = 0.0

    def run(self, query: str) -> list[tuple[Any, ...]]:
        with ThreadPoolExecutor(1, "streamf1") as pool:
            future = pool.submit(lambda: list(self._connection.execute(query).fetchall()))
            try:
                while wait([future], _POLL_SECONDS).not_done:
                    self._share = max(self._share, min(0.99, self._connection.query_progress() / 100))
                    self._report(self._share)
            finally:
                while not future.done():
                    self._connection.interrupt()
                    wait([future], _POLL_SECONDS)
            return future.result()

    def close(self) -> None:
        self._connection.close()


class _Join:
    """The queries: one for the joined rows, and others that explain why they are not one for each id."""

    def __init__(self, staged: list[Staged], engine: _Engine, options: Options) -> None:
        self._staged, self._engine, self._options = staged, engine, options
        ids_are_text = any(table.kinds("id") - {pa.int64()} for table in staged)
        for table in staged:
            engine.run(f"CREATE VIEW t{table.number} AS {table.query(ids_are_text)}")
        self._values = {
            f"v{table.number}_{at}": (table, role) for table in staged for at, role in enumerate(table.roles)
        }
        self._rows = [f"row{table.number}" for table in staged]
        self._tables = "t0" + "".join(f" FULL JOIN t{table.number} USING (id)" for table in staged[1:])
        kinds = {kind for table in staged for at in range(len(table.roles)) for kind in table.kinds(f"v{at}")}
        roles = [table.part.role(role) for table, role in self._values.values()]
        self._is_grouped = columns.may_group(roles, options) and all(role.holds_labels for role in roles)
        self._is_grouped &= not any(map(pa.types.is_nested, kinds))

    def write(self, path: Path) -> Iterator[Task]:
        """Join and check the tables. Returns the tasks that read the result."""
        values, rows = ", ".join(self._values), ", ".join(self._rows)
        # Repeated ids multiply. The limit stops that early, and only they can reach it.
        limit = sum(table.rows for table in self._staged) + 1
        is_matched = " AND ".join(f"{row} IS NOT NULL" for row in self._rows)
        query = f"SELECT {values}, {rows}, {is_matched} AS matched FROM {self._tables} LIMIT {limit}"
        if self._is_grouped:
            firsts = ", ".join(f"min({row}) AS {row}" for row in self._rows)
            query = f"SELECT {values}, matched, {firsts}, count(*) AS repeats FROM ({query}) GROUP BY ALL ORDER BY row0"
        elif self._options.weight is not None:  # The last bit of a sum depends on the order.
            query = f"FROM ({query}) ORDER BY row0"
        self._engine.run(f"COPY ({query}) TO {literal(path)} (FORMAT parquet, COMPRESSION uncompressed)")
        size = "repeats" if self._is_grouped else "1"
        sizes = dict(self._engine.run(f"SELECT matched, sum({size}) FROM {literal(path)} GROUP BY matched"))
        if sizes.get(False) or any(table.rows != sizes.get(True, 0) for table in self._staged):
            self._refuse_repeats()
            self._explain_unmatched(sizes.get(True, 0))
        return self._tasks(path)

    def _examples(self, query: str) -> tuple[int, list[tuple[Any, ...]]]:
        """How many rows a query gives, and the first of them by their column `first`."""
        ((count, examples),) = self._engine.run(
            f"SELECT count(*), min_by(found, first, {_EXAMPLES}) FROM ({query}) found"
        )
        return count, [tuple(example.values()) for example in examples or ()]

    def _refuse_repeats(self) -> None:
        for table, row in zip(self._staged, self._rows, strict=True):
            count, examples = self._examples(
                f"SELECT id, min({row}) AS first, max({row}) AS last FROM t{table.number} "
                "WHERE id IS NOT NULL GROUP BY id HAVING count(*) > 1"
            )
            if count:
                first, last = (self._place(table, at, ID) for at in examples[0][1:])
                raise FileError(
                    f"{last}: the id {quote(str(examples[0][0]))} is also in {first}. In all, "
                    f"{_counted(count, 'id')} repeated: {_listed(examples, count)}. "
                    f"Give each id one row, or name another column with {flag('id')}."
                )

    def _explain_unmatched(self, matched: int) -> None:
        first, causes = self._staged[0], []
        for other in self._staged[1:]:
            for ours, theirs in ((first, other), (other, first)):
                count, examples = self._examples(
                    f"SELECT id, row{ours.number} AS first FROM t{ours.number} ANTI JOIN t{theirs.number} USING (id)"
                )
                if count:
                    causes.append(
                        f"{_counted(count, 'id', f' of {ours.part.name}')} missing from {theirs.part.name}: "
                        f"{_listed(examples, count)} (the first in {self._place(ours, examples[0][1], ID)})."
                    )
        if not matched:
            raise FileError(f"{' '.join(causes)} No id matches. Spell them alike: 007 is not 7.")
        if not self._options.skip_missing:
            raise FileError(f"{' '.join(causes)} To score only the rest, give {flag('skip_missing', True)}.")
        log.warning("%s These are left out, and %s rows are joined.", " ".join(causes), f"{matched:,}")

    def _place(self, table: Staged, row: int, role: Role) -> str:
        return table.place(row, role, self._staged[0].part)

    def _tasks(self, path: Path) -> Iterator[Task]:
        with pa.OSFile(str(path)) as file:
            footer = pq.ParquetFile(file)
        # A column's role tells the Parquet reader whether it holds labels.
        steps = {ID._replace(part=name): (name,) for name in footer.schema_arrow.names if name not in self._values}
        steps |= {role._replace(model=table.number): (name,) for name, (table, role) in self._values.items()}
        choice = Choice(Source.at(path), {}, steps, {}, dict.fromkeys(steps, ""))
        # Each is read here and now, since the folder is gone by the time that the last task runs.
        return (
            partial(self._chunk, {steps[role][0]: array for role, array in task().columns.items()})
            for task in parquet.read_chosen(choice, footer)
        )

    def _chunk(self, found: Mapping[str, pa.Array]) -> Chunk:
        if found["matched"].false_count:
            found = {name: array.filter(found["matched"]) for name, array in found.items()}

        def place(table: Staged, row: int, role: Role) -> str:
            return self._place(table, found[f"row{table.number}"][row].as_py(), role)

        repeats = as_numpy(found["repeats"]) if self._is_grouped else None
        chunks = []
        for table in self._staged:
            arrays = {role: found[f"v{table.number}_{at}"] for at, role in enumerate(table.roles)}
            titles = {role: f"{title} of {table.part.name}" for role, title in table.titles.items()}
            chunks.append(Chunk(arrays, titles, partial(place, table), repeats))
        return merged([table.part for table in self._staged], chunks)


def _counted(count: int, noun: str, which: str = "") -> str:
    return f"1 {noun}{which} is" if count == 1 else f"{count:,} {noun}s{which} are"


def _listed(examples: list[tuple[Any, ...]], count: int) -> str:
    return and_more((quote(as_text(example[0])) for example in examples), count)
