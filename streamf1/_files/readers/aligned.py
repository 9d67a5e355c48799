"""Files side by side that each hold one value a row: .npy, or text with one value a line."""

import re
from collections import Counter
from collections.abc import Generator, Iterator
from copy import copy
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamf1._files import columns
from streamf1._files.chunk import Chunk, Task, as_numpy
from streamf1._files.labels import MISSING_WORDS, as_integer, is_fraction, spelling
from streamf1._files.options import Options, flag
from streamf1._files.readers import formats, npy
from streamf1._files.readers.side_by_side import Part, in_step, merged, rows_of
from streamf1._files.readers.text import Text, split_lines
from streamf1._files.roles import (
    PRED,
    SCORE,
    TRUE,
    TRUTH,
    Role,
)
from streamf1._files.sources import Source, log
from streamf1._text import quote
from streamf1._types import Array

_TITLES = {TRUE: "the true label", PRED: "the prediction", SCORE: "the score"}
_SAMPLE_LINES = 1000  # Whether line 1 looks like a header is judged by this many.
_RARE_SHARE = 0.01


def read(parts: list[Part], options: Options) -> Generator[tuple[Source, Task], None, None]:
    prediction = SCORE if options.wants_scores else PRED
    streams: list[Iterator[Chunk]] = []
    texts: list[_Lines] = []
    lengths: list[int] = []  # Of the .npy files.
    for part in parts:
        source, role = part.sources[0], TRUE if part.sides == TRUTH else prediction
        if len(part.sources) > 1:
            raise source.error(f"this is one of several files in a folder. To join tables, give {flag('id')}.")
        if (named := formats.format_of(source, options)) == "npy":
            streams.append(_array_chunks(source, npy.role_of(source, role, options), options))
            lengths += npy.open_array(source).shape[:1]
        else:
            texts.append(_Lines(source, role, named, options))
            streams.append(texts[-1].chunks())
    doubted = _take_headers(texts, lengths, options)
    for text in doubted:
        text.first_is_unique = True
    combine = _without_blanks if options.split is None else merged  # There, a blank line is a row with no labels.
    for chunks in in_step(parts, streams, lambda chunk: bool(_blanks(chunk).all())):
        yield parts[0].sources[0], partial(combine, parts, chunks)
    if doubted and all(text.first_is_unique for text in doubted):
        log.warning(
            "%s: %s looks like a header, as it occurs only there, but is counted. Settle it with %s or %s.",
            doubted[0].source.line(1),
            quote(doubted[0].sample[0]),
            flag("header", True),
            flag("header", False),
        )


def _without_blanks(parts: list[Part], chunks: list[Chunk]) -> Chunk:
    """Lines that are blank in every file, as between sentences, are no rows."""
    blank = np.logical_and.reduce(list(map(_blanks, chunks)))
    chunk = merged(parts, chunks)
    return rows_of(chunk, np.flatnonzero(~blank)) if blank.any() else chunk


def _blanks(chunk: Chunk) -> Array:
    (values,) = chunk.columns.values()
    if not pa.types.is_dictionary(values.type):  # It is from a .npy file.
        return np.zeros(len(values), bool)
    return np.asarray(as_numpy(pc.binary_length(values.dictionary)) == 0).take(as_numpy(values.indices))


def _array_chunks(source: Source, role: Role, options: Options) -> Iterator[Chunk]:
    def place(start: int, row: int, role: Role) -> str:
        return source.row(start + row)

    start = 0
    for values in npy.read(source, options):
        yield Chunk({role: values}, _TITLES, partial(place, start))
        start += len(values)


class _Lines:
    """A text file with one value a line."""

    def __init__(self, source: Source, role: Role, named: str, options: Options) -> None:
        self.source, self.role = source, role
        self.first_is_unique = False  # It is followed only once the sample has raised a doubt.
        self._is_csv = named in formats.DELIMITED
        self._options = options
        join = f"To join two tables by a column, give {flag('id')}."
        if named in formats.TABLES:
            raise source.error(f"this is a table, not .npy or text with one value a line. {join}")
        self._text = Text(source, options.encoding)
        self.sample = self._values(b"".join(self._text.head(_SAMPLE_LINES))).to_pylist() or [""]
        # Outside CSV, a comma may well be part of a label.
        marks = set(options.delimiter or (",;\t" if self._is_csv else "\t")) - {options.split}
        if not marks.isdisjoint(self.sample[0]) or self.sample[0].startswith('{"'):
            raise source.error(f"{quote(self.sample[0])} is several columns, not one value. {join}", 1)
        if role == TRUE and not (options.split or options.multi_hot or options.spans) and _has_ids(self.sample):
            doubt = "%s: the lines look like an id and a label, but each whole line is counted as one label. %s"
            log.warning(doubt, source.name, join)

    @property
    def has_usual_header(self) -> bool:
        return columns.is_usual_name(self.sample[0], self.role)

    @property
    def has_word_above_numbers(self) -> bool:
        first, *others = (spelling(value).lower() for value in self.sample)
        is_word = bool(first) and not _is_number(first) and first not in MISSING_WORDS
        numbers = [text for text in others if text and text not in MISSING_WORDS]
        return is_word and len(numbers) > 1 and all(map(_is_number, numbers))

    @property
    def has_zero_above_no_integers(self) -> bool:
        first, *others = self.sample
        return first == "0" and len(others) > 1 and not any(map(str.isdecimal, others))

    def count_lines(self) -> int | None:
        """How many lines there are, up to the last that is not blank. A pipe cannot be read twice."""
        if self.source.size is None:
            return None
        count = 0
        for block in Text(copy(self.source), self._options.encoding).blocks():
            if filled := block.data.rstrip():
                count = block.first_line + filled.count(b"\n")
        return count

    def take_header(self) -> None:
        self._text.take(len(b"".join(self._text.head(1))))

    def chunks(self) -> Iterator[Chunk]:
        def place(start: int, row: int, role: Role) -> str:
            return self.source.line(start + row)

        for block in self._text.blocks():
            values = self._values(block.data)
            if self.first_is_unique:
                later = values[1:] if block.first_line == 1 else values
                self.first_is_unique = self.sample[0] not in later.unique().to_pylist()
            yield Chunk({self.role: values}, _TITLES, partial(place, block.first_line))

    def _values(self, data: bytes) -> pa.Array:
        coded = split_lines(data).dictionary_encode()
        values = pc.utf8_trim_whitespace(coded.dictionary)
        if self._is_csv and self._options.quotes:
            values = pc.replace_substring_regex(values, r'^"(.*)"$', r"\1")
        return pa.DictionaryArray.from_arrays(coded.indices, values)


def _is_number(text: str) -> bool:
    return as_integer(text) is not None or is_fraction(text)


def _has_ids(lines: list[str]) -> bool:
    """Whether every line has a first cell that no other line has, and then more cells, which recur."""
    rows = [re.split("[,;| ]", line, maxsplit=1) for line in lines if line]
    if any(len(cells) < 2 for cells in rows):
        return False
    return len({first for first, _ in rows}) == len(rows) > max(2, len({rest for _, rest in rows}))


def _take_headers(texts: list[_Lines], array_lengths: list[int], options: Options) -> list[_Lines]:
    """Drop the first lines that are headers. Returns the files whose first lines are kept, but may be headers."""
    if options.header is not None:
        for text in texts if options.header else ():
            text.take_header()
        return []
    headed = _headed(texts, array_lengths)
    for text in headed:
        text.take_header()
        note = "%s: %s is taken as a header. If it is a value, give %s."
        log.warning(note, text.source.line(1), quote(text.sample[0]), flag("header", False))
    return [] if headed or array_lengths else _doubted(texts)


def _headed(texts: list[_Lines], array_lengths: list[int]) -> list[_Lines]:
    """The files whose first line can only be a header."""
    named = [text for text in texts if text.has_usual_header]
    headed = [text for text in texts if text in named or text.has_word_above_numbers]
    if not headed or (headed == texts and not array_lengths):
        return headed
    # If the files are of one length, all have a header or none has. Otherwise only these have.
    lengths = {text.count_lines() for text in texts}.union(array_lengths)
    if len(lengths) > 1 and None not in lengths:
        return headed
    if None in lengths or array_lengths:
        return named
    later = {value for text in texts for value in text.sample[1:]}
    firsts = {text.sample[0] for text in texts if text not in headed} - {"0"}  # pandas writes 0 for no name.
    others_fit = firsts.isdisjoint(later) and not any(map(_is_number, firsts))
    return texts if others_fit and (named or texts[0] in headed) else named


def _doubted(texts: list[_Lines]) -> list[_Lines]:
    """The files whose first line is unlike the rest: by its look, or because nearly all other labels recur."""
    if all(text.sample[0] == "0" or text.has_word_above_numbers for text in texts):  # pandas writes 0 for no name.
        odd = [text for text in texts if text.has_word_above_numbers or text.has_zero_above_no_integers]
        if odd:
            return odd
    texts = [text for text in texts if text.role != SCORE]
    firsts = {text.sample[0] for text in texts}
    rows = [set(values) - {""} for values in zip(*(text.sample[1:] for text in texts), strict=False)]
    counts = Counter(value for row in rows for value in row)
    rare = sum(count == 1 for count in counts.values())
    if "" in firsts or not counts or not firsts.isdisjoint(counts):
        return []
    return texts if rare <= _RARE_SHARE * len(rows) else []
