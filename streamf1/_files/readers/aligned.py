"""Files side by side that each hold one value a row: .npy, or text with one value a line."""

import logging
import re
from collections.abc import Generator, Iterator
from copy import copy
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamf1._files import columns
from streamf1._files.chunk import Chunk, Task, as_mask, as_numpy
from streamf1._files.labels import MISSING_WORDS, as_integer, is_fraction, spelling
from streamf1._files.options import Options
from streamf1._files.readers import formats, npy
from streamf1._files.readers.side_by_side import Part, in_step, merged, rows_of
from streamf1._files.readers.text import Block, Text, split_lines
from streamf1._files.roles import PRED, SCORE, TRUE, TRUTH, Role
from streamf1._files.sources import Frame, Source, log
from streamf1._text import quote
from streamf1._types import Array
from streamf1._wording import flag

_TITLES = {TRUE: "the true label", PRED: "the prediction", SCORE: "the score"}
_ID_AND_LABEL = re.compile(r"([^,;| \d]*+\d[^,;| ]*+)[,;| ](.+)")
_SAMPLE_LINES = 1000
_TITLE_LINES = 10
_PIPE_LINES = 10**6  # A pipe cannot be read twice, so only its start is searched for the value of line 1.
_ALSO_CLASSES = ("gold", "target", "truth", "actual")  # Usual names of a column, which a class may have too.


def read(parts: list[Part], options: Options) -> Generator[tuple[Source, Task], None, None]:
    streams: list[Iterator[Chunk]] = []
    texts: list[_Lines] = []
    array_lengths: list[int] = []
    for part in parts:
        source = part.sources[0]
        role = TRUE if part.sides == TRUTH else SCORE if options.wants_scores else PRED
        if len(part.sources) > 1:
            raise source.error(f"this is one of several files in a folder. To join tables, give {flag('id')}.")
        if isinstance(source, Frame):
            streams.append(task() for _, task in part.tasks())
        elif formats.format_of(source, options) == "npy":
            streams.append(npy.chunks(source, role, _TITLES, options))
            array_lengths += npy.open_array(source).shape[:1]
        else:
            texts.append(_Lines(source, role, options))
            streams.append(texts[-1].chunks())
    if texts and options.header is None:
        headed = _find_headers(texts, array_lengths)
        for text in headed:
            is_sure = text.has_usual_name and any(each.has_sure_header for each in headed)
            level = logging.INFO if is_sure else logging.WARNING
            note = "%s: %s is taken as a header. If it is a value, give %s."
            log.log(level, note, text.source.line(1), quote(text.first), flag("header", False))
            text.text.skip(1)
        _warn_of_title(texts)
    elif options.header:
        for text in texts:
            text.text.skip(1)
    combine = _without_blanks if options.split is None else merged  # There, a blank line is a row with no labels.
    for chunks in in_step(parts, streams, lambda chunk: bool(_blanks(chunk).all())):
        yield parts[0].sources[0], partial(combine, parts, chunks)


def _without_blanks(parts: list[Part], chunks: list[Chunk]) -> Chunk:
    """Lines that are blank in every file, as between sentences, are no rows."""
    blank = np.logical_and.reduce(list(map(_blanks, chunks)))
    chunk = merged(parts, chunks)
    return rows_of(chunk, np.flatnonzero(~blank)) if blank.any() else chunk


def _blanks(chunk: Chunk) -> Array:
    values = next(iter(chunk.columns.values()))
    if chunk.titles is not _TITLES or not pa.types.is_dictionary(values.type):  # It is from a frame or a .npy file.
        return np.zeros(len(values), bool)
    return np.asarray(as_numpy(pc.binary_length(values.dictionary)) == 0).take(as_numpy(values.indices))


class _Lines:
    """A text file with one value a line."""

    def __init__(self, source: Source, role: Role, options: Options) -> None:
        self.source, self.role, self._options = source, role, options
        self._format = formats.format_of(source, options)
        self._is_quoted = self._format in formats.DELIMITED and options.quotes
        marks = options.delimiter or (",;\t" if self._format in formats.DELIMITED else "\t")
        self._marks = set(marks) - {options.split}
        self._is_free_text = role == PRED and options.has_closed_labels
        self._checks_tabs = "\t" in self._marks and not self._is_free_text
        if self._format in formats.TABLES:
            raise source.error(f"this is a table, not .npy or text with one value a line. {_join_advice()}")
        self.text = Text(source, options.encoding)
        head = Block(source, b"".join(self.text.head(_SAMPLE_LINES)), 1)
        # A spreadsheet may end each line with the delimiters of empty columns.
        first_line = head.data.partition(b"\n")[0].decode().strip()
        self._padding = "".join(mark for mark in self._marks if first_line.lstrip(mark).endswith(mark))
        sample: list[str] = self._values(head.data).to_pylist() or [""]
        self.first, self.later = sample[0], sample[1:]
        self._check_start(head)

    @property
    def has_usual_name(self) -> bool:
        return columns.is_usual_name(self.first, self.role)

    def is_only_a_name(self, value: str) -> bool:
        return columns.is_usual_name(value, self.role) and value.lower() not in _ALSO_CLASSES

    @property
    def has_word_above_numbers(self) -> bool:
        values = list(filter(_is_present, self.later))
        is_word = _is_present(self.first) and not _is_number(self.first)
        return is_word and len(values) > 1 and all(map(_is_number, values))

    @property
    def has_sure_header(self) -> bool:
        return self.is_only_a_name(self.first) or (self.has_usual_name and self.has_word_above_numbers)

    def chunks(self) -> Iterator[Chunk]:
        for block in self.text.blocks():
            if self._checks_tabs and b"\t" in block.data:
                self._refuse_columns(block, self._lines_with("\t", block.data))
            yield Chunk({self.role: self._values(block.data)}, _TITLES, block.place)

    def search(self, wanted: set[str]) -> tuple[set[str], int | None]:
        """Which of these values occur below line 1, and the number of lines, which a pipe does not tell."""
        is_pipe = self.source.size is None
        if is_pipe:
            blocks = iter([Block(self.source, b"".join(self.text.head(_PIPE_LINES)), 1)])
        else:
            blocks = Text(copy(self.source), self._options.encoding).blocks()
        found, length, split = set(), 0, self._options.split
        for block in blocks:
            values = self._values(block.data.partition(b"\n")[2] if block.first_line == 1 else block.data).dictionary
            values = pc.utf8_trim_whitespace(pc.split_pattern(values, split).flatten()) if split else values
            found |= wanted.intersection(values.to_pylist())
            if rows := block.data.rstrip():
                length = block.first_line + rows.count(b"\n")
        return found, None if is_pipe else length

    def _values(self, data: bytes) -> pa.Array:
        coded = split_lines(data).dictionary_encode()
        values = self._trimmed(coded.dictionary)
        if self._is_quoted and b'"' in data:
            inside = pc.replace_substring(pc.utf8_slice_codeunits(values, 1, -1), '""', '"')
            values = pc.if_else(pc.match_substring_regex(values, '^".*"$'), inside, values)
        return pa.DictionaryArray.from_arrays(coded.indices, values)

    def _trimmed(self, lines: pa.Array) -> pa.Array:
        return pc.utf8_rtrim(pc.utf8_trim_whitespace(lines), self._padding)

    def _check_start(self, head: Block) -> None:
        """A delimiter on line 1 divides columns. So does a comma on most lines, unless it is in prose or a number."""
        options = self._options
        if self.first.startswith('{"'):
            raise self.source.error(f"this is JSON, with several columns on a line. {_join_advice()}", 1)
        if self._marks:
            self._refuse_columns(head, self._lines_with("|".join(map(re.escape, self._marks)), head.data)[:1])
        if self._is_quoted and (found := self._lines_with('^"([^"]|"")*$', head.data)).any():
            warning = (
                "%s: this opens a quote, but each line is counted as one value. Remove line breaks from the cells."
            )
            log.warning(warning, self.source.line(1 + int(found.argmax())))
        if self.role == SCORE or self._is_free_text or options.split or options.multi_hot or options.spans:
            return
        if "," in self._marks and 2 * (found := self._lines_with(r"\D,\S|,[^\d\s]", head.data)).sum() >= len(found):
            self._refuse_columns(head, found)
        if self.role == TRUE:
            self._warn_of_columns()

    def _lines_with(self, pattern: str, data: bytes) -> Array:
        """Which lines match, less those that are one quoted cell."""
        lines = self._trimmed(split_lines(data))
        bare = pc.replace_substring_regex(lines, '^"([^"]|"")*"$', "") if self._is_quoted else lines
        return as_mask(pc.match_substring_regex(bare, pattern))

    def _refuse_columns(self, block: Block, found: Array) -> None:
        if found.any():
            row = int(found.argmax())
            cause = f"{quote(split_lines(block.data)[row].as_py().strip())} is several columns, not one value."
            fix = f"For CoNLL text without comments, give {flag('format', 'conll')}; {flag('true')} and {flag('pred')}"
            raise self.source.error(f"{cause} {_join_advice()} {fix} choose its columns.", block.first_line + row)

    def _warn_of_columns(self) -> None:
        """Warn if the lines are a token and its tag, or if most are a new id and a label that recurs."""
        lines = list(filter(None, self.later))
        rows = [found.groups() for found in map(_ID_AND_LABEL.fullmatch, lines) if found]
        ids, labels = {row[0] for row in rows}, {row[1] for row in rows}
        warning = "%s: the lines look like %s, but each whole line is counted as one label. %s"
        if self._format == "conll" and any(" " in line for line in lines):
            advice = f"To score the tags, give {flag('format', 'conll')}; for entities, {flag('spans', True)}."
            log.warning(warning, self.source.name, "a token and a tag", advice)
        elif len(rows) == len(ids) > max(len(labels), len(lines) / 2):
            log.warning(warning, self.source.name, "an id and a label", _join_advice())


def _join_advice() -> str:
    return f"To join two tables by a column, give {flag('id')}."


def _is_present(value: str) -> bool:
    return bool(value) and value.lower() not in MISSING_WORDS


def _is_number(value: str) -> bool:
    return as_integer(spelling(value)) is not None or is_fraction(value)


def _find_headers(texts: list[_Lines], array_lengths: list[int]) -> list[_Lines]:
    """The files whose line 1 is a header: a usual name or a word above numbers, which occurs nowhere else."""
    firsts = {text.first for text in texts}
    if len(firsts) == len(texts) > 1 and all(text.has_sure_header for text in texts):
        return texts  # As with y_true and y_pred, which is no reason to read the files twice.
    suspects = [text for text in texts if text.has_usual_name or text.has_word_above_numbers]
    if not suspects:
        _warn_of_unnamed_column(texts)
        return []
    found, lengths = zip(*(text.search(firsts) for text in texts), strict=True)
    recurring = set().union(*found)
    headed = [text for text in suspects if text.first not in recurring]
    if None in lengths:
        return headed if headed == texts else [text for text in headed if text.has_usual_name]
    if max(*lengths, *array_lengths) > (shortest := min(*lengths, *array_lengths)):
        longer = [text for text, length in zip(texts, lengths, strict=True) if length > shortest]
        return [text for text in suspects if text in headed or (text.has_usual_name and text in longer)]

    # The files have one length, so all have a header or none has.
    def may_be_name(text: _Lines) -> bool:
        is_new_word = text.first not in recurring and not _is_number(text.first)
        return is_new_word or text.has_usual_name or text.first == "0"  # pandas writes 0 for no name.

    # A word above predicted numbers proves little: it may be the model's way to abstain.
    is_shown = any(text.has_usual_name or text.role == TRUE for text in headed)
    if is_shown and not array_lengths and all(map(may_be_name, texts)):
        return texts
    for text in headed:
        if text.has_sure_header:
            cause = f"{quote(text.first)} looks like a header, but the other file is as long and has none."
            advice = f"If both have one, give {flag('header', True)}. If it is a value, give {flag('header', False)}."
            raise text.source.error(f"{cause} {advice}", 1)
    if headed:
        _warn_of_unnamed_column(texts)
    return []


def _warn_of_title(texts: list[_Lines]) -> None:
    """A header is looked for only on line 1. One that stands below a title would be counted, with the title."""
    for text in texts:
        for line, value in enumerate(text.later[:_TITLE_LINES], 2):
            if text.is_only_a_name(value) and [text.first, *text.later].count(value) == 1:
                warning = "%s: %s looks like a header, but is counted. If it is one, remove the lines above it."
                log.warning(warning, text.source.line(line), quote(value))
                return


def _warn_of_unnamed_column(texts: list[_Lines]) -> None:
    """pandas writes 0 above a column that has no name. It shows beside a word, or above no other whole number."""
    if all(text.first == "0" or text.has_word_above_numbers for text in texts):
        for text in texts:
            has_integers = len(text.later) < 2 or any(value.lstrip("-").isdecimal() for value in text.later)
            if text.first != "0" or not has_integers:
                fix = f"Settle it with {flag('header', True)} or {flag('header', False)}."
                log.warning("%s: %s is counted, but may be a header. %s", text.source.line(1), quote(text.first), fix)
                return
