"""What the cells of one column hold: labels, lists, numbers or vectors.

Labels stay as codes, so Python sees each distinct label of a chunk once, and never each cell.
"""

import math
import re
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamf1._files.chunk import LIST_TYPES, Chunk, as_numpy, list_lengths, nan_as_null
from streamf1._files.labels import MISSING_WORDS, as_text, strip
from streamf1._files.options import flag
from streamf1._files.roles import (
    COUNT,
    WEIGHT,
    Role,
)
from streamf1._text import quote
from streamf1._types import INT64_MAX, Array

# 1,234 is left out: its comma may mark thousands.
_DECIMAL_COMMA = re.compile(r"[+-]?(?![1-9]\d{0,2},\d{3}$)\d+,\d+([eE][+-]?\d+)?")
_PRINTED_LIST = r"^\[([^\[\]]*)\]$|^\{([^{}]*)\}$"
_QUOTED_ITEM = r"""\s*(?:'([^']*)'|"([^"]*)")\s*,?"""
_ITEM_END = "\x1f"


class Coded(NamedTuple):
    """A label, or a list of labels, in each row."""

    values: list[object]
    codes: Array  # Into `values`.
    lengths: Array | None = None  # For lists, how many codes each row has; -1 if it has no list.

    def any_in_row(self, flags: Array) -> Array:
        """From a flag for each code to a flag for each row."""
        if self.lengths is None:
            return flags
        found = np.zeros(len(self.lengths), bool)
        found[_rows_of(np.flatnonzero(flags), self.lengths)] = True
        return found


class Numeric(NamedTuple):
    """A number, or a row of numbers, in each row. NaN is a missing one."""

    values: Array
    names: tuple[str, ...] = ()  # Of the columns, if they have names.

    def missing(self) -> Array:
        if self.values.dtype.kind != "f":
            return np.zeros(len(self.values), bool)
        gaps = np.isnan(self.values)
        return np.asarray(gaps if gaps.ndim == 1 else gaps.any(axis=1))


def holds_lists(chunk: Chunk, role: Role) -> bool:
    return isinstance(chunk.columns[role].type, LIST_TYPES)


def labels(chunk: Chunk, role: Role) -> Coded:
    return _coded(chunk.columns[role], chunk, role)


def lists(chunk: Chunk, role: Role, separator: str | None) -> Coded:
    """Lists of labels. Text is split at the separator, or without one at white space."""
    array = chunk.columns[role]
    if holds_lists(chunk, role):
        return _coded(array.flatten(), chunk, role)._replace(lengths=list_lengths(array))
    cells = array if pa.types.is_dictionary(array.type) else None
    items = _split(_text(array if cells is None else cells.dictionary, chunk, role), separator)
    flat = _coded(items.flatten(), chunk, role)
    lengths = np.maximum(list_lengths(items), 0)
    # An empty cell has no labels, and a separator at either end of a cell adds none.
    is_label = np.array([bool(strip(as_text(value))) for value in flat.values], bool)[flat.codes]
    lengths -= np.bincount(_rows_of(np.flatnonzero(~is_label), lengths), minlength=len(lengths))
    if cells is None:
        return Coded(flat.values, flat.codes[is_label], lengths)
    rows = as_arrow_lists(lengths, flat.codes[is_label]).take(cells.indices)
    return Coded(flat.values, as_numpy(rows.flatten()), np.maximum(list_lengths(rows), 0))


def as_arrow_lists(lengths: Array, items: Array | pa.Array) -> pa.Array:
    return pa.LargeListArray.from_arrays(np.concatenate([[0], np.cumsum(lengths)]), items)


def numbers(chunk: Chunk, role: Role) -> Array:
    """Numbers in the column's own precision, with NaN for a missing one."""
    return _numbers(chunk.columns[role], chunk, role)


def vectors(chunk: Chunk, role: Role, separator: str | None) -> Array:
    """A matrix, from lists of numbers or from text such as [0, 1, 0]. A row without its vector is NaN."""
    array = chunk.columns[role]
    if not holds_lists(chunk, role):
        text = pc.replace_substring(_text(array, chunk, role), separator or ",", " ")
        text = pc.ascii_trim(text, "[]{}() \t\r\n")
        array = pc.ascii_split_whitespace(pc.if_else(pc.equal(text, ""), None, text))
    lengths = list_lengths(array)
    present = lengths >= 0
    width = int(lengths[present.argmax()]) if present.any() else 1
    if (odd := present & ((lengths != width) | (lengths == 0))).any():
        row = int(odd.argmax())
        raise chunk.error(row, role, wrong_width(int(lengths[row]), width))
    found = _numbers(array.flatten(), chunk, role, lengths).reshape(-1, width)
    if present.all():
        return found
    matrix = np.full((len(lengths), width), np.nan, found.dtype if found.dtype.kind == "f" else np.float64)
    matrix[present] = found
    return matrix


def wrong_width(found: int, expected: int) -> str:
    cause = f"has {found:,} values, where {expected:,} are expected" if found else "is an empty list"
    return f"{cause}. Every vector must have one value for each label."


def weights(chunk: Chunk) -> Array:
    found = numbers(chunk, WEIGHT)
    if (bad := (found < 0) | np.isinf(found)).any():
        row = int(bad.argmax())
        raise chunk.error(row, WEIGHT, f"is {found[row]}. A weight must be finite and not negative.")
    return found if found.dtype.kind == "f" else found.astype(np.float64)


def counts(chunk: Chunk) -> Array:
    """How many samples each row stands for, exactly, or -1 where it does not say."""
    try:
        found = as_numpy(cast(chunk.columns[COUNT], pa.int64()))
    except (pa.ArrowException, TypeError):  # There are nulls, spaces or numbers such as 3.0.
        found = numbers(chunk, COUNT)
    missing = np.isnan(found)
    largest = 2**53 if found.dtype.kind == "f" else INT64_MAX
    if (bad := ~missing & ((found < 0) | (found > largest) | (np.nan_to_num(found) % 1 != 0))).any():
        row = int(bad.argmax())
        cause = f"is {found[row]}, but a count is a whole number, and not negative."
        raise chunk.error(row, COUNT, f"{cause} For other amounts, give {flag('weight')}.")
    return np.where(missing, -1, found).astype(np.int64)


def cast(array: pa.Array, kind: pa.DataType) -> pa.Array:
    """Arrow's cast, tried on a few rows first: one that fails in every row is very slow."""
    array.slice(0, 8).cast(kind)
    return array.cast(kind)


def plain_integers(text: pa.Array) -> pa.Array | None:
    """The integers that the text spells, if each is spelled in the one plain way."""
    try:
        integers = cast(text, pa.int64())
    except pa.ArrowInvalid:
        return None
    doubtful = text.filter(pc.less(text, "1"))  # These start with a zero or a sign.
    return integers if doubtful.cast(pa.int64()).cast(text.type).equals(doubtful) else None


def _rows_of(items: Array | int, lengths: Array) -> Array:
    """The rows that hold these items of flattened lists."""
    return np.asarray(np.searchsorted(np.cumsum(np.maximum(lengths, 0)), items, side="right"))


def _text(array: pa.Array, chunk: Chunk, role: Role) -> pa.Array:
    try:
        return nan_as_null(array).cast(pa.large_string())
    except pa.ArrowException as error:
        raise chunk.error(0, role, f"has the type {quote(str(array.type))}. Give text or lists.") from error


def _split(text: pa.Array, separator: str | None) -> pa.Array:
    """The items of each cell. A cell such as ['a', 'b'] is a list as Python or JSON prints it."""
    text = pc.utf8_trim_whitespace(text)
    may_be_printed = separator in (None, " ", ",")
    if not (may_be_printed and pc.any(pc.or_(pc.starts_with(text, "["), pc.starts_with(text, "{"))).as_py()):
        return pc.utf8_split_whitespace(text) if separator is None else pc.split_pattern(text, separator)
    text = pc.replace_substring_regex(text, _PRINTED_LIST, r"\1\2")
    quoted = pc.replace_substring_regex(text, _QUOTED_ITEM, rf"\1\2{_ITEM_END}")
    bare = pc.replace_substring_regex(text, "," if separator == "," else r"[\s,]+", _ITEM_END)
    return pc.split_pattern(pc.if_else(pc.match_substring_regex(text, r"""^\s*['"]"""), quoted, bare), _ITEM_END)


def _coded(array: pa.Array, chunk: Chunk, role: Role) -> Coded:
    if len(array):
        chunk.refuse_nested(role, array.type)
    if array.null_count == len(array):
        return Coded([None], np.zeros(len(array), np.int32))
    try:
        if pa.types.is_dictionary(array.type) and len(array.dictionary) > len(array):
            array = array.dictionary_decode()  # Or each slice would pay for the whole dictionary.
        if not pa.types.is_dictionary(array.type):
            array = (array.cast(pa.float32()) if pa.types.is_float16(array.type) else array).dictionary_encode()
        values, codes = array.dictionary.to_pylist(), array.indices
    except (pa.ArrowException, ValueError, OverflowError) as error:
        cause = f"cannot be read ({quote(str(error))}). Write it as strings or as numbers."
        raise chunk.error(0, role, cause) from error
    if codes.null_count:
        return Coded([*values, None], as_numpy(codes.fill_null(len(values))))
    return Coded(values, as_numpy(codes))


def _numbers(array: pa.Array, chunk: Chunk, role: Role, lengths: Array | None = None) -> Array:
    """`lengths` is given if the array is a column's flattened lists."""
    if pa.types.is_boolean(array.type):
        array = array.cast(pa.int8())
    if pa.types.is_integer(array.type) and not array.null_count:
        return as_numpy(array)
    if pa.types.is_decimal(array.type):  # Arrow's own cast takes 0.100000 to just under a threshold of 0.1.
        array = array.cast(pa.string())
    if (digits := _single_digits(array)) is not None:
        return digits
    is_coded = pa.types.is_dictionary(array.type)
    if not is_coded or pa.types.is_floating(array.type.value_type):
        array = array.dictionary_decode() if is_coded else array
        with suppress(pa.ArrowException):
            floats = array if pa.types.is_floating(array.type) else cast(array, pa.float64())
            return np.asarray(floats) if floats.null_count else as_numpy(floats)
    values, codes, _ = _coded(array, chunk, role)
    found = [_number(strip(as_text(value))) for value in values]
    if None in found and (bad := np.array([number is None for number in found])[codes]).any():
        at = int(bad.argmax())
        row = at if lengths is None else int(_rows_of(at, lengths))
        cause = f"{'is' if lengths is None else 'holds'} {quote(strip(as_text(values[codes[at]])))}"
        raise chunk.error(row, role, f"{cause}, which is not a number. Write it like 1234.5, or leave it empty.")
    table = np.array(found, np.float64)
    is_small = all(number in (0, 1) for number in found)
    return np.asarray((table.astype(np.int8) if is_small else table).take(codes))


def _single_digits(array: pa.Array) -> Array | None:
    """The numbers, if each cell is one digit. Reading a column of 0 and 1 as floats takes longer than parsing it."""
    if array.type != pa.string() or array.null_count or not len(array):
        return None
    _, offsets, data = array.buffers()
    starts = np.frombuffer(offsets, np.int32)[array.offset : array.offset + len(array) + 1]
    if starts[-1] - starts[0] != len(array) or not np.diff(starts).all():
        return None
    digits = np.frombuffer(data, np.uint8)[starts[0] : starts[-1]] - np.uint8(ord("0"))
    return digits if digits.max() < 10 else None


def _number(text: str) -> float | None:
    if not text or text.lower() in MISSING_WORDS:
        return math.nan
    if text.lower() in ("true", "false"):
        return float(text.lower() == "true")
    try:
        return float(text.replace(",", ".") if _DECIMAL_COMMA.fullmatch(text) else text)
    except ValueError:
        return None
