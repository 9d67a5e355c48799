"""What single-label and multilabel accumulators both offer beyond the scores themselves."""

import math
from abc import abstractmethod
from typing import Any

import numpy as np

from streamf1._accumulators.mergeable import Mergeable
from streamf1._accumulators.snapshots import Classes
from streamf1._report import ClassScores, Confusion, Report
from streamf1._scores import formulas
from streamf1._scores.averaging import evaluate
from streamf1._scores.formulas import Scores, f_score
from streamf1._state.tally import Tally
from streamf1._types import Array, Label


class Scored(Scores, Mergeable):
    @abstractmethod
    def _classes(self, tally: Tally) -> Classes: ...

    def _confusions(self, tally: Tally, n: int) -> list[Confusion]:
        """The commonest mistakes, where the counts show them."""
        return []

    def _snapshot(self) -> Classes:
        return self._classes(self._read())

    @property
    def labels(self) -> tuple[Label, ...]:
        """The declared labels in their order, or else those seen, sorted."""
        return tuple(self._snapshot().vocabulary.labels)

    def one_vs_rest(self) -> Array:
        """An array of shape (K, 2, 2): `[[TN, FP], [FN, TP]]` for each of `labels`."""
        tp, fp, fn, tn = self._snapshot().listed(None).counts
        return np.stack([tn, fp, fn, tp], 1).reshape(-1, 2, 2)

    def compute(self, *, pos_label: Label | None = None, classwise: bool = False) -> dict[str, float]:
        """The usual scores as one flat dict, for loggers.

        `pos_label` adds `f1_binary`, and `classwise` adds `f1/<label>` for each class.
        """
        classes = self._snapshot()
        scores = {f"f1_{average}": f_score(classes, average) for average in ("micro", "macro", "weighted")}
        if classes.multilabel:
            scores["f1_samples"] = f_score(classes, "samples") if classes.knows_rows else math.nan
        if pos_label is not None:
            scores["f1_binary"] = f_score(classes, "binary", pos_label=pos_label)
        scores["precision_macro"] = evaluate(formulas.precision, classes, "macro")
        scores["recall_macro"] = evaluate(formulas.recall, classes, "macro")
        scores["accuracy"] = classes.accuracy() if classes.knows_rows else math.nan
        scores["mcc"] = formulas.mcc(classes.partition())
        if classwise:
            scores |= {f"f1/{label}": score for label, score in f_score(classes, "classwise").items()}
        return scores

    def report(self, *, pos_label: Label | None = None) -> Report:
        """Each class, every F1 variant and the commonest confusions, beside the majority baseline.

        The report prints as a table, renders in notebooks, and has `to_dict()`.
        """
        return self._report(self._read(), pos_label)

    def _report(self, tally: Tally, pos_label: Label | None, whole: Classes | None = None) -> Report:
        classes = self._classes(tally)
        classes.whole = whole or classes
        known = classes.whole.vocabulary
        if pos_label is not None or (classes.whole.is_binary() and len(known) > 1 and 1 in known):
            pos_label = classes.whole.positive_label(pos_label)
        labels, counts, _ = classes.shown()
        ratios = (f(counts.as_floats(), 0.0) for f in (formulas.precision, formulas.recall, formulas.fbeta))
        majority = classes.majority()
        return Report(
            n_samples=classes.rows,
            multilabel=classes.multilabel,
            pos_label=pos_label,
            classes=ClassScores(labels, *ratios, counts.support),  # type: ignore[call-arg]
            unseen=len(classes.vocabulary) - len(labels) - _declares_ignored(classes),
            scores=_summary(classes, pos_label),
            baseline=None if majority is None else (majority[0], _summary(majority[1], pos_label)),
            confusions=self._confusions(tally, 10),
        )


def _declares_ignored(classes: Classes) -> bool:
    return classes.ignore_index is not None and classes.ignore_index in classes.vocabulary


def _summary(classes: Classes, pos_label: Label | None) -> dict[str, Any]:
    averages = ["micro", "macro", "weighted", "macro_harmonic"] + ["binary"] * (pos_label is not None)
    f1 = {average: f_score(classes, average, pos_label=pos_label) for average in averages}
    if classes.multilabel:
        f1["samples"] = f_score(classes, "samples") if classes.knows_rows else math.nan
    partition = classes.partition()
    return {
        "accuracy": classes.accuracy() if classes.knows_rows else math.nan,
        "f1": f1,
        "balanced_accuracy": formulas.balanced_accuracy(partition),
        "mcc": formulas.mcc(partition),
        "kappa": formulas.kappa(partition),
    }
