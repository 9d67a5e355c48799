"""Multilabel input: indicator matrices, dense or sparse, and collections of labels."""

import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from streamf1._inputs.arrays import any_along, are_tags, read_numbers, widen
from streamf1._inputs.batch import Batch
from streamf1._inputs.frames import column_names, library_of
from streamf1._inputs.labels import checked, checked_where, read_labels, rows_labelled
from streamf1._inputs.one_hot import are_indicator_rows
from streamf1._inputs.ragged import as_list, read_ragged
from streamf1._inputs.warning_log import WarningLog
from streamf1._limits import MAX_CLASSES
from streamf1._state.column import Column
from streamf1._types import Array, ArrayLike, Label


class Entries(NamedTuple):
    """The cells of a matrix that are not zero, in the order of rows and then columns."""

    rows: Array
    columns: Array
    values: Array

    def take(self, chosen: Array | slice) -> "Entries":
        return Entries(self.rows[chosen], self.columns[chosen], self.values[chosen])


class IndicatorMatrix(NamedTuple):
    """An indicator matrix whose values are not yet checked."""

    shape: tuple[int, int]
    cells: Array | Entries
    hidden: Array | None = None

    def entries(self, batch: Batch, start: int, stop: int) -> Entries:
        """Those of the kept rows from `start` to `stop`."""
        if isinstance(self.cells, Entries):
            entries = self.cells.take(slice(*np.searchsorted(self.cells.rows, [start, stop])))
        else:
            rows, columns = np.nonzero(self.cells[start:stop])
            entries = Entries(rows + start, columns, self.cells[start:stop][rows, columns])
        return entries.take(batch.kept(slice(start, stop))[entries.rows - start])

    def rows_of_only(self, value: int) -> Array:
        """Which rows hold nothing but this value, which is not zero."""
        if isinstance(self.cells, Entries):
            found = np.bincount(self.cells.rows[self.cells.values == value], minlength=self.shape[0])
            return np.asarray(found == self.shape[1])
        only = np.asarray((self.cells[:, :1] == value).any(1))
        only[only] = (self.cells[only] == value).all(1)
        return only


def matrix_shape(name: str, shape: tuple[int, ...], labels: int | None) -> tuple[int, int]:
    """Rows and labels. An empty list will do for no rows."""
    if shape == (0,):
        return 0, labels or 0
    if len(shape) != 2 or not (shape[1] or not shape[0]):
        raise ValueError(
            f"{name} has shape {shape}, but it must be (rows, labels). For one label a row use "
            "ConfusionAccumulator, and for collections of labels use update_sets."
        )
    if labels is not None and shape[1] != labels:
        raise ValueError(f"{name} has {shape[1]} columns, but num_labels or labels declares {labels}.")
    if shape[1] > MAX_CLASSES:
        raise ValueError(f"{name} has {shape[1]:,} columns, but the limit is {MAX_CLASSES:,}.")
    return shape[0], shape[1]


def read_matrix(name: str, values: ArrayLike, labels: int | None) -> IndicatorMatrix:
    sparse = sys.modules.get("scipy.sparse")
    if sparse and sparse.issparse(values):
        shape = matrix_shape(name, values.shape, labels)
        csr = values.tocsr()
        if not csr.has_canonical_format:
            csr = csr.copy()
            csr.sum_duplicates()
        rows = np.repeat(np.arange(shape[0], dtype=np.int64), np.diff(csr.indptr))
        data = read_numbers(name, csr.data[: len(rows)]).array
        return IndicatorMatrix(shape, Entries(rows, csr.indices[: len(rows)].astype(np.int64), data).take(data != 0))
    array, hidden = read_numbers(name, values)
    shape = matrix_shape(name, array.shape, labels)
    array = widen(array).reshape(shape)
    array = np.ascontiguousarray(array, np.float64 if array.itemsize > 8 or array.dtype == np.uint64 else None)
    return IndicatorMatrix(shape, array, any_along(hidden, -1))


def check_ones(name: str, entries: Entries) -> None:
    if len(wrong := np.flatnonzero(entries.values != 1)):
        row, column, value = (array[wrong[0]].item() for array in entries)
        if name == "y_score":
            raise ValueError(f"y_score[{row}, {column}] is NaN. Correct it, or drop the row with mask=.")
        advice = "For scores, use update_scores." if name == "y_pred" else "To skip a cell, set ignore_index."
        raise ValueError(f"{name}[{row}, {column}] is {value}, but an indicator matrix holds only 0 and 1. {advice}")


class Sets(NamedTuple):
    """Collections of labels, laid end to end and not yet checked."""

    name: str
    lengths: Array
    labels: Any
    ordered: bool = True  # False if they were given as sets.

    def checked(self, batch: Batch, padding: Label | None) -> tuple[Array, Column]:
        """The row of each label in the kept rows, and the label."""
        owners = np.repeat(np.arange(len(self.lengths), dtype=np.int64), self.lengths)
        read = read_labels(self.name, self.labels)._replace(owners=owners)
        if read.shape != owners.shape:
            raise ValueError(f"{self.name} is nested too deeply. Pass one flat collection of labels a row.")
        kept = batch.kept()[owners]
        if padding is not None:
            kept &= ~rows_labelled(read.column, padding)
        column = checked(read.column) or checked_where(self.name, read, kept)
        wanted = slice(None) if kept.all() else kept
        return owners[wanted], column.take(wanted).stored()


def warn_of_order(warnings: WarningLog, kept: Array, sides: Sequence[tuple[Array, Column]], repeats: bool) -> None:
    """Warn if collections hold their meaning in their order, which a set loses.

    `sides` are the owners and labels of `y_true` and `y_pred`. `repeats` says that a true row lists a label twice.
    """
    lengths = [np.bincount(owners, minlength=len(kept))[kept] for owners, _ in sides]
    are_paired, true = np.array_equal(lengths[0], lengths[1]), sides[0][1]
    pairs = zip(lengths, sides, strict=True)
    if any(labels.names is None and are_indicator_rows(sizes, labels.codes) for sizes, (_, labels) in pairs):
        advice = "Pass indicator rows to update, not to update_sets."
        warnings.warn("sets", f"These look like indicator rows, but each is read as a set of 0 and 1. {advice}")
    has_tags = true.names is not None and are_tags(true.names.tolist()) and max(map(len, true.names)) > 2
    if are_paired and (repeats or has_tags):
        warnings.warn(
            "sets",
            "These look like sequences of tags, but each row is read as a set, without its order or repeats. "
            "For entity F1, use SpanAccumulator; for F1 on single tokens, flatten them for ConfusionAccumulator.",
        )


def read_sets(name: str, values: ArrayLike) -> Sets:
    if column_names(values) is not None:
        raise TypeError(f"{name} is a table. Pass one column of collections, or use update for indicators.")
    given = values if library_of(values) == "pyarrow" else as_list(name, values)
    rows = read_ragged(name, given, ordered=False)
    why = ", but a row is a collection of labels. Write one label as [label], and none as []."
    rows.check_rows(np.ones(len(rows.lengths), bool), why)
    are_sets = bool(rows.rows and isinstance(rows.rows[0], set | frozenset))
    return Sets(name, rows.lengths, rows.items, not are_sets)
