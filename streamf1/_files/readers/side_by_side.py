"""Tables that are read side by side: the truth and predictions in two files, or a file for each model."""

from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain

import pyarrow as pa

from streamf1._files.chunk import Chunk, Task
from streamf1._files.options import Options
from streamf1._files.readers import formats
from streamf1._files.readers.agreement import IdCheck, check_truth, keys_agree
from streamf1._files.readers.parallel import in_order
from streamf1._files.readers.request import Request
from streamf1._files.roles import ID, PREDICTIONS, SIDES, TRUE, Role
from streamf1._files.sources import FileError, Source, log, name_of
from streamf1._text import quote
from streamf1._types import Array
from streamf1._wording import flag, unpaired_advice


@dataclass(frozen=True, eq=False)
class Part:
    """One of the tables. It may be a folder of shards."""

    sources: list[Source]
    options: Options
    sides: tuple[Role, ...]
    first: "Part | None" = None  # The first table, if this is a later one.
    model: int | None = None  # Its number, if models are compared.
    chosen: dict[Role, str] = field(default_factory=dict)  # Its columns by role, once it is opened.
    overruled: dict[Role, "Part"] = field(default_factory=dict)  # The tables whose other values were taken, by role.

    @property
    def name(self) -> str:
        return name_of(self.sources)

    def tasks(self) -> Iterator[tuple[Source, Task]]:
        """Its tasks. The first is made at once, so that a missing column is found before any table is read."""
        earlier = self.first.chosen if self.first else None
        requests = [Request(source, self.options, self.sides, earlier, self.chosen) for source in self.sources]
        tasks = formats.read_all(requests)
        if (ahead := next(tasks, None)) is None:
            raise FileError(f"{self.name}: there are no rows, so there is nothing to score.")
        return chain([ahead], tasks)

    def role(self, own: Role) -> Role:
        """What one of its roles is called beside those of the other tables."""
        return own._replace(model=self.model) if own.family in PREDICTIONS else own

    def is_second_key(self, role: Role) -> bool:
        """Whether this is a group, time, cluster or weight that the first table supplies. Here it is only checked."""
        return self.first is not None and role in self.first.chosen and role.family not in (*SIDES, ID)


def merged(parts: list[Part], chunks: list[Chunk]) -> Chunk:
    """One chunk of the same rows of each table. A column that several have is taken from the earliest."""
    origins: dict[Role, tuple[Part, Chunk, Role]] = {}
    for part, chunk in zip(parts, chunks, strict=True):
        for own in (role for role in chunk.columns if role.family != ID):
            if own.family == TRUE and part.first:
                check_truth(chunks[0], chunk, own)
                continue
            taken_from, taken, _ = origins.setdefault(part.role(own), (part, chunk, own))
            if taken_from is not part and own not in part.overruled and not keys_agree(taken, chunk, own, part.options):
                part.overruled[own] = taken_from

    def place(row: int, role: Role) -> str:
        _, chunk, own = origins[role]
        return chunk.place(row, own)

    arrays = {role: chunk.columns[own] for role, (_, chunk, own) in origins.items()}
    titles = {role: chunk.titles[own] for role, (_, chunk, own) in origins.items()}
    return Chunk(arrays, titles, place, chunks[0].repeats)


def warn_of_overruled(parts: list[Part]) -> None:
    """Say which table a column was taken from, where another has it with other values."""
    earliest = {role: part for part in reversed(parts) for role in sorted(part.overruled, key=str)}
    for role, part in earliest.items():
        taken = part.overruled[role].name
        log.warning(
            "%s and %s both have the column %s, with other values. That of %s is taken. "
            "To take the other, rename it, and give its name to %s.",
            *(taken, part.name, quote(part.chosen[role]), taken, flag(role.option)),
        )


def rows_of(chunk: Chunk, rows: range | Array) -> Chunk:
    """Some of a chunk's rows, which keep their places."""
    arrays: Mapping[Role, pa.Array] = {
        role: array[rows.start : rows.stop] if isinstance(rows, range) else array.take(rows)
        for role, array in chunk.columns.items()
    }
    return replace(chunk, columns=arrays, place=lambda row, role: chunk.place(int(rows[row]), role))


def in_step(
    parts: list[Part], streams: list[Iterator[Chunk]], is_padding: Callable[[Chunk], bool] = lambda _: False
) -> Iterator[list[Chunk]]:
    """The same rows of each table, by position. A table may run on past the others only with padding."""
    streams = [(chunk for chunk in stream if chunk.length) for stream in streams]
    held, taken, done = [next(stream, None) for stream in streams], [0] * len(parts), 0
    while len(chunks := [chunk for chunk in held if chunk]) == len(parts):
        count = min(chunk.length - start for chunk, start in zip(chunks, taken, strict=True))
        yield [rows_of(chunk, range(start, start + count)) for chunk, start in zip(chunks, taken, strict=True)]
        done += count
        for at, chunk in enumerate(chunks):
            taken[at] += count
            if taken[at] == chunk.length:
                held[at], taken[at] = next(streams[at], None), 0
    for part, stream, last, start in zip(parts, streams, held, taken, strict=True):
        if last and not all(map(is_padding, chain([rows_of(last, range(start, last.length))], stream))):
            shorter = next(other for other, chunk in zip(parts, held, strict=True) if chunk is None)
            unpaired = f" {unpaired_advice()}" if parts[0].model is not None else ""
            raise FileError(
                f"{shorter.name} ends after {done:,} rows, but {part.name} has more. "
                f"The files must have the same length, with one value for each sample.{unpaired}"
            )


def read(parts: list[Part]) -> Generator[tuple[Source, Task], None, None]:
    """Tables whose rows are in the same order."""
    reading, first_sources = parts[0].sources[0], set(parts[0].sources)
    checks: list[IdCheck] = []

    def chunks(results: Iterator[tuple[Source, Chunk]]) -> Iterator[Chunk]:
        nonlocal reading  # Progress is that of the first table.
        for source, chunk in results:
            reading = source if source in first_sources else reading
            yield chunk

    with ExitStack() as stack:
        results = [stack.enter_context(closing(in_order(part.tasks(), lambda chunk: chunk))) for part in parts]
        for first, *others in in_step(parts, list(map(chunks, results))):
            yield reading, partial(merged, parts, [first, *others])
            checks = checks or [IdCheck(first, other, parts[0].chosen) for other in others]
            for check, other in zip(checks, others, strict=True):
                check.see(first, other)
    for check, part in zip(checks, parts[1:], strict=False):
        if check.role and check.mismatch:
            log.warning(
                "%s and %s have no value of %s in common, so their rows are paired by position. Confirm with %s.",
                *(parts[0].name, part.name, quote(part.chosen[check.role]), flag("by_position", True)),
            )
            return
