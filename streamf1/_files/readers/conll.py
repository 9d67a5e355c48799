"""CoNLL text: a token a line, columns split at white space, and an empty line after each sentence."""

import re
from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from streamf1._files.chunk import Chunk, Task
from streamf1._files.options import Options
from streamf1._files.readers.request import Choice, Request
from streamf1._files.readers.text import Block, Text, last_line_end, positions, slices
from streamf1._files.roles import PREDICTIONS, TRUTH
from streamf1._files.sources import Source
from streamf1._text import quote
from streamf1._types import Array
from streamf1._wording import flag

_DOCUMENT = b"-DOCSTART-"
_DOCUMENT_LINE = re.compile(rb"-DOCSTART-(?<![^\n]-DOCSTART-)[^\n]*")
_TO_LAST_GAP = re.compile(rb"(?s:.*\n)?[ \t]*\n")
_CONLL_U = re.compile(rb"# [^\t]*$|(?:[^\t]*\t){9}_\s*$")  # A comment, or ten columns of which the last is empty.
_TAG = re.compile("O|[BIESLU]-.+")
_SAMPLE_LINES = 100


def read(text: Text, request: Request) -> Iterator[Task]:
    options = request.options
    if options.header:
        text.skip(1)
    counts = _cells(_without_documents(b"".join(text.head(_SAMPLE_LINES))), options.delimiter)[1]
    width = int(np.bincount(counts[counts > 0], minlength=2)[1:].argmax()) + 1
    choice = _choose(request, width)
    cut = _last_sentence_end if options.spans else last_line_end
    for block in text.blocks(cut, "Put an empty line after each sentence.", ending=b"\n"):
        yield partial(_parse, block, width, choice, request)


def has_tag_column(source: Source, options: Options) -> bool:
    """Whether tabs set off a last column of tags, unlike in CoNLL-U. A pipe cannot be read twice, so it has none."""
    lines = Text(copy(source), options.encoding).head(_SAMPLE_LINES) if source.size else []
    return any(b"\t" in line.strip() for line in lines) and not any(map(_CONLL_U.match, lines))


def opens_with_header(text: Text, request: Request) -> bool:
    """A table of tokens may be named .conll too. Its first line names the columns needed, and does not end in a tag."""
    options = request.options
    if options.spans or options.header is False or (options.true or "").isdecimal():
        return False
    first, *later = [re.findall("[^\t,;|\n]+", line.decode()) for line in text.head(_SAMPLE_LINES)] or [[]]
    if len(first) < 2 or _TAG.fullmatch(first[-1]) or any(cells[-1:] == first[-1:] for cells in later):
        return False
    return request.fit(first) == 1


def _choose(request: Request, width: int) -> Choice:
    """By default the tags are the last two columns or, in a file of one side, the last."""
    options = request.options
    has_one_side = request.sides in (TRUTH, PREDICTIONS)
    if width < 2 and not has_one_side:
        pair = f"{flag('true_file')} and {flag('pred_file')}"
        raise request.source.error(f"there is only one column. For two files with a side each, use {pair}.")
    true = options.true or str(width if has_one_side else width - 1)
    named = replace(options, format="conll", true=true, pred=options.pred or str(width))
    return replace(request, options=named).choose([str(at + 1) for at in range(width)])


def _last_sentence_end(data: bytes) -> int:
    return gap.end() if (gap := _TO_LAST_GAP.match(data)) else 0


def _without_documents(data: bytes) -> bytes:
    """The same lines, with those that start a document left empty. `cat` leaves byte-order marks too."""
    data = data if data.isascii() else data.replace("\n\ufeff".encode(), b"\n")
    return _DOCUMENT_LINE.sub(b"", data) if _DOCUMENT in data else data


def _cells(data: bytes, delimiter: str | None) -> tuple[Array, Array]:
    """The start and the end of each cell, by turns, and the number of cells on each line."""
    view = np.frombuffer(data, np.uint8)
    is_gap = np.ones(len(view) + 1, bool)  # The text is taken to follow a gap.
    is_gap[1:] = view <= ord(" ") if delimiter is None else (view == ord(delimiter)) | (view == ord("\n"))
    edges = np.flatnonzero(is_gap[1:] != is_gap[:-1])
    edges_before = np.searchsorted(edges, positions(data, "\n"), "right")
    return edges, np.diff(edges_before // 2, prepend=0)


def _parse(block: Block, width: int, choice: Choice, request: Request) -> Chunk:
    """A row for each sentence, of lists of tags. Without entities, a row for each token."""
    data, options = _without_documents(block.data), request.options
    edges, counts = _cells(data, options.delimiter)
    lines = np.flatnonzero(counts)
    if (wrong := lines[counts[lines] != width]).size:
        line = int(wrong[0])
        shown = quote(data.split(b"\n", line + 1)[line].decode())
        fix = f"Remove comments. If tokens hold spaces, give {flag('delimiter', 'tab')}."
        cause = f"most lines have {width} columns, but this one has {counts[line]}: {shown}. {fix}"
        raise choice.source.error(cause, block.first_line + line)
    pieces = slices(data, np.append(edges, len(data)))  # Cells and the gaps between them, by turns.
    starts = np.flatnonzero(np.diff(lines, prepend=-2) > 1) if options.spans else np.arange(len(lines))
    arrays = {}
    for role, at in choice.positions.items():
        tags = pieces.take(np.arange(2 * at, len(edges), 2 * width)).dictionary_encode()
        arrays[role] = pa.ListArray.from_arrays(np.append(starts, len(lines)), tags) if options.spans else tags
    return choice.chunk(arrays, lambda row, role: block.place(int(lines[starts[row]]), role))
