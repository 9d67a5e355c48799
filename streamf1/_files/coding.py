"""From a batch to its distinct rows, so that Python sees each label once and not each cell."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from streamf1._files.batch import Chunk, as_numpy
from streamf1._files.labels import BELOW, MISSING, MISSING_WORDS, REACHED, as_text, strip
from streamf1._files.lists import Lists
from streamf1._files.sources import FileError
from streamf1._text import quote
from streamf1._types import Array

# 1,234 is left out: its comma may mark thousands.
_DECIMAL_COMMA = re.compile(r"[+-]?(?![1-9]\d{0,2},\d{3}$)\d+,\d+([eE][+-]?\d+)?")
_CACHED_ROWS = 2**17  # Their keys stay in the processor's cache.
_LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)


@dataclass(frozen=True)
class Column:
    values: list[object]
    codes: Array  # Into `values`.
    lengths: Array | None = None  # For lists, how many codes each row has; -1 if it has no list.

    def any_in_row(self, flags: Array) -> Array:
        """From a flag for each code to a flag for each row. A row that lacks its list is flagged."""
        if self.lengths is None:
            return flags
        owners = Lists(np.maximum(self.lengths, 0), self.codes).owners()
        return np.asarray((np.bincount(owners[flags], minlength=len(self.lengths)) > 0) | (self.lengths < 0))


@dataclass(frozen=True)
class Rows:
    batch: Chunk
    columns: dict[str, Column]
    weights: Array | None  # NaN where missing.
    repeats: Array
    first_in_batch: Callable[[Array], tuple[int, int]]  # For a mask: its earliest row, here and in the batch.

    def error(self, mask: Array, role: str, cause: str) -> FileError:
        return self.batch.error(self.first_in_batch(mask)[1], role, cause)


def encode(batch: Chunk, threshold: float | None) -> Rows:
    columns = {
        role: _verdicts(batch, threshold) if role == "score" else _labels(batch, role)
        for role in batch.columns
        if role != "weight"
    }
    size = len(batch.columns["true"])
    weights = _weights(batch) if "weight" in batch.columns else None
    _match_lists(batch, columns)
    cells = math.prod(len(column.values) for column in columns.values())
    if weights is None and cells <= size and all(column.lengths is None for column in columns.values()):
        return _distinct(batch, columns)
    repeats = np.ones(size, np.int64) if batch.repeats is None else batch.repeats
    return Rows(batch, columns, weights, repeats, lambda mask: (int(mask.argmax()),) * 2)


def _match_lists(batch: Chunk, columns: dict[str, Column]) -> None:
    """Both sides hold lists, or neither does. A side that is all nulls does not show which."""
    sides = [role for role in columns if role != "group"]
    single = [role for role in sides if columns[role].lengths is None]
    if len(single) == 1:
        if (row := batch.first_value(single[0])) is not None:
            raise batch.error(row, single[0], "holds one value, but the other side holds a list. Give lists in both.")
        columns[single[0]] = Column([], np.zeros(0, np.int32), np.full(len(batch.columns["true"]), -1))


def _distinct(batch: Chunk, columns: dict[str, Column]) -> Rows:
    first, *others = columns.values()

    def keys_of(rows: slice) -> Array:
        keys = first.codes[rows]
        for column in others:
            keys = keys * len(column.values)
            keys += column.codes[rows]
        return keys

    shape = [len(column.values) for column in columns.values()]
    counts = np.zeros(math.prod(shape), np.int64)
    step = max(_CACHED_ROWS, len(counts))
    for rows in (slice(start, start + step) for start in range(0, len(first.codes), step)):
        repeats = None if batch.repeats is None else batch.repeats[rows]  # One block's, so exact as floats.
        counts += np.bincount(keys_of(rows), repeats, len(counts)).astype(np.int64, copy=False)
    cells = np.flatnonzero(counts)
    codes = np.unravel_index(cells, shape)

    def first_in_batch(mask: Array) -> tuple[int, int]:
        keys = keys_of(slice(None))
        row = int(np.isin(keys, cells[mask]).argmax())
        return int(np.searchsorted(cells, keys[row])), row

    distinct = {role: replace(columns[role], codes=part) for role, part in zip(columns, codes, strict=True)}
    return Rows(batch, distinct, None, counts[cells], first_in_batch)


def _labels(batch: Chunk, role: str) -> Column:
    array = batch.columns[role]
    if not isinstance(array.type, _LISTS) or role == "group":
        return _coded(array, batch, role)
    lengths = as_numpy(array.value_lengths().cast(pa.int64()).fill_null(-1))
    return replace(_coded(array.flatten(), batch, role), lengths=lengths)


def _coded(array: pa.Array, batch: Chunk, role: str) -> Column:
    if pa.types.is_nested(array.type) and len(array):
        raise batch.error(0, role, f"has the type {quote(str(array.type))}. Give a column of single values.")
    if array.null_count == len(array):
        return Column([None], np.zeros(len(array), np.int32))
    try:
        if pa.types.is_dictionary(array.type) and len(array.dictionary) > len(array):
            array = array.dictionary_decode()  # Or each slice would pay for the whole dictionary.
        if not pa.types.is_dictionary(array.type):
            array = (array.cast(pa.float32()) if pa.types.is_float16(array.type) else array).dictionary_encode()
        values, codes = array.dictionary.to_pylist(), array.indices
    except (pa.ArrowException, ValueError, OverflowError) as error:
        cause = f"cannot be read ({quote(str(error))}). Write it as strings or as numbers."
        raise batch.error(0, role, cause) from error
    if codes.null_count:
        return Column([*values, None], as_numpy(codes.fill_null(len(values))))
    return Column(values, as_numpy(codes))


def _verdicts(batch: Chunk, threshold: float | None) -> Column:
    scores = _numbers(batch, "score")
    with np.errstate(over="ignore"):
        codes = (scores >= scores.dtype.type(threshold)).astype(np.int32)
    codes[np.isnan(scores)] = 2
    return Column([BELOW, REACHED, MISSING], codes)


def _weights(batch: Chunk) -> Array:
    weights = _numbers(batch, "weight")
    if (bad := (weights < 0) | np.isinf(weights)).any():
        row = int(bad.argmax())
        raise batch.error(row, "weight", f"is {weights[row]}. A weight must be finite and not negative.")
    return weights


def _numbers(batch: Chunk, role: str) -> Array:
    """Floats in the column's own precision, with NaN for a missing one."""
    array = batch.columns[role]
    if pa.types.is_decimal(array.type):  # Arrow's own cast takes 0.100000 to just under a threshold of 0.1.
        array = array.cast(pa.string())
    try:
        floats = array if pa.types.is_floating(array.type) else array.cast(pa.float64())
    except pa.ArrowException:
        column = _coded(array, batch, role)
    else:
        return np.asarray(floats) if floats.null_count else as_numpy(floats)
    numbers = [_number(strip(as_text(value))) for value in column.values]
    if (bad := np.array([number is None for number in numbers])[column.codes]).any():
        row = int(bad.argmax())
        value = quote(strip(as_text(column.values[column.codes[row]])))
        raise batch.error(row, role, f"is {value}, which is not a number. Write it like 1234.5, or leave it empty.")
    return np.array(numbers, np.float64)[column.codes]


def _number(text: str) -> float | None:
    if not text or text.lower() in MISSING_WORDS:
        return math.nan
    if text.lower() in ("true", "false"):
        return float(text.lower() == "true")
    try:
        return float(text.replace(",", ".") if _DECIMAL_COMMA.fullmatch(text) else text)
    except ValueError:
        return None
