"""MultilabelAccumulator: any number of labels a row."""

from typing import Self

from streamf1._base import methods
from streamf1._base.mergeable import Mergeable
from streamf1._inputs.settings import declared_labels, one_label
from streamf1._multilabel.kind import MultilabelKind
from streamf1._report.reporter import Reporter
from streamf1._scores.table import REPORTED_F1
from streamf1._state.tables import Table
from streamf1._state.tally import Tally
from streamf1._types import ArrayLike, Label


class MultilabelReporter(Reporter):
    reported = "accuracy", *REPORTED_F1, "f1_samples", "balanced_accuracy", "mcc", "kappa"

    def outcomes(self, tally: Tally) -> Table:
        return tally.tables[0]


class MultilabelAccumulator(Mergeable, kind=MultilabelKind):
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

    _kind: MultilabelKind
    _REPORTER = MultilabelReporter

    labels = property(methods.labels)
    f1, fbeta, precision, recall = methods.f1, methods.fbeta, methods.precision, methods.recall
    specificity, jaccard, one_vs_rest = methods.specificity, methods.jaccard, methods.one_vs_rest
    accuracy, balanced_accuracy, mcc, kappa = methods.accuracy, methods.balanced_accuracy, methods.mcc, methods.kappa

    def __init__(
        self, num_labels: int | None = None, *, labels: ArrayLike = None, ignore_index: Label | None = None
    ) -> None:
        declared = declared_labels("num_labels", num_labels, labels)
        ignore = None if ignore_index is None else one_label("ignore_index", ignore_index)
        if ignore in (0, 1):
            raise ValueError(f"ignore_index is {ignore}, which means absent or present. Use -1 or -100.")
        super().__init__(MultilabelKind(declared, ignore))

    def update(
        self, y_true: ArrayLike, y_pred: ArrayLike, *, sample_weight: ArrayLike = None, mask: ArrayLike = None
    ) -> Self:
        """Count matrices of 0 and 1, of shape (rows, labels), and return this accumulator.

        They may be SciPy sparse, and are then never made dense. `sample_weight` and `mask` have one item a row.
        """
        self._store.update(self._kind.by_indicators, (y_true, y_pred), sample_weight, mask)
        return self

    def update_sets(self, y_true: ArrayLike, y_pred: ArrayLike, *, sample_weight: ArrayLike = None) -> Self:
        """Count one collection of labels a row, and return this accumulator. A repeated label counts once."""
        self._store.update(self._kind.by_sets, (y_true, y_pred), sample_weight)
        return self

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
        self._store.update(self._kind.by_scores, (y_true, y_score), sample_weight, mask, (threshold,))
        return self
