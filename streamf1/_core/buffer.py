"""Short batches, set aside to be counted together.

Making a table costs far more than counting 256 rows. So once a kind has accepted a short batch, later ones of
the same form are only checked against its `Bounds` and copied, in one kernel call. Whatever the buffer refuses
goes the ordinary way, which raises if the batch is bad.
"""

import math
from collections.abc import Sequence
from itertools import accumulate
from operator import is_
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from streamf1 import _kernels
from streamf1._core.kind import ANY_INTEGER, BINARY, Bounds, Update
from streamf1._inputs.arrays import KERNEL_INTEGERS, plain_array
from streamf1._inputs.batch import Extras, Keys
from streamf1._lock import ATOMIC_LOCK
from streamf1._state.tally import Tally
from streamf1._types import Array, ArrayLike

MAX_BYTES = 2**20  # It stays in the processor's cache until it is counted.
MAX_ROWS = 2**16
MAX_GROWTH = 7  # Beside a large total, a buffer may be so many times larger. It is still counted on one thread.
MIN_BATCHES = 4  # A batch too large for so many to fit gains nothing from waiting.

_WEIGHT = Bounds(0, 2**53, whole=False)
_FLOATS = (np.dtype(np.float32), np.dtype(np.float64))


class Call(NamedTuple):
    """The arguments of one update."""

    update: Update
    arrays: tuple[ArrayLike, ...]
    weights: ArrayLike
    mask: ArrayLike
    options: tuple[Any, ...]
    keys: Keys


class Argument(NamedTuple):
    """How one argument is given, and how it is kept."""

    dtype: np.dtype[Any]
    row_shape: tuple[int, ...]
    kept_as: np.dtype[Any]
    bounds: tuple[int, int, int]

    @property
    def row_bytes(self) -> int:
        return math.prod(self.row_shape) * self.kept_as.itemsize


class Signature(NamedTuple):
    """What the batches in one buffer have in common."""

    update: Update
    options: tuple[Any, ...]
    absent: tuple[bool, bool]  # Whether weights and mask are left out.
    keys: tuple[Any, ...]
    slots: tuple[Argument, ...]
    flattened_axes: int  # How many axes the arrays have before they are flattened; 0 if they are not.

    def is_same(self, other: "Signature") -> bool:
        return self == other and self.has_options(other.options)

    def has_options(self, options: tuple[Any, ...]) -> bool:
        """Their types must be the same too: float32(0.7) can equal 0.7, yet is another threshold."""
        pairs = zip(self.options, options, strict=True)
        return all(type(ours) is type(given) and ours == given for ours, given in pairs)

    @property
    def max_rows(self) -> int:
        return min(MAX_ROWS, MAX_BYTES // sum(slot.row_bytes for slot in self.slots))


def form_of(call: Call) -> tuple[Signature, int] | None:
    """The form and the rows of a batch that was just counted, if batches like it can be buffered."""
    update, own = call.update, len(call.arrays)
    if update.bounds is None or not all(option is None or np.isscalar(option) for option in call.options):
        return None
    arrays = _plain(_all_arrays(call.arrays, call.weights, call.mask, call.keys))
    if arrays is None or MIN_BATCHES * sum(array.size for array in arrays) > MAX_BYTES:
        return None
    if (bounds := update.bounds(*arrays[:own], *call.options)) is None:
        return None
    flattened_axes = arrays[0].ndim if update.itemwise and arrays[0].ndim > 1 and _one_shape(arrays) else 0
    arrays = [array.ravel() for array in arrays] if flattened_axes else arrays
    absent = call.weights is None, call.mask is None
    bounds = [*bounds, *[_WEIGHT] * (not absent[0]), *[BINARY] * (not absent[1]), *[ANY_INTEGER] * len(call.keys)]
    slots = tuple(filter(None, map(_slot, arrays, bounds)))
    if len(slots) < len(arrays):
        return None
    form = Signature(update, call.options, absent, tuple(key for key, _ in call.keys), slots, flattened_axes)
    return (form, len(arrays[0])) if MIN_BATCHES * len(arrays[0]) <= form.max_rows else None


class Buffer:
    """Room for some rows of one form. Rows are only ever added, so they can be read while others arrive."""

    def __init__(self, form: Signature, room: int) -> None:
        self.form, self.room, copying = form, room, _kernels.copying
        starts = [0, *accumulate(-(-room * slot.row_bytes // 64) * 64 for slot in form.slots)]
        self._block = np.empty(starts[-1], np.uint8)
        self._columns: list[Array] = []
        lines = [copying.first_line(room, form.max_rows // MIN_BATCHES)]
        for start, (dtype, row_shape, kept_as, bounds) in zip(starts, form.slots, strict=False):
            self._columns.append(ndarray((room, *row_shape), kept_as, self._block, start))
            lines.append(copying.array_line(dtype, row_shape, start, kept_as, bounds))
        self._plan, self._copy = np.array(lines, np.int64), copying.append()
        # What `append` needs of the form, one lookup away.
        self._update, self._has_extras = form.update, bool(form.keys) or not all(form.absent)
        has_wide_rows = form.flattened_axes or math.prod(form.slots[0].row_shape) > 1
        self._needs_warning = form.update.needs_warning if has_wide_rows else None

    def append(
        self,
        update: Update,
        arrays: tuple[ArrayLike, ...],
        weights: ArrayLike,
        mask: ArrayLike,
        options: tuple[Any, ...],
        keys: Keys,
    ) -> bool:
        """Take a batch wholly and return True, or else change nothing. The arguments are those of a `Call`."""
        if update is not self._update:
            return False
        if options and not (all(map(is_, options, self.form.options)) or self.form.has_options(options)):
            return False
        if self._needs_warning and (not (own := _numbers(arrays)) or self._needs_warning(*own)):
            return False
        if self._has_extras or weights is not None or mask is not None:
            if (weights is None, mask is None) != self.form.absent:
                return False
            arrays = _all_arrays(arrays, weights, mask, keys)
        return self._copy(self._block, self._plan, arrays) or self._convert_and_append(arrays)

    def _convert_and_append(self, given: Sequence[ArrayLike]) -> bool:
        """Try again with tensors as arrays, and with arrays flat or contiguous, as the kernel needs them."""
        form = self.form
        if (arrays := _plain(given)) is None or arrays[0].size > MAX_BYTES:
            return False
        if form.flattened_axes:
            if arrays[0].ndim != form.flattened_axes or not _one_shape(arrays):
                return False
            arrays = [array.ravel() for array in arrays]
        if self._copy(self._block, self._plan, tuple(arrays)):
            return True
        pairs = list(zip(arrays, form.slots, strict=True))
        if self.has_overflowed or any(a.dtype != slot.dtype or not a.ndim or a.size > MAX_BYTES for a, slot in pairs):
            return False
        return self._copy(self._block, self._plan, tuple(np.ascontiguousarray(a).view(slot.dtype) for a, slot in pairs))

    @property
    def filled(self) -> int:
        """How many rows it holds."""
        return self._plan.item(_kernels.copying.FILLED)

    @property
    def has_overflowed(self) -> bool:
        """Whether it has refused a batch for lack of room."""
        return bool(self._plan.item(_kernels.copying.OVERFLOWED))

    def has_room(self, rows: int) -> bool:
        return bool(self.filled + rows <= self._plan.item(_kernels.copying.ROOM))

    def close(self) -> None:
        """Refuse all further batches."""
        with ATOMIC_LOCK:
            self._plan[0, _kernels.copying.ROOM] = -1

    def count(self, start: int, stop: int) -> Tally:
        """The tally of these rows."""
        form, columns = self.form, [column[start:stop] for column in self._columns]
        if form.update.of_buffered and not self._has_extras:
            return form.update.of_buffered(*columns, *form.options)
        keys = tuple((key, columns.pop()) for key in form.keys[::-1])[::-1] if form.keys else ()
        mask = None if form.absent[1] else columns.pop().view(bool)
        weights = None if form.absent[0] else columns.pop()
        return form.update.tally(Extras(weights, mask, keys), *columns, *form.options)


def _all_arrays(arrays: tuple[ArrayLike, ...], weights: ArrayLike, mask: ArrayLike, keys: Keys) -> tuple[Any, ...]:
    if weights is not None:
        arrays += (weights,)
    if mask is not None:
        arrays += (mask,)
    for _, values in keys:
        arrays += (values,)
    return arrays


def _plain(values: Sequence[ArrayLike]) -> list[Array] | None:
    arrays = []
    for value in values:
        if (array := plain_array(value)) is None:
            return None
        arrays.append(array)
    return arrays


def _numbers(values: Sequence[ArrayLike]) -> list[Array] | None:
    """The values, if they are plain arrays of numbers that have one shape."""
    arrays = _plain(values)
    return arrays if arrays and _one_shape(arrays) and all(a.dtype.kind in "biuf" for a in arrays) else None


def _one_shape(arrays: list[Array]) -> bool:
    return len({array.shape for array in arrays}) == 1


def _slot(array: Array, bounds: Bounds) -> Argument | None:
    """How to keep an array, or None if the kernel cannot check it. Small whole numbers are kept as int8."""
    dtype, (low, high, also, whole) = array.dtype, bounds
    if array.ndim not in (1, 2) or not array.size or not (dtype in KERNEL_INTEGERS or dtype in _FLOATS):
        return None
    least, most = -(2**53), 2**53
    if dtype.kind != "f":
        least, most = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    low, high = max(low, least), min(high, most)
    also = also if isinstance(also, int) and least <= also <= most else low
    narrow = whole and min(low, also) >= -128 and max(high, also) <= 127
    if low > high or (whole and dtype.kind == "f" and not narrow):
        return None
    return Argument(dtype, array.shape[1:], np.dtype(np.int8) if narrow else dtype, (low, high, also))
