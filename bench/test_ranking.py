"""From scores to ROC-AUC and average precision: speed, accuracy and memory, on made-up scores."""

import tracemalloc

import numpy as np
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

from streamf1 import ThresholdAccumulator


def probabilities(rows, share, shift):
    rng = np.random.default_rng(0)
    true = rng.random(rows) < share
    return true, 1 / (1 + np.exp(-(rng.normal(0, 1, rows) + 2.5 * true + shift)))


def ours(true, scores):
    acc = ThresholdAccumulator(scale="probability").update(true, scores)
    return acc.roc_auc(), acc.average_precision()


def scikit_learn(true, scores):
    return roc_auc_score(true, scores), average_precision_score(true, scores)


def test_both_areas(race):
    batch, found = probabilities(5_000_000, 0.1, -2), {}

    def keeping(work):
        """The answers are not meant to be equal, so they are checked against the bounds instead."""
        return lambda: found.update({work: work(*batch)})

    contenders = {"streamf1": keeping(ours), "scikit-learn": keeping(scikit_learn)}
    race("5M scores to ROC-AUC and average precision", contenders, {"scikit-learn": 50}, rounds=3)
    assert all(low <= exact <= high for (_, low, high), exact in zip(found[ours], found[scikit_learn], strict=True))


@pytest.mark.parametrize(("share", "shift"), [(0.3, -1), (0.01, -4), (0.0002, -10)])
def test_accuracy_on_the_default_grid(share, shift, figure):
    batch = probabilities(500_000, share, shift)
    auc, ap = np.abs(np.array(ours(*batch))[:, 0] - scikit_learn(*batch))
    figure(f"error of the areas, 500,000 rows, {share:.2%} positive", f"ROC-AUC {auc:.0e}, average precision {ap:.0e}")
    assert auc < 1e-4
    assert ap < 2e-3


def test_memory_does_not_follow_the_rows(figure):
    peaks = []
    for rows in (500_000, 5_000_000):
        batch = probabilities(rows, 0.1, -2)
        ours(*batch)
        tracemalloc.start()
        ours(*batch)
        peaks.append(tracemalloc.get_traced_memory()[1] / 1e6)
        tracemalloc.stop()
    figure("peak memory from 0.5M and 5M scores to both areas", "{:.1f} and {:.1f} MB".format(*peaks))
    assert peaks[1] < 2 * peaks[0] + 1
