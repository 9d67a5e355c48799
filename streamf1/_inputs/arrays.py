"""Reading any container as a numpy array, without a copy where its memory allows."""

import re
import struct
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from streamf1._inputs.device import is_tensor
from streamf1._inputs.frames import plain_floats
from streamf1._text import quote
from streamf1._types import Array, ArrayLike

Shape = tuple[int, ...]

# numpy has no bfloat16, so its bits travel under a name.
BFLOAT16 = np.dtype([("bfloat16", np.int16)])
KERNEL_INTEGERS = frozenset(map(np.dtype, ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8"]))
_TAG = re.compile(r"O|[BIESLU]([-_].+)?")


class Read(NamedTuple):
    """An array in native byte order, and the items of it that a masked array hid."""

    array: Array
    hidden: Array | None = None


def plain_array(values: Any) -> Array | None:
    """A numpy array, or a view of an ordinary CPU tensor; None for all else."""
    if type(values) is ndarray:
        return values
    if type(values).__module__ != "torch":
        return None
    try:
        return (values.detach() if values.requires_grad else values).numpy()  # type: ignore[no-any-return]
    except (AttributeError, RuntimeError, TypeError):
        return None


def integer_list(values: Any) -> Array | None:
    """A flat list of integers as an array, several times quicker than numpy reads it; None for all else."""
    if type(values) is not list or not values or type(values[0]) is not int:
        return None
    try:
        return np.frombuffer(struct.pack(f"{len(values)}q", *values), np.int64)
    except (struct.error, TypeError):
        return None


def plain_arrays(values: Sequence[Any], most_items: int) -> list[Array] | None:
    """Arrays, CPU tensors and lists of integers as arrays; None if any is something else, a scalar or too large."""
    arrays = []
    for value in values:
        if type(value) is list:
            array = integer_list(value) if len(value) <= most_items else None
        else:
            array = plain_array(value)
        if array is None or not array.ndim or array.size > most_items:
            return None
        arrays.append(array)
    return arrays


def read_array(name: str, values: ArrayLike) -> Read:
    hidden = None
    if (plain := plain_array(values)) is not None:
        array = plain
    elif is_tensor(values) and hasattr(values, "get_mask"):  # A MaskedTensor's mask is true where it has a value.
        array, hidden = _from_tensor(values.get_data()), ~_from_tensor(values.get_mask())
    elif is_tensor(values):
        array = _from_tensor(values)
    else:
        try:
            array, hidden = _from_other(values)
        except ValueError as error:
            raise ValueError(f"{name} has rows of different lengths. {advice_for_rows(values)}") from error
        if array.dtype == object and not array.ndim and hasattr(values, "__iter__"):
            raise TypeError(f"{name} is a {type(values).__name__}. Pass a list, an array or a tensor.")
    if array.dtype.kind == "V" and array.dtype.name == "bfloat16":  # From ml_dtypes, as JAX makes it.
        array = array.view(BFLOAT16)
    elif not (array.dtype.isnative and array.flags.aligned):
        array = array.astype(array.dtype.newbyteorder("="))
    return Read(array, hidden)


def advice_for_rows(rows: Any) -> str:
    """What to do with rows that each hold several values, where one value was wanted."""
    first = list(islice(rows, 100)) if isinstance(rows, Iterable) else []
    items = [item for row in first if isinstance(row, list | tuple | ndarray) for item in row]
    if are_tags(items):
        return "For entity F1 on sentences of tags, use SpanAccumulator; for F1 on single tokens, flatten them."
    sets = "for an unordered set of labels a row, use MultilabelAccumulator.update_sets."
    if any(isinstance(row, set | frozenset) for row in first):
        return f"F{sets[1:]}"
    return f"Pad or flatten sequences. For masks of different sizes, use DiceAccumulator; {sets}"


def are_tags(labels: Sequence[Any]) -> bool:
    """Whether these are all tags of entities, such as O, B-PER and I-PER."""
    return len(labels) > 0 and all(isinstance(label, str) and _TAG.fullmatch(label) for label in labels)


def _from_other(values: Any) -> tuple[Array, Array | None]:
    if isinstance(values, list | tuple) and values and is_tensor(values[0]):
        return np.asarray([_from_tensor(item) if is_tensor(item) else item for item in values]), None
    array = np.asarray(plain_floats(values))
    if array.dtype == object and not array.ndim and hasattr(values, "__dlpack__"):
        return _from_dlpack(values), None
    if isinstance(values, list | tuple) and array.ndim > 1 and any(map(np.ma.isMaskedArray, values)):
        values = np.ma.stack(values)
    return array, np.ma.getmaskarray(values) if np.ma.isMaskedArray(values) and np.ma.is_masked(values) else None


def _from_dlpack(values: Any) -> Array:
    try:
        return np.from_dlpack(values)
    except (BufferError, RuntimeError) as error:
        raise TypeError(f"numpy cannot read this {type(values).__name__} ({error}). Copy it to the host.") from error


def _from_tensor(tensor: Any) -> Array:
    try:
        return tensor.numpy()  # type: ignore[no-any-return]
    except (RuntimeError, TypeError):
        import torch

        tensor = tensor.detach().cpu().resolve_neg()
        if tensor.layout != torch.strided:
            raise TypeError("Sparse tensors are not read. Pass a dense one, or a SciPy matrix.") from None
        if tensor.dtype == torch.bfloat16:
            return tensor.view(torch.int16).numpy().view(BFLOAT16)  # type: ignore[no-any-return]
        narrow = tensor.is_floating_point() and tensor.element_size() == 1
        return (tensor.float() if narrow else tensor).numpy(force=True)  # type: ignore[no-any-return]


def widen(array: Array) -> Array:
    """Floats of a width that numba and numpy both compute in."""
    if array.dtype == BFLOAT16:
        return np.asarray(array.view(np.int16).astype(np.int32) << 16).view(np.float32)
    return array.astype(np.float32) if array.dtype == np.float16 else array


def for_kernels(array: Array) -> Array:
    """In a type that numba has: half floats are widened, and long doubles narrowed."""
    return array.astype(np.float64) if array.itemsize > 8 else widen(array)


def read_numbers(name: str, values: ArrayLike, fix: str = "Convert them first.") -> Read:
    """Booleans, integers or floats of any width, in which a missing value is NaN."""
    array, hidden = read = read_array(name, values)
    if array.dtype.kind in "biuf" or array.dtype == BFLOAT16:
        return read
    if array.dtype == object and array.shape[1:] in ((), (1,)) and any(map(_is_vector, array.flat[:100])):
        return read_numbers(name, _vectors(name, array.ravel()), fix)
    if array.dtype == object and not any(isinstance(item, str | bytes) for item in array.flat):
        try:
            items = [np.nan if type(item).__name__ == "NAType" else item for item in array.flat]
            exact = np.array(items).reshape(array.shape)
            return Read(exact if exact.dtype.kind in "biuf" else exact.astype(np.float64), hidden)
        except (TypeError, ValueError, OverflowError):
            pass
    held = "text or other objects" if array.dtype.kind in "OUST" else f"{array.dtype} values"
    raise TypeError(f"{name} must hold numbers, but it holds {held}. {fix}")


def _is_vector(cell: Any) -> bool:
    return isinstance(cell, list | tuple) or getattr(cell, "ndim", 0) > 0


def _vectors(name: str, cells: Array) -> list[Any]:
    """The rows of a column whose cells are vectors, as data frames keep a matrix."""
    for row, cell in enumerate(cells):
        if not _is_vector(cell):
            raise ValueError(
                f"{name}[{row}] is {quote(cell)}, but other rows are vectors. Fill it in, or drop the row."
            )
    return list(cells)


def any_along(hidden: Array | None, axis: int) -> Array | None:
    """A row is hidden if any of its items is."""
    return None if hidden is None else np.asarray(hidden.any(axis))


def same_shape(a: Shape, b: Shape) -> bool:
    """Equal, apart from a trailing axis of one."""
    return a == b or a == (*b, 1) or b == (*a, 1)


def place(name: str, shape: Shape, index: int) -> str:
    """An item as its owner would write it: `y_true[3, 17]`."""
    return f"{name}[{', '.join(map(str, np.unravel_index(index, shape)))}]" if shape else name
