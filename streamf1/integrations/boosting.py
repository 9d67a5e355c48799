"""Scores as evaluation metrics for XGBoost and LightGBM, in `train`, `cv` and their estimators."""

import math
import numbers
import re
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np

from streamf1 import ConfusionAccumulator, MultilabelAccumulator, ThresholdAccumulator, from_bytes
from streamf1._extras import require
from streamf1._inputs.settings import distinct_labels, one_label
from streamf1._scores.table import SCORES
from streamf1._text import quote
from streamf1._types import Array, ArrayLike, Label
from streamf1._warnings import warn

Scale = Literal["probability", "logit"]
_NAME_THEM = "If the classes have other names, give those in order as classes=, such as the estimator's classes_."
_ENCODE_THEM = "LGBMClassifier does not encode eval_y as it does y, so give both as indices from 0."


def xgboost_metric(
    name: str, *, scale: Scale = "probability", threshold: float | None = None, classes: ArrayLike = None,
    pos_label: Label | None = None, labels: ArrayLike = None,
) -> "_XGBoostMetric":  # fmt: skip
    """A metric for `custom_metric=` of `xgboost.train` and `cv`, and for `eval_metric=` of the estimators.

    It logs one minus the score, as `f1_macro_error`, because XGBoost stops early at the least value of a metric that
    it does not know. With several workers it is the score of all their rows.

    Parameters
    ----------
    name : str
        A score of `ConfusionAccumulator`, such as "f1_macro", or "best_f1" for the F1 at the best threshold.
    scale : {"probability", "logit"}
        What the model's outputs are. Under a custom objective they are margins, so say "logit".
    threshold : float, optional
        For binary and multilabel outputs, in their own units. By default it is a probability of 0.5.
    classes : sequence, optional
        What the class indices stand for, as the estimator's `classes_`.
    pos_label, labels : optional
        The class of a binary score, and those that an average runs over: indices, or else values of `classes`.
    """
    require("xgboost", "xgboost")
    return _XGBoostMetric.checked(name, scale, threshold, classes, pos_label, labels)


def lightgbm_metric(
    name: str, *, scale: Scale = "probability", threshold: float | None = None, classes: ArrayLike = None,
    pos_label: Label | None = None, labels: ArrayLike = None,
) -> "_LightGBMMetric":  # fmt: skip
    """A metric for `feval=` of `lightgbm.train` and `cv`, and for `eval_metric=` of the estimators' `fit`.

    It logs the score, and says that higher is better. The parameters are those of `xgboost_metric`.
    """
    require("lightgbm", "lightgbm")
    return _LightGBMMetric.checked(name, scale, threshold, classes, pos_label, labels)


@dataclass(frozen=True)
class _Metric:
    """A score of a booster's outputs. `pos_label` and `labels` are class indices."""

    name: str
    scale: Scale
    threshold: float | None
    classes: tuple[Label, ...] | None
    pos_label: int | None
    labels: tuple[int, ...] | None

    @classmethod
    def checked(cls, name: Any, scale: Any, threshold: Any, classes: Any, pos_label: Any, labels: Any) -> Self:
        if not isinstance(name, str) or not (name in SCORES or name == "best_f1" or name.startswith("f1/")):
            raise ValueError(f"There is no score named {quote(name)}. The scores are {', '.join(SCORES)} and best_f1.")
        if scale not in ("probability", "logit"):
            raise ValueError(f'scale is {quote(scale)}, but it must be "probability" or "logit".')
        if threshold is not None:
            low, high = (0, 1) if scale == "probability" else (-math.inf, math.inf)
            if not (isinstance(threshold, numbers.Real) and low <= float(threshold) <= high):
                raise ValueError(f"threshold is {quote(threshold)}, but it must be a {scale}, from {low} to {high}.")
            if name == "best_f1":
                raise ValueError('"best_f1" tries every threshold. Leave out threshold, or ask for "f1_binary".')
        classes = None if classes is None else tuple(distinct_labels(classes).labels)
        if name.startswith("f1/"):
            by_text = {str(label): label for label in classes or ()}
            pos_label = by_text.get(name[3:], int(name[3:]) if name[3:].isdecimal() else name[3:])
        positive = None if pos_label is None else _index(one_label("pos_label", pos_label), classes)
        chosen = None if labels is None else tuple(_index(label, classes) for label in distinct_labels(labels).labels)
        return cls(name, scale, threshold, classes, positive, chosen)

    def count(self, true: Array, output: Array, weights: ArrayLike) -> Any:
        """An accumulator of one evaluation set."""
        if self.scale == "probability" and output.size and not 0 <= output.min() <= output.max() <= 1:
            raise ValueError(
                f"The model's outputs run from {output.min():g} to {output.max():g}, so they are not probabilities. "
                'Under a custom objective they are margins: pass scale="logit".'
            )
        width = 2 if output.ndim == 1 else output.shape[1]
        is_multilabel = output.ndim == 2 and true.size == output.size
        self._check_classes(width)
        true = true.reshape(output.shape) if is_multilabel else self._indices(true.ravel(), width)
        if output.ndim == width == 2 and not is_multilabel and self._needs_scores:  # Two classes are a binary task.
            output = output[:, 1] if self.scale == "probability" else output[:, 1] - output[:, 0]
        if self.name == "best_f1":
            return self._binned(true, output, weights)
        if output.ndim == 2 and not is_multilabel:
            if self.threshold is not None:
                raise ValueError("threshold is for binary and multilabel outputs. Here the best class is predicted.")
            return ConfusionAccumulator(width).update_scores(true, output, sample_weight=weights)
        threshold = {"probability": 0.5, "logit": 0.0}[self.scale] if self.threshold is None else self.threshold
        accumulator = MultilabelAccumulator(width) if is_multilabel else ConfusionAccumulator()
        return accumulator.update_scores(true, output, threshold=threshold, sample_weight=weights)

    def score(self, counts: Any) -> float:
        if self.name == "best_f1":
            return float(counts.score(self.name, labels=self._chosen))
        name = "f1_binary" if self.name.startswith("f1/") else self.name
        return float(counts.score(name, pos_label=self.pos_label, labels=self.labels))

    def _check_classes(self, width: int) -> None:
        if self.classes and len(self.classes) != width:
            raise ValueError(f"classes has {len(self.classes)} items, but the model has {width} classes.")
        if (highest := max(self.pos_label or 0, *self.labels or [0])) >= width:
            raise ValueError(f"The model's classes are 0 to {width - 1}, and {highest} is not one. {_NAME_THEM}")

    def _indices(self, true: Array, width: int) -> Array:
        """The true labels as class indices. LightGBM hands on `eval_y`, and -1 and 1, without encoding them."""
        if (is_index := (true >= 0) & (true < width) & (true == np.floor(true))).all():
            return true.astype(np.int32)
        if self.classes and (matches := true[:, None] == np.array(self.classes, object)).any(1).all():
            return np.asarray(matches.argmax(1))
        raise ValueError(
            f"A true label is {true[is_index.argmin()]:g}, but the model's outputs are for the classes 0 to "
            f"{width - 1}. {_ENCODE_THEM if self.classes else _NAME_THEM}"
        )

    def _binned(self, true: Array, output: Array, weights: ArrayLike) -> Any:
        """An accumulator for `best_f1`, with each class against the rest unless only class 1 is asked about."""
        if output.ndim == 1 and not self._chosen:
            return ThresholdAccumulator(scale=self.scale).update(true, output, sample_weight=weights)
        if output.ndim == 1:
            opposite = 1 - output.astype(np.float64) if self.scale == "probability" else -output
            true, output = np.column_stack([1 - true, true]), np.column_stack([opposite, output])
        if true.ndim == 2:
            return ThresholdAccumulator(true.shape[1], scale=self.scale).update(true, output, sample_weight=weights)
        by_class = ThresholdAccumulator(output.shape[1], scale="probability")
        return by_class.update_classes(true, output, softmax=self.scale == "logit", sample_weight=weights)

    @property
    def _needs_scores(self) -> bool:
        return self.name == "best_f1" or self.threshold is not None

    @property
    def _chosen(self) -> tuple[int, ...] | None:
        return self.labels if self.pos_label is None else (self.pos_label,)


class _LightGBMMetric(_Metric):
    def __call__(self, first: ArrayLike, second: Any, sample_weight: ArrayLike = None) -> tuple[str, float, bool]:
        true, output, weights = _arguments(first, second, sample_weight)
        is_from_estimator = not hasattr(second, "get_label")  # It may or may not have encoded the labels.
        if is_from_estimator and self.classes and _have_two_readings(true, self.classes):
            warn(f"The true labels are read as class indices, but could all be values of classes. {_ENCODE_THEM}")
        return self.name, self.score(self.count(true, output, weights)), True


class _XGBoostMetric(_Metric):
    @property
    def __name__(self) -> str:
        """XGBoost maximizes a metric whose name starts with "pre", and splits its log at spaces and colons."""
        return re.sub(r"^(?=pre)|[\s:]", "_", f"{self.name}_error")

    def __call__(self, first: ArrayLike, second: Any, sample_weight: ArrayLike = None) -> Any:
        arguments, collective = _arguments(first, second, sample_weight), require("xgboost.collective", "xgboost")
        counts = self._count_all(collective, *arguments) if collective.get_world_size() > 1 else self.count(*arguments)
        error = 1 - self.score(counts)
        return (self.__name__, error) if hasattr(second, "get_label") else error

    def count(self, true: Array, output: Array, weights: ArrayLike) -> Any:
        """Under multi:softmax, a model of three classes or more gives only the predicted one."""
        if not _are_classes(output, true, self.classes or ()):
            return super().count(true, output, weights)
        if self._needs_scores or self.scale == "logit":
            raise ValueError("The model's outputs are classes, but this metric needs scores. Use multi:softprob.")
        return ConfusionAccumulator(len(self.classes or ()) or None).update(true, output, sample_weight=weights)

    def _count_all(self, collective: Any, y_true: Array, output: Array, weights: ArrayLike) -> Any:
        """The counts of all workers. If one fails they all do, since the others would wait for it."""
        own: bytes | Exception
        try:
            own = self.count(y_true, output, weights).to_bytes() if len(y_true) else b""
        except (TypeError, ValueError) as error:
            own = error
        shards = [collective.broadcast(own, rank) for rank in range(collective.get_world_size())]
        for shard in shards:
            if isinstance(shard, Exception):
                raise shard
        counts: list[Any] = [from_bytes(shard) for shard in shards if shard]
        return sum(counts) if counts else self.count(y_true, output, weights)


def _arguments(first: ArrayLike, second: Any, weights: ArrayLike) -> tuple[Array, Array, ArrayLike]:
    """Labels, outputs and weights. An estimator passes those, and `train` and `cv` the outputs and their data set."""
    if hasattr(second, "get_label"):
        first, second, weights = second.get_label(), first, second.get_weight()
    return np.asarray(first), np.asarray(second), weights if weights is not None and len(weights) else None


def _are_classes(output: Array, true: Array, classes: tuple[Label, ...]) -> bool:
    """Whether each row's output is the index of one of three classes or more."""
    if output.ndim != 1:
        return False
    has_three_classes = len(classes) > 2 or true.max(initial=0) > 1 or output.max(initial=0) > 1
    return bool(has_three_classes and ((output >= 0) & (output == np.floor(output))).all())


def _have_two_readings(true: Array, classes: tuple[Label, ...]) -> bool:
    """Whether the labels are valid both as indices and as values of `classes`, and some would mean another class."""
    values = set(classes)
    both = [index for index in range(len(classes)) if index in values]
    moved = [index for index in both if classes[index] != index]
    return bool(moved and np.isin(true, both).all() and np.isin(true, moved).any())


def _index(label: Label, classes: tuple[Label, ...] | None) -> int:
    if classes is None and (isinstance(label, str) or label < 0):
        raise ValueError(f"{quote(label)} is not a class index, and a booster knows only those. {_NAME_THEM}")
    if classes is not None and label not in classes:
        raise ValueError(f"{quote(label)} is not one of the classes, which are {quote(list(classes))}.")
    return int(label) if classes is None else classes.index(label)
