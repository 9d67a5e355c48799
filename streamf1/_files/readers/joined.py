"""Tables joined by a column of ids, in any order and of any size.

The usual readers copy the columns needed into temporary Parquet files. DuckDB joins those, spilling to the same
folder, and writes the result there. So every format keeps its rules and its messages.
"""

from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack
from functools import partial, reduce
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from streamf1._extras import require
from streamf1._files import columns, limits
from streamf1._files.chunk import Chunk, Task, as_numpy
from streamf1._files.labels import as_text
from streamf1._files.options import Options
from streamf1._files.readers import sql
from streamf1._files.readers.parallel import Meter
from streamf1._files.readers.records import CHUNK_ROWS
from streamf1._files.readers.side_by_side import Part, merged
from streamf1._files.readers.staging import Staged
from streamf1._files.roles import ID, Role
from streamf1._files.sources import FileError, Source, log
from streamf1._text import and_more, quote
from streamf1._urls import without_secrets
from streamf1._wording import flag, unpaired_advice

_MEMORY = "400MB"  # DuckDB's own. Python, Arrow and the blocks in flight come on top.
_TABLES_A_QUERY = 4  # DuckDB needs memory for each table in a query, however small the table is.
_EXAMPLES = 3


def read(parts: list[Part], options: Options) -> Generator[tuple[Source, Task], None, None]:
    """The joined rows. This reports its own progress, most of which comes before the first of them."""
    if len(parts) > limits.JOINED_MODELS + (options.true_file is not None):
        raise ValueError(f"{flag('id')} joins up to the limit of {limits.JOINED_MODELS} models. Compare fewer at once.")
    # Two tables are opened at once, so that a missing column is found before any rows are read.
    opened = [part.tasks() for part in parts[:2]]
    meter = Meter(source for part in parts for source in part.sources)
    with sql.connected(memory_limit=_MEMORY, preserve_insertion_order=False) as (connection, folder):
        staged = [Staged(part, at, folder) for at, part in enumerate(parts)]

        def report(share: float | None) -> None:
            if options.progress:
                options.progress(max(table.rows for table in staged), share)

        for table in staged:
            for source in table.write(opened.pop(0) if opened else table.part.tasks()):
                report(None if (share := meter.share(source)) is None else share / 2)
        join = _Join(staged, connection, options, lambda share: report((1 + share) / 2))
        try:
            results = join.write(folder)
        except require("duckdb", "files").Error as error:
            advice = " If the disk is full, set TMPDIR to a larger one." if "IO" in type(error).__name__ else ""
            raise FileError(f"The join failed ({without_secrets(error)}).{advice}") from error
        connection.close()  # Its memory is not needed for counting.
        yield from ((parts[0].sources[0], task) for task in join.read(results))
        report(1.0)


class _Join:
    """The queries: those for the joined rows, and others that explain why there is not one for each id."""

    def __init__(
        self, staged: list[Staged], connection: Any, options: Options, report: Callable[[float], None]
    ) -> None:
        self._staged, self._connection, self._options, self._report = staged, connection, options, report
        self._first, *later = staged
        # Each query joins a few tables to the first. With several queries, all keep the first table's order.
        self._batches = [later[at : at + _TABLES_A_QUERY] for at in range(0, len(later), _TABLES_A_QUERY)]
        self._step = max(CHUNK_ROWS // len(self._batches), 2**11)  # The rows of each result that are read at a time.
        self._share = 0.0
        self._run = partial(sql.interruptible, connection, waiting=self._report_progress)
        roles = [table.part.role(role) for table in staged for role in table.columns]
        types = {kind for table in staged for name in table.columns.values() for kind in table.types(name)}
        is_labels = all(role.holds_labels for role in roles) and not any(map(pa.types.is_nested, types))
        self._is_grouped = is_labels and columns.may_group(roles, options) and len(self._batches) == 1

    def write(self, folder: Path) -> list[Path]:
        """Join and check the tables. Returns the file that each query wrote."""
        ids_are_text = any(table.types("id") - {pa.int64()} for table in self._staged)
        for table in self._staged:
            table.register(self._connection, ids_are_text)
        paths, doubtful = [folder / f"joined-{at}.parquet" for at in range(len(self._batches))], []
        for later, path in zip(self._batches, paths, strict=True):
            relation = self._connection.sql(self._query(later))
            self._run(partial(relation.write_parquet, str(path), compression="uncompressed", row_group_size=self._step))
            result = self._connection.read_parquet(str(path), hive_partitioning=False)
            sizes = dict(self._run(result.aggregate(f"matched, sum({'repeats' if self._is_grouped else 1})").fetchall))
            if sizes.get(False) or any(table.rows != sizes.get(True, 0) for table in (self._first, *later)):
                doubtful += later
        if doubtful:
            self._refuse_repeats([self._first, *doubtful])
            self._explain_unmatched(doubtful)
        return paths

    def _query(self, later: list[Staged]) -> str:
        tables = [self._first, *later]
        valued = tables if later is self._batches[0] else later
        values = ", ".join(name for table in valued for name in table.columns.values())
        rows = [table.row for table in tables]
        joins = "".join(f" FULL JOIN t{table.number} USING (id)" for table in later)
        is_matched = " AND ".join(f"{row} IS NOT NULL" for row in rows)
        # Repeated ids multiply. The limit stops that early, and only they can reach it.
        limit = sum(table.rows for table in tables) + 1
        query = f"SELECT {values}, {', '.join(rows)}, {is_matched} AS matched FROM t0{joins} LIMIT {limit}"
        if self._is_grouped:
            firsts = ", ".join(f"min({row}) AS {row}" for row in rows)
            query = f"SELECT {values}, matched, {firsts}, count(*) AS repeats FROM ({query}) GROUP BY ALL"
        # With weights, the last bit of a sum depends on the order.
        is_ordered = self._is_grouped or len(self._batches) > 1 or self._options.weight is not None
        return f"FROM ({query}) ORDER BY row0 NULLS LAST" if is_ordered else query

    def _report_progress(self) -> None:
        share = self._connection.query_progress() / 100 / len(self._batches)
        self._share = max(self._share, min(0.99, share))
        self._report(self._share)

    def _examples(self, query: str) -> tuple[int, list[tuple[Any, ...]]]:
        """How many rows a query gives, and the first of them by their column `first`."""
        summary = self._connection.sql(f"SELECT count(*), min_by(found, first, {_EXAMPLES}) FROM ({query}) found")
        ((count, examples),) = self._run(summary.fetchall)
        return count, [tuple(example.values()) for example in examples or ()]

    def _refuse_repeats(self, tables: list[Staged]) -> None:
        for table in tables:
            count, examples = self._examples(
                f"SELECT id, min({table.row}) AS first, max({table.row}) AS last FROM t{table.number} "
                "WHERE id IS NOT NULL GROUP BY id HAVING count(*) > 1"
            )
            if count:
                first, last = (table.place(row, ID) for row in examples[0][1:])
                raise FileError(
                    f"{last}: the id {quote(str(examples[0][0]))} is also in {first}. In all, "
                    f"{_counted(count)} repeated: {_listed(examples, count)}. "
                    f"Give each id one row, or name another column with {flag('id')}."
                )

    def _explain_unmatched(self, later: list[Staged]) -> None:
        pairs = (pair for table in later for pair in ((self._first, table), (table, self._first)))
        causes = " ".join(islice(filter(None, (self._missing(*pair) for pair in pairs)), 2 * _EXAMPLES))
        if not causes:
            return
        ids = " UNION ALL ".join(f"SELECT id FROM t{table.number}" for table in (self._first, *later))
        in_all = f"SELECT id AS first FROM ({ids}) GROUP BY id HAVING count(id) = {len(later) + 1}"
        matched, _ = self._examples(in_all)
        unpaired = f" {unpaired_advice()}" if self._first.part.model is not None else ""
        if not matched:
            raise FileError(f"{causes} No id matches. Spell them alike: 007 is not 7.{unpaired}")
        if not self._options.skip_missing:
            raise FileError(f"{causes} To score only the rest, give {flag('skip_missing', True)}.{unpaired}")
        log.warning("%s These are left out, and %s rows are joined.", causes, f"{matched:,}")

    def _missing(self, ours: Staged, theirs: Staged) -> str | None:
        """A sentence on the ids of one table that the other lacks, if there are any."""
        query = f"SELECT id, {ours.row} AS first FROM t{ours.number} ANTI JOIN t{theirs.number} USING (id)"
        count, examples = self._examples(query)
        if not count:
            return None
        return (
            f"{_counted(count, f' of {ours.part.name}')} missing from {theirs.part.name}: "
            f"{_listed(examples, count)} (the first in {ours.place(examples[0][1], ID)})."
        )

    def read(self, paths: list[Path]) -> Iterator[Task]:
        """Tasks for the same rows of each result. Past the end of the shortest, no row is matched."""
        with ExitStack() as stack:
            files = [
                stack.enter_context(pq.ParquetFile(str(path), pre_buffer=False, buffer_size=2**16)) for path in paths
            ]
            streams = [file.iter_batches(self._step, use_threads=False) for file in files]
            held: list[Any] = [None] * len(streams)
            while all(held := [rest or next(stream, None) for rest, stream in zip(held, streams, strict=True)]):
                count = min(map(len, held))
                yield partial(self._chunk, [batch[:count] for batch in held])
                held = [batch[count:] for batch in held]

    def _chunk(self, batches: list[pa.RecordBatch]) -> Chunk:
        if (matched := reduce(pc.and_, (batch["matched"] for batch in batches))).false_count:
            batches = [batch.filter(matched) for batch in batches]
        found = {name: batch[name] for batch in batches for name in batch.schema.names}

        def place(table: Staged, row: int, role: Role) -> str:
            return table.place(found[table.row][row].as_py(), role)

        repeats = as_numpy(found["repeats"]) if self._is_grouped else None
        chunks = []
        for table in self._staged:
            arrays = {role: table.restored(name, found[name]) for role, name in table.columns.items()}
            titles = {role: f"{title} of {table.part.name}" for role, title in table.titles.items()}
            chunks.append(Chunk(arrays, titles, partial(place, table), repeats))
        return merged([table.part for table in self._staged], chunks)


def _counted(count: int, which: str = "") -> str:
    return f"1 id{which} is" if count == 1 else f"{count:,} ids{which} are"


def _listed(examples: list[tuple[Any, ...]], count: int) -> str:
    return and_more((quote(as_text(example[0])) for example in examples), count)
