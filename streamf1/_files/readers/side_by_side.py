"""Tables that are read side by side: the truth and predictions in two files, or a file for each model."""

from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamf1._files.chunk import LIST_TYPES, Chunk, Task, as_mask
from streamf1._files.labels import BOOLEANS, spelling
from streamf1._files.options import Options, flag
from streamf1._files.readers import formats
from streamf1._files.readers.parallel import in_order
from streamf1._files.readers.request import Request
from streamf1._files.roles import (
    PREDICTIONS,
    TRUE,
    Role,
)
from streamf1._files.sources import FileError, Source, name_of
from streamf1._text import quote
from streamf1._types import Array


@dataclass(frozen=True)
class Part:
    """One of the tables. It may be a folder of shards."""

    sources: list[Source]
    sides: tuple[Role, ...]
    model: int | None = None  # Its number, if models are compared.
    chosen: dict[Role, str] = field(default_factory=dict)  # Its columns by role, once it is opened.

    @property
    def name(self) -> str:
        return name_of(self.sources)

    def tasks(self, options: Options, first: "Part") -> Iterator[tuple[Source, Task]]:
        """Its tasks. The first is made at once, so that a missing column is found before any table is read."""
        earlier = None if self is first else first.chosen
        requests = (Request(source, options, self.sides, earlier, self.chosen) for source in self.sources)
        tasks = ((request.source, task) for request in requests for task in formats.read(request))
        if (ahead := next(tasks, None)) is None:
            raise FileError(f"{self.name}: there are no rows, so there is nothing to score.")
        return chain([ahead], tasks)

    def role(self, own: Role) -> Role:
        """What one of its roles is called beside those of the other tables."""
        is_copy = self.model and own.family == TRUE  # The true labels in a later model's file are only checked.
        return own._replace(model=self.model) if is_copy or own.family in PREDICTIONS else own

    def supplies(self, own: Role) -> bool:
        """Whether a role is taken from this table. Weights and groups are taken from only one model's file."""
        return not self.model or own.family in self.sides


def merged(parts: list[Part], chunks: list[Chunk]) -> Chunk:
    """One chunk of the same rows of each table. Where several tables have the truth, they must agree."""
    origins = {
        part.role(own): (chunk, own)
        for part, chunk in zip(parts, chunks, strict=True)
        for own in chunk.columns
        if part.supplies(own)
    }

    def place(row: int, role: Role) -> str:
        chunk, own = origins[role]
        return chunk.place(row, own)

    for role in [role for role in origins if role.family == TRUE and role.model]:
        chunk, own = origins.pop(role)
        _check_agreement(chunks[0], chunk, own)
    arrays = {role: chunk.columns[own] for role, (chunk, own) in origins.items()}
    titles = {role: chunk.titles[own] for role, (chunk, own) in origins.items()}
    return Chunk(arrays, titles, place, chunks[0].repeats)


def _check_agreement(first: Chunk, other: Chunk, role: Role) -> None:
    if role not in first.columns:
        raise other.error(0, role, "is not in the first file. Give each file the same columns of true labels.")
    ours, theirs = first.columns[role], other.columns[role]
    if ours.equals(theirs):
        return
    if isinstance(ours.type, LIST_TYPES) or isinstance(theirs.type, LIST_TYPES):
        differs = np.array(list(map(_differ, ours.to_pylist(), theirs.to_pylist())))
    else:
        differs = as_mask(pc.not_equal(_spelled(ours), _spelled(theirs)))
    if differs.any():
        row = int(differs.argmax())
        raise other.error(
            row,
            role,
            f"is {quote(theirs[row].as_py())}, but in {first.place(row, role)} it is {quote(ours[row].as_py())}. "
            f"The files must have the same true labels. Rows pair by {flag('id')} if given, or else by position.",
        )


def _spelling(value: object) -> object:
    if isinstance(value, list):
        return list(map(_spelling, value))
    text = spelling(value)
    return BOOLEANS.get(text, text)


def _differ(ours: object, theirs: object) -> bool:
    return ours != theirs and _spelling(ours) != _spelling(theirs)


def _spelled(array: pa.Array) -> pa.Array:
    coded = array.dictionary_encode()
    return pa.array(map(_spelling, coded.dictionary.to_pylist()), pa.string()).take(coded.indices).fill_null("")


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
            raise FileError(
                f"{shorter.name} ends after {done:,} rows, but {part.name} has more. "
                "The files must have the same length, with one value for each sample."
            )


def read(parts: list[Part], options: Options) -> Generator[tuple[Source, Task], None, None]:
    """Tables whose rows are in the same order."""
    reading = parts[0].sources[0]

    def chunks(results: Iterator[tuple[Source, Chunk]]) -> Iterator[Chunk]:
        nonlocal reading
        for source, chunk in results:
            reading = source if source in own_sources else reading
            yield chunk

    own_sources = set(parts[0].sources)
    with ExitStack() as stack:
        results = [in_order(part.tasks(options, parts[0]), lambda chunk: chunk) for part in parts]
        for step in in_step(parts, [chunks(stack.enter_context(closing(result))) for result in results]):
            yield reading, partial(merged, parts, step)
