"""How indicator matrices, scores and collections of labels are counted."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from streamf1 import _multilabel
from streamf1._core.kind import ANY_SCORE, BINARY, Axis, Bounds, Kind, Update, counts_rows, index_axis
from streamf1._inputs import device
from streamf1._inputs.arrays import any_along
from streamf1._inputs.batch import Batch, Extras, with_names
from streamf1._inputs.floats import read_scores, read_thresholds
from streamf1._inputs.frames import check_column_order, column_names
from streamf1._inputs.predictions import reach
from streamf1._inputs.settings import declaration, why_undeclared
from streamf1._limits import MAX_CLASSES
from streamf1._lock import lazy
from streamf1._multilabel.matrices import (
    Entries,
    IndicatorMatrix,
    check_ones,
    matrix_shape,
    read_matrix,
    read_sets,
    warn_of_order,
)
from streamf1._multilabel.totals import UNKNOWN_ROW, Multilabel
from streamf1._scores.table import BINARY_SCORES, Score, scores_of
from streamf1._state.column import Column, distinct, union
from streamf1._state.outcomes import DROPPED, FN, FP, OUTCOMES, TP, by_label, repeated
from streamf1._state.tables import Table, add_up
from streamf1._state.tally import Sum, Tally
from streamf1._state.vocabulary import Vocabulary
from streamf1._text import quote
from streamf1._types import Array, ArrayLike, Label

CHUNK_CELLS = 2**22
DENSE_CELLS = 32  # Collections become matrices if those have at most so many cells for each label given.
_SCORES = scores_of(Multilabel)
_SCORES["accuracy"] = _SCORES["accuracy"]._replace(title="accuracy (whole rows)")


@dataclass(frozen=True, eq=False)
class MultilabelKind(Kind):
    """Two tables: (label, outcome), and the (TP, FP, FN, DROPPED) of single rows."""

    declared: Vocabulary | None
    ignore: Label | None

    def settings(self) -> dict[str, Any]:
        return {**declaration("num_labels", self.declared), "ignore_index": self.ignore}

    def axes(self) -> Sequence[Sequence[Axis]]:
        count = index_axis(MAX_CLASSES + 1, first=UNKNOWN_ROW)
        return (Axis(self.declared), index_axis(len(OUTCOMES))), [count] * len(OUTCOMES)

    def renamed(self, labels: Mapping[Any, Label]) -> Self:
        if not self.declared and any(new == self.ignore != old for old, new in labels.items() if new is not None):
            raise ValueError(f"labels names a label {quote(self.ignore)}, which is ignore_index. Choose another name.")
        return self

    @lazy
    def by_indicators(self) -> Update:
        return Update(self._count_indicators, lambda *_: [Bounds(0, 1, self.ignore), BINARY])

    @lazy
    def by_scores(self) -> Update:
        return Update(self._count_scores, lambda *_: [Bounds(0, 1, self.ignore), ANY_SCORE])

    @lazy
    def by_sets(self) -> Update:
        return Update(self._count_sets)

    def _count_indicators(self, extras: Extras, y_true: ArrayLike, y_pred: ArrayLike) -> Tally:
        self._check_columns(extras, y_true, "y_pred", y_pred)
        return self._count_matrices(extras, y_true, y_pred, "y_pred", None)

    def _count_scores(self, extras: Extras, y_true: ArrayLike, y_score: ArrayLike, threshold: ArrayLike) -> Tally:
        self._check_columns(extras, y_true, "y_score", y_score)
        host = None if device.on_device(y_score) else read_scores(y_score)
        _, width = matrix_shape("y_score", tuple((y_score if host is None else host.array).shape), self._width)
        pred = reach(host or y_score, read_thresholds(threshold, width)) if width else []
        hidden = None if host is None else any_along(host.hidden, -1)
        return self._count_matrices(extras, y_true, pred, "y_score", hidden)

    def _count_matrices(
        self, extras: Extras, y_true: ArrayLike, y_pred: ArrayLike, name: str, hidden: Array | None
    ) -> Tally:
        extras, (y_true, y_pred) = extras.to_host(y_true, y_pred)
        true, pred = read_matrix("y_true", y_true, self._width), read_matrix(name, y_pred, self._width)
        if true.shape != pred.shape and (true.shape[0] or pred.shape[0]):
            raise ValueError(f"{name} has shape {pred.shape}, but y_true has shape {true.shape}. They must be equal.")
        ignore = self.ignore if isinstance(self.ignore, int) else None
        blank = None if ignore is None else true.rows_of_only(ignore)
        batch = Batch(true.shape[:1], extras, hidden=[true.hidden, pred.hidden, hidden, blank])
        labels = self.declared or Vocabulary(range(true.shape[1]))
        tables = _count_dense(batch, true, pred, labels, ignore)
        tables = tables or _count_entries(batch, true, pred, labels, ignore, name)
        return self.batch_tally(batch, tables, None if self.declared else len(labels))

    def _count_sets(self, extras: Extras, y_true: ArrayLike, y_pred: ArrayLike) -> Tally:
        both = read_sets("y_true", y_true), read_sets("y_pred", y_pred)
        sizes = [len(sets.lengths) for sets in both]
        if sizes[0] != sizes[1]:
            raise ValueError(f"y_pred has {sizes[1]} rows, but y_true has {sizes[0]}. Pass one collection a row.")
        batch = Batch((sizes[0],), extras)
        is_label = self.declared and self.ignore is not None and self.ignore in self.declared
        found = {sets.name: sets.checked(batch, None if is_label else self.ignore) for sets in both}
        used = [column for _, column in found.values() if len(column.codes)]
        if len({column.kind for column in used}) > 1:
            raise TypeError(f"y_true holds {used[0].kind}, but y_pred holds {used[1].kind}. They cannot be mixed.")
        labels = self.declared or Vocabulary(union(used))
        keys = []
        for name, (rows, column) in found.items():
            positions = labels.find(column)
            if len(wrong := np.flatnonzero(positions < 0)):
                label = quote(column.take(wrong[:1]).values().item())
                raise ValueError(f"{name}[{rows[wrong[0]]}] holds {label}{why_undeclared('num_labels', labels)}")
            keys.append(rows * len(labels) + positions)
        tables, true_cells = _count_positions(batch, labels, *keys)
        if extras.warnings and all(sets.ordered for sets in both):
            warn_of_order(extras.warnings, batch.kept(), list(found.values()), true_cells < len(keys[0]))
        return self.batch_tally(batch, tables)

    def _check_columns(self, extras: Extras, y_true: ArrayLike, name: str, other: ArrayLike) -> None:
        if extras.warnings:
            check_column_order("y_true", y_true, self.declared)
            check_column_order(name, other, self.declared)
            check_column_order(name, other, column_names(y_true))
            extras.warnings.check_columns(self.declared, y_true=y_true, **{name: other})

    @property
    def _width(self) -> int | None:
        return len(self.declared) if self.declared else None

    def totals(self, tally: Tally) -> Multilabel:
        seen, outcomes = by_label(tally.tables[0])
        known = self.declared
        if known is None and tally.width:
            known = Vocabulary(range(tally.width))
            known = known if known.holds(seen.column) else Vocabulary(union([known.column, seen.column]))
        return Multilabel(seen, outcomes, tally.rows, known, tally.tables[1].cells())

    def scores(self) -> Mapping[str, Score]:
        return _SCORES

    def computed(self) -> Sequence[str]:
        f1 = "f1_micro", "f1_macro", "f1_weighted", "f1_samples"
        return *f1, *BINARY_SCORES, "precision_macro", "recall_macro", "accuracy", "mcc"

    def is_valid(self, tally: Tally) -> bool:
        by_row, width = tally.tables[1].cells(), tally.width
        has_wrong_width = width is not None and (self.declared or not 0 < width <= MAX_CLASSES)
        if has_wrong_width or not counts_rows(by_row, tally.rows):
            return False
        totals = self.totals(tally)
        row_counts = np.array([column.codes for column in by_row.columns], np.float64)
        fits = (totals.outcomes.sum(0, np.float64) <= totals.total * (1 + 1e-9)).all()
        if not totals.knows_rows:
            return bool(fits)
        agree = np.allclose(row_counts @ by_row.counts, totals.outcomes.sum(1, np.float64), 1e-9, 0)
        return bool(fits and agree and row_counts.sum(0).max() <= len(totals.vocabulary))


def _count_dense(
    batch: Batch, true: IndicatorMatrix, pred: IndicatorMatrix, labels: Vocabulary, ignore: int | None
) -> list[Table] | None:
    if not batch.size or isinstance(true.cells, Entries) or isinstance(pred.cells, Entries):
        return None
    codes, names = [key.codes for key in batch.keys], [key.names for key in batch.keys]
    counted = _multilabel.kernels.count_dense(
        true.cells, pred.cells, batch.kept(), batch.weights, ignore, codes, batch.key_spans
    )
    if counted is None:  # The general way serves any keys, and finds a wrong cell and names it.
        return None
    label_names = None if labels.span == range(len(labels)) else labels.values
    return [with_names(counted[0], [*names, label_names]), with_names(counted[1], names)]


def _count_positions(batch: Batch, labels: Vocabulary, true: Array, pred: Array) -> tuple[list[Table], int]:
    """Both tables, and the number of distinct true cells, from flat positions in any order and with repeats."""
    shape = batch.size, len(labels)
    if 0 < batch.size * len(labels) <= DENSE_CELLS * (len(true) + len(pred)):
        cells = np.zeros((2, batch.size * len(labels)), np.uint8)
        cells[0, true] = cells[1, pred] = 1
        true_matrix, pred_matrix = (IndicatorMatrix(shape, side.reshape(shape)) for side in cells)
        if tables := _count_dense(batch, true_matrix, pred_matrix, labels, None):
            return tables, int(np.count_nonzero(cells[0]))
    true, pred = distinct(true), distinct(pred)
    return _tables(batch, slice(0, batch.size), labels, true, pred, true[:0]), len(true)


def _count_entries(
    batch: Batch, true: IndicatorMatrix, pred: IndicatorMatrix, labels: Vocabulary, ignore: int | None, name: str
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
