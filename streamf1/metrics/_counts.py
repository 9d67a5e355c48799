"""The count behind every function: y_true and y_pred, as totals by class or by row.

Weights are added up in the order of the rows, as scikit-learn adds them. In any other order a million weights of 0.1
differ in the eleventh digit, and a report prints every digit of a support.
"""

from typing import Any, NamedTuple

import numpy as np

from streamf1 import MultilabelAccumulator, _kernels
from streamf1._inputs.frames import library_of
from streamf1._lock import lazy
from streamf1._scores.counts import ClassCounts
from streamf1._state.column import Column, share_names
from streamf1._state.vocabulary import Vocabulary
from streamf1._types import Array, ArrayLike
from streamf1.metrics._inputs import EXACT, Target, read_chosen, read_target, read_weights
from streamf1.metrics._sklearn import UnusualError, expect

MANY_ROWS, MANY_CELLS = 2**15, 2**18  # From here on a kernel is much quicker than numpy.


class Matrix(NamedTuple):
    """The cells of a confusion matrix that some row falls in, even one of weight 0."""

    side: int
    true: Array
    pred: Array
    counts: Array


class Pairs:
    """Rows of one true and one predicted class.

    `true` and `pred` are positions among `classes`, which are sorted. `counts` is how many rows each pair stands
    for, or their weight; None means one each.
    """

    def __init__(self, y_true: Target, y_pred: Target, weights: Array | None) -> None:
        self.targets, (true, pred) = (y_true, y_pred), _columns(y_true, y_pred, weights)
        self.rows, self.counts, self.weights = len(true.codes), weights, weights
        if self.weights is None and self.rows >= MANY_ROWS and _kernels.are_worth_loading(self.rows):
            cells = _kernels.counters.count_rows([true.codes, pred.codes], None, None, None, 0, [None, None]).cells()
            true, pred = Column(cells.columns[0].codes, true.names), Column(cells.columns[1].codes, pred.names)
            self.counts = cells.counts
        true, pred = share_names([true, pred])
        codes, (self.true, self.pred) = _renumber(true.codes, pred.codes)
        expect(codes[0] > -EXACT and codes[-1] < EXACT)
        self.classes = Column(codes, true.names)

    def find(self, labels: ArrayLike) -> Array:
        """The position of each of these labels among the classes, or -1."""
        chosen = read_chosen(labels)
        expect(chosen.kind == self.classes.kind)
        return Vocabulary(self.classes).find(chosen)

    def by_class(self, labels: ArrayLike = None) -> ClassCounts:
        size = len(self.classes.codes) + 1  # The last entry, at -1, serves the labels that never occur.
        is_hit = self.true == self.pred
        hits = np.bincount(self.true, is_hit if self.counts is None else is_hit * self.counts, size)
        sums = np.array([hits, np.bincount(self.true, self.counts, size), np.bincount(self.pred, self.counts, size)])
        if self.weights is None and is_hit.any():  # Without a single hit, scikit-learn's counts are floats.
            sums = sums.astype(np.int64)
        chosen = slice(-1) if labels is None else self.find(labels)
        return _outcomes(self.rows if self.weights is None else self.weights.sum(), *sums[:, chosen])

    def by_row(self, labels: ArrayLike = None) -> ClassCounts:
        raise UnusualError

    def matrix(self, labels: ArrayLike = None) -> Matrix:
        """The confusion matrix over these labels, or else over all classes."""
        if labels is None:
            self.expect(len(self.classes.codes) > 1)
            return self._whole_matrix
        found, places = self.find(labels), np.full(len(self.classes.codes) + 1, -1)
        self.expect(len(found) > 1)
        places[found] = np.arange(len(found))
        _, true, pred, counts = self._whole_matrix
        true, pred = places[true], places[pred]
        expect((true >= 0).any())
        kept = (true >= 0) & (pred >= 0)
        return Matrix(len(found), true[kept], pred[kept], counts[kept])

    def totals(self, matrix: Matrix) -> ClassCounts:
        """The totals by class of a matrix that has rows in two classes or more."""
        side, true, pred, counts = matrix
        hits, misses, total = counts * (true == pred), counts * (true != pred), counts.sum()
        tp, fp, fn = np.bincount(true, hits, side), np.bincount(pred, misses, side), np.bincount(true, misses, side)
        self.expect(tp.max() < total)
        if counts.dtype.kind == "f" or int(total) ** 2 > EXACT:
            # Where nearly all weight lies in one class, scikit-learn's rounding shows in its MCC.
            self.expect(max((tp + fp).max(), (tp + fn).max()) < 0.999 * total)
        return ClassCounts.exclusive(tp, fp, fn)

    def expect(self, is_usual: Any) -> None:
        """Hand the call to scikit-learn unless this holds. Many rows go as weighted pairs, which it scores sooner."""
        if not is_usual:
            expect(self.rows > 1000)
            _, true, pred, counts = self._whole_matrix
            classes = np.array(self.classes.values().tolist())
            raise UnusualError((classes[true], classes[pred], counts))

    @lazy
    def _whole_matrix(self) -> Matrix:
        side = len(self.classes.codes)
        keys, (positions,) = _renumber(self.true * side + self.pred)
        counts = np.bincount(positions, self.counts)
        are_floats = self.weights is not None and self.weights.dtype.kind == "f"
        return Matrix(side, keys // side, keys % side, counts if are_floats else counts.astype(np.int64))


class Indicators:
    """Rows of any number of labels: two indicator matrices, dense or sparse."""

    def __init__(self, y_true: Target, y_pred: Target, weights: Array | None) -> None:
        self.targets, (self.rows, width) = (y_true, y_pred), y_true.numbers.shape
        expect(y_pred.is_matrix and y_pred.numbers.shape == (self.rows, width) and self.rows)
        expect(weights is None or len(weights) == self.rows)
        self.weights, self.classes = weights, Column.of(range(width))

    @lazy
    def _matrices(self) -> tuple[Any, Any, Any]:
        """The hits, the truth and the predictions, all dense or all sparse."""
        true, pred = (target.indicators() for target in self.targets)
        if not isinstance(true, np.ndarray) and not isinstance(pred, np.ndarray):
            return true.multiply(pred), true, pred
        true, pred = (side if isinstance(side, np.ndarray) else side.toarray() != 0 for side in (true, pred))
        return true & pred, true, pred

    def find(self, labels: ArrayLike) -> Array:
        """The column of each of these labels."""
        found = Vocabulary(self.classes).find(read_chosen(labels))
        expect(np.asarray(labels).dtype.kind == "i" and found.min() >= 0)
        return found

    def by_class(self, labels: ArrayLike = None) -> ClassCounts:
        chosen = slice(None) if labels is None else self.find(labels)
        true, pred = (target.numbers for target in self.targets)
        is_large = self.weights is None and type(true) is type(pred) is np.ndarray and true.size >= MANY_CELLS
        if is_large and _kernels.are_worth_loading(true.size):
            tn, fp, fn, tp = MultilabelAccumulator().update(true, pred).one_vs_rest().reshape(-1, 4)[chosen].T
            return ClassCounts(tp, fp, fn, tn)
        sums = np.array([_column_sums(matrix, self.weights) for matrix in self._matrices])[:, chosen]
        expect(self.weights is None or sums.any())  # The type of scikit-learn's zeros varies.
        return _outcomes(self.rows if self.weights is None else self.weights.sum(), *sums)

    def by_row(self, labels: ArrayLike = None) -> ClassCounts:
        chosen = None if labels is None else self.find(labels)
        matrices = [matrix if chosen is None else matrix[:, chosen] for matrix in self._matrices]
        weights = 1 if self.weights is None else self.weights
        return _outcomes(matrices[0].shape[1] * weights, *(_row_sums(matrix) * weights for matrix in matrices))

    def right_rows(self) -> Array:
        hits, true, pred = map(_row_sums, self._matrices)
        return np.asarray(true + pred == 2 * hits)


def count(y_true: ArrayLike, y_pred: ArrayLike, sample_weight: ArrayLike) -> Pairs | Indicators:
    weights, true, pred = read_weights(sample_weight), read_target(y_true), read_target(y_pred)
    return Indicators(true, pred, weights) if true.is_matrix else Pairs(true, pred, weights)


def count_pairs(y_true: ArrayLike, y_pred: ArrayLike, sample_weight: ArrayLike) -> Pairs:
    """As `count`, for the functions that take no indicator matrices. They keep weights of pandas' Int64 whole."""
    weights = read_weights(np.asarray(sample_weight) if library_of(sample_weight) == "pandas" else sample_weight)
    return Pairs(read_target(y_true), read_target(y_pred), weights)


def right_rows(y_true: ArrayLike, y_pred: ArrayLike, weights: Array | None) -> Array:
    """Which rows are wholly right. This needs no list of the classes, which can cost more than all the rest."""
    true, pred = read_target(y_true), read_target(y_pred)
    if true.is_matrix:
        return Indicators(true, pred, weights).right_rows()
    first, second = (column.codes for column in share_names(_columns(true, pred, weights)))
    expect(all(int(codes.min()) > -EXACT and int(codes.max()) < EXACT for codes in (first, second)))
    return np.asarray(first == second)


def _columns(y_true: Target, y_pred: Target, weights: Array | None) -> list[Column]:
    true, pred = y_true.column(), y_pred.column()
    expect(true.kind == pred.kind and len(true.codes) == len(pred.codes) > 0)
    expect(weights is None or len(weights) == len(true.codes))
    return [true, pred]


def _renumber(*columns: Array) -> tuple[Array, list[Array]]:
    """The distinct integers of these columns, sorted, and each column as positions among them."""
    low = min(int(column[column.argmin()]) for column in columns)
    span = max(int(column[column.argmax()]) for column in columns) - low + 1
    if span > 4 * len(columns[0]) + 4096:
        distinct, positions = np.unique(np.concatenate(columns), return_inverse=True)
        return distinct, np.split(positions, len(columns))
    offsets = [np.subtract(c, low, dtype=np.int64) if low else c.astype(np.int64, copy=False) for c in columns]
    is_used = np.zeros(span, bool)
    for column in offsets:
        is_used[column] = True
    used = is_used.nonzero()[0]
    return used + low, offsets if len(used) == span else [(is_used.cumsum() - 1)[column] for column in offsets]


def _outcomes(total: Any, hits: Array, true: Array, pred: Array) -> ClassCounts:
    fp, fn = pred - hits, true - hits
    return ClassCounts(hits, fp, fn, total - hits - fp - fn)


def _column_sums(matrix: Any, weights: Array | None) -> Array:
    if not isinstance(matrix, np.ndarray):
        by_cell = None if weights is None else weights.repeat(_row_sums(matrix))
        return np.bincount(matrix.indices, by_cell, matrix.shape[1])
    if weights is None:
        return np.asarray(matrix.sum(0))
    return np.asarray(np.einsum("ij,i->j", matrix, weights.astype(np.float64)))


def _row_sums(matrix: Any) -> Array:
    if isinstance(matrix, np.ndarray):
        return np.asarray(np.einsum("ij->i", matrix, dtype=np.int64))
    return np.asarray(np.diff(matrix.indptr), np.int64)
