"""MultilabelAccumulator: any number of labels a row."""

from typing import Any, Self

import numpy as np

from streamf1 import _kernels
from streamf1._accumulators.mergeable import Axis, counts_rows, index_axis
from streamf1._accumulators.scored import Scored
from streamf1._accumulators.snapshots import UNKNOWN_ROW, Columns
from streamf1._inputs import device
from streamf1._inputs.arrays import any_along
from streamf1._inputs.batch import Batch
from streamf1._inputs.floats import read_scores, read_thresholds
from streamf1._inputs.frames import check_column_order, column_names
from streamf1._inputs.indicators import Entries, Matrix, check_ones, matrix_shape, read_matrix, read_sets
from streamf1._inputs.predictions import reach
from streamf1._inputs.settings import declaration, declared_labels, one_label, why_undeclared
from streamf1._limits import MAX_CLASSES
from streamf1._state.column import Column, distinct, union
from streamf1._state.outcomes import DROPPED, FN, FP, OUTCOMES, TP, by_label, repeated
from streamf1._state.tables import Cells, Table, add_up
from streamf1._state.tally import Sum, Tally
from streamf1._state.vocabulary import Vocabulary
from streamf1._text import quote
from streamf1._types import Array, ArrayLike, Label

CHUNK_CELLS = 2**22


class MultilabelAccumulator(Scored, kind="MultilabelAccumulator"):
    """Counts rows that have any number of labels. It has the scores of `ConfusionAccumulator`, and "samples".

    Averages run over every label, and `accuracy` is the share of rows that are wholly right.

    Parameters
    ----------
    num_labels : int, optional
        Declares the labels 0 to `num_labels - 1`.
    labels : sequence of int or str, optional
        Declares these labels, in the order of the columns. With neither, labels are discovered.
    ignore_index : int or str, optional
        A true cell with this value is dropped. In `update_sets`, it is padding, unless it is a declared label.

    Examples
    --------
    >>> acc = MultilabelAccumulator().update_sets([{"a", "b"}, {"c"}], [{"a"}, {"c"}])
    >>> acc.f1("micro"), acc.accuracy()
    (0.8, 0.5)
    """

    def __init__(
        self, num_labels: int | None = None, *, labels: ArrayLike = None, ignore_index: Label | None = None
    ) -> None:
        self._declared = declared_labels("num_labels", num_labels, labels)
        self._ignore = None if ignore_index is None else one_label("ignore_index", ignore_index)
        if self._ignore in (0, 1):
            raise ValueError(f"ignore_index is {self._ignore}, which means absent or present. Use -1 or -100.")
        count = Axis(Vocabulary(range(UNKNOWN_ROW, MAX_CLASSES + 1)))
        super().__init__((Axis(self._declared), index_axis(len(OUTCOMES))), [count] * len(OUTCOMES))

    def update(
        self, y_true: ArrayLike, y_pred: ArrayLike, *, sample_weight: ArrayLike = None, mask: ArrayLike = None
    ) -> Self:
        """Count matrices of 0 and 1, of shape (rows, labels), and return this accumulator.

        They may be SciPy sparse, and are then never made dense. `sample_weight` and `mask` have one item a row.
        """
        return self._add(self._count_update(y_true, y_pred, sample_weight=sample_weight, mask=mask))

    def update_sets(self, y_true: ArrayLike, y_pred: ArrayLike, *, sample_weight: ArrayLike = None) -> Self:
        """Count one collection of labels a row, and return this accumulator. A repeated label counts once."""
        return self._add(self._count_update_sets(y_true, y_pred, sample_weight=sample_weight))

    def update_scores(
        self,
        y_true: ArrayLike,
        y_score: ArrayLike,
        *,
        threshold: ArrayLike,
        sample_weight: ArrayLike = None,
        mask: ArrayLike = None,
    ) -> Self:
        """Count a label as predicted where its score is at least `threshold`: one number, or one a label."""
        return self._add(
            self._count_update_scores(y_true, y_score, threshold=threshold, sample_weight=sample_weight, mask=mask)
        )

    def _settings(self) -> dict[str, Any]:
        return {**declaration("num_labels", self._declared), "ignore_index": self._ignore}

    def _classes(self, tally: Tally) -> Columns:
        seen, totals = by_label(tally.tables[0])
        known = self._declared
        if known is None and tally.width:
            known = Vocabulary(range(tally.width))
            known = known if known.holds(seen.column) else Vocabulary(union([known.column, seen.column]))
        return Columns(seen, totals, tally.rows, known, tally.tables[1].cells())

    @property
    def _width(self) -> int | None:
        return len(self._declared) if self._declared else None

    def _count_update(
        self,
        y_true: ArrayLike,
        y_pred: ArrayLike,
        *,
        groups: ArrayLike = None,
        sample_weight: ArrayLike = None,
        mask: ArrayLike = None,
    ) -> Tally:
        self._check_columns(y_true, "y_pred", y_pred)
        return self._count_matrices(y_true, y_pred, groups, sample_weight, mask, "y_pred", None)

    def _check_columns(self, y_true: ArrayLike, name: str, other: ArrayLike) -> None:
        check_column_order("y_true", y_true, self._declared)
        check_column_order(name, other, self._declared)
        check_column_order(name, other, column_names(y_true))

    def _count_matrices(
        self,
        y_true: ArrayLike,
        y_pred: ArrayLike,
        groups: ArrayLike,
        sample_weight: ArrayLike,
        mask: ArrayLike,
        name: str,
        hidden: Array | None,
    ) -> Tally:
        y_true, y_pred, groups, sample_weight, mask = device.to_host(y_true, y_pred, groups, sample_weight, mask)
        true, pred = read_matrix("y_true", y_true, self._width), read_matrix(name, y_pred, self._width)
        if true.shape != pred.shape and (true.shape[0] or pred.shape[0]):
            raise ValueError(f"{name} has shape {pred.shape}, but y_true has shape {true.shape}. They must be equal.")
        ignore = self._ignore if isinstance(self._ignore, int) else None
        blank = None if ignore is None else true.rows_of_only(ignore)
        batch = Batch.of_rows(true.shape[:1], groups, sample_weight, mask, [true.hidden, pred.hidden, hidden, blank])
        labels = self._declared or Vocabulary(range(true.shape[1]))
        tables = _count_dense(batch, true, pred, labels, ignore) or _count_entries(
            batch, true, pred, labels, ignore, name
        )
        return self._batch_tally(batch, tables, width=None if self._declared else len(labels))

    def _count_update_scores(
        self,
        y_true: ArrayLike,
        y_score: ArrayLike,
        *,
        threshold: ArrayLike,
        groups: ArrayLike = None,
        sample_weight: ArrayLike = None,
        mask: ArrayLike = None,
    ) -> Tally:
        self._check_columns(y_true, "y_score", y_score)
        host = None if device.on_device(y_score) else read_scores(y_score)
        _, width = matrix_shape("y_score", tuple((y_score if host is None else host.array).shape), self._width)
        pred = reach(host or y_score, read_thresholds(threshold, width)) if width else []
        hidden = None if host is None else any_along(host.hidden, -1)
        return self._count_matrices(y_true, pred, groups, sample_weight, mask, "y_score", hidden)

    def _count_update_sets(
        self, y_true: ArrayLike, y_pred: ArrayLike, *, groups: ArrayLike = None, sample_weight: ArrayLike = None
    ) -> Tally:
        both = read_sets("y_true", y_true), read_sets("y_pred", y_pred)
        sizes = [len(sets.lengths) for sets in both]
        if sizes[0] != sizes[1]:
            raise ValueError(f"y_pred has {sizes[1]} rows, but y_true has {sizes[0]}. Pass one collection a row.")
        batch = Batch.of_rows((sizes[0],), groups, sample_weight, None, [])
        is_label = self._declared and self._ignore is not None and self._ignore in self._declared
        found = {sets.name: sets.checked(batch, None if is_label else self._ignore) for sets in both}
        used = [column for _, column in found.values() if len(column.codes)]
        if len({column.kind for column in used}) > 1:
            raise TypeError(f"y_true holds {used[0].kind}, but y_pred holds {used[1].kind}. They cannot be mixed.")
        labels = self._declared or Vocabulary(union(used))
        keys = []
        for name, (rows, column) in found.items():
            positions = labels.find(column)
            if len(wrong := np.flatnonzero(positions < 0)):
                label = quote(column.take(wrong[:1]).values().item())
                raise ValueError(f"{name}[{rows[wrong[0]]}] holds {label}{why_undeclared('num_labels', labels)}")
            keys.append(distinct(rows * len(labels) + positions))
        return self._batch_tally(batch, _tables(batch, slice(0, batch.size), labels, keys[0], keys[1], keys[0][:0]))

    def _consistent(self, tally: Tally) -> bool:
        by_row, width = tally.tables[1], tally.width
        if not counts_rows(by_row, tally.rows) or (
            width is not None and (self._declared or not 0 < width <= MAX_CLASSES)
        ):
            return False
        classes = self._classes(tally)
        row_counts = np.array([column.codes for column in by_row.cells().columns], np.float64)
        fits = (classes.totals.sum(0, np.float64) <= classes.total * (1 + 1e-9)).all()
        if not classes.knows_rows:
            return bool(fits)
        agree = np.allclose(row_counts @ by_row.cells().counts, classes.totals.sum(1, np.float64), 1e-9, 0)
        return bool(fits and agree and row_counts.sum(0).max() <= len(classes.vocabulary))


def _count_dense(
    batch: Batch, true: Matrix, pred: Matrix, labels: Vocabulary, ignore: int | None
) -> list[Table] | None:
    if batch.groups or not batch.size or isinstance(true.cells, Entries) or isinstance(pred.cells, Entries):
        return None
    counted = _kernels.indicators.count_dense(true.cells, pred.cells, batch.kept(), batch.amounts(), ignore)
    if counted is None:  # The general way finds the wrong cell, and names it.
        return None
    totals, by_row = counted
    outcomes, positions = np.nonzero(totals)
    return [Cells.of([labels.at(positions), Column(outcomes)], totals[outcomes, positions]), by_row]


def _count_entries(
    batch: Batch, true: Matrix, pred: Matrix, labels: Vocabulary, ignore: int | None, name: str
) -> list[Table]:
    """Count from the cells that are not zero, each known by its flat position."""
    sparse = isinstance(true.cells, Entries) and isinstance(pred.cells, Entries)
    step, tables = 2**16 if sparse else max(1, CHUNK_CELLS // max(len(labels), 1)), (Sum(), Sum())
    for start in range(0, batch.size, step):
        rows = slice(start, min(start + step, batch.size))
        t, p = (matrix.entries(batch, rows.start, rows.stop) for matrix in (true, pred))
        true_keys, pred_keys = (entries.rows * len(labels) + entries.columns for entries in (t, p))
        dropped = Column(t.values).equals(ignore)
        judged = ~_among(pred_keys, true_keys[dropped])
        check_ones("y_true", t.take(~dropped))
        check_ones(name, p.take(judged))
        chunk = _tables(batch, rows, labels, true_keys[~dropped], pred_keys[judged], true_keys[dropped])
        for total, table in zip(tables, chunk, strict=True):
            total.add(table)
    return [total.table() for total in tables]


def _tables(batch: Batch, rows: slice, labels: Vocabulary, true: Array, pred: Array, dropped: Array) -> list[Table]:
    """Both tables of some rows, from the sorted flat positions of their true, predicted and dropped cells."""
    hit = _among(true, pred)
    keys = {TP: true[hit], FP: pred[~_among(pred, true)], FN: true[~hit], DROPPED: dropped}
    kept, outcomes, by_row = np.flatnonzero(batch.kept(rows)), [], []
    for outcome, flat in keys.items():
        owners, positions = np.divmod(flat, max(len(labels), 1))
        outcomes.append(batch.cells(owners, [labels.at(positions), repeated(outcome, flat)]))
        by_row.append(Column(np.bincount(owners - rows.start, minlength=rows.stop - rows.start)[kept]))
    return [add_up(outcomes), add_up([batch.cells(kept + rows.start, by_row)])]


def _among(keys: Array, others: Array) -> Array:
    """Which keys are among the sorted others."""
    return np.asarray(np.append(others, -1)[np.searchsorted(others, keys)] == keys)
