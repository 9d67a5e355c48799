"""Tables joined by a column of ids, in any order and of any size.

The usual readers copy the columns needed into temporary Parquet files. DuckDB joins those, spilling to the same
folder, and writes one more, which is then read like any other. So every format keeps its rules and its messages.
"""

from bisect import bisect_right
from collections.abc import Callable, Generator, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from streamf1._extras import require
from streamf1._files import columns
from streamf1._files.batch import LIST_TYPES, Chunk, Task, as_mask, as_numpy
from streamf1._files.labels import as_text
from streamf1._files.options import Options, flag
from streamf1._files.readers import parquet
from streamf1._files.readers.paired import Part, merged
from streamf1._files.readers.parallel import Meter, in_order, thread_count
from streamf1._files.readers.request import ID, Choice, holds_labels
from streamf1._files.sources import FileError, Source, log
from streamf1._text import printable, quote, shorten

_MEMORY = "400MB"  # DuckDB's own. Python, Arrow and the blocks in flight come on top.
_EXAMPLES = 3
_POLL_SECONDS = 0.1


def read(parts: list[Part], options: Options) -> Generator[tuple[Source, Task], None, None]:
    """The joined rows. This reports its own progress, most of which comes before the first of them."""
    duckdb = require("duckdb", "files")
    tasks = [part.tasks(options, parts[0]) for part in parts]
    meter = Meter(source for part in parts for source in part.sources)
    with TemporaryDirectory(prefix="streamf1-") as folder:
        copies = [_Copy(part, at, Path(folder), options) for at, part in enumerate(parts)]

        def report(share: float | None) -> None:
            if options.progress:
                options.progress(max(copy.rows for copy in copies), share)

        for copy, part_tasks in zip(copies, tasks, strict=True):
            for source in copy.write(part_tasks):
                report(None if (share := meter.share(source)) is None else share / 2)
        try:
            with closing(_Engine(duckdb, Path(folder), lambda share: report((1 + share) / 2))) as engine:
                result = _Join(copies, engine, options).write(Path(folder) / "joined.parquet")
        except duckdb.Error as error:
            cause = shorten(printable(str(error).partition("\n")[0]), 200)
            raise FileError(f"The join failed ({cause}). Its files go in {printable(folder)}: see TMPDIR.") from error
        yield from ((parts[0].sources[0], task) for task in result)
        report(1.0)


@dataclass
class _Copy:
    """One table in the temporary folder. Its columns are id, row, and v0, v1 and so on for its roles."""

    part: Part
    number: int
    folder: Path
    options: Options
    rows: int = 0
    titles: dict[str, str] = field(default_factory=dict)
    files: dict[pa.Schema, Path] = field(default_factory=dict)  # Types may differ between shards and blocks.
    starts: dict[Source, int] = field(default_factory=dict)

    @property
    def roles(self) -> list[str]:
        return [role for role in self.titles if role != ID]

    def write(self, tasks: Iterator[tuple[Source, Task]]) -> Iterator[Source]:
        """Copy the table, and yield the source of each chunk as it is done."""
        writers: dict[pa.Schema, pq.ParquetWriter] = {}
        with ExitStack() as stack:
            for source, chunk in stack.enter_context(closing(in_order(tasks, self._prepared))):
                self.titles = self.titles or dict(chunk.titles)
                if chunk.titles.keys() != self.titles.keys():
                    raise source.error("its columns are not those of the files before it. Give each on its own.")
                self.starts.setdefault(source, self.rows)
                values = {f"v{at}": chunk.columns[role] for at, role in enumerate(self.roles)}
                numbers = pa.array(np.arange(self.rows, self.rows + chunk.length))
                table = pa.table({"id": chunk.columns[ID], "row": numbers, **values})
                if table.schema not in writers:
                    path = self.files[table.schema] = self.folder / f"{self.number}-{len(writers)}.parquet"
                    coded = [name for name, role in zip(values, self.roles, strict=True) if holds_labels(role)]
                    writer = pq.ParquetWriter(
                        path, table.schema, use_dictionary=coded, compression="none", write_statistics=False
                    )
                    writers[table.schema] = stack.enter_context(writer)
                writers[table.schema].write_table(table)
                self.rows += chunk.length
                yield source

    def _prepared(self, chunk: Chunk) -> Chunk:
        """With the ids in one spelling, and numbers no longer as text, which would take twice the room."""
        arrays = dict(chunk.columns)
        if pa.types.is_nested(arrays[ID].type):
            raise chunk.error(0, ID, f"has the type {quote(str(arrays[ID].type))}. Give a column of single values.")
        arrays[ID] = _ids(arrays[ID])
        if arrays[ID].null_count and not self.options.skip_missing:
            fix = f"Fill it in, or give {flag('skip_missing', True)} to leave such rows out."
            raise chunk.error(int(as_mask(arrays[ID].is_null()).argmax()), ID, f"has no value. {fix}")
        for role, array in arrays.items():
            if columns.family(role) in ("score", "weight") and pa.types.is_string(array.type):
                with suppress(pa.ArrowInvalid):
                    arrays[role] = array.cast(pa.float64())
            elif role != ID and array.null_count == len(array):
                arrays[role] = pa.nulls(len(array))
        return replace(chunk, columns=arrays)

    def kinds(self, column: str) -> set[pa.DataType]:
        """The types that a column has had, whether or not as a dictionary."""
        kinds = (schema.field(column).type for schema in self.files)
        return {kind.value_type if pa.types.is_dictionary(kind) else kind for kind in kinds} - {pa.null()}

    def query(self, ids_are_text: bool) -> str:
        """SQL for its rows. A column that has had several types becomes text, as all are in CSV."""
        selected = ["id::VARCHAR AS id" if ids_are_text else "id", f"row AS row{self.number}"]
        for at, role in enumerate(self.roles):
            kinds = self.kinds(f"v{at}")
            lists = sum(isinstance(kind, LIST_TYPES) for kind in kinds)
            if 0 < lists < len(kinds):
                cause = f"{self.titles[role]} holds lists in some rows and single values in others"
                raise FileError(f"{self.part.name}: {cause}. Keep to one form.")
            cast = ("::VARCHAR[]" if lists else "::VARCHAR") if len(kinds) > 1 else ""
            selected.append(f"v{at}{cast} AS v{self.number}_{at}")
        scans = (f"read_parquet({_literal(path)}, hive_partitioning = false)" for path in self.files.values())
        return " UNION ALL ".join(f"SELECT {', '.join(selected)} FROM {scan}" for scan in scans)

    def place(self, row: int, role: str, first: Part) -> str:
        """The file and line of a row. No line is kept, so its file is read again, unless it was a pipe."""
        sources = list(self.starts)
        source = sources[bisect_right(list(self.starts.values()), row) - 1]
        row -= self.starts[source]
        if source.size is not None:
            again = replace(self.part, sources=[source])
            for _, task in again.tasks(self.options, again if self.part is first else first):
                if row < (chunk := task()).length:
                    return chunk.place(row, role)
                row -= chunk.length
        return source.row(row)


def _ids(array: pa.Array) -> pa.Array:
    """Integers if all are written as integers, and otherwise text. So 1, 1.0 and "1" match, but not 007 and 7."""
    if pa.types.is_dictionary(array.type):
        array = array.dictionary_decode()
    if pa.types.is_floating(array.type):
        array = pc.if_else(pc.is_nan(array), None, array)
    if pa.types.is_integer(array.type) or pa.types.is_floating(array.type) or pa.types.is_decimal(array.type):
        with suppress(pa.ArrowException):
            return array.cast(pa.int64())
    try:
        text = array.cast(pa.string())
    except pa.ArrowException:
        text = pa.array(map(as_text, array.to_pylist()), pa.string())
    if (integers := _integers(text)) is not None:
        return integers
    text = pc.ascii_trim(text, " \t\n\0")
    if pc.any(pc.ends_with(text, ".0")).as_py():  # pandas writes integers so beside a missing one.
        text = pc.replace_substring_regex(text, r"^(0|-?[1-9][0-9]*)\.0$", r"\1")
    if pc.any(is_empty := pc.equal(text, "")).as_py():
        text = pc.if_else(is_empty, None, text)
    return text if (integers := _integers(text)) is None else integers


def _integers(text: pa.Array) -> pa.Array | None:
    """The integers that the text spells, if each is spelled in the one plain way."""
    try:
        text[:1].cast(pa.int64())  # A cast that fails for every row takes long to say so.
        integers = text.cast(pa.int64())
    except pa.ArrowInvalid:
        return None
    doubtful = text.filter(pc.less(text, "1"))  # These start with a zero or a sign.
    return integers if doubtful.cast(pa.int64()).cast(pa.string()).equals(doubtful) else None


def _literal(path: Path) -> str:
    return "'" + str(path).replace("'", "''") + "'"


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

    def __init__(self, copies: list[_Copy], engine: _Engine, options: Options) -> None:
        self._copies, self._engine, self._options = copies, engine, options
        ids_are_text = any(copy.kinds("id") - {pa.int64()} for copy in copies)
        for copy in copies:
            engine.run(f"CREATE VIEW t{copy.number} AS {copy.query(ids_are_text)}")
        self._values = {f"v{copy.number}_{at}": (copy, role) for copy in copies for at, role in enumerate(copy.roles)}
        self._rows = [f"row{copy.number}" for copy in copies]
        self._tables = "t0" + "".join(f" FULL JOIN t{copy.number} USING (id)" for copy in copies[1:])
        kinds = {kind for copy in copies for at in range(len(copy.roles)) for kind in copy.kinds(f"v{at}")}
        roles = [copy.part.role(role) for copy, role in self._values.values()]
        self._is_grouped = columns.may_group(roles, options) and all(map(holds_labels, roles))
        self._is_grouped &= not any(map(pa.types.is_nested, kinds))

    def write(self, path: Path) -> Iterator[Task]:
        """Join and check the tables. Returns the tasks that read the result."""
        values, rows = ", ".join(self._values), ", ".join(self._rows)
        # Repeated ids multiply. The limit stops that early, and only they can reach it.
        limit = sum(copy.rows for copy in self._copies) + 1
        is_matched = " AND ".join(f"{row} IS NOT NULL" for row in self._rows)
        query = f"SELECT {values}, {rows}, {is_matched} AS matched FROM {self._tables} LIMIT {limit}"
        if self._is_grouped:
            firsts = ", ".join(f"min({row}) AS {row}" for row in self._rows)
            query = f"SELECT {values}, matched, {firsts}, count(*) AS repeats FROM ({query}) GROUP BY ALL ORDER BY row0"
        elif self._options.weight is not None:  # The last bit of a sum depends on the order.
            query = f"FROM ({query}) ORDER BY row0"
        self._engine.run(f"COPY ({query}) TO {_literal(path)} (FORMAT parquet, COMPRESSION uncompressed)")
        size = "repeats" if self._is_grouped else "1"
        sizes = dict(self._engine.run(f"SELECT matched, sum({size}) FROM {_literal(path)} GROUP BY matched"))
        if sizes.get(False) or any(copy.rows != sizes.get(True, 0) for copy in self._copies):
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
        for copy, row in zip(self._copies, self._rows, strict=True):
            count, examples = self._examples(
                f"SELECT id, min({row}) AS first, max({row}) AS last FROM t{copy.number} "
                "WHERE id IS NOT NULL GROUP BY id HAVING count(*) > 1"
            )
            if count:
                first, last = (self._place(copy, at, ID) for at in examples[0][1:])
                raise FileError(
                    f"{last}: the id {quote(str(examples[0][0]))} is also in {first}. In all, "
                    f"{_counted(count, 'id')} repeated: {_listed(examples, count)}. "
                    f"Give each id one row, or name another column with {flag('id')}."
                )

    def _explain_unmatched(self, matched: int) -> None:
        first, causes = self._copies[0], []
        for other in self._copies[1:]:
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

    def _place(self, copy: _Copy, row: int, role: str) -> str:
        return copy.place(row, role, self._copies[0].part)

    def _tasks(self, path: Path) -> Iterator[Task]:
        with pa.OSFile(str(path)) as file:
            footer = pq.ParquetFile(file)
        # A column's role tells the Parquet reader whether it holds labels.
        steps = {name: (name,) for name in footer.schema_arrow.names if name not in self._values}
        steps |= {f"{role}:{name}": (name,) for name, (_, role) in self._values.items()}
        choice = Choice(Source.at(path), {}, steps, {}, dict.fromkeys(steps, ""))
        # Each is read here and now, since the folder is gone by the time that the last task runs.
        return (partial(self._chunk, task().columns) for task in parquet.read_chosen(choice, footer))

    def _chunk(self, found: Mapping[str, pa.Array]) -> Chunk:
        if found["matched"].false_count:
            found = {name: array.filter(found["matched"]) for name, array in found.items()}

        def place(copy: _Copy, row: int, role: str) -> str:
            return self._place(copy, found[f"row{copy.number}"][row].as_py(), role)

        repeats = as_numpy(found["repeats"]) if self._is_grouped else None
        chunks = []
        for copy in self._copies:
            arrays = {role: found[f"{role}:v{copy.number}_{at}"] for at, role in enumerate(copy.roles)}
            titles = {role: f"{title} of {copy.part.name}" for role, title in copy.titles.items()}
            chunks.append(Chunk(arrays, titles, partial(place, copy), repeats))
        return merged([copy.part for copy in self._copies], chunks)


def _counted(count: int, noun: str, which: str = "") -> str:
    return f"1 {noun}{which} is" if count == 1 else f"{count:,} {noun}s{which} are"


def _listed(examples: list[tuple[Any, ...]], count: int) -> str:
    ids = ", ".join(quote(as_text(example[0])) for example in examples)
    return f"{ids} and {count - len(examples):,} more" if count > len(examples) else ids
