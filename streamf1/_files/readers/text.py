"""Text of any length, as blocks of whole rows in UTF-8 whose lines end in a line feed."""

import codecs
import io
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamf1._files import limits
from streamf1._files.chunk import Chunk, as_numpy
from streamf1._files.options import flag
from streamf1._files.readers.records import blaming
from streamf1._files.roles import (
    Role,
)
from streamf1._files.sources import FileError, Source
from streamf1._types import Array

BLOCK_BYTES = 2**21
_START_BYTES = 256
_SAMPLE_BYTES = 2**15


@dataclass(frozen=True)
class Block:
    """Whole lines, and where they are in their file."""

    data: bytes
    first_line: int
    lines: int


def last_line_end(data: bytes) -> int:
    return data.rfind(b"\n") + 1


def positions(data: bytes, character: str) -> Array:
    return np.flatnonzero(np.frombuffer(data, np.uint8) == ord(character))


class Text:
    """A source, decompressed and decoded, that knows which line it has come to."""

    def __init__(self, source: Source, encoding: str) -> None:
        self.source = source
        self.line = 1
        self._encoding = encoding
        self._parts = self._read()
        self._held = b""  # Read from the source, but not yet taken.
        self._more()
        self._held = self._held.removeprefix(codecs.BOM_UTF8)

    def start(self) -> bytes:
        """Enough to tell the format by, from the first byte that is not white space. It stays to be read."""
        self._hold(lambda held: len(held.lstrip()) >= _START_BYTES)
        start = self._held.lstrip()[:_START_BYTES]
        if not start and len(self._held) >= limits.ROW_BYTES:
            raise self.too_long("It begins with that much white space.")
        return start

    def head(self, lines: int) -> list[bytes]:
        """The next lines, or those of them that are within the limit of a row. They stay to be read."""
        self._hold(lambda held: held.count(b"\n") >= lines)
        return [line for line in islice(io.BytesIO(self._held[: limits.ROW_BYTES]), lines) if line.endswith(b"\n")]

    def take(self, size: int) -> Block:
        """The next `size` bytes, which `head` has shown to be there."""
        data, self._held = self._held[:size], self._held[size:]
        block = Block(data, self.line, int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n"))))
        self.line += block.lines
        return block

    def blocks(self, cut: Callable[[bytes], int] = last_line_end, advice: str = "") -> Iterator[Block]:
        """All that is left. `cut` says where the last whole row ends; `advice`, why one might never end."""
        while self._held or self._more():
            window = self._held[: limits.ROW_BYTES]
            if end := cut(window):
                yield self.take(end)
            elif len(window) == limits.ROW_BYTES:
                raise self.too_long(advice)
            elif not self._more():
                raise self.source.error(f"the row never ends. {advice}", self.line)

    def end_with(self, ending: bytes) -> None:
        """Read on as if the file had this at its end."""
        self._parts = (part for parts in (self._parts, [ending]) for part in parts)

    def whole(self, what: str, advice: str) -> bytes:
        """All that is left of a file that must be held in memory."""
        parts: list[bytes] = []
        size = 0
        while max(size, self.source.size or 0) <= limits.WHOLE_FILE_BYTES:
            if not (self._held or self._more()):
                return b"".join(parts)
            parts.append(self.take(len(self._held)).data)
            size += len(parts[-1])
        raise self.source.error(f"{what} is larger than the limit of {limits.WHOLE_FILE_BYTES >> 20} MiB. {advice}")

    def too_long(self, advice: str = "") -> FileError:
        cause = f"the row is longer than the limit of {limits.ROW_BYTES >> 20} MiB."
        return self.source.error(f"{cause} {advice or 'Put each row on its own line.'}", self.line)

    def _hold(self, is_enough: Callable[[bytes], bool]) -> None:
        while len(self._held) < limits.ROW_BYTES and not is_enough(self._held) and self._more():
            pass

    def _more(self) -> bool:
        part = next(self._parts, b"")
        self._held += part
        return bool(part)

    def _read(self) -> Iterator[bytes]:
        source, part = self.source, "\n"
        with source.open() as file, blaming(source, source.compression or "readable"):
            stream = pa.CompressedInputStream(file, source.compression) if source.compression else file
            # A byte that does not decode becomes a surrogate. Encoding that fails, at a place that gives its line.
            with io.TextIOWrapper(stream, self._encoding, "surrogateescape") as text:
                try:
                    while more := text.read(BLOCK_BYTES):
                        part = more + text.readline(BLOCK_BYTES)
                        source.share_read = file.tell() / source.size if source.size else 0.0
                        yield part.encode()
                except UnicodeEncodeError as error:
                    line = self.line + self._held.count(b"\n") + part.count("\n", 0, error.start)
                    raise self._not_text(line) from None
                except UnicodeError:
                    raise self._not_text(None) from None
        if not part.endswith("\n"):
            yield b"\n"

    def _not_text(self, line: int | None) -> FileError:
        return self.source.error(
            f"this is not {self._encoding.upper()} text. Name its encoding with {flag('encoding')}, such as cp1252 "
            f"or utf-16. If it is Parquet or Arrow, say so with {flag('format')}. If it is compressed, unpack it. "
            "Save other formats as CSV.",
            line,
        )


def slices(data: bytes, offsets: Array) -> pa.Array:
    """The text between each offset and the next, as a view of the data."""
    buffers = [None, pa.py_buffer(offsets.astype(np.int32, copy=False)), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.string(), len(offsets) - 1, buffers)


def split_lines(data: bytes) -> pa.Array:
    """The whole lines, with their ends."""
    return slices(data, np.concatenate([[0], positions(data, "\n") + 1], dtype=np.int32))


def parse_distinct_lines(block: Block, parse: Callable[[bytes], Chunk | None], source: Source) -> Chunk | None:
    """Parse each distinct line once, if that pays and if each line is a row.

    A file of labels and nothing else repeats a few hundred lines, and hashing a line costs a fraction of
    parsing it.
    """
    sample = split_lines(block.data[:_SAMPLE_BYTES])
    if 2 * len(sample.unique()) >= len(sample):
        return None
    lines = split_lines(block.data)
    distinct, repeats = pc.value_counts(lines).flatten()
    chunk = parse("".join(distinct.to_pylist()).encode())
    if chunk is None or chunk.length != len(distinct):
        return None
    if any(pa.types.is_nested(array.type) for array in chunk.columns.values()):
        return None

    def place(row: int, role: Role) -> str:
        return source.line(block.first_line + lines.index(distinct[row]).as_py())

    return replace(chunk, place=place, repeats=as_numpy(repeats))
