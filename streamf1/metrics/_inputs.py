"""Reads the usual arguments as scikit-learn would. Anything else raises, and is then scikit-learn's to read."""

import sys
from typing import Any, NamedTuple

import numpy as np

from streamf1._inputs.frames import library_of, read_column
from streamf1._inputs.labels import checked, read_labels
from streamf1._state.column import Column
from streamf1._types import Array, ArrayLike
from streamf1.metrics._sklearn import UnusualError, expect

EXACT = 2**53  # Below this, whole numbers are the same in integers and in floats.
_TINY = 1e-30  # With far smaller weights, scikit-learn's products of sums underflow.
_STRINGS = {str, np.str_}
_WEIGHTS = frozenset(map(np.dtype, ["i4", "i8", "f4", "f8"]))


class Target(NamedTuple):
    """y_true or y_pred: numbers in an array or a sparse matrix, or else a column of strings."""

    numbers: Any = None
    strings: Column | None = None

    @property
    def is_matrix(self) -> bool:
        return self.numbers is not None and self.numbers.ndim == 2 and self.numbers.shape[1] > 1

    def column(self) -> Column:
        """One label a row, as integers or strings."""
        if self.strings is not None:
            return self.strings
        expect(type(self.numbers) is np.ndarray and self.numbers.shape[1:] in ((), (1,)))
        if (column := checked(read_labels("labels", self.numbers).column)) is None:
            raise UnusualError
        return column

    def indicators(self) -> Any:
        """A dense matrix of booleans, or a CSR matrix that stores only ones."""
        matrix = self.numbers
        if type(matrix) is np.ndarray:
            ones = np.ascontiguousarray(matrix == 1)
            expect(np.count_nonzero(ones) + np.count_nonzero(matrix == 0) == matrix.size)
            return ones
        matrix = matrix.tocsr()
        expect(matrix.has_canonical_format and (matrix.data == 1).all())
        return matrix


def read_target(values: ArrayLike) -> Target:
    if type(values) in (list, tuple, range):
        if values and isinstance(values[0], str):
            return _strings(read_labels("labels", values).column)
    elif type(values) is np.ndarray:
        pass
    elif (sparse := sys.modules.get("scipy.sparse")) and sparse.issparse(values):
        expect(values.format in ("csr", "csc", "coo", "lil") and values.dtype.kind in "biuf")
        return Target(values)
    elif _are_read_as_floats(values):
        values = values.to_numpy(np.float64, na_value=np.nan)
    else:
        expect((library := library_of(values)) and len(values))
        column = read_column(library, values)
        if column is not None and column.names is not None and isinstance(column.names[0], str):
            return _strings(column)
    array = np.asarray(values)
    expect(array.ndim and array.size)
    if array.dtype.kind in "OU" and array.shape[1:] in ((), (1,)):
        return _strings(read_labels("labels", array).column)
    expect(array.dtype.kind in "biuf" and array.dtype != np.float16)
    return Target(array)


def _strings(column: Column) -> Target:
    """numpy drops a string's trailing NULs, so scikit-learn may take two such labels for one."""
    names = [] if column.names is None else column.names.tolist()
    expect(names and set(map(type, names)) <= _STRINGS and "\0" not in "".join(names))
    return Target(strings=column)


def _are_read_as_floats(values: Any) -> bool:
    """Whether these are numbers in pandas' own types, such as Int64 or a category of booleans.

    scikit-learn makes floats of them, which shows in the names of a report's classes.
    """
    if library_of(values) != "pandas":
        return False
    pandas, dtypes = sys.modules["pandas"], set(values.dtypes) if values.ndim == 2 else {values.dtype}
    if all(isinstance(dtype, np.dtype) for dtype in dtypes):
        return False
    expect(values.shape[1:] in ((), (1,)) and not any(isinstance(dtype, pandas.SparseDtype) for dtype in dtypes))
    return all(dtype.kind in "iuf" or pandas.api.types.is_bool_dtype(dtype) for dtype in dtypes)


def read_chosen(labels: ArrayLike) -> Column:
    """The argument `labels`."""
    column = read_target(labels).column()
    expect(np.ndim(labels) == 1 and 0 < len(column.codes) == len(set(column.codes.tolist())))
    return column


def read_weights(sample_weight: ArrayLike) -> Array | None:
    if sample_weight is None:
        return None
    weights = read_target(sample_weight).numbers
    expect(type(weights) is np.ndarray and weights.ndim == 1 and weights.dtype in _WEIGHTS)
    expect(weights.min() >= 0 and _TINY < float(weights.max()) * len(weights) < EXACT)
    return weights  # type: ignore[no-any-return]


def is_flag(value: Any) -> bool:
    return isinstance(value, bool | np.bool_)


def is_one_of(value: Any, *choices: str | None) -> bool:
    return (value is None or isinstance(value, str)) and value in choices
