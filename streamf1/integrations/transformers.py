"""Hugging Face Transformers: F1 for `Trainer(compute_metrics=...)`."""

from collections.abc import Iterable
from typing import Any

from streamf1 import ConfusionAccumulator
from streamf1._extras import require
from streamf1.integrations._predictions import checked_rule, count, is_floating, shape_of

require("transformers", "transformers")

__all__ = ["ComputeF1"]

_PADDING = -100  # What Trainer fills labels with to join batches of different lengths.


class ComputeF1:
    """`compute_metrics` for sequence and token classification, with or without `batch_eval_metrics`.

    It gives the dict of `ConfusionAccumulator.compute`. Trainer has already gathered the ranks' rows.

    Parameters
    ----------
    num_classes : int, optional
        The labels are 0 to `num_classes - 1`. Left out, they are discovered.
    ignore_index : int, optional
        Rows with this label are dropped. So are those with -100, always: it is Trainer's padding.
    pos_label, classwise
        Add `f1_binary` and `f1/<label>`.
    threshold, class_axis, top_k
        How logits become labels, as in `ConfusionAccumulator.update_scores`. Integer predictions in the
        shape of the labels, as from `preprocess_logits_for_metrics`, are labels already.

    Attributes
    ----------
    accumulator : ConfusionAccumulator
        The counts of the last finished evaluation, for its report.

    Examples
    --------
    >>> import numpy as np
    >>> ComputeF1()((np.array([[2.0, 1.0], [0.0, 3.0], [1.0, 0.0]]), np.array([0, 0, -100])))["f1_micro"]
    0.5
    """

    def __init__(
        self,
        num_classes: int | None = None,
        *,
        ignore_index: int | None = _PADDING,
        pos_label: int | None = None,
        classwise: bool = False,
        threshold: float | None = None,
        class_axis: int = -1,
        top_k: int = 1,
    ) -> None:
        self._ignore = _PADDING if ignore_index is None else ignore_index
        self._options: dict[str, Any] = {"pos_label": pos_label, "classwise": classwise}
        self._rule = checked_rule(threshold, class_axis, top_k)
        self.accumulator = ConfusionAccumulator(num_classes, ignore_index=self._ignore)
        self.accumulator.compute(pos_label=pos_label)  # A bad argument raises now rather than an epoch later.
        self._running = self.accumulator.copy()

    def __call__(self, eval_pred: Any, compute_result: bool = True) -> dict[str, float]:
        """Count an `EvalPrediction`. With `compute_result`, give the scores and start afresh; else give `{}`."""
        try:
            for predictions, labels in _batches(eval_pred[0], eval_pred[1]):
                self._count(predictions, labels)
        except BaseException:
            self.reset()  # The error ends this evaluation, whose rows must not join the next.
            raise
        if not compute_result:
            return {}
        self.accumulator = self._running.copy()
        self.reset()
        return self.accumulator.compute(**self._options)

    def reset(self) -> None:
        """Forget the batches of an evaluation that was interrupted."""
        self._running.reset()

    def _count(self, predictions: Any, labels: Any) -> None:
        # Hidden states and attentions follow the logits.
        predictions = predictions[0] if isinstance(predictions, tuple | list) and predictions else predictions
        if isinstance(labels, tuple):
            raise ValueError(f"label_ids holds {len(labels)} sets of labels. Set label_names to the one to score.")
        shape = shape_of("label_ids", labels)
        if shape_of("predictions", predictions) == shape and shape[1:] > (1,) and is_floating(predictions):
            raise ValueError(
                f"predictions and label_ids both have shape {shape}, as with several labels a row: count those "
                "with MultilabelAccumulator. For one logit a token, give predictions a last axis of one."
            )
        mask = None if self._ignore == _PADDING else labels != _PADDING
        count(self._running, labels, predictions, self._rule, mask=mask)


def _batches(predictions: Any, labels: Any) -> Iterable[tuple[Any, Any]]:
    """With `eval_do_concat_batches=False`, both are lists of batches."""
    if isinstance(labels, list) and all(isinstance(batch, tuple) or getattr(batch, "ndim", 0) for batch in labels):
        return zip(predictions, labels, strict=True)
    return [(predictions, labels)]
