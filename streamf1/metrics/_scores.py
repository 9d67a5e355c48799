"""Precision, recall, F-score and Jaccard with scikit-learn's averages and warnings."""

import math
from collections.abc import Collection
from typing import Any

import numpy as np

from streamf1._scores import formulas
from streamf1._scores.counts import ClassCounts
from streamf1._types import ArrayLike
from streamf1.metrics._counts import Indicators, Pairs, count
from streamf1.metrics._inputs import is_one_of, read_chosen
from streamf1.metrics._sklearn import expect, warn_undefined

PRF = "precision", "recall", "f-score"


class Averaged:
    """The counts that one average runs over: those of each class, of each row, or of all classes together."""

    def __init__(self, rows: Pairs | Indicators, counts: ClassCounts, average: str | None, zero_division: Any) -> None:
        self._warns = is_one_of(zero_division, "warn")
        self._undefined = 0.0 if self._warns else zero_division
        expect(isinstance(self._undefined, int | float) and (self._undefined in (0, 1) or math.isnan(zero_division)))
        self.counts, self._average = counts.summed() if average == "micro" else counts, average
        self._weights = counts.support if average == "weighted" else rows.weights if average == "samples" else None

    @classmethod
    def of(
        cls, y_true: ArrayLike, y_pred: ArrayLike, labels: ArrayLike, pos_label: Any, average: str | None,
        sample_weight: ArrayLike, zero_division: Any,
    ) -> "Averaged":  # fmt: skip
        """From the arguments that `f1_score` and its like have in common."""
        expect(is_one_of(average, "binary", "micro", "macro", "weighted", "samples", None))
        expect(pos_label is None or isinstance(pos_label, int | float | str | np.integer | np.bool_))
        rows = count(y_true, y_pred, sample_weight)
        if average == "binary":
            classes = rows.classes.values().tolist()
            expect(isinstance(rows, Pairs) and (len(classes) == 1 or (len(classes) == 2 and pos_label in classes)))
            expect(labels is None or read_chosen(labels))
            if pos_label not in classes:
                return cls(rows, rows.by_class([pos_label]), average, zero_division)
            position = classes.index(pos_label)
            return cls(rows, rows.by_class().take(slice(position, position + 1)), average, zero_division)
        if isinstance(rows, Pairs) and average not in (None, "samples"):
            rows.expect(pos_label in (None, 1))
        expect(pos_label in (None, 1))
        counts = rows.by_row(labels) if average == "samples" else rows.by_class(labels)
        return cls(rows, counts, average, zero_division)

    def score(self, name: str, beta: float = 1) -> Any:
        """One score, by scikit-learn's name for it: a float, or with no average an array."""
        expect(isinstance(beta, int | float) and 1e-100 < beta < 1e100)
        if name == "f-score":
            scores = formulas.fbeta(self.counts, self._undefined, beta)
        else:
            scores = getattr(formulas, name)(self.counts, self._undefined)
        return scores if self._average is None else formulas.mean(scores, self._weights)

    def warn(self, names: Collection[str]) -> None:
        """Issue scikit-learn's warning for each of these scores that is somewhere undefined."""
        tp, fp, fn, _ = self.counts
        if not self._warns or np.count_nonzero(tp) == len(tp):
            return
        for name, missing, mistakes in (
            ("precision", "predicted", fp),
            ("recall", "true", fn),
            ("f-score", "true nor predicted", fp + fn),
            ("jaccard", "true or predicted", fp + fn),
        ):
            if name in names and not (divisor := tp + mistakes).all():
                warn_undefined(name, missing, self._average, divisor)

    def checked_score(self, name: str, beta: float = 1) -> Any:
        """`score`, with its warning."""
        score = self.score(name, beta)
        self.warn([name])
        return score
