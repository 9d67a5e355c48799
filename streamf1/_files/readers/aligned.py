"""Two files side by side, each .npy or one value a line."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamf1._files import columns
from streamf1._files.batch import Chunk, Task, as_numpy
from streamf1._files.labels import strip
from streamf1._files.options import Options
from streamf1._files.readers import READERS, format_of, npy
from streamf1._files.readers.text import Text, split_lines
from streamf1._files.sources import FileError, Source, log
from streamf1._text import quote
from streamf1._types import Array

_TITLES = {"true": "the true label", "pred": "the prediction", "score": "the score"}


@dataclass
class _Side:
    source: Source
    role: str
    parts: Iterator[pa.Array]
    first_line: int | None = None  # A .npy file has rows instead.
    held: pa.Array = field(default_factory=lambda: pa.nulls(0))

    def available(self) -> int:
        while not len(self.held) and (part := next(self.parts, None)) is not None:
            self.held = part
        return len(self.held)

    def take(self, rows: int) -> pa.Array:
        taken, self.held = self.held[:rows], self.held[rows:]
        return taken

    def blanks(self, values: pa.Array) -> Array:
        if self.first_line is None:
            return np.zeros(len(values), bool)
        sizes = as_numpy(pc.binary_length(values.dictionary)).take(as_numpy(values.indices))
        return np.asarray(sizes == 0)

    def place(self, row: int) -> str:
        return self.source.row(row) if self.first_line is None else self.source.line(self.first_line + row)


def read(sources: list[Source], options: Options) -> Iterator[Task]:
    if sources[0].path == sources[1].path:
        raise sources[0].error("this is both --true-file and --pred-file. Give two files.")
    roles = ("true", "pred" if options.threshold is None else "score")
    sides = [_open(source, role, options) for source, role in zip(sources, roles, strict=True)]
    done = 0
    while rows := min(side.available() for side in sides):
        yield partial(_batch, sides, [side.take(rows) for side in sides], done)
        done += rows
    for longer, shorter in (sides, sides[::-1]):
        while rows := longer.available():
            if not longer.blanks(longer.take(rows)).all():
                raise FileError(
                    f"{shorter.source.name} ends after {done:,} rows, but {longer.source.name} has more. "
                    "The two files must have the same length, with one value for each sample."
                )


def _batch(sides: list[_Side], arrays: list[pa.Array], start: int) -> Chunk:
    """Lines that are blank in both files, as between sentences, are no rows."""
    kept = ~(sides[0].blanks(arrays[0]) & sides[1].blanks(arrays[1]))
    by_role = {side.role: side for side in sides}
    arrays = arrays if kept.all() else [array.filter(kept) for array in arrays]

    def place(row: int, role: str) -> str:
        return by_role[role].place(start + int(np.flatnonzero(kept)[row]))

    return Chunk(dict(zip(by_role, arrays, strict=True)), _TITLES, place)


def _open(source: Source, role: str, options: Options) -> _Side:
    named = format_of(source, options)
    if named == "npy":
        return _Side(source, role, npy.read(source, role))
    if named in READERS and named not in ("csv", "tsv"):
        raise source.error("--true-file and --pred-file take .npy, or text with one value a line.")
    text = Text(source, options.encoding)
    line = b"".join(text.head(1))
    first = strip(line.decode(errors="replace"))
    # Outside CSV, a comma may well be part of a label.
    if any(mark in first for mark in options.delimiter or (",;\t" if named in READERS else "\t")):
        raise source.error(f"{quote(first)} is several columns. Put both sides in one table, or one value a line.", 1)
    if columns.is_usual_name(first, role):
        log.warning("%s: %s is taken as a header.", source.line(1), quote(first))
        text.take(len(line))
    return _Side(source, role, _lines(text, unquote=named in READERS and options.quotes), text.line)


def _lines(text: Text, unquote: bool) -> Iterator[pa.Array]:
    for block in text.blocks():
        lines = split_lines(block.data.replace(b"\r\n", b"\n").replace(b"\r", b"\n"))
        coded = lines.view(pa.string()).dictionary_encode()
        values = pc.utf8_trim_whitespace(coded.dictionary)
        if unquote:
            values = pc.replace_substring_regex(values, r'^"(.*)"$', r"\1")
        yield pa.DictionaryArray.from_arrays(coded.indices, values)
