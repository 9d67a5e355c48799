"""Text of any length, as blocks of whole rows in UTF-8 whose lines end in a line feed."""

import codecs
import io
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamf1._files import limits
from streamf1._files.chunk import Chunk, as_numpy
from streamf1._files.readers.records import blaming
from streamf1._files.roles import Role
from streamf1._files.sources import FileError, Source
from streamf1._types import Array
from streamf1._wording import flag

BLOCK_BYTES = 2**22
_START_BYTES = 256
_SAMPLE_BYTES = 2**15


class Block(NamedTuple):
    """Whole lines of a file."""

    source: Source
    data: bytes
    first_line: int

    def place(self, row: int, role: Role) -> str:
        """The file and line of a row, where each line is one."""
        return self.source.line(self.first_line + row)


class Text:
    """A source, decompressed and decoded, that knows which line it has come to."""

    def __init__(self, source: Source, encoding: str) -> None:
        self.source = source
        self.line = 1
        self._encoding = encoding
        self._parts = filter(None, self._read())
        self._held = b""  # Read from the source, but not yet taken.
        self._hold(lambda held: len(held) >= len(codecs.BOM_UTF8))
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
        self._hold(lambda held: count_lines(held) >= lines)
        return [line for line in islice(io.BytesIO(self._held[: limits.ROW_BYTES]), lines) if line.endswith(b"\n")]

    def skip(self, lines: int) -> None:
        self._take(sum(map(len, self.head(lines))))

    def blocks(
        self, cut: Callable[[bytes], int] | None = None, advice: str = "", ending: bytes = b""
    ) -> Iterator[Block]:
        """All that is left, followed by `ending`.

        `cut` says where the last whole row ends, if not at the last line break, and `advice` why one might never end.
        """
        while self._held or self._more():
            window = self._held[: limits.ROW_BYTES]
            if end := (cut or last_line_end)(window):
                yield self._take(end)
            elif len(window) == limits.ROW_BYTES:
                raise self.too_long(advice)
            elif not self._more():
                if not ending:
                    raise self.source.error(f"the row never ends. {advice}", self.line)
                self._held, ending = self._held + ending, b""

    def whole(self, what: str, limit: int, advice: str) -> bytes:
        """All that is left of a file that must be held in memory."""
        whole = io.BytesIO()
        while max(whole.tell(), self.source.size or 0) <= limit:
            if not (self._held or self._more()):
                return whole.getvalue()
            whole.write(self._take(len(self._held)).data)
        raise self.source.error(f"{what} is larger than the limit of {limit >> 20} MiB. {advice}")

    def too_long(self, advice: str = "") -> FileError:
        cause = f"the row is longer than the limit of {limits.ROW_BYTES >> 20} MiB."
        return self.source.error(f"{cause} {advice or 'Put each row on its own line.'}", self.line)

    def _take(self, size: int) -> Block:
        block, self._held = Block(self.source, self._held[:size], self.line), self._held[size:]
        self.line += count_lines(block.data)
        return block

    def _hold(self, is_enough: Callable[[bytes], bool]) -> None:
        while len(self._held) < limits.ROW_BYTES and not is_enough(self._held) and self._more():
            pass

    def _more(self) -> bool:
        part = next(self._parts, b"")
        self._held += part
        return bool(part)

    def _read(self) -> Iterator[bytes]:
        source, last_byte = self.source, b""
        decoder = codecs.getincrementaldecoder(self._encoding)()
        is_utf8 = codecs.lookup(self._encoding).name == "utf-8"
        with source.open() as file, blaming(source, source.compression or "readable"):
            stream = io.BufferedReader(
                pa.CompressedInputStream(file, source.compression) if source.compression else file
            )
            try:
                while part := stream.read(BLOCK_BYTES) + stream.readline(BLOCK_BYTES):
                    if not is_utf8:
                        part = decoder.decode(part).encode()
                    elif not part.isascii() or decoder.getstate()[0]:
                        decoder.decode(part)  # This is only a check.
                    source.share_read = file.tell() / source.size if source.size else 0.0
                    yield _line_feeds(part, last_byte)
                    last_byte = part[-1:] or last_byte
                decoder.decode(b"", final=True)
            except UnicodeError as error:
                raise self._not_text(error, last_byte) from None
        if last_byte not in b"\r\n":
            yield b"\n"

    def _not_text(self, error: UnicodeError, last_byte: bytes) -> FileError:
        line = None
        if isinstance(error, UnicodeDecodeError):
            before = error.object[: error.start].decode(self._encoding, "replace").encode(errors="replace")
            line = self.line + count_lines(self._held + _line_feeds(before, last_byte))
        return self.source.error(
            f"this is not {self._encoding.upper()} text. Name its encoding with {flag('encoding')}, such as cp1252 "
            f"or utf-16. If it is Parquet or Arrow, say so with {flag('format')}. If it is compressed, unpack it. "
            "Save other formats as CSV.",
            line,
        )


def _line_feeds(data: bytes, last_byte: bytes) -> bytes:
    """The text with each line end as a line feed. The byte before it may be the first half of one."""
    data = data.removeprefix(b"\n") if last_byte == b"\r" else data
    if b"\r" not in data:
        return data
    if not data.endswith(b"\r") and (np.frombuffer(data, np.uint8)[positions(data, "\r") + 1] == ord("\n")).all():
        return data.replace(b"\r", b"")  # This is several times as fast as replacing two bytes.
    return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")


def last_line_end(data: bytes) -> int:
    return data.rfind(b"\n") + 1


def count_lines(data: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))


def positions(data: bytes, character: str) -> Array:
    return np.flatnonzero(np.frombuffer(data, np.uint8) == ord(character))


def slices(data: bytes, offsets: Array) -> pa.Array:
    """The text between each offset and the next, as a view of the data."""
    buffers = [None, pa.py_buffer(offsets.astype(np.int32, copy=False)), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.string(), len(offsets) - 1, buffers)


def split_lines(data: bytes) -> pa.Array:
    """The whole lines, with their ends."""
    return slices(data, np.concatenate([[0], positions(data, "\n") + 1], dtype=np.int32))


def parse_distinct_lines(block: Block, parse: Callable[[Block], Chunk | None]) -> Chunk | None:
    """Parse each distinct line once, if that pays and if each line is a row.

    A file of labels and nothing else repeats a few hundred lines, and hashing a line costs a fraction of parsing it.
    The last line stays last, since a row of totals is known by that.
    """
    sample = split_lines(block.data[:_SAMPLE_BYTES])
    if 2 * len(sample.unique()) >= len(sample):
        return None
    lines = split_lines(block.data)
    distinct, repeats = pc.value_counts(lines[:-1]).flatten()
    rows = [*distinct.to_pylist(), lines[-1].as_py()]
    chunk = parse(block._replace(data="".join(rows).encode()))
    if chunk is None or chunk.length != len(rows) or any(pa.types.is_nested(a.type) for a in chunk.columns.values()):
        return None

    def place(row: int, role: Role) -> str:
        return block.place(lines.index(distinct[row]).as_py() if row < len(distinct) else len(lines) - 1, role)

    return replace(chunk, place=place, repeats=np.append(as_numpy(repeats), 1))
