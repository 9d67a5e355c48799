"""pandas, Polars and Arrow columns. Categories keep their codes, and text is encoded by its own library."""

import importlib
import operator
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from streamf1._state.column import Column, objects
from streamf1._state.vocabulary import Vocabulary
from streamf1._text import quote
from streamf1._types import Array
from streamf1._warnings import warn


def library_of(values: object) -> str:
    """The library whose container this is, or derives from, without importing any."""
    modules = {kind.__module__.partition(".")[0] for kind in type(values).__mro__}
    return next(iter(modules & {"pandas", "polars", "pyarrow"}), "")


def column_names(values: Any) -> list[Any] | None:
    """The names of a table's columns, or None if it is not a table."""
    if not hasattr(type(values), "columns") or not library_of(values):
        return None
    return list(values.column_names if library_of(values) == "pyarrow" else values.columns)


def check_column_order(name: str, values: Any, labels: Vocabulary | list[Any] | None) -> None:
    """Columns pair with labels by position, which cannot be what a table with those names reordered means."""
    if labels is None or (names := column_names(values)) is None:
        return
    wanted = list(labels.labels) if isinstance(labels, Vocabulary) else labels
    if names != wanted and set(names) == set(wanted):
        raise ValueError(
            f"The columns of {name} are {quote(names)}, in another order than {quote(wanted)}. Reorder them."
        )


def matrix_labels(matrix: Any, labels: Any) -> Any:
    """The labels of a matrix of counts: those given, or else those of a pandas table."""
    if library_of(matrix) != "pandas":
        return labels
    if labels is not None:
        check_column_order("matrix", matrix, list(labels))
    rows, columns = list(matrix.index), list(matrix.columns)
    is_numbered, shared = rows == list(range(len(rows))), set(rows) & set(columns)
    if labels is None:
        # A crosstab names its index, and the 0, 1, 2 of that one are labels, not the numbers of rows.
        is_crosstab = matrix.index.name is not None and not any(isinstance(column, str) for column in columns)
        pairs_up = is_numbered and not is_crosstab
    else:
        is_reordered = len(shared) == len(rows) and matrix.index.name is not None
        pairs_up = not shared or (is_numbered and not is_reordered)
    sides = f"matrix has the rows {quote(rows)} but the columns {quote(columns)}"
    if rows != columns and not pairs_up:
        raise ValueError(f"{sides}. Reindex both alike.")
    moved = {row for row, column in zip(rows, columns, strict=True) if row != column} & shared
    if labels is not None and matrix.index.name is not None and moved & set(labels):
        warn(f"{sides}, and they pair by position. If they are the same classes, reindex both alike.")
    return columns if labels is None else labels


def plain_floats(values: Any) -> Any:
    """numpy reads a pandas table of nullable floats as Python's, which would widen a float32."""
    if library_of(values) == "pandas" and values.ndim == 2:
        dtypes = [getattr(dtype, "numpy_dtype", dtype) for dtype in values.dtypes]
        if dtypes != list(values.dtypes) and all(getattr(dtype, "kind", "") == "f" for dtype in dtypes):
            return values.to_numpy(np.result_type(*dtypes), na_value=np.nan)
    return values


def read_column(library: str, values: Any) -> Column | None:
    """The labels of a column or of a table of one, not yet checked; None if numpy reads them as well."""
    if (names := column_names(values)) and len(names) == 1:
        values = values.iloc[:, 0] if library == "pandas" else values[names[0]]
    return {"pandas": _pandas, "polars": _polars, "pyarrow": _arrow}[library](values)


def count_booleans(true: Any, pred: Any) -> Array | None:
    """The 2 x 2 confusion matrix of two Polars or two Arrow columns of booleans without nulls; else None.

    They keep eight to a byte, and their own library counts the bits far sooner than it unpacks them.
    """
    if type(true) is np.ndarray or (library := library_of(true)) != library_of(pred):
        return None
    if library == "polars":
        polars = sys.modules["polars"]
        plain = all(
            isinstance(c, polars.Series) and c.dtype == polars.Boolean and not c.null_count() for c in (true, pred)
        )
        both, total = operator.and_, polars.Series.sum
    elif library == "pyarrow":
        compute = importlib.import_module("pyarrow.compute")
        kinds = sys.modules["pyarrow"].Array, sys.modules["pyarrow"].ChunkedArray
        plain = all(isinstance(c, kinds) and c.type == "bool" and not c.null_count for c in (true, pred))
        both, total = compute.and_, lambda column: compute.sum(column).as_py()
    else:
        return None
    if not plain or len(true) != len(pred) or not 0 < len(true) < 2**32:  # Polars sums in 32 bits.
        return None
    hits, trues, preds = map(total, (both(true, pred), true, pred))
    return np.array([[len(true) - trues - preds + hits, preds - hits], [trues - hits, hits]], np.int64)


def _coded(codes: Array, size: int, names_at: Callable[[Array], list[Any]]) -> Column:
    """A column from codes into a dictionary of `size` names, in which -1 is a missing label."""
    if size > len(codes):  # The cost follows the rows, however large the dictionary is.
        used, codes = np.unique(codes, return_inverse=True)
        return Column(codes, objects([None] * int((used < 0).sum()) + names_at(used[used >= 0])))
    names = names_at(np.arange(size))
    if len(codes) and codes.min() < 0:
        return Column(codes.astype(np.int64) + 1, objects([None, *names]))
    return Column(np.ascontiguousarray(codes, np.int64 if codes.dtype == np.uint64 else None), objects(names))


def _pandas(values: Any) -> Column | None:
    if getattr(values, "ndim", 0) != 1 or isinstance(values.dtype, np.dtype):
        return None
    array = getattr(values, "array", values)
    if array.dtype.name == "category":
        codes, names = array.codes, array.categories
    elif hasattr(array.dtype, "pyarrow_dtype"):
        return _arrow(sys.modules["pyarrow"].chunked_array(array.__arrow_array__()))
    else:
        codes, names = array.factorize()
    return _coded(codes, len(names), lambda used: names.take(used).tolist())


def _polars(values: Any) -> Column | None:
    polars = sys.modules["polars"]
    if not isinstance(values, polars.Series) or values.dtype.is_nested():
        return None
    if values.dtype == polars.String:
        values = values.cast(polars.Enum(values.drop_nulls().unique()))
    elif values.dtype not in (polars.Categorical, polars.Enum):
        # numpy would read integers with a null among them as floats, which lose large labels.
        return (
            Column(np.arange(len(values)), objects(values.to_list()))
            if values.null_count() or str(values.dtype).endswith("128")
            else None
        )
    # Categorical columns share one dictionary, so only the names in use are looked at.
    used = values.drop_nulls().unique()
    codes = used.to_physical().to_numpy()
    positions = np.zeros(int(codes.max(initial=0)) + 2, np.int32)
    positions[codes] = np.arange(1, len(codes) + 1)
    rows = values.to_physical().cast(polars.UInt32).fill_null(len(positions) - 1).to_numpy()
    return _coded(positions.take(rows) - 1, len(used), lambda at: used.gather(at).to_list())


def _arrow(values: Any) -> Column | None:
    arrow = sys.modules["pyarrow"]
    if not isinstance(values, arrow.Array | arrow.ChunkedArray) or arrow.types.is_nested(values.type):
        return None
    if arrow.types.is_primitive(values.type) and not values.null_count:
        return None
    if not len(values):
        return Column(np.zeros(0, np.int64))
    if isinstance(values.type, arrow.BaseExtensionType):
        return Column(np.arange(len(values)), objects(values.to_pylist()))
    if not arrow.types.is_dictionary(values.type):
        values = values.dictionary_encode()
    if isinstance(values, arrow.ChunkedArray):
        if any(chunk.dictionary.null_count for chunk in values.chunks):  # Arrow cannot unify those.
            return _arrow(values.cast(values.type.value_type))
        values = values.chunk(0) if values.num_chunks == 1 else values.unify_dictionaries().combine_chunks()
    codes = values.indices.cast("int64").fill_null(-1) if values.indices.null_count else values.indices
    names = values.dictionary
    if len(names) <= len(codes):
        return _coded(codes.to_numpy(), len(names), lambda _: names.to_pylist())
    return _coded(codes.to_numpy(), len(names), lambda used: [names[i].as_py() for i in used.tolist()])
