"""ConfusionAccumulator: one true and one predicted label a row."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np

from streamf1 import _kernels
from streamf1._accumulators.mergeable import NEAR_OVERFLOW, Axis, counts_rows, index_axis
from streamf1._accumulators.scored import Scored
from streamf1._accumulators.snapshots import Classes
from streamf1._accumulators.uncertainty import Uncertain
from streamf1._inputs.arrays import integer_vector
from streamf1._inputs.batch import Batch, with_groups
from streamf1._inputs.frames import matrix_labels
from streamf1._inputs.labels import read_count_matrix
from streamf1._inputs.predictions import Rule, predict, short_argmax
from streamf1._inputs.settings import declaration, declared_labels, one_label, whole_number, why_undeclared
from streamf1._limits import MAX_MATRIX_SIDE
from streamf1._lock import LOCK
from streamf1._report import Confusion
from streamf1._scores.counts import divide
from streamf1._state.column import Column
from streamf1._state.outcomes import DROPPED, FN, FP, TP, by_label, outcomes_of
from streamf1._state.tables import Cells, Table, exact_sum
from streamf1._state.tally import Tally
from streamf1._state.vocabulary import Vocabulary
from streamf1._text import quote
from streamf1._types import INT64_MAX, Array, ArrayLike, Label

if TYPE_CHECKING:
    from streamf1._kernels.counters import MissList, Square


class ConfusionAccumulator(Scored, Uncertain, kind="ConfusionAccumulator"):
    """Counts true against predicted labels batch by batch, merges across shards, and gives every F1.

    Parameters
    ----------
    num_classes : int, optional
        Declares the labels 0 to `num_classes - 1`; any other then raises.
    labels : sequence of int or str, optional
        Declares these labels, in this order. With neither, labels are discovered and kept sorted.
    ignore_index : int or str, optional
        Rows with this true label are dropped. A kept row that predicts it is a miss.
    matrix : bool
        If false, only per-class totals are kept, and calls that need the matrix's cells raise.

    Examples
    --------
    >>> acc = ConfusionAccumulator()
    >>> acc.update([0, 0, 1], [0, 1, 1]).merge(ConfusionAccumulator().update([2], [2]))
    <ConfusionAccumulator(), n_samples=4>
    >>> acc.f1("micro"), acc.labels
    (0.75, (0, 1, 2))
    """

    # Short batches of integers are counted in place here, and join the pile when it is next read.
    _counter: "Square | MissList | None"

    def __init__(
        self,
        num_classes: int | None = None,
        *,
        labels: ArrayLike = None,
        ignore_index: Label | None = None,
        matrix: bool = True,
    ) -> None:
        if not isinstance(matrix, bool | np.bool_):
            raise TypeError(f"matrix is {quote(matrix)}, but must be True or False. For counts, use from_matrix.")
        self._declared = declared_labels("num_classes", num_classes, labels)
        self._ignore = None if ignore_index is None else one_label("ignore_index", ignore_index)
        self._matrix = bool(matrix)
        label = Axis(self._declared, self._ignore)
        super().__init__((label, label) if matrix else (label, index_axis(DROPPED)))

    @classmethod
    def from_matrix(cls, matrix: ArrayLike, *, labels: ArrayLike = None) -> Self:
        """An accumulator that holds a square matrix of counts, whose rows are true and columns predicted.

        A pandas table, such as `crosstab` makes, brings its own labels.
        """
        counts, labels = read_count_matrix(matrix), matrix_labels(matrix, labels)
        if labels is not None and len(labels) != len(counts):
            raise ValueError(f"labels has {len(labels)} items, but matrix has {len(counts)} rows. Pass one a row.")
        accumulator = cls(len(counts), labels=labels)
        classes = accumulator._declared or Vocabulary(range(len(counts)))
        cells = Cells.of(map(classes.at, np.nonzero(counts)), counts[counts != 0])
        return accumulator._add(accumulator._tally([cells], exact_sum(cells.counts)))

    def update(
        self, y_true: ArrayLike, y_pred: ArrayLike, *, sample_weight: ArrayLike = None, mask: ArrayLike = None
    ) -> Self:
        """Count a batch of labels, and return this accumulator. If it raises, nothing has changed.

        Parameters
        ----------
        y_true, y_pred : array-like of int or str
            Of one shape, any shape; each item is a sample.
        sample_weight : array-like, optional
            Finite and not negative. A row of weight 0 is absent.
        mask : array-like of bool, optional
            True for the rows to keep. The others are not validated.
        """
        if sample_weight is None and mask is None:
            true, pred = integer_vector(y_true), integer_vector(y_pred)
            if true is not None and pred is not None:
                with LOCK:
                    if self._counter is not None and self._counter.add(true, pred):
                        return self
        batch = Batch.of_labels({"y_true": y_true, "y_pred": y_pred}, sample_weight, mask, self._ignore)
        return self._add_batch(batch, self._declared)

    def update_scores(
        self,
        y_true: ArrayLike,
        y_score: ArrayLike,
        *,
        threshold: float | None = None,
        class_axis: int | None = None,
        top_k: int = 1,
        sample_weight: ArrayLike = None,
        mask: ArrayLike = None,
    ) -> Self:
        """Count a batch of logits or probabilities, and return this accumulator. Shapes alone decide how.

        Parameters
        ----------
        y_true : array-like of int or str
        y_score : array-like of float
            With one more axis than `y_true`, the best class is predicted (the first, on ties); column `j`
            is `labels[j]`, or else `j`. With the same shape, it scores the second declared label, or else 1.
        threshold : float, optional
            Required for one score a row: positive means `score >= threshold`. Logits use 0.
        class_axis : int, optional
            Required above two dimensions.
        top_k : int
            The true class counts as predicted if it is among the best `top_k`.
        sample_weight, mask : array-like, optional
            As in `update`.
        """
        plain = threshold is None and class_axis is None and sample_weight is None and mask is None
        true = integer_vector(y_true) if plain and self._counter and type(top_k) is int and top_k == 1 else None
        if true is not None and (found := short_argmax(y_score, len(true))):
            with LOCK:  # NaN is predicted as -1, which the counter refuses.
                if self._counter and self._counter.window == found[1] and self._counter.add(true, found[0]):
                    return self
        rule = Rule(threshold, class_axis, top_k)
        return self._add_batch(
            *predict({"y_true": y_true}, y_score, rule, self._declared, self._ignore, sample_weight, mask)
        )

    def add_counts(self, y_true: ArrayLike, y_pred: ArrayLike, counts: ArrayLike) -> Self:
        """Add rows that are already grouped, as from GROUP BY: each pair stands for `counts` rows."""
        return self._add(self._count_add_counts(y_true, y_pred, counts))

    @property
    def n_samples(self) -> int:
        """The number of rows counted."""
        with LOCK:
            return self._pile.rows + (self._counter.rows() if self._counter else 0)

    def confusion_matrix(self, normalize: Literal["true", "pred", "all"] | None = None) -> Array:
        """A new K by K array in the order of `labels`, whose rows are true and columns predicted.

        `normalize` divides by the rows of each true class ("true"), each predicted class ("pred") or all ("all").
        """
        if normalize not in (None, "true", "pred", "all"):
            raise ValueError(f'normalize is {quote(normalize)}, but it must be "true", "pred", "all" or None.')
        tally = self._read()
        cells, classes = self._cells(tally, "confusion_matrix"), self._classes(tally).vocabulary
        if len(classes) > MAX_MATRIX_SIDE:
            raise ValueError(
                f"A dense matrix of {len(classes):,} classes is past the limit of {MAX_MATRIX_SIDE:,}. "
                "Use confusion_pairs or top_confusions."
            )
        true, pred = map(classes.find, cells.columns)
        matrix = np.zeros((len(classes), len(classes)), cells.counts.dtype)
        matrix[true[pred >= 0], pred[pred >= 0]] = cells.counts[pred >= 0]
        if normalize is None:
            return matrix
        # A row that predicted an undeclared `ignore_index` is in no cell, but is still one of its class.
        support = np.bincount(true, cells.counts, len(classes))[:, None]
        sums = {"true": support, "pred": matrix.sum(0), "all": support.sum(keepdims=True)}
        return divide(matrix, sums[normalize], 0.0)

    def confusion_pairs(self) -> tuple[Array, Array, Array]:
        """The cells that are not zero, as three new arrays: true label, predicted label and count."""
        cells = self._cells(self._read(), "confusion_pairs")
        true, pred = (c.codes.astype(np.int64) if c.names is None else c.values() for c in cells.columns)
        return true, pred, cells.counts.copy()

    def top_confusions(self, n: int = 10) -> list[Confusion]:
        """The `n` largest mistakes as `(true, predicted, count)`, largest first."""
        return _largest_mistakes(self._cells(self._read(), "top_confusions"), whole_number("n", n, 0, INT64_MAX))

    def _settings(self) -> dict[str, Any]:
        return {**declaration("num_classes", self._declared), "ignore_index": self._ignore, "matrix": self._matrix}

    def _classes(self, tally: Tally) -> Classes:
        outcomes = outcomes_of(tally.tables[0]) if self._matrix else tally.tables[0]
        return Classes(*by_label(outcomes), tally.rows, self._declared, self._ignore)

    def _confusions(self, tally: Tally, n: int) -> list[Confusion]:
        return _largest_mistakes(self._cells(tally, "report"), n) if self._matrix else []

    def _cells(self, tally: Tally, call: str) -> Cells:
        if not self._matrix:
            raise ValueError(f"{call} needs the matrix's cells, and matrix=False keeps only per-class totals.")
        return tally.tables[0].cells() if tally.rows else Cells.of([Column.of([])] * 2)

    def _count_update(
        self,
        y_true: ArrayLike,
        y_pred: ArrayLike,
        *,
        groups: ArrayLike = None,
        sample_weight: ArrayLike = None,
        mask: ArrayLike = None,
    ) -> Tally:
        columns = with_groups(groups, y_true=y_true, y_pred=y_pred)
        return self._count(Batch.of_labels(columns, sample_weight, mask, self._ignore), self._declared)

    def _count_update_scores(
        self,
        y_true: ArrayLike,
        y_score: ArrayLike,
        *,
        groups: ArrayLike = None,
        threshold: float | None = None,
        class_axis: int | None = None,
        top_k: int = 1,
        sample_weight: ArrayLike = None,
        mask: ArrayLike = None,
    ) -> Tally:
        columns, rule = with_groups(groups, y_true=y_true), Rule(threshold, class_axis, top_k)
        return self._count(*predict(columns, y_score, rule, self._declared, self._ignore, sample_weight, mask))

    def _count_add_counts(
        self, y_true: ArrayLike, y_pred: ArrayLike, counts: ArrayLike, *, groups: ArrayLike = None
    ) -> Tally:
        batch = Batch.of_counts(with_groups(groups, y_true=y_true, y_pred=y_pred), counts, self._ignore)
        return self._count(batch, self._declared)

    def _count(self, batch: Batch, allowed: Vocabulary | None) -> Tally:
        """Count first, then check the few labels that turned up, rather than each row."""
        if batch.groups or batch.counts is not None or not batch.size:
            pairs = batch.table([*batch.groups, *batch.labels], batch.amounts())
        else:
            true, pred = batch.labels
            rows = _kernels.counters.Rows(true.codes, pred.codes, batch.keep, batch.weights)
            pairs = _kernels.counters.count_pairs(rows, batch.ignore)
            if pairs.counts.size and (true.names is not None or pred.names is not None):
                cells = pairs.cells()
                named = zip(cells.columns, (true.names, pred.names), strict=True)
                pairs = Cells.of((Column(column.codes, names) for column, names in named), cells.counts)
        if allowed is not None and not allowed.covers(pairs, 2, self._ignore):
            why = why_undeclared("num_classes", allowed) if self._declared else _why_no_column(allowed)
            batch.refuse_unknown(allowed, self._ignore, why)
        return self._batch_tally(batch, [pairs if self._matrix else outcomes_of(pairs)], _rows_in(pairs))

    def _add_batch(self, batch: Batch, allowed: Vocabulary | None) -> Self:
        true, pred = batch.labels
        plain = true.names is None and pred.names is None and batch.weights is None and batch.size > 0
        if plain:
            with LOCK:
                counter = self._counter
                usable = counter and (allowed is None or allowed.span == counter.window)
                if counter and usable and counter.add_kept(true.codes, pred.codes, batch.keep):
                    return self
        tally = self._count(batch, allowed)
        with LOCK:
            self._add(tally)
            if plain and tally.rows and batch.size <= _kernels.counters.SHORT:
                self._open_counter(batch, allowed)
        return self

    def _open_counter(self, batch: Batch, allowed: Vocabulary | None) -> None:
        """Make ready to count the next batch like this one in place."""
        counters, old = _kernels.counters, self._counter
        if allowed is None:
            rows = counters.Rows(batch.labels[0].codes, batch.labels[1].codes, batch.keep, None)
            window: range | None = counters.window_for(rows, batch.ignore, old.window if old else range(2))
        else:
            window = allowed.span
        if window is None or self._pile.rows >= NEAR_OVERFLOW or (old and old.serves(window, batch.size)):
            return
        # A few labels far apart are not worth a counter for every integer between them.
        if window.stop - window.start <= 2**16 + 32 * (self._pile.total.size + self._pile.waiting_size):
            self._flush()
            self._counter = counters.running_counter(window, self._ignore if isinstance(self._ignore, int) else None)

    def _flush(self) -> None:
        if counter := self._counter:
            pile, tables = self._pile, [table for table in counter.tables() if table.counts.size]
            for pairs in tables:
                pile = pile.plus(self._tally([pairs if self._matrix else outcomes_of(pairs)], int(pairs.counts.sum())))
            self._pile, self._counter = pile, None

    def _hold(self, tallies: list[Tally]) -> None:
        pile = self._piled(tallies)
        with LOCK:
            self._pile, self._counter = pile, None

    def _consistent(self, tally: Tally) -> bool:
        (table,) = tally.tables
        if tally.width is not None or not table.counts.size:
            return False
        if self._matrix:
            return counts_rows(table, tally.rows) and not table.used(0).equals(self._ignore).any()
        seen, totals = by_label(table)
        if totals[[TP, FN]][:, seen.column.equals(self._ignore)].any():
            return False
        if totals.dtype.kind == "f":
            return bool(totals[[TP, FN]].any() and np.isclose(totals[FP].sum(), totals[FN].sum(), 1e-6, 0))
        hits, alarms, misses = map(exact_sum, totals[:DROPPED])
        return alarms == misses and hits + misses == tally.rows

    def _renamed(self, labels: Mapping[Any, Label]) -> Self:
        ignore = labels.get(self._ignore, self._ignore)
        return type(self)(ignore_index=ignore, matrix=self._matrix)


def _rows_in(pairs: Table) -> int | None:
    return None if pairs.counts.dtype.kind == "f" else int(pairs.counts.sum())


def _why_no_column(classes: Vocabulary) -> str:
    return (
        f", but y_score scores the classes {classes}. Declare the classes of its columns with labels=[...], "
        "negative first if there is a threshold; or, if this marks padding, set ignore_index."
    )


def _largest_mistakes(cells: Cells, n: int) -> list[Confusion]:
    true, pred = cells.columns
    mistakes = np.flatnonzero(true.values() != pred.values())
    top = cells.take(mistakes[np.argsort(-cells.counts[mistakes], kind="stable")[:n]])
    return list(zip(*(column.values().tolist() for column in top.columns), top.counts.tolist(), strict=True))
