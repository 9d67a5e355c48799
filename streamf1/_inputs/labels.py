"""Reading labels: first as codes, whatever they are, then checked once for each distinct value."""

import numbers
from collections import defaultdict
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from streamf1 import _kernels
from streamf1._inputs.arrays import (
    KERNEL_INTEGERS,
    Shape,
    advice_for_rows,
    integer_list,
    place,
    plain_array,
    read_array,
    widen,
)
from streamf1._inputs.device import is_tensor
from streamf1._inputs.frames import library_of, read_column
from streamf1._state.column import Column, objects
from streamf1._text import quote
from streamf1._types import INT64_MAX, INT64_MIN, Array, ArrayLike, Label
from streamf1._warnings import warn

MANY_STRINGS = 2**13
SHORT_STRING = 64
MANY_FLOATS = 2**16
NOT_A_COUNT = ", but a count is a whole number from 0 that fits in int64. For weights, use sample_weight."


class Labels(NamedTuple):
    """Flat labels that are not yet checked: the codes may be floats, and the names anything."""

    column: Column
    shape: Shape
    hidden: Array | None = None
    owners: Array | None = None  # The row that each came from, where a row is a collection of labels.

    def place(self, name: str, index: int) -> str:
        return place(name, self.shape, index) if self.owners is None else f"a label in {name}[{self.owners[index]}]"


def read_labels(name: str, values: ArrayLike) -> Labels:
    if (plain := plain_array(values)) is not None:
        if plain.dtype in KERNEL_INTEGERS and plain.flags.aligned:
            return Labels(Column(plain.ravel()), plain.shape)
    else:
        if isinstance(values, list | tuple):
            return _read_list(name, values)
        if (library := library_of(values)) and (column := read_column(library, values)):
            return Labels(column, getattr(values, "shape", column.codes.shape))
    array, hidden = read_array(name, values)
    flat = array.ravel()
    is_long_text = flat.dtype.kind in "US" and len(flat) >= MANY_STRINGS and flat.itemsize > 0
    if flat.dtype in KERNEL_INTEGERS:
        column = Column(flat)
    elif is_long_text and _kernels.are_worth_loading(len(flat)):
        coded = _kernels.strings.encode(flat.view(np.uint8), len(flat), flat.itemsize)
        column = Column(coded[0], objects(flat[coded[1]].tolist())) if coded else _encode(name, flat.tolist())
    elif flat.dtype.kind in "OUST":
        column = _encode(name, flat.tolist())
    elif (flat := widen(flat)).dtype.kind in "uf":
        column = Column(flat)
    else:
        raise TypeError(f"{name} holds {flat.dtype} values, but labels are integers or strings.")
    return Labels(column, array.shape, hidden)


def _read_list(name: str, values: list[Any] | tuple[Any, ...]) -> Labels:
    if values and isinstance(values[0], str):
        return Labels(_encode(name, values), (len(values),))
    if (integers := integer_list(values)) is not None:
        return Labels(Column(integers), integers.shape)
    array, hidden = read_array(name, values)
    # Anything but integers is read again: numpy turns [1, "a"] into text, and [2**60 + 1, 1.0] into floats.
    exact = array.dtype.kind in "biu" or (values and is_tensor(values[0]))
    return read_labels(name, array if exact else np.array(values, object))._replace(hidden=hidden)


def _encode(name: str, values: list[Any] | tuple[Any, ...]) -> Column:
    if _are_many_short_strings(values) and (coded := _kernels.strings.encode_text(values)):
        return Column(coded[0], objects([values[row] for row in coded[1].tolist()]))
    codes: dict[Any, int] = defaultdict(count().__next__)
    try:
        try:  # A byte for each code is far quicker to collect, and is enough for 256 labels.
            found = np.frombuffer(bytearray(map(codes.__getitem__, values)), np.uint8).astype(np.int32)
        except ValueError:
            found = np.fromiter(map(codes.__getitem__, values), np.int32, len(values))
        return Column(found, objects(list(codes)))
    except TypeError:
        row = next((row for row, value in enumerate(values) if type(value).__hash__ is None), 0)
        raise TypeError(
            f"{name}[{row}] is {quote(values[row])}, but a label is one integer or string. {advice_for_rows(values)}"
        ) from None


def _are_many_short_strings(values: list[Any] | tuple[Any, ...]) -> bool:
    """Whether it is quicker to join them and hash the bytes in a kernel than to look each up in a dict."""
    if len(values) < MANY_STRINGS or not _kernels.are_loaded():
        return False
    return all(type(value) is str and len(value) <= SHORT_STRING for value in values[:: len(values) // 64])


def as_label(value: Any) -> Label | None:
    """The plain label that a value stands for, or None if it is not one."""
    if isinstance(value, str):
        return str.__str__(value)
    try:
        if isinstance(value, bytes):
            return value.decode()
        if getattr(value, "shape", None) == () and not isinstance(value, np.datetime64 | np.timedelta64):
            value = value.item()
        return int(value) if INT64_MIN <= value <= INT64_MAX and int(value) == value else None
    except (ArithmeticError, TypeError, ValueError, RuntimeError):
        return None


def checked(column: Column) -> Column | None:
    """The column with integer codes and plain names of one kind, or None if it holds anything else."""
    codes, names = column
    if names is None:
        if codes.dtype in KERNEL_INTEGERS:
            return column
        if codes.dtype == np.uint64:
            return Column(codes.view(np.int64)) if codes.max(initial=0) <= np.uint64(INT64_MAX) else None
        if len(codes) >= MANY_FLOATS and (small := _as_bytes(codes)) is not None:
            return Column(small)
        return Column(codes.astype(np.int64)) if _whole(codes).all() else None
    if set(map(type, names)) == {str}:
        return column
    labels = [as_label(name) for name in names]
    kinds = set(map(type, labels))
    if kinds == {str}:
        return Column(codes, objects(labels))
    return Column(codes, np.array(labels, np.int64)) if kinds <= {int} else None


def _as_bytes(floats: Array) -> Array | None:
    """The floats as uint8, or None if any is not a whole number from 0 to 255. Masks often come as floats."""
    small = np.empty(len(floats), np.uint8)
    with np.errstate(invalid="ignore"):
        for start in range(0, len(floats), MANY_FLOATS):  # A piece is compared while it is still in the cache.
            piece = slice(start, start + MANY_FLOATS)
            small[piece] = floats[piece]
            if not (small[piece] == floats[piece]).all():
                return None
    return small


def _whole(values: Array) -> Array:
    if values.dtype == np.uint64:
        return values <= np.uint64(INT64_MAX)
    return np.asarray((values == np.floor(values)) & (values >= -(2.0**63)) & (values < 2.0**63))


def whole_numbers(column: Column) -> Array:
    """An unchecked column as int64, with -1 for whatever is not a whole number."""
    codes, names = column
    if names is not None:
        return np.array([n if isinstance(n := as_label(name), int) else -1 for name in names], np.int64)[codes]
    if codes.dtype in KERNEL_INTEGERS:
        return codes.astype(np.int64)
    whole = _whole(codes)
    return np.where(whole, np.where(whole, codes, 0).astype(np.int64), -1)


def read_count_matrix(matrix: ArrayLike) -> Array:
    """A square matrix of counts, as int64."""
    column, shape, hidden, _ = read_labels("matrix", matrix)
    if len(shape) != 2 or shape[0] != shape[1] or not shape[0]:
        raise ValueError(
            f"matrix has shape {shape}, but it must be square, with a row and a column for each class, and no totals."
        )
    counts = whole_numbers(column)
    if hidden is not None:
        counts[hidden.ravel()] = 0
    if counts[wrong := int(counts.argmin())] < 0:
        value = column.values()[wrong : wrong + 1].item()
        raise ValueError(f"{place('matrix', shape, wrong)} is {quote(value)}{NOT_A_COUNT}")
    counts = counts.reshape(shape)
    if _has_totals(counts):
        warn(
            "matrix has a row and a column that are the totals of the others, and they are counted as a class. "
            "Leave them out: in pandas.crosstab, drop margins=True."
        )
    return counts


def _has_totals(counts: Array) -> bool:
    """Whether the first or the last row, and a column likewise, is the sum of two or more others."""
    sides = counts.astype(np.float64), counts.T.astype(np.float64)
    found = [any((2 * side[end] == side.sum(0)).all() for end in (0, -1)) for side in sides]
    return len(counts) > 2 and bool(counts.any()) and all(found)


def rows_labelled(column: Column, label: Label) -> Array:
    """Which rows of an unchecked column hold this label."""
    if column.names is None:
        return column.equals(label)
    return np.array([as_label(name) == label for name in column.names], bool)[column.codes]


def checked_where(name: str, labels: Labels, kept: Array) -> Column:
    """The checked column, in which only the kept rows matter. Otherwise the first fault is raised."""
    codes, names = labels.column
    if not kept.any():
        return Column(np.zeros(len(kept), np.int8))
    first = int(kept.argmax())
    if column := checked(Column(np.where(kept, codes, codes[first]), names).pruned()):
        return column

    if names is None:
        row = int((kept & ~_whole(codes)).argmax())
    else:
        kinds = objects([type(as_label(name)) for name in names])
        wrong = np.array([kind is type(None) or kind is not kinds[codes[first]] for kind in kinds])
        row = int((kept & wrong[codes]).argmax())
    value, other = labels.column.take(np.array([row, first])).values().tolist()
    found = f"{labels.place(name, row)} is {quote(value)}"
    if as_label(value) is not None:
        raise TypeError(
            f"{found}, but {labels.place(name, first)} is {quote(other)}. "
            "Strings and numbers cannot be mixed: convert all to one or the other."
        )
    if value is None or type(value).__name__ in ("NAType", "NaTType") or (value != value) is True:
        raise ValueError(f"{found}, a missing value. Fill it in, or drop the row with mask=.")
    if isinstance(value, int | float) and abs(value) >= 2**63:
        raise ValueError(f"{found}, which does not fit in int64. Pass such labels as strings.")
    if isinstance(value, numbers.Real):
        advice = "For probabilities or logits, use update_scores." if "pred" in name else "Round it first."
        raise ValueError(f"{found}, but it must be a whole number or a string. {advice}")
    raise TypeError(f"{found}, but it must be an integer or a string (bytes are read as UTF-8).")
