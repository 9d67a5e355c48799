"""Text of any length, as blocks of whole rows in UTF-8."""

import codecs
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamf1._files import limits
from streamf1._files.batch import Chunk, as_numpy, blaming
from streamf1._files.sources import FileError, Source
from streamf1._types import Array

BLOCK_BYTES = 2**21
_START_BYTES = 256
_SAMPLE_BYTES = 2**15
_LINE = re.compile(rb"[^\r\n]*(?:\r\n|\r|\n)")


@dataclass(frozen=True)
class Block:
    data: bytes  # It ends with a line break.
    first_line: int
    lines: int


def last_line_end(data: bytes) -> int:
    """Where the last whole line ends. A final CR may yet be half of a CRLF."""
    end = data.rfind(b"\n") + 1
    return max(end, data.rfind(b"\r", end, -1) + 1)


def count_lines(data: bytes) -> int:
    """How many lines end in the data, by LF, CRLF or CR."""
    view = np.frombuffer(data, np.uint8)
    ends = view == ord("\n")
    if b"\r" in data:
        returns = view == ord("\r")
        returns[:-1] &= ~ends[1:]
        ends |= returns
    return int(np.count_nonzero(ends))


def positions(data: bytes, character: str) -> Array:
    return np.flatnonzero(np.frombuffer(data, np.uint8) == ord(character))


class Text:
    """A source, decompressed and decoded, that knows which line it has come to."""

    def __init__(self, source: Source, encoding: str) -> None:
        self.source = source
        self.line = 1
        self._encoding = encoding
        self._chunks = self._read()
        self._held = b""
        self._ended = False
        self._fill(len(codecs.BOM_UTF8))
        self._held = self._held.removeprefix(codecs.BOM_UTF8)

    def start(self) -> bytes:
        """Enough to tell the format by, from the first byte that is not white space. It stays to be read."""
        start = self._peek(lambda held: len(held.lstrip()) >= _START_BYTES).lstrip()[:_START_BYTES]
        if not start and not self._ended:
            raise self.too_long("It begins with that much white space.")
        return start

    def head(self, lines: int) -> list[bytes]:
        """The next lines, or those of them that are within the limit of a row."""
        held = self._peek(lambda held: count_lines(held) > lines)[: limits.ROW_BYTES]
        return [line[0] for line in islice(_LINE.finditer(held, 0, last_line_end(held)), lines)]

    def _peek(self, is_enough: Callable[[bytes], bool]) -> bytes:
        while len(self._held) < limits.ROW_BYTES and not self._ended and not is_enough(self._held):
            self._fill(2 * len(self._held) + 1)
        return self._held

    def too_long(self, advice: str) -> FileError:
        cause = f"the row is longer than the limit of {limits.ROW_BYTES >> 20} MiB."
        return self.source.error(f"{cause} {advice or 'Put each row on its own line.'}", self.line)

    def take(self, size: int) -> Block:
        data, self._held = self._held[:size], self._held[size:]
        try:
            if not data.isascii():
                data.decode()
        except UnicodeDecodeError as error:
            raise self._not_decodable(self.line + count_lines(data[: error.start])) from None
        block = Block(data, self.line, count_lines(data))
        self.line += block.lines
        return block

    def blocks(self, cut: Callable[[bytes], int] = last_line_end, advice: str = "") -> Iterator[Block]:
        """All that is left. `cut` says where the last whole row ends; `advice`, why one might never end."""
        size = BLOCK_BYTES
        while True:
            self._fill(size // 2 + 1)
            if not self._held:
                return
            window = self._held[: min(2 * size, limits.ROW_BYTES)]
            if end := cut(window):
                yield self.take(end)
                size = BLOCK_BYTES
            elif len(window) == limits.ROW_BYTES:
                raise self.too_long(advice)
            elif self._ended and len(window) == len(self._held):
                raise self.source.error(f"the row never ends. {advice}", self.line)
            else:
                size *= 2

    def whole(self, limit: int) -> str | None:
        """All that is left, or None if that is more than `limit` bytes."""
        if (self.source.size or 0) > limit:
            return None
        self._fill(limit + 2)
        return self.take(len(self._held)).data.decode() if self._ended else None

    def _fill(self, size: int) -> None:
        parts, held = [self._held], len(self._held)
        while held < size and not self._ended:
            parts.append(next(self._chunks, b""))
            held += len(parts[-1])
            self._ended = not parts[-1]
        self._held = b"".join(parts)

    def _read(self) -> Iterator[bytes]:
        """Chunks of UTF-8, the last of which ends with a line feed."""
        source, chunk = self.source, b""
        with source.open() as file, blaming(source, source.compression or "readable"):
            stream: Any = pa.CompressedInputStream(file, source.compression) if source.compression else file
            chunks = iter(partial(stream.read, BLOCK_BYTES), b"")
            for chunk in chunks if codecs.lookup(self._encoding).name == "utf-8" else self._recode(chunks):
                source.share_read = file.tell() / source.size if source.size else 0.0
                yield chunk
        if chunk and not chunk.endswith(b"\n"):
            yield b"\n"

    def _recode(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        # A byte that does not decode is handed on as bad UTF-8, for `take` to report with its line.
        try:
            for text in codecs.iterdecode(chunks, self._encoding, "surrogateescape"):
                yield text.encode(errors="surrogatepass")
        except UnicodeError:
            raise self._not_decodable(None) from None

    def _not_decodable(self, line: int | None) -> FileError:
        return self.source.error(
            f"this is not {self._encoding.upper()} text. Name its encoding with --encoding, such as "
            "cp1252 or utf-16. If it is not text, name its format with --format.",
            line,
        )


def split_lines(data: bytes) -> pa.Array:
    """The lines that end in LF, with their ends, as a view of the data."""
    offsets = np.concatenate([[0], positions(data, "\n") + 1], dtype=np.int32)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.binary(), len(offsets) - 1, buffers)


def parse_distinct_lines(block: Block, parse: Callable[[bytes], Chunk | None], source: Source) -> Chunk | None:
    """Parse each distinct line once, where that pays and a line is a row.

    A file of labels and nothing else repeats a few hundred lines, and hashing a line costs a fraction of
    parsing it.
    """
    sample = split_lines(block.data[:_SAMPLE_BYTES])
    if 2 * len(sample.unique()) >= len(sample):
        return None
    lines = split_lines(block.data)
    distinct, repeats = pc.value_counts(lines).flatten()
    batch = parse(b"".join(distinct.to_pylist())) if len(lines) == block.lines else None
    if batch is None or len(batch.columns["true"]) != len(distinct):
        return None

    def place(row: int, role: str) -> str:
        return source.line(block.first_line + lines.index(distinct[row]).as_py())

    return replace(batch, place=place, repeats=as_numpy(repeats))
