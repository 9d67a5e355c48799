"""The differences that docs/migrating.md lists are real: each is (the other library's score, an accumulator's)."""

from math import nan

import numpy as np
import pytest
from sklearn import metrics

from streamf1 import ConfusionAccumulator, ThresholdAccumulator


def close_to(*scores):
    return pytest.approx(scores, abs=1e-3, nan_ok=True)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_from_scikit_learn():
    y, weights = [0, 1, 2], [1, 1, 0]
    ours = ConfusionAccumulator().update(y, y, sample_weight=weights)
    assert (metrics.f1_score(y, y, average="macro", sample_weight=weights), ours.f1("macro")) == close_to(2 / 3, 1)

    assert metrics.f1_score([1, 2], [1, 1]) == 2 / 3
    with pytest.raises(ValueError, match="needs pos_label"):
        ConfusionAccumulator().update([1, 2], [1, 1]).f1("binary")

    y, scores = np.array([[1, 0], [0, 0], [1, 0], [0, 0]]), np.array([[0.9, 0.1], [0.8, 0.2], [0.7, 0.3], [0.1, 0.4]])
    ours = ThresholdAccumulator(2, scale="probability").update(y, scores)
    assert (metrics.average_precision_score(y, scores), ours.average_precision("macro")[0]) == close_to(0.417, 0.833)
    assert (metrics.roc_auc_score(y, scores), ours.roc_auc("macro")[0]) == close_to(nan, 0.75)

    y, scores = [1, 1], [0.2, 0.7]
    ours = ThresholdAccumulator(scale="probability").update(y, scores)
    assert (metrics.average_precision_score(y, scores), ours.average_precision()[0]) == close_to(1, nan)


@pytest.mark.slow
def test_from_torchmetrics():
    import torch
    from torchmetrics.functional import classification as theirs

    y = torch.tensor([1, 1, 0])
    for scores, threshold, expected in [
        (torch.tensor([0.3, 0.2, 0.1]), 0, (0, 0.8)),
        (torch.tensor([0.5, 0.9, 0.1]), 0.5, (2 / 3, 1)),
        (torch.tensor([0.004, 2, -3], dtype=torch.bfloat16), 0, (2 / 3, 1)),
    ]:
        ours = ConfusionAccumulator().update_scores(y, scores, threshold=threshold)
        assert (theirs.binary_f1_score(scores, y).item(), ours.f1("binary")) == close_to(*expected)

    ones = torch.ones_like(y)
    mcc = theirs.binary_matthews_corrcoef(ones, ones).item()
    assert (mcc, ConfusionAccumulator().update(ones, ones).mcc()) == close_to(1, 0)

    y, pred = torch.tensor([0, 1, 1, 2, 2]), torch.tensor([2, 1, 0, 2, 2])
    ours = ConfusionAccumulator(3, ignore_index=0).update(y, pred)
    assert (theirs.multiclass_f1_score(pred, y, 3, ignore_index=0).item(), ours.f1("macro")) == close_to(0.556, 0.833)

    y, logits = torch.tensor([0, 1]), torch.tensor([[2.0, 1.0], [3.0, 5.0]])
    auroc = theirs.multiclass_auroc(logits, y, 2).item()
    plain = ThresholdAccumulator(2, scale="logit").update_classes(y, logits)
    softmax = ThresholdAccumulator(2, scale="probability").update_classes(y, logits, softmax=True)
    assert (auroc, plain.roc_auc("macro")[0], softmax.roc_auc("macro")[0]) == close_to(1, 0.5, 1)
