"""Buffers, which take a stream's batches without making a table for each.

Making a table costs far more than counting 256 rows. So a batch with the same signature as an earlier one is
only checked against its `Bounds` and put in a buffer, in one kernel call. Whatever a buffer refuses is counted
by the kind, which raises if the batch is bad.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from itertools import accumulate
from operator import is_
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from streamf1 import _kernels
from streamf1._core.kind import ANY_INTEGER, BINARY, Bounds, Update
from streamf1._inputs.arrays import KERNEL_INTEGERS, plain_array, plain_arrays
from streamf1._inputs.batch import Extras, Keys
from streamf1._inputs.labels import checked
from streamf1._lock import ATOMIC_LOCK
from streamf1._state.column import Column
from streamf1._state.tally import Schema, Tally
from streamf1._types import Array, ArrayLike

MAX_ITEMS = 2**21  # A larger batch is never buffered, so it is not converted either.
MAX_BYTES = 2**20  # The rows stay in the processor's cache until they are counted.
MAX_ROWS = 2**16
MAX_GROWTH = 7  # Beside a large total, a buffer may be so many times larger. It is still counted on one thread.
MIN_BATCHES = 4  # A batch too large for so many to fit gains nothing from waiting.

_WEIGHT = Bounds(0, 2**53, whole=False)
_FLOATS = (np.dtype(np.float32), np.dtype(np.float64))


class Argument(NamedTuple):
    """The type and the valid values of one array of a batch."""

    dtype: np.dtype[Any]
    row_shape: tuple[int, ...]
    bounds: Bounds


class Signature(NamedTuple):
    """What the batches in one buffer have in common."""

    update: Update
    options: tuple[Any, ...]
    option_types: tuple[type, ...]  # float32(0.7) can equal 0.7, yet is another threshold.
    absent: tuple[bool, bool]  # Whether weights and mask are left out.
    keys: tuple[Any, ...]
    arguments: tuple[Argument, ...]  # The update's own arrays, then any weights, mask and keys.
    flattened_axes: int  # How many axes the arrays have before they are flattened; 0 if they are not.


def signature_of(
    update: Update, own: Sequence[ArrayLike], weights: ArrayLike, mask: ArrayLike, options: tuple[Any, ...], keys: Keys
) -> tuple[Signature, list[Array]] | None:
    """A batch's signature and all its arrays, as numpy's; or None if no buffer can take such batches."""
    if update.bounds is None or not all(option is None or np.isscalar(option) for option in options):
        return None
    arrays = plain_arrays(_all_arrays(tuple(own), weights, mask, keys), MAX_ITEMS)
    if arrays is None or not arrays[0].size or (bounds := update.bounds(*arrays[: len(own)], *options)) is None:
        return None
    for at, valid in enumerate(bounds if update.of_matrix else ()):
        if valid.whole and arrays[at].dtype in _FLOATS and not _storage(Argument(arrays[at].dtype, (), valid)):
            arrays[at] = _as_integers(arrays[at])
    flattened_axes = arrays[0].ndim if update.itemwise and arrays[0].ndim > 1 and _one_shape(arrays) else 0
    row_shapes = [() if flattened_axes else array.shape[1:] for array in arrays]
    absent = weights is None, mask is None
    bounds = [*bounds, *[_WEIGHT] * (not absent[0]), *[BINARY] * (not absent[1]), *[ANY_INTEGER] * len(keys)]
    arguments = tuple(map(Argument, [array.dtype for array in arrays], row_shapes, bounds))
    key_columns, option_types = tuple([key for key, _ in keys]), tuple(map(type, options))
    return Signature(update, options, option_types, absent, key_columns, arguments, flattened_axes), arrays


class Buffer(ABC):
    """Holds checked rows of one signature until the store counts them."""

    counted = 0  # How many of its rows the store has counted. It changes only under SWAP_LOCK.

    def __init__(self, signature: Signature, kernel: Callable[..., bool], block: Array, plan: Array) -> None:
        self.signature, self._block, self._plan = signature, block, plan
        self._add: Callable[[tuple[Any, ...]], bool] = partial(kernel, block, plan)
        # `append` runs for every batch, so what it needs of the signature is worked out once.
        self._update, self._has_extras = signature.update, bool(signature.keys) or not all(signature.absent)
        self._dtypes = [argument.dtype for argument in signature.arguments]
        self._own = len(self._dtypes) - signature.absent.count(False) - len(signature.keys)
        has_wide_rows = signature.flattened_axes or math.prod(signature.arguments[0].row_shape) > 1
        self._needs_warning = signature.update.needs_warning if has_wide_rows else None

    def append(
        self,
        update: Update,
        arrays: tuple[ArrayLike, ...],
        weights: ArrayLike,
        mask: ArrayLike,
        options: tuple[Any, ...],
        keys: Keys,
    ) -> bool:
        """Take a batch wholly and return True, or else change nothing. The arguments are those of `Store.update`."""
        if update is not self._update:
            return False
        if options and not (all(map(is_, options, self.signature.options)) or self._has_options(options)):
            return False
        if self._has_extras or weights is not None or mask is not None:
            if (weights is None, mask is None) != self.signature.absent:
                return False
            arrays = _all_arrays(arrays, weights, mask, keys)
        if self._needs_warning:
            return self._convert_and_add(arrays)
        if type(arrays[0]) is ndarray and self._add(arrays):
            return True
        return self._add(tuple(map(plain_array, arrays))) or self._convert_and_add(arrays)

    def recast(self, update: Update, arrays: tuple[ArrayLike, ...], mask: ArrayLike) -> tuple[Any, ArrayLike] | None:
        """The same pairs of labels and their mask, in this buffer's types; or None if that changes nothing.

        Otherwise a stream that mixes types, or masks only some batches, would start a buffer at every batch.
        """
        if update is not self._update or not update.of_matrix:
            return None
        signature, most_rows = self.signature, self._plan.item(_kernels.copying.MOST_ROWS)
        if (given := plain_arrays(arrays, MAX_ITEMS)) is None or given[0].size > most_rows:
            return None
        pair = list(map(_in_type_of, signature.arguments, given))
        if mask is None and not signature.absent[1]:
            return tuple(pair), np.ones(pair[0].shape, self._dtypes[-1 - len(signature.keys)])
        return None if all(map(is_, pair, given)) else (tuple(pair), mask)

    @property
    def filled(self) -> int:
        """How many rows it holds."""
        return int(self._plan.item(_kernels.copying.FILLED))

    def has_room(self, rows: int) -> bool:
        return bool(self.filled + rows <= self._plan.item(_kernels.copying.ROOM))

    @property
    def is_open(self) -> bool:
        return bool(self._plan.item(_kernels.copying.ROOM) >= 0)

    def close(self) -> None:
        """Refuse all further batches."""
        with ATOMIC_LOCK:
            self._plan[0, _kernels.copying.ROOM] = -1

    @abstractmethod
    def count(self, start: int, stop: int) -> Tally:
        """The tally of these rows."""

    @abstractmethod
    def successor(self) -> "Buffer | None":
        """What takes the next batches once the rows so far are counted: this buffer, an empty one, or none."""

    def _has_options(self, options: tuple[Any, ...]) -> bool:
        return tuple(map(type, options)) == self.signature.option_types and options == self.signature.options

    def _convert_and_add(self, given: Sequence[ArrayLike]) -> bool:
        """Make the arrays as the kernel needs them, flat and contiguous, unless they call for a warning."""
        if (arrays := plain_arrays(given, MAX_ITEMS)) is None:
            return False
        if (axes := self.signature.flattened_axes) and (arrays[0].ndim != axes or not _one_shape(arrays)):
            return False
        if self._needs_warning:
            own = arrays[: self._own]
            if not (self._has_dtypes(arrays) and (axes or _one_shape(own))) or self._needs_warning(*own):
                return False
        if self._add(ready := tuple(map(ndarray.ravel, arrays) if axes else arrays)):
            return True
        if not self._has_dtypes(ready):
            return False
        return self._add(tuple(map(ndarray.view, map(np.ascontiguousarray, ready), self._dtypes)))

    def _has_dtypes(self, arrays: Sequence[Array]) -> bool:
        return [array.dtype for array in arrays] == self._dtypes


class RowBuffer(Buffer):
    """Copies of rows, for any kind to count as one batch. Rows are only added, so they can be read as others arrive."""

    def __init__(
        self, signature: Signature, schema: Schema, storage: Sequence["_Storage"], room: int, most_rows: int
    ) -> None:
        copying = _kernels.copying
        starts = [0, *accumulate(-(-room * kept.row_bytes // 64) * 64 for kept in storage)]
        block, lines = np.empty(starts[-1], np.uint8), [copying.first_line(room, most_rows)]
        self.schema, self._room = schema, room
        self._columns: list[Array] = []
        for start, (dtype, row_shape, _), kept in zip(starts, signature.arguments, storage, strict=False):
            self._columns.append(ndarray((room, *row_shape), kept.dtype, block, start))
            lines.append(copying.array_line(dtype, row_shape, start, kept.dtype, kept.bounds))
        super().__init__(signature, copying.append(), block, np.array(lines, np.int64))

    @classmethod
    def after(
        cls, old: Buffer | None, signature: Signature, schema: Schema, first: Array, total_cells: int
    ) -> "RowBuffer | None":
        """A buffer for more batches like the one whose `first` array this is; None if none would help.

        It starts small, and is twice the size of a full one that it follows.
        """
        storage = list(filter(None, map(_storage, signature.arguments)))
        if len(storage) < len(signature.arguments):
            return None
        rows = first.size if signature.flattened_axes else len(first)
        usual = min(MAX_ROWS, MAX_BYTES // sum(kept.row_bytes for kept in storage))
        if MIN_BATCHES * rows > usual:
            return None
        wanted = 4 * MIN_BATCHES * rows
        if isinstance(old, RowBuffer) and old.signature == signature:
            if old.has_room(rows):
                return None
            wanted = max(wanted, 2 * old._room)
        # Adding to a large total costs more, so more rows wait for it: about one for each of its cells.
        most = min(max(usual, total_cells), MAX_GROWTH * usual)
        return cls(signature, schema, storage, min(wanted, most), usual // MIN_BATCHES)

    def count(self, start: int, stop: int) -> Tally:
        signature, columns = self.signature, [column[start:stop] for column in self._columns]
        keys = tuple((key, columns.pop()) for key in signature.keys[::-1])[::-1] if signature.keys else ()
        mask = None if signature.absent[1] else columns.pop().view(bool)
        weights = None if signature.absent[0] else columns.pop()
        return signature.update.tally(Extras(weights, mask, keys), *columns, *signature.options)

    def successor(self) -> Buffer:
        return self


class _Storage(NamedTuple):
    """How a `RowBuffer` keeps one argument, and its bounds (low, high, also) as values of the argument's type."""

    dtype: np.dtype[Any]
    row_bytes: int
    bounds: tuple[int, int, int]


@lru_cache(256)
def _storage(argument: Argument) -> _Storage | None:
    """It is None if the kernel cannot check such an array. Small whole numbers are kept as int8."""
    dtype, row_shape, (low, high, ignored, whole) = argument
    if len(row_shape) > 1 or 0 in row_shape or not (dtype in KERNEL_INTEGERS or dtype in _FLOATS):
        return None
    least, most = -(2**53), 2**53
    if dtype.kind != "f":
        least, most = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    low, high = max(low, least), min(high, most)
    ignored = ignored if isinstance(ignored, int) and least <= ignored <= most else low
    narrow = whole and min(low, ignored) >= -128 and max(high, ignored) <= 127
    if low > high or (whole and dtype.kind == "f" and not narrow):
        return None
    kept_as = np.dtype(np.int8) if narrow else dtype
    return _Storage(kept_as, math.prod(row_shape) * kept_as.itemsize, (low, high, ignored))


def _all_arrays(arrays: tuple[ArrayLike, ...], weights: ArrayLike, mask: ArrayLike, keys: Keys) -> tuple[Any, ...]:
    if weights is not None:
        arrays += (weights,)
    if mask is not None:
        arrays += (mask,)
    for _, values in keys:
        arrays += (values,)
    return arrays


def _in_type_of(argument: Argument, array: Array) -> Array:
    """Labels in an argument's integer type if it holds all of theirs. Any other array stays as it is."""
    if array.dtype == argument.dtype or argument.dtype not in KERNEL_INTEGERS or not argument.bounds.whole:
        return array
    labels = _as_integers(array)
    return labels.astype(argument.dtype, copy=False) if np.can_cast(labels.dtype, argument.dtype) else array


def _as_integers(labels: Array) -> Array:
    """Float labels as integers if they are all whole, or else as they are."""
    column = checked(Column(labels.ravel())) if labels.dtype in _FLOATS else None
    return labels if column is None else column.codes.reshape(labels.shape)


def _one_shape(arrays: list[Array]) -> bool:
    return len({array.shape for array in arrays}) == 1
